"""The C of a patch's summaries, and of running averages over patches."""

from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from tinysec.codegen.asm import CORE_REGISTERS, Assembler, Builder
from tinysec.codegen.kernels.assembly import asm_statements
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.stage import Stage
from tinysec.ir import spectral_fixed as fixed
from tinysec.ir.bundle import Layer
from tinysec.ir.spectral import (
    AVERAGE_LIMIT,
    COLUMNS,
    ROWS,
    BandHistory,
    RankedRows,
    RunningAverages,
)
from tinysec.support import assets
from tinysec.targets.cores import Core

_ROWS_A_TURN = 2
_FIXED_BYTES, _ROW_BYTES, _SCALE_BYTES = 4096, 32, 768  # of code


class _SortingPass(NamedTuple):
    """Eight turns, each on eight values: neighbours, or else one from each run of eight."""

    network: list[tuple[int, int]]
    advance: int
    mirrored: tuple[int, ...] = ()  # the runs that are read backwards


def _halvings(gap: int) -> list[tuple[int, int]]:
    return [(i, i + g) for g in (4, 2, 1) if g <= gap for i in range(8) if not i & g]


def _merge(runs: int) -> _SortingPass:
    """The steps between runs, as two sorted lists of ``runs`` runs each become one."""
    flips = [(i, i ^ (2 * runs - 1)) for i in range(8) if not i & runs]
    return _SortingPass(flips + _halvings(runs // 2), 1, tuple(upper for _, upper in flips))


_FINAL_STEPS = [(2, 4), (3, 5), (1, 4), (3, 6), (1, 2), (3, 4), (5, 6)]  # of the 19 that sort eight
_SORTING = {
    "sort_eights": _SortingPass(_halvings(4) + _FINAL_STEPS, 8),
    **{f"merge{16 * runs}": _merge(runs) for runs in (1, 2, 4)},
    "finish_eights": _SortingPass(_halvings(4), 8),
}
_RANKING = ("rank_rows", "measure_rows", *_SORTING)


def summaries_code(op: fixed.FixedSummaries, context: Context) -> Code:
    """Defines ``NAME_summarise(cells, out)``."""
    name = context.name
    ranked = next((part for part in op.parts if isinstance(part, RankedRows)), None)
    bands = [part for part in op.parts if isinstance(part, BandHistory)]
    starts = list(accumulate((len(part.names) for part in op.parts), initial=0))
    source = context.render(
        "stream/summaries.c.j2",
        ranked=ranked,
        sorting=_SORTING,
        measure_rows=ranked and asm_statements(_measure_rows(context.core)),
        bands=bands,
        starts=starts[len(op.parts) - len(bands) :],
        floors=list(map(fixed.floor_total, bands)),
    )
    units = [
        [fixed.level_unit(band), *(fixed.step_unit(band, scale) for scale in band.scales)]
        for band in bands
    ]
    functions = ["summarise", *(_RANKING if ranked else ()), *(["describe"] if bands else [])]
    functions += [f"band{i}" for i in range(len(bands))]
    return Code(
        constants=(Constant(f"{name}_band_units", np.array(units, np.float32)),) if bands else (),
        source=source,
        layers=(
            Layer("summaries", f"{starts[-1]} features", tuple(f"{name}_{f}" for f in functions)),
        ),
        code_bytes=_FIXED_BYTES
        + sum(_ROW_BYTES * (len(band.rows) + 8) for band in bands)
        + (_SCALE_BYTES * (len(bands[0].scales) + 1) if bands else 0),
    )


@cache
def _measure_rows(core: Core) -> tuple[str, ...]:
    """``void f(const uint16_t *cells, uint32_t *rows)``, at two cycles for a pair of cells."""
    block = Builder()

    def larger(a: str, b: str) -> str:
        return block.compute("add.w", b, block.compute("uqsub16", a, b))

    for row in range(_ROWS_A_TURN):
        peaks = [block.load("$cells", 2 * COLUMNS * row + at) for at in (0, 4)]
        total = block.compute("smlad", peaks[1], "$ones", block.compute("smuad", peaks[0], "$ones"))
        for i in range(2, COLUMNS // 2):
            pair = block.load("$cells", 2 * COLUMNS * row + 4 * i)
            peaks[i % 2] = larger(pair, peaks[i % 2])
            total = block.compute("smlad", pair, "$ones", total)
        both = larger(*peaks)
        peak = block.compute("lsr.w", larger(block.compute("lsl.w", both, "#16"), both), "#16")
        level = block.compute("lsr.w", total, f"#{fixed.LEVEL_BITS}")
        swing = block.compute("rsb.w", level, peak, f"lsl #{fixed.LEVEL_BITS}")
        block.store(block.compute("orr.w", level, swing, "lsl #16"), "$rows", 4 * row)
    block.advance("$cells", 2 * COLUMNS * _ROWS_A_TURN)
    block.advance("$rows", 4 * _ROWS_A_TURN)
    registers = ["r2", *CORE_REGISTERS]
    asm, state = (
        Assembler(core, registers, aligned=True, cells="r0", rows="r1"),
        ["$turns", "$ones"],
    )
    asm.schedule([f"mov.w $turns, #{ROWS // _ROWS_A_TURN}", "mov.w $ones, #0x00010001"], state)
    asm.add(".balign 8", "1:")
    asm.schedule([*block.lines, "subs.w $turns, $turns, #1"], state)
    asm.add("bne.w 1b")
    return tuple(asm.function())


def averages_stage(op: RunningAverages, name: str, width: int) -> Stage:
    count = len(op.columns)
    values = {"op": op, "symbol": name, "width": width, "count": count}
    limit_bits = int(np.float32(AVERAGE_LIMIT).view(np.uint32))
    return Stage(
        state=assets.render("stream/context.h.j2", **values),
        source=assets.render("stream/context.c.j2", limit_bits=limit_bits, **values),
        width=width + count * len(op.scales),
        constants=(Constant(f"{name}_columns", np.array(op.columns, np.uint32)),),
        state_bytes=4 * count * len(op.scales) + 4,
    )
