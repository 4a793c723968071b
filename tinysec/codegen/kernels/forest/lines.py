"""A forest laid out for a cold cache: each line of it holds the likeliest splits of a subtree."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tinysec.codegen.kernels.forest.nodes import stored_keys
from tinysec.codegen.kernels.forest.statistics import walk_statistics
from tinysec.ir import Array
from tinysec.ir.forest_keys import ONE_VOTE, KeyedTrees
from tinysec.targets.boards import CACHE_LINE

# A mixed leaf is a word. From the top: its likeliest class, that class's weight, and its number.
CLASS_BITS, WEIGHT_BITS, NUMBER_BITS = 9, 7, 16
WEIGHT_SHIFT = ONE_VOTE.bit_length() - 1 - WEIGHT_BITS  # from a weight to an exact value
_LINE = CACHE_LINE // 8  # in double words, which links count
_WORTH_A_LINE = 0.15  # a subtree that this fraction of the rows enter starts a line of its own


@dataclass(frozen=True)
class Votes:
    """A leaf's values, as a weight for its likeliest class and the exact remainders."""

    likeliest: Array  # [leaves]
    weight: Array
    is_mixed: Array  # a pure leaf is one whole vote, which leaves no remainder
    remainders: Array  # [mixed leaves, classes]

    @classmethod
    def of(cls, values: Array) -> Votes:
        likeliest, highest = values.argmax(axis=1), values.max(axis=1)
        is_mixed = (highest != ONE_VOTE) | (np.count_nonzero(values, axis=1) != 1)
        weight = np.minimum(highest >> WEIGHT_SHIFT, 2**WEIGHT_BITS - 1)
        remainders = values[is_mixed]
        remainders[range(len(remainders)), likeliest[is_mixed]] -= weight[is_mixed] << WEIGHT_SHIFT
        return cls(likeliest, weight, is_mixed, remainders)


@dataclass(frozen=True)
class Lines:
    """A split is a threshold, a word of two links and a feature, and then its mixed leaves.

    A wide split has a third word for the feature, which leaves 16 bits to each link.
    """

    words: Array
    is_wide: bool
    feature_bits: int  # the bit above them is set if NaN goes left
    link_bits: int


class LineLayout:
    def __init__(self, forest: KeyedTrees, votes: Votes, lanes: int) -> None:
        self.forest, self.votes, self.lanes = forest, votes, lanes
        self.statistics = walk_statistics(forest)
        self.is_mixed = (forest.leaf >= 0) & votes.is_mixed[forest.leaf]
        # Trees that need few steps split well, so they also settle the vote soonest.
        self.order = np.argsort((1 - self.statistics.finished).sum(axis=1), kind="stable")
        # A tree that is only a leaf gets a split with that leaf on both sides.
        is_leaf, own = forest.leaf >= 0, np.arange(len(forest.leaf))
        self.children = np.where(is_leaf, own, [forest.left, forest.right])

    def pack(self, numbers: Array) -> Lines | None:
        """``numbers`` are the mixed leaves'. None if a tree is too large for any link to span."""
        feature_bits = max(int(self.forest.columns.max(initial=0)).bit_length(), 1)
        narrow = self._pack(numbers, False, feature_bits, (31 - feature_bits) // 2)
        return narrow or self._pack(numbers, True, 31, 16)

    def _pack(self, numbers: Array, wide: bool, feature_bits: int, link_bits: int) -> Lines | None:
        forest, votes, classes = self.forest, self.votes, self.votes.remainders.shape[1]
        own_words, mixed = 2 + wide, self.is_mixed[self.children]
        sizes = (own_words + mixed.sum(axis=0) + 1) // 2
        entries = len(forest.roots) + self.lanes
        idle = (entries + 1) // 2
        places = np.full(len(sizes), -1)
        for node, place in self._places(sizes.tolist(), idle + (own_words + 1) // 2):
            places[node] = place
        nodes = np.flatnonzero(places >= 0)
        children, mixed, at = self.children[:, nodes], mixed[:, nodes], 2 * places[nodes]
        leaves, rank = forest.leaf[children], mixed.cumsum(axis=0) - 1
        to_leaf = np.where(mixed, rank - 2, votes.likeliest[leaves]) - classes
        links = np.where(leaves >= 0, to_leaf, places[children] - places[nodes])
        if max(links.max(), classes + 1) >= 2 ** (link_bits - 1):
            return None

        words = np.zeros(2 * (places + sizes).max(), np.int64)
        spare = int(forest.columns.min()) if len(forest.columns) else 0
        feature = np.where(forest.leaf[nodes] < 0, forest.feature[nodes], spare).astype(np.int64)
        left, right = links % 2**link_bits
        words[at] = stored_keys(forest.threshold[nodes])
        words[at + 1] = (left << link_bits | right) << 32 - 2 * link_bits
        words[at + 1 + wide] |= feature | forest.missing_left[nodes].astype(int) << feature_bits
        words[2 * idle + 1 + wide] = spare
        leaf_words = (votes.likeliest - classes) % 2**CLASS_BITS << WEIGHT_BITS | votes.weight
        leaf_words <<= NUMBER_BITS
        leaf_words[votes.is_mixed] |= numbers
        words[(at + own_words + rank)[mixed]] = leaf_words[leaves[mixed]]
        roots = np.append(places[forest.roots[self.order]], [idle] * (self.lanes - 1))
        words[: entries - 1] = 8 * roots - 4 * np.arange(1, entries)
        return Lines(words.astype(np.uint32), wide, feature_bits, link_bits)

    def _places(self, sizes: list[int], place: int) -> Iterator[tuple[int, int]]:
        """Each split and its place, which is after those of all its parents."""
        is_split = self.forest.leaf < 0
        parents = np.bincount(self.children[:, is_split].ravel(), minlength=len(sizes))
        waiting, children = np.where(is_split, parents, -1).tolist(), self.children.T.tolist()
        visits = self.statistics.visits.tolist()
        pending = self.forest.roots[self.order[::-1]].tolist()
        while pending:
            top = pending.pop()
            if visits[top] >= _WORTH_A_LINE and -place % _LINE < _LINE - 1:
                place += -place % _LINE
            frontier, end = [(-visits[top], top)], (place + sizes[top] - 1) // _LINE + 1
            while frontier and place + sizes[frontier[0][1]] <= end * _LINE:
                node = heapq.heappop(frontier)[1]
                yield node, place
                place += sizes[node]
                for child in children[node]:
                    waiting[child] -= 1
                    if not waiting[child]:
                        heapq.heappush(frontier, (-visits[child], child))
            pending += [node for _, node in sorted(frontier, reverse=True)]
