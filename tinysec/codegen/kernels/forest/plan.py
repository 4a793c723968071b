"""How a forest is walked: the order of its trees, how many at once, and the layout of the nodes."""

from dataclasses import dataclass

import numpy as np

from tinysec.ir import Array
from tinysec.ir.forest_keys import KeyedTrees

# Cycles to turn one float into a key. The first allows for the steps that the early exit skips.
KEY_IN_WALK, KEY_IN_ADVANCE = 1.3, 3.2
_IN_PLACE_FRACTION, _IN_PLACE_SPLITS = 15 / 16, 4096


@dataclass(frozen=True)
class WalkPlan:
    """The trees of a *group* are walked in lockstep, one in each *lane*, so their loads overlap.

    The first ``levels`` levels of each tree are padded to be complete, and need no child pointers.
    The nodes below them form sparse subtrees.
    """

    forest: KeyedTrees  # with one more tree, an *empty* leaf, which pads the last group
    values: Array  # [leaves, classes]; the last row is the empty leaf's zeros
    visits: Array  # [nodes]: the probability that a row passes through
    fast_bytes: int  # of zero-wait memory, for the tables
    compact: bool  # whether size counts for more than speed
    frugal: bool  # whether it counts at all: the forest is large, and packs to half of nested ifs
    linked: bool  # whether the subtrees have linked nodes, which are faster, or packed ones
    narrow: bool  # whether thresholds take 16 bits
    groups: Array  # [groups, lanes] of roots
    levels: int
    depths: Array  # [groups]: of the deepest leaf
    unrolled: int  # steps through the subtrees that come before their loop
    steps: float  # expected, over all trees, with no early exit
    cycles: float  # likewise
    as_branches: bool = False  # a single tree, whose assembly holds its splits and reads no table

    @property
    def lanes(self) -> int:
        return int(self.groups.shape[1])

    @property
    def classes(self) -> int:
        return int(self.values.shape[1])

    @property
    def trees(self) -> int:
        return len(self.forest.roots) - 1

    @property
    def padded_trees(self) -> int:
        return int(self.groups.size)

    @property
    def subtree_depth(self) -> int:
        return max(int(self.depths.max()) - self.levels, 0)

    @property
    def is_straight(self) -> bool:
        """Whether the walk is straight-line code."""
        return len(self.groups) == 1 and not self.subtree_depth

    @property
    def group_bytes(self) -> int:
        """In the table of groups, which has the address of each one's heap and subtrees."""
        return 8 if self.subtree_depth else 4

    @property
    def keys_in_advance(self) -> bool:
        """Whether converting each used float once beats converting one at every step."""
        cheaper = len(self.forest.columns) * KEY_IN_ADVANCE < self.steps * KEY_IN_WALK
        return cheaper and not self.as_branches and not self.compact


def uses_nearly_all(forest: KeyedTrees) -> bool:
    """Such a forest keeps each key at its feature's index. One array of feature numbers then
    serves floats and keys, where two would take a quarter more memory."""
    dense = len(forest.columns) >= _IN_PLACE_FRACTION * (forest.feature.max() + 1)
    return bool(dense and np.count_nonzero(forest.leaf < 0) >= _IN_PLACE_SPLITS)
