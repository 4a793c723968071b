"""Fewer trees, and smaller or shallower ones."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tinysec.budget.lesson import Lesson, Means, widened
from tinysec.ir import Array, Model
from tinysec.ir.forest import Forest
from tinysec.ir.real import PER_FEATURE, Affine

_MOST_SHARES = 1 << 24  # trees x rows x classes, held at once
_MOST_CHOICES = 1000


def tree_means(forest: Forest) -> list[Means]:
    smallest = 2 / len(forest.leaf)
    means = [Means(partial(shrink, thinning=1, by_depth=False), smallest)]
    for thinning, by_depth in [(0.6, False), (0.7, True)]:
        means.append(Means(partial(shrink, thinning=thinning, by_depth=by_depth), smallest))
    return means


def shrink(lesson: Lesson, size: float, thinning: float, by_depth: bool) -> Model:
    """``size ** thinning`` of the trees stay. The rest of the saving comes from cutting them."""
    front, (forest, decision), z = lesson.split((*PER_FEATURE, Affine))
    assert isinstance(forest, Forest)
    each = len(forest.roots) // len(np.unique(forest.ensemble))
    count = max(1, round(each * size**thinning))
    rest = min(1.0, size * each / count) if thinning < 1 or count == 1 else 1.0
    if by_depth:
        cut = forest.pruned(max_depth=math.ceil(forest.depth * rest))
    else:
        weights = np.append(forest.samples[forest.leaf < 0], np.inf)
        cut = forest.pruned(min_samples=np.quantile(weights, 1 - rest, method="lower"))
    rows = widened(z, int(np.clip(_MOST_SHARES // (each * forest.shares.shape[1]), 64, 4000)))
    chosen = []
    for ensemble in np.unique(forest.ensemble):
        trees = np.flatnonzero(forest.ensemble == ensemble)
        choose = not lesson.sketch and count < min(len(trees), _MOST_CHOICES)
        chosen.append(_likest(forest, cut, trees, count, rows) if choose else trees[:count])
    kept = cut.pruned(trees=np.concatenate(chosen))
    return lesson.model(
        [*front, kept, decision],
        description=f"{len(kept.roots):,} of {len(forest.roots):,} trees, depth {kept.depth}, "
        f"{len(kept.leaf):,} of {len(forest.leaf):,} nodes",
    )


def _shares(forest: Forest, trees: Array, rows: Array) -> Array:
    some = replace(forest, roots=forest.roots[trees], ensemble=forest.ensemble[trees])
    with np.errstate(over="ignore"):
        return some.evaluate(rows).ravel().astype(np.float32)


def _likest(whole: Forest, cut: Forest, trees: Array, count: int, rows: Array) -> Array:
    """Add, one at a time, the tree that brings the mean shares nearest to the whole forest's."""
    target, trees = _shares(whole, trees, rows), trees[:_MOST_CHOICES]
    errors = np.array([_shares(cut, trees[[i]], rows) - target for i in range(len(trees))])
    products = (errors @ errors.T).astype(float)
    added, chosen = np.diag(products).copy(), []
    for _ in range(count):
        chosen.append(best := int(added.argmin()))
        added += 2 * products[best]
        added[best] = np.inf
    return trees[chosen]
