"""The adapter and the harness know an export by its description alone."""

import numpy as np

from tinysec.bench.harness import QemuProgram
from tinysec.ir.interface import Interface
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import compile_sources
from tinysec.support.options import Options
from tinysec.targets.boards import load_board

SOURCES = {
    "CMakeLists.txt": "add_library(sum STATIC sum.c)\ntarget_include_directories(sum PUBLIC .)\n",
    "sum.h": """
        #include <stdint.h>
        #define SUM_MODEL_ID 1
        #define SUM_N_SCORES 2
        typedef struct { int64_t totals[2]; } sum_t;
        void sum_start(sum_t *sum);
        int32_t sum_add(sum_t *sum, const float *features, float *outputs);
        void sum_totals(const sum_t *sum, int64_t *totals);
    """,
    "sum.c": """
        #include "sum.h"
        void sum_start(sum_t *sum) { sum->totals[0] = sum->totals[1] = 100; }
        int32_t sum_add(sum_t *sum, const float *features, float *outputs) {
            if (features[0] != features[0]) return -1;
            for (int i = 0; i < 2; i++) outputs[i] = sum->totals[i] += (int32_t)features[i];
            return 0;
        }
        void sum_totals(const sum_t *sum, int64_t *totals) {
            totals[0] = sum->totals[0], totals[1] = sum->totals[1];
        }
    """,
}
CALLS = [
    ("sum_start", "reset", "void", "state"),
    ("sum_add", "infer", "int32_t", "state, row, outputs"),
    ("sum_totals", "scores", "void", "state, scores"),
]


def test_an_export_that_gives_values_runs_on_the_same_harness(emulator):
    keys = ("name", "role", "returns", "arguments")
    interface = Interface.parse(
        {
            "kind": "sum",
            "kind_number": 9,
            "result": "values",
            "row": [["float32", 2]],
            "row_bytes": 8,
            "state": "sum_t",
            "stateful": True,
            "variables": "float outputs[SUM_N_SCORES];",
            "entry_points": [dict(zip(keys, c, strict=True), parameters="") for c in CALLS],
        }
    )
    built = compile_sources(SOURCES, "sum", interface)
    program = QemuProgram(built, lay_out(built, {}, load_board(), Options()))
    rows = np.float32([[1, -200], [np.nan, 0], [3, 4]])
    status, values = program.answer(rows.view(np.uint8)).answers
    assert status.tolist() == [0, -1, 0]
    assert values.tolist() == [[101, -100], [0, 0], [104, -96]]
