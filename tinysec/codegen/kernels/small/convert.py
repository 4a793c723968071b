"""One loop that turns any row of floats into a network's integer input."""

import numpy as np

from tinysec.codegen.kernels.code import Code, Context
from tinysec.codegen.kernels.small.tables import narrowest, table
from tinysec.ir import Array
from tinysec.ir.inputs import OFFSET_BITS, Gather, Quantize

_SCALING_BYTES = 24  # of the code that turns a small integer into an offset
_DESCRIPTIONS = {
    "gaps": "From the column of one input's feature to the next's, starting at column 0.",
    "steps": "The power of two that one step of each input is worth.",
    "offsets": "What is taken off each feature.",
    "grid": "What is taken off each feature, in units of 2^{unit} steps.",
    "nan_fill": "The bits of the float that NaN reads as; of NaN where there is no such rule.",
    "sentinel": "The bits of the float that marks a missing value, or of NaN.",
    "sentinel_fill": "The bits of the float that such a mark reads as.",
    "low": "The bits of the float below which each feature is clipped.",
    "high": "The bits of the float above which each feature is clipped.",
}


def convert_code(gather: Gather, op: Quantize, context: Context, prefix: str, heat: float) -> Code:
    """Defines ``PREFIX_input``."""
    unit = op.bits - OFFSET_BITS
    tables = _offsets(op, unit) | {
        name: values.view(np.uint32)
        for name, values in gather.items()
        if name != "columns" and np.isfinite(values).any()
    }
    if np.ptp(op.step):
        tables["steps"] = narrowest(op.step)
    gaps = np.diff(gather.columns.astype(np.int64), prepend=0)
    if (gaps[1:] != 1).any():
        tables["gaps"] = narrowest(gaps)
    symbol = f"{prefix}_input"
    source = context.render(
        "small/convert.c.j2",
        prefix=prefix,
        symbol=symbol,
        tables=tables,
        width=len(op.step),
        bits=op.bits,
        unit=unit,
        first=int(gather.columns[0]),
        step=int(op.step[0]),
    )
    constants = tuple(
        table(f"{symbol}_{name}", values, _DESCRIPTIONS[name].format(unit=unit), heat)
        for name, values in tables.items()
    )
    return Code(constants, source=source)


def _offsets(op: Quantize, unit: int) -> dict[str, Array]:
    if not op.offset.any():
        return {}
    grid = np.ldexp(op.offset.astype(np.float64), -(op.step + unit))
    if (np.abs(grid) < 2**15).all() and (grid == np.rint(grid)).all():
        small = narrowest(grid)
        if small.nbytes + _SCALING_BYTES < op.offset.nbytes:
            return {"grid": small}
    return {"offsets": op.offset}
