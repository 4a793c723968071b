"""Decision trees in floating point, as scikit-learn evaluates them.

A model is three ops: the walk finds a leaf in each tree, a leaf op combines those leaves' values,
and a decision follows. Kinds of ensemble differ in the last two alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from tinysec.ir.graph import Answers, Array, Graph, Op
from tinysec.ir.types import Format

TIE = 1e-9  # mean probabilities closer than this differ by rounding noise alone
NO_CHILD = -1
_WALKS_AT_ONCE, _VALUES_AT_ONCE = 1 << 14, 1 << 20


def levels(roots: Array, left: Array, right: Array) -> Iterator[Array]:
    """The nodes at each depth."""
    nodes = roots
    while len(nodes):
        yield nodes
        splits = nodes[left[nodes] != NO_CHILD]
        nodes = np.unique(np.concatenate([left[splits], right[splits]]))


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The distinct rows of leaf values, and each row's index among them."""
    values = np.ascontiguousarray(values)
    # Most leaves hold one class, and need no comparison of whole rows.
    pure = (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
    mixed = values[~pure].view(f"V{values[0].nbytes}").ravel()
    names = values.argmax(axis=1)
    names[~pure] = values.shape[1] + np.unique(mixed, return_inverse=True)[1]
    _, first, index = np.unique(names, return_index=True, return_inverse=True)
    return values[first], index


@dataclass(frozen=True, eq=False)
class Walk(Op):
    """The leaf that each row reaches in each tree.

    The nodes of all trees are numbered together, tree by tree, each before its children.
    """

    roots: Array  # [trees]
    feature: Array  # [nodes]
    threshold: Array
    missing_left: Array  # where NaN goes
    left: Array  # NO_CHILD at a leaf
    right: Array
    leaf: Array  # a row of the next op's values, which leaves may share; -1 at a split

    formats = Format.FLOAT, Format.LEAVES

    def widths(self, given: int) -> tuple[int, int]:
        return given, len(self.roots)

    @property
    def depth(self) -> int:
        return sum(1 for _ in levels(self.roots, self.left, self.right)) - 1

    @property
    def sizes(self) -> Array:
        """The number of nodes in each tree."""
        return np.diff(self.roots, append=len(self.leaf))

    @property
    def columns(self) -> Array:
        """The features that are used."""
        return np.unique(self.feature[self.leaf < 0])

    def at_most(self, values: Array, thresholds: Array) -> Array:
        """Whether each float32 goes left. It does not matter what NaN gives."""
        raise NotImplementedError

    def evaluate(self, x: Array) -> Array:
        trees = len(self.roots)
        leaves = np.empty((len(x), trees), np.min_scalar_type(self.leaf.max()))
        batch = max(1, _WALKS_AT_ONCE // trees)
        for start in range(0, len(x), batch):
            rows = np.asarray(x[start : start + batch], np.float32)
            nodes = np.tile(self.roots, len(rows))
            walking = np.flatnonzero(self.leaf[nodes] < 0)
            while len(walking):
                at = nodes[walking]
                values = rows[walking // trees, self.feature[at]]
                at_most = self.at_most(values, self.threshold[at])
                goes_left = np.where(np.isnan(values), self.missing_left[at], at_most)
                nodes[walking] = below = np.where(goes_left, self.left[at], self.right[at])
                walking = walking[self.leaf[below] < 0]
            leaves[start : start + batch] = self.leaf[nodes].reshape(len(rows), trees)
        return leaves


@dataclass(frozen=True, eq=False)
class Trees(Walk):
    """A value, rounded to float32, goes left if it is at most the float64 threshold."""

    samples: Array  # [nodes]: the weight of the training rows that reached the node

    def at_most(self, values: Array, thresholds: Array) -> Array:
        return np.asarray(values <= thresholds)


def sum_leaves(leaves: Array, values: Array, weights: Array) -> Array:
    """For each row, the sum over the trees of ``weights[tree] * values[leaves[row, tree]]``."""
    batch = max(1, _VALUES_AT_ONCE // (len(weights) * values.shape[1]))
    starts = range(0, len(leaves) or 1, batch)
    return np.concatenate([weights @ values[leaves[at : at + batch]] for at in starts])


@dataclass(frozen=True, eq=False)
class AverageLeaves(Op):
    """The mean leaf value of each ensemble, added up over the ensembles."""

    values: Array  # [distinct leaves, outputs]; a classifier's are probabilities
    ensemble: Array  # [trees]; one-versus-rest has one for each class, and other models only one

    formats = Format.LEAVES, Format.FLOAT

    def widths(self, given: int) -> tuple[int, int]:
        return len(self.ensemble), self.values.shape[1]

    @property
    def weights(self) -> Array:
        return np.asarray(1 / np.bincount(self.ensemble)[self.ensemble])

    def evaluate(self, x: Array) -> Array:
        return sum_leaves(x, self.values, self.weights)


class Forest(NamedTuple):
    """The walk and its leaf op, for changes that concern both."""

    trees: Trees
    leaves: AverageLeaves

    @classmethod
    def of(cls, graph: Graph) -> Forest:
        return cls(graph.one(Trees), graph.one(AverageLeaves))

    def evaluate(self, x: Array) -> Array:
        return np.asarray(Graph(self).evaluate(x))

    def pruned(
        self, keep: Array | None = None, max_depth: int | None = None, min_samples: float = 0
    ) -> Forest:
        """Keep some trees; make a leaf of each split at ``max_depth`` or under ``min_samples``."""
        trees, values = self.trees, self.leaves.values
        keep = np.arange(len(trees.roots)) if keep is None else np.unique(keep)
        stops = (trees.left == NO_CHILD) | (trees.samples < min_samples)
        by_depth = list(levels(trees.roots[keep], trees.left, trees.right))
        if max_depth is not None and max_depth < len(by_depth):
            stops[by_depth[max_depth]] = True

        # The node whose leaf each node falls into, or the node itself while it stays a split.
        owner = np.arange(len(trees.left))
        for nodes in by_depth:
            cut = nodes[stops[owner[nodes]] & (trees.left[nodes] != NO_CHILD)]
            owner[trees.left[cut]] = owner[trees.right[cut]] = owner[cut]
        reached = np.sort(np.concatenate(by_depth))
        kept, leaves = reached[owner[reached] == reached], reached[trees.leaf[reached] >= 0]
        merged = (trees.samples[leaves], (owner[leaves], trees.leaf[leaves]))
        weighted = sparse.csr_array(merged, (len(owner), len(values)))[kept[stops[kept]]]
        values, index = distinct_rows(weighted @ values / weighted.sum(axis=1)[:, None])

        leaf = np.full(len(kept), -1)
        leaf[stops[kept]] = index
        trees = replace(
            trees,
            roots=np.searchsorted(kept, trees.roots[keep]),
            feature=trees.feature[kept],
            threshold=trees.threshold[kept],
            missing_left=trees.missing_left[kept],
            left=np.where(leaf < 0, np.searchsorted(kept, trees.left[kept]), NO_CHILD),
            right=np.where(leaf < 0, np.searchsorted(kept, trees.right[kept]), NO_CHILD),
            samples=trees.samples[kept],
            leaf=leaf,
        )
        return Forest(trees, AverageLeaves(values, self.leaves.ensemble[keep]))


def first_of_the_best(scores: Array, tie: float) -> Array:
    return np.asarray((scores.max(axis=1, keepdims=True) - scores < tie).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Plurality(Op):
    """The lowest class whose score is within ``TIE`` of the highest."""

    formats = Format.FLOAT, Format.CLASS

    def evaluate(self, x: Array) -> Answers:
        return Answers(first_of_the_best(x, TIE), x)


@dataclass(frozen=True, eq=False)
class Proportions(Op):
    """Probabilities from mean leaf values. A row that no tree votes on stays all zero."""

    def evaluate(self, x: Array) -> Array:
        total = x.sum(axis=1, keepdims=True)
        return np.asarray(x / np.where(total > 0, total, 1))
