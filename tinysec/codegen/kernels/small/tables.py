"""Tables of integers in the least space."""

import numpy as np

from tinysec.codegen.kernels.code import Constant
from tinysec.ir import Array

_TYPES = (np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64)


def narrowest(values: Array) -> Array:
    low, high = int(values.min(initial=0)), int(values.max(initial=0))
    fitting = (t for t in _TYPES if np.iinfo(t).min <= low and high <= np.iinfo(t).max)
    return values.astype(next(fitting))


def table(symbol: str, values: Array, description: str, heat: float = 1) -> Constant:
    """With no padding for alignment."""
    return Constant(symbol, values, heat, align=values.itemsize, description=description)


def bit_fields(values: Array, widths: Array | int) -> Array:
    """Each value's low bits, at most 32, end to end from the lowest bit of the first word.

    A spare word follows, so that a reader may always take two.
    """
    widths = np.broadcast_to(widths, values.shape).astype(np.uint64)
    starts = np.cumsum(widths) - widths
    shifted = (values.astype(np.uint64) & (1 << widths) - 1) << starts % 32
    word, count = (starts // 32).astype(np.int64), (int(widths.sum()) + 63) // 32
    low = np.bincount(word, shifted & 0xFFFFFFFF, count + 1)
    high = np.bincount(word + 1, shifted >> 32, count + 1)
    return np.asarray(low[:count] + high[:count], np.uint32)
