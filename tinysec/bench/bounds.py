"""An export's worst case. docs/internals/timing.md says how it is found."""

from copy import copy

import numpy as np

from tinysec.bench.harness import QemuProgram
from tinysec.bench.speed import rows_within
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
        if call is not None:  # with the earlier calls, if they leave any state
            chosen = packed[0 if manifest.interface.stateful else call : call + 1]
        variant.trace(chosen, False, listener)

    return worst_case.bound(program.elf, manifest.interface.timed[0], program.memory, run)
