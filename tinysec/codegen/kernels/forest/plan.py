"""How a forest is walked: the order of its trees, how many at once, and in what form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinysec.ir import Array
from tinysec.ir.forest_keys import KeyedTrees

RUNNERS = 3  # the lanes of a relay
BYTE_SHAPES, FEWEST_RELAYED_TREES = 256, 32  # in a segment
HALF_MAX = 0xFFFF
KEY_IN_WALK, KEY_IN_ADVANCE = 1.3, 3.2  # cycles; the first allows for the early exit
SPLIT_CYCLES, MISPREDICT_CYCLES = 3, 6  # in a tree that is code
BATCH_CYCLES = 80  # to start and drain a relay
MOST_SHORT_STEPS = 128
_IN_PLACE_SHARE, _IN_PLACE_SPLITS = 15 / 16, 4096


@dataclass(frozen=True)
class Plan:
    """The trees of a group are walked side by side, one in each lane, with no branch between them.

    Their first ``top`` levels are padded to complete trees. The nodes below are the tail.

    A *voter* adds one row to the vote. It is a tree, or several small ones that are *joined*, with
    a row for each combination of their leaves.
    """

    forest: KeyedTrees  # with one more leaf, which has no share and pads the last group
    values: Array  # [leaves, classes]
    visits: Array  # [nodes]: the share of rows that come by
    compact: bool  # whether size counts for more than speed
    frugal: bool  # whether it counts at all: the forest is large, and packs to half of nested ifs
    linked: bool  # a tail of large nodes, not of packed ones
    narrow: bool  # whether thresholds take 16 bits
    groups: Array  # [groups, lanes] of roots
    top: int
    depths: Array  # [groups]: of the deepest leaf
    unrolled: int  # steps in the tail before its loop
    steps: float  # of all lanes together, on average, with no early exit
    cycles: float  # a guess, likewise
    room: int  # bytes of zero-wait memory that the trees leave
    relay: bool = False  # whether a lane takes the next tree at a leaf, and does not wait
    as_code: bool = False  # whether the tuned walk has the trees in its instructions instead
    joined: int = 1  # trees in a voter

    @property
    def lanes(self) -> int:
        return int(self.groups.shape[1])

    @property
    def voters(self) -> int:
        return int(self.groups.size) // self.joined

    @property
    def voter_lanes(self) -> Array:
        """[voters of a group, joined]"""
        return np.arange(self.lanes).reshape(self.joined, -1).T

    @cached_property
    def heaps(self) -> tuple[Array, Array]:
        """For each group, the nodes of its heap and those just below."""
        forest, level = self.forest, self.groups
        heap = level[:, :0]
        for _ in range(self.top):
            heap = np.hstack([heap, level])
            children = np.stack([forest.right[level], forest.left[level]], axis=2)
            level = np.where(children < 0, level[..., None], children).reshape(len(level), -1)
        return heap, level

    @cached_property
    def row_bytes(self) -> int:
        """At most, with two bytes for each share of each leaf, or of each combination."""
        if self.joined == 1:
            return 2 * self.values.size
        roots = self.forest.roots
        leaves = np.add.reduceat(self.forest.leaf >= 0, roots)[np.searchsorted(roots, self.groups)]
        return 2 * self.classes * int(leaves[:, self.voter_lanes].prod(axis=-1).sum())

    @property
    def classes(self) -> int:
        return int(self.values.shape[1])

    @property
    def trees(self) -> int:
        return len(self.forest.roots) - 1

    @property
    def blanks(self) -> int:
        return int(self.groups.size) - self.trees

    @property
    def is_straight(self) -> bool:
        """Whether the walk has no loop."""
        return self.as_code or (len(self.groups) == 1 and not self.tail)

    @property
    def is_short(self) -> bool:
        """Whether it is straight, with little enough code for each entry point to have its own."""
        return self.as_code or (self.is_straight and self.trees * self.top <= MOST_SHORT_STEPS)

    @property
    def group_bytes(self) -> int:
        """In the table of groups."""
        return 8 if self.tail else 4

    @property
    def in_records(self) -> bool:
        """Whether a node of the top has its fields side by side, which is faster but larger."""
        columns = self.forest.feature.max() + 1
        is_as_small = columns > 256 and uses_nearly_all(self.forest)
        is_plain = not (self.compact or self.narrow or self.as_code) and columns <= HALF_MAX
        return bool(is_plain and (is_as_small or not self.frugal))

    @property
    def tail(self) -> int:
        """The most steps that it takes."""
        return max(int(self.depths.max()) - self.top, 0)

    @property
    def keys_in_advance(self) -> bool:
        """Whether converting each used float once beats converting one at every step."""
        cheaper = len(self.forest.columns) * KEY_IN_ADVANCE < self.steps * KEY_IN_WALK
        return cheaper and not self.as_code and not self.compact


def uses_nearly_all(forest: KeyedTrees) -> bool:
    """Such a forest keeps each key at its feature's place. One array of feature numbers then
    serves floats and keys, where two would take a quarter more memory."""
    dense = len(forest.columns) >= _IN_PLACE_SHARE * (forest.feature.max() + 1)
    return bool(dense and np.count_nonzero(forest.leaf < 0) >= _IN_PLACE_SPLITS)
