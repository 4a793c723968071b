"""Exact integer arithmetic on int64 arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[Any]


def largest(bits: int) -> int:
    """The largest signed integer of that width."""
    return (1 << (bits - 1)) - 1


def bit_length(values: Integers) -> Integers:
    """Of non-negative values."""
    high = values >> 32
    return np.asarray(np.where(high > 0, np.frexp(high)[1] + 32, np.frexp(values)[1]), np.int64)


def magnitude_bits(values: Integers) -> Integers:
    """For each row, the bits that its values need beside the sign."""
    return bit_length(np.bitwise_or.reduce(values ^ (values >> 63), axis=1))


def shift_right(values: Integers, amount: Integers | int) -> Integers:
    """Rounds down. A negative amount shifts left, and the caller sees to it that this fits."""
    shifted = np.asarray(values >> np.clip(amount, 0, 63))
    return shifted if np.all(amount >= 0) else np.asarray(shifted << np.clip(-amount, 0, 63))


def shift_capped(values: Integers, amount: Integers | int, cap: int) -> Integers:
    """``shift_right`` of non-negative values, or ``cap`` where that is less."""
    if np.all(amount >= 0):
        return np.minimum(shift_right(values, amount), cap)
    over = values > cap >> np.clip(-amount, 0, 63)
    return np.minimum(np.where(over & (amount < 0), cap, shift_right(values, amount)), cap)


def dot(x: Integers, weights: Integers) -> Integers:
    """``x @ weights.T`` for values of up to 32 bits, exactly and at the speed of BLAS."""
    floats = weights.T.astype(np.float64)
    gain = np.abs(floats).sum(axis=0).max(initial=0)

    def product(part: Integers) -> Integers:
        return np.asarray(part.astype(np.float64) @ floats, np.int64)

    if gain * np.abs(x).max(initial=0) < 2**53:
        return product(x)
    return np.asarray((product(x >> 16) << 16) + product(x & 0xFFFF))
