"""An export's worst case. docs/timing.md says how it is found."""

from copy import copy

import numpy as np

from tinysec.bench.harness import QemuProgram
from tinysec.bench.speed import ENTRY_POINTS, rows_within
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.run.elf import Elf
from tinysec.run.image.model import pack_rows
from tinysec.run.trace import Listener
from tinysec.timing import worst_case
from tinysec.timing.profile import WorstCase

_WORK, _MOST_ROWS = 2_000_000, 2000  # instructions to trace, roughly, and rows


def worst_case_of(program: QemuProgram, bundle: Bundle, rows: Array) -> WorstCase:
    manifest, model = bundle.manifest, bundle.model
    some = rows[rows_within(model, len(rows), _WORK, _MOST_ROWS)]
    packed = np.concatenate([pack_rows(manifest, part) for part in (some, bundle.slow_rows())])

    def run(elf: Elf, call: int | None, listener: Listener) -> None:
        variant, chosen = copy(program), packed
        variant.elf = elf
        if call is not None:  # only a classifier keeps nothing from the calls before
            chosen = packed[call if model.kind == "classifier" else 0 : call + 1]
        variant.trace(chosen, False, listener)

    function = f"{manifest.name}_{ENTRY_POINTS[model.kind][0]}"
    return worst_case.bound(program.elf, function, program.memory, run)
