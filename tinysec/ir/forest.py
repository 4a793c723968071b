"""Decision trees in floating point, as scikit-learn evaluates them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import sparse

from tinysec.ir.graph import Answers, Array, Op
from tinysec.ir.types import Format

TIE = 1e-9  # mean shares closer than this differ by rounding noise alone
NO_CHILD = -1
_WALKS_AT_ONCE, _SHARES_AT_ONCE = 1 << 14, 1 << 20


def sum_leaves(
    x: Array,
    roots: Array,
    leaf: Array,
    descend: Callable[[Array, Array, Array], Array],
    shares: Array,
    weights: Array,
) -> Array:
    """Walk every row down every tree, and add up ``weights[tree] * shares[leaf[node]]``.

    ``leaf`` is negative at splits, where ``descend(x, rows, nodes)`` gives the next nodes.
    """
    trees = len(roots)
    sums = np.zeros((len(x), shares.shape[1]), shares.dtype)
    batch = max(1, min(_WALKS_AT_ONCE, _SHARES_AT_ONCE // shares.shape[1]) // trees)
    for start in range(0, len(x), batch):
        rows = x[start : start + batch]
        nodes = np.tile(roots, len(rows))
        walking = np.flatnonzero(leaf[nodes] < 0)
        while len(walking):
            nodes[walking] = below = descend(rows, walking // trees, nodes[walking])
            walking = walking[leaf[below] < 0]
        sums[start : start + batch] = weights @ shares[leaf[nodes]].reshape(len(rows), trees, -1)
    return sums


def levels(roots: Array, left: Array, right: Array) -> Iterator[Array]:
    """The nodes at each depth."""
    nodes = roots
    while len(nodes):
        yield nodes
        splits = nodes[left[nodes] != NO_CHILD]
        nodes = np.unique(np.concatenate([left[splits], right[splits]]))


def distinct_shares(shares: Array) -> tuple[Array, Array]:
    """The distinct rows, and each row's place among them."""
    shares = np.ascontiguousarray(shares)
    # Most leaves hold one class, and need no comparison of whole rows.
    pure = (shares.max(axis=1) == 1) & (np.count_nonzero(shares, axis=1) == 1)
    mixed = shares[~pure].view(f"V{shares[0].nbytes}").ravel()
    names = shares.argmax(axis=1)
    names[~pure] = shares.shape[1] + np.unique(mixed, return_inverse=True)[1]
    _, first, place = np.unique(names, return_index=True, return_inverse=True)
    return shares[first], place


@dataclass(frozen=True, eq=False)
class Forest(Op):
    """Mean class shares. A value, rounded to float32, goes left if it is at most the threshold.

    The nodes of all trees are numbered together, tree by tree, each before its children.
    """

    roots: Array  # [trees]
    ensemble: Array  # [trees]: each ensemble is averaged alone; one-versus-rest has one a class
    feature: Array  # [nodes]
    threshold: Array
    missing_left: Array  # where NaN goes
    left: Array  # NO_CHILD at a leaf
    right: Array
    samples: Array  # the weight of the training rows that reached the node
    leaf: Array  # a row of shares; -1 at a split
    shares: Array  # [distinct leaves, classes]

    def widths(self, given: int) -> tuple[int, int]:
        return given, self.shares.shape[1]

    @property
    def tree_weights(self) -> Array:
        return np.asarray(1 / np.bincount(self.ensemble)[self.ensemble])

    @property
    def depth(self) -> int:
        return sum(1 for _ in levels(self.roots, self.left, self.right)) - 1

    def evaluate(self, x: Array) -> Array:
        def descend(values: Array, rows: Array, nodes: Array) -> Array:
            value = values[rows, self.feature[nodes]]
            missing_left = np.isnan(value) & self.missing_left[nodes]
            goes_left = (value <= self.threshold[nodes]) | missing_left
            return np.where(goes_left, self.left[nodes], self.right[nodes])

        rounded = x.astype(np.float32)
        return sum_leaves(rounded, self.roots, self.leaf, descend, self.shares, self.tree_weights)

    def pruned(
        self, trees: Array | None = None, max_depth: int | None = None, min_samples: float = 0
    ) -> Forest:
        """Keep ``trees``; make a leaf of each split at ``max_depth`` or under ``min_samples``."""
        trees = np.arange(len(self.roots)) if trees is None else np.unique(trees)
        stops = (self.left == NO_CHILD) | (self.samples < min_samples)
        by_depth = list(levels(self.roots[trees], self.left, self.right))
        if max_depth is not None and max_depth < len(by_depth):
            stops[by_depth[max_depth]] = True

        # The node whose leaf each node falls into, or the node itself while it stays a split.
        owner = np.arange(len(self.left))
        for nodes in by_depth:
            cut = nodes[stops[owner[nodes]] & (self.left[nodes] != NO_CHILD)]
            owner[self.left[cut]] = owner[self.right[cut]] = owner[cut]
        reached = np.sort(np.concatenate(by_depth))
        kept, leaves = reached[owner[reached] == reached], reached[self.leaf[reached] >= 0]
        merged = (self.samples[leaves], (owner[leaves], self.leaf[leaves]))
        weighted = sparse.csr_array(merged, (len(owner), len(self.shares)))[kept[stops[kept]]]
        shares, place = distinct_shares(weighted @ self.shares / weighted.sum(axis=1)[:, None])

        leaf = np.full(len(kept), -1)
        leaf[stops[kept]] = place
        return replace(
            self,
            roots=np.searchsorted(kept, self.roots[trees]),
            ensemble=self.ensemble[trees],
            feature=self.feature[kept],
            threshold=self.threshold[kept],
            missing_left=self.missing_left[kept],
            left=np.where(leaf < 0, np.searchsorted(kept, self.left[kept]), NO_CHILD),
            right=np.where(leaf < 0, np.searchsorted(kept, self.right[kept]), NO_CHILD),
            samples=self.samples[kept],
            leaf=leaf,
            shares=shares,
        )


def first_of_the_best(scores: Array, tie: float) -> Array:
    return np.asarray((scores.max(axis=1, keepdims=True) - scores < tie).argmax(axis=1))


@dataclass(frozen=True, eq=False)
class Plurality(Op):
    """The lowest class whose share is within ``TIE`` of the highest."""

    formats = Format.FLOAT, Format.CLASS

    def evaluate(self, x: Array) -> Answers:
        return Answers(first_of_the_best(x, TIE), x)


@dataclass(frozen=True, eq=False)
class Proportions(Op):
    """Probabilities from shares. A row that no one-versus-rest tree claims stays all zero."""

    def evaluate(self, x: Array) -> Array:
        total = x.sum(axis=1, keepdims=True)
        return np.asarray(x / np.where(total > 0, total, 1))
