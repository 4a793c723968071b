"""Fewer trees, and smaller or shallower ones."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tinysec.budget.distillation_set import DistillationSet, Method, widened
from tinysec.ir import Array, Graph, Model
from tinysec.ir.forest import Forest, Plurality, Trees
from tinysec.ir.real import PER_FEATURE, Affine

_MOST_VALUES = 1 << 24  # trees x rows x classes, held at once
_MOST_CHOICES = 1000


def tree_methods(trees: Trees) -> list[Method]:
    smallest = 2 / len(trees.leaf)
    methods = [Method(partial(shrink, thinning=1, by_depth=False), smallest)]
    for thinning, by_depth in [(0.6, False), (0.7, True)]:
        methods.append(Method(partial(shrink, thinning=thinning, by_depth=by_depth), smallest))
    return methods


def shrink(dataset: DistillationSet, size: float, thinning: float, by_depth: bool) -> Model:
    """``size ** thinning`` of the trees stay. The rest of the saving comes from cutting them."""
    front, ops, z = dataset.split((*PER_FEATURE, Affine))
    trees, leaves = forest = Forest.of(Graph(tuple(ops)))
    each = len(trees.roots) // len(np.unique(leaves.ensemble))
    count = max(1, round(each * size**thinning))
    rest = min(1.0, size * each / count) if thinning < 1 or count == 1 else 1.0
    if by_depth:
        cut = forest.pruned(max_depth=math.ceil(trees.depth * rest))
    else:
        weights = np.append(trees.samples[trees.leaf < 0], np.inf)
        cut = forest.pruned(min_samples=np.quantile(weights, 1 - rest, method="lower"))
    rows = widened(z, int(np.clip(_MOST_VALUES // (each * leaves.values.shape[1]), 64, 4000)))
    chosen = []
    for ensemble in np.unique(leaves.ensemble):
        members = np.flatnonzero(leaves.ensemble == ensemble)
        choose = not dataset.sketch and count < min(len(members), _MOST_CHOICES)
        chosen.append(_closest(forest, cut, members, count, rows) if choose else members[:count])
    kept, kept_leaves = cut.pruned(np.concatenate(chosen))
    return dataset.model(
        [*front, kept, kept_leaves, Plurality()],
        description=f"{len(kept.roots):,} of {len(trees.roots):,} trees, depth {kept.depth}, "
        f"{len(kept.leaf):,} of {len(trees.leaf):,} nodes",
    )


def _scores(forest: Forest, trees: Array, rows: Array) -> Array:
    some = Forest(
        replace(forest.trees, roots=forest.trees.roots[trees]),
        replace(forest.leaves, ensemble=forest.leaves.ensemble[trees]),
    )
    return some.evaluate(rows).ravel().astype(np.float32)


def _closest(whole: Forest, cut: Forest, trees: Array, count: int, rows: Array) -> Array:
    """Add, one at a time, the tree that brings the mean scores nearest to the whole forest's."""
    target, trees = _scores(whole, trees, rows), trees[:_MOST_CHOICES]
    errors = np.array([_scores(cut, trees[[i]], rows) - target for i in range(len(trees))])
    products = (errors @ errors.T).astype(float)
    added, chosen = np.diag(products).copy(), []
    for _ in range(count):
        chosen.append(best := int(added.argmin()))
        added += 2 * products[best]
        added[best] = np.inf
    return trees[chosen]
