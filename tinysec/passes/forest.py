"""Lower trees, and the per-feature steps before them, to exact integer comparisons."""

from collections.abc import Sequence

import numpy as np

from tinysec.ir import Array, Graph, Model, Op
from tinysec.ir.forest import NO_CHILD, TIE, Forest, Trees, levels
from tinysec.ir.forest_keys import (
    HIGHEST_KEY,
    ONE_VOTE,
    KeyedPlurality,
    KeyedTrees,
    SumLeaves,
    floats_of,
)
from tinysec.ir.graph import as_float32
from tinysec.ir.program import Gaussian, Program, Step
from tinysec.ir.real import PER_FEATURE
from tinysec.passes.least_flash import with_counted_leaves
from tinysec.passes.likeness import unlike_columns
from tinysec.passes.request import Lower, Request
from tinysec.passes.thresholds import Precision, fold_thresholds
from tinysec.support.errors import TinysecError

# All give the same answers. The first weighs speed against size.
RECIPES = ("exact", "compact", "fast")
_LARGEST_SAMPLE = 1e30


def lower_forest(model: Model, rows: Array | None, request: Request, _lower: Lower) -> Program:
    recipe = request.options.recipe or RECIPES[0]
    if recipe not in RECIPES:
        raise TinysecError(f"Trees have no recipe {recipe!r}. Use {', '.join(RECIPES)}, or none.")
    steps, rest = model.graph.span(*PER_FEATURE)
    graph = _lower_trees(steps.ops, Forest.of(rest), _precision(model, rows, request))
    graph = with_counted_leaves(graph) if request.options.optimize == "size" else graph
    sampler = _around_thresholds(graph.one(KeyedTrees), model.n_features)
    notes: tuple[str, ...] = ()
    if request.options.backend == "cmsis-nn":
        notes = ("CMSIS-NN has no trees, so this export uses tinysec's own kernel.",)
    return Program(
        graph,
        sampler,
        recipe,
        (Step("trees", "32-bit keys, exact", 0.0),),
        notes,
        slow_rows=np.full((1, model.n_features), np.nan, np.float32),
    )


def _precision(model: Model, rows: Array | None, request: Request) -> Precision:
    decimal = np.zeros(model.n_features, bool)
    if request.in_stream:
        return Precision(False, decimal)
    if rows is None or len(unlike_columns(model, rows)):
        return Precision(False, model.fitted.decimal if model.fitted else decimal)
    return Precision(
        rows.dtype == np.float32, (np.isfinite(rows) & (as_float32(rows) != rows)).any(axis=0)
    )


def _lower_trees(steps: Sequence[Op], forest: Forest, given: Precision) -> Graph:
    """``steps`` are the per-feature ops before the trees."""
    trees, values, weights = forest.trees, forest.leaves.values, forest.leaves.weights
    # A tree of a larger ensemble weighs less, so its leaves get rows of their own.
    distinct_weights, kind = np.unique(weights, return_inverse=True)
    is_leaf = trees.leaf >= 0
    names = np.repeat(kind, trees.sizes) * len(values) + trees.leaf
    leaf = np.full(len(names), -1)
    names, leaf[is_leaf] = np.unique(names[is_leaf], return_inverse=True)
    kind, row = np.divmod(names, len(values))
    scale = ONE_VOTE * (distinct_weights[kind] / weights.max())
    leaves = SumLeaves(np.rint(values[row] * scale[:, None]).astype(np.int64))
    tie = round(TIE * ONE_VOTE / weights.max())
    return Graph((_keyed(trees, steps, leaf, given), leaves, KeyedPlurality(tie)))


def _keyed(forest: Trees, steps: Sequence[Op], leaf: Array, given: Precision) -> KeyedTrees:
    """A split with several cuts becomes a chain of nodes, which tries the highest cut first."""
    splits = np.flatnonzero(leaf < 0)
    feature, missing_left, cuts = fold_thresholds(
        steps, forest.feature[splits], forest.threshold[splits], forest.missing_left[splits], given
    )
    source = splits[cuts.split]
    counts = np.maximum(np.bincount(source, minlength=len(leaf)), 1)
    ends = np.cumsum(counts)
    place = ends - counts
    rank = np.arange(len(source)) - np.searchsorted(source, source)
    node = ends[source] - 1 - rank

    def child(goes_left: Array) -> Array:
        return np.where(goes_left, forest.left[source], forest.right[source])

    nan_left = missing_left[cuts.split]
    below = child(cuts.left_below)
    above = child(np.where(cuts.key == HIGHEST_KEY, nan_left, ~cuts.left_below))
    odds = forest.samples[below] / forest.samples[source].clip(min=np.finfo(float).tiny)
    odds[(node != place[source]) | (cuts.key == HIGHEST_KEY)] = 1
    fields = {
        "feature": (feature[cuts.split], 0, np.int32),
        "threshold": (cuts.key, 0, np.uint32),
        "missing_left": (nan_left == cuts.left_below, False, np.bool_),
        "left": (np.where(rank > 0, node + 1, place[below]), NO_CHILD, np.int32),
        "right": (place[above], NO_CHILD, np.int32),
        "left_odds": (odds.clip(0, 1), 0, np.float32),
    }
    nodes: dict[str, Array] = {"leaf": np.repeat(leaf, counts).astype(np.int32)}
    for name, (values, at_leaves, dtype) in fields.items():
        nodes[name] = np.full(ends[-1], at_leaves, dtype)
        nodes[name][node] = values
    roots, nodes = _reachable(place[forest.roots], nodes)
    # Weights may have any scale, but the lightest node holds one row at least.
    rows = forest.samples[forest.roots].sum() / forest.samples[forest.samples > 0].min(initial=1)
    overfit = float(np.count_nonzero(leaf >= 0) / max(rows, 1))
    return KeyedTrees(roots, leaves_per_row=overfit, **nodes)


def _reachable(roots: Array, nodes: dict[str, Array]) -> tuple[Array, dict[str, Array]]:
    kept = np.unique(np.concatenate(list(levels(roots, nodes["left"], nodes["right"]))))
    nodes = {name: values[kept] for name, values in nodes.items()}
    for side in ("left", "right"):
        splits = nodes[side] != NO_CHILD
        nodes[side][splits] = np.searchsorted(kept, nodes[side][splits])
    return np.searchsorted(kept, roots), nodes


def _around_thresholds(forest: KeyedTrees, n_features: int) -> Gaussian:
    values = floats_of(forest.threshold).astype(np.float64)
    usual = (forest.leaf < 0) & (np.abs(values) < _LARGEST_SAMPLE)
    feature, values = forest.feature[usual], values[usual]
    counts = np.bincount(feature, minlength=n_features).clip(min=1)
    centre = np.bincount(feature, values, n_features) / counts
    spread = np.sqrt(np.bincount(feature, (values - centre[feature]) ** 2, n_features) / counts)
    return Gaussian(centre, np.where(spread > 0, spread, np.where(centre, abs(centre) / 4, 1)))
