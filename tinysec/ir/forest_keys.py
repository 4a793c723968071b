"""Decision trees in integers. A key is a float32's bits, arranged to sort as the float does."""

from dataclasses import dataclass

import numpy as np

from tinysec.ir.forest import first_of_the_best, sum_leaves
from tinysec.ir.graph import Answers, Array, Op
from tinysec.ir.types import Format

SIGN = 0x8000_0000
LOWEST_KEY, HIGHEST_KEY = 0x007F_FFFF, 0xFF80_0000  # the infinities; NaN lies beyond either
# All are exact. The first weighs speed against size, and the others go for one of them.
RECIPES = ("exact", "compact", "fast")
WHOLE_SHARE = 1 << 44  # rounding to this moves a mean by far less than the tie rule allows


def keys_of(values: Array) -> Array:
    bits = np.asarray(values, np.float32).view(np.uint32)
    return np.where(bits >= SIGN, ~bits, bits | SIGN)


def floats_of(keys: Array) -> Array:
    keys = np.asarray(keys, np.uint32)
    return np.where(keys >= SIGN, keys ^ SIGN, ~keys).view(np.float32)


@dataclass(frozen=True, eq=False)
class KeyedForest(Op):
    """Sums of class shares, from raw float32 rows. A key goes left if it is at most the threshold.

    Nodes are numbered as in ``Forest``, but a node may have several parents.
    """

    roots: Array
    feature: Array
    threshold: Array
    missing_left: Array
    left: Array
    right: Array
    left_odds: Array  # the share of training rows that went left; guides the layout alone
    leaf: Array
    shares: Array  # int64 [distinct leaves, classes]; a row adds up to WHOLE_SHARE at most
    leaves_per_row: float  # of a tree, for each of its training rows; guides the layout alone
    recipe: str  # one of RECIPES

    formats = Format.FLOAT, Format.VOTES

    def widths(self, given: int) -> tuple[int, int]:
        return given, self.shares.shape[1]

    @property
    def columns(self) -> Array:
        """The features that are used."""
        return np.unique(self.feature[self.leaf < 0])

    def evaluate(self, x: Array) -> Array:
        def descend(rows: Array, row: Array, nodes: Array) -> Array:
            values = rows[row, self.feature[nodes]]
            at_most = keys_of(values) <= self.threshold[nodes]
            goes_left = np.where(np.isnan(values), self.missing_left[nodes], at_most)
            return np.where(goes_left, self.left[nodes], self.right[nodes])

        once = np.ones(len(self.roots), np.int64)
        return sum_leaves(x, self.roots, self.leaf, descend, self.shares, once)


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
