"""Decision trees in integers. A key is a float32's bits, arranged to sort as the float does."""

from dataclasses import dataclass

import numpy as np

from tinysec.ir.forest import Walk, first_of_the_best, sum_leaves
from tinysec.ir.graph import Answers, Array, Op
from tinysec.ir.types import Format

SIGN = 0x8000_0000
LOWEST_KEY, HIGHEST_KEY = 0x007F_FFFF, 0xFF80_0000  # the infinities; NaN lies beyond either
ONE_VOTE = 1 << 44  # rounding to this moves a mean by far less than the tie rule allows


def keys_of(values: Array) -> Array:
    bits = np.asarray(values, np.float32).view(np.uint32)
    return np.where(bits >= SIGN, ~bits, bits | SIGN)


def floats_of(keys: Array) -> Array:
    keys = np.asarray(keys, np.uint32)
    return np.where(keys >= SIGN, keys ^ SIGN, ~keys).view(np.float32)


@dataclass(frozen=True, eq=False)
class KeyedTrees(Walk):
    """Thresholds are keys of the raw float32 features. A node may have several parents.

    The two training statistics guide the layout, and change no result.
    """

    left_odds: Array  # [nodes]: the fraction of the node's training rows that went left
    leaves_per_row: float  # a tree's leaves, divided by its training rows

    def at_most(self, values: Array, thresholds: Array) -> Array:
        return np.asarray(keys_of(values) <= thresholds)


@dataclass(frozen=True, eq=False)
class SumLeaves(Op):
    values: Array  # int64 [distinct leaves, classes]; a row adds up to ONE_VOTE at most

    formats = Format.LEAVES, Format.VOTES

    def widths(self, given: int) -> tuple[int, int]:
        return given, self.values.shape[1]

    def evaluate(self, x: Array) -> Array:
        return sum_leaves(x, self.values, np.ones(x.shape[1], np.int64))


@dataclass(frozen=True, eq=False)
class KeyedPlurality(Op):
    """The lowest class whose sum is within ``tie`` of the highest.

    The C stops adding once that class is certain, so the class is its only score.
    """

    tie: int

    formats = Format.VOTES, Format.CLASS

    def widths(self, given: int) -> tuple[int, int]:
        return given, 1

    def evaluate(self, x: Array) -> Answers:
        index = first_of_the_best(x, self.tie)
        return Answers(index, index[:, None])
