"""Decision trees, random forests and extra trees."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinysec.frontend.importers.categories import Rewriter
from tinysec.frontend.importers.step import Part, StepContext
from tinysec.ir import Array
from tinysec.ir.forest import (
    NO_CHILD,
    AverageLeaves,
    Forest,
    Plurality,
    Proportions,
    Trees,
    distinct_rows,
)

MAX_TREES = 30_000  # accumulators have 16 bits
MAX_NODES = 10_000_000
_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left", "impurity"),
    *("n_node_samples", "weighted_n_node_samples", "split_kind", "left_cat_bitset"),
}


def import_trees(model: Any, step: StepContext) -> Part:
    # The pickled state, which a tree of another release has too.
    trees = [estimator.tree_.__getstate__() for estimator in getattr(model, "estimators_", [model])]
    classes = len(model.classes_)
    _check_size(len(trees), sum(len(tree["nodes"]) for tree in trees), step)
    rewriter = Rewriter(model, step)
    forest = _join([_import_tree(tree, classes, rewriter, step) for tree in trees])
    categorical = tuple(rewriter.categories)
    return Part((*forest, Plurality()), classes, Proportions(), categorical=categorical)


def one_against_rest(forests: Sequence[Forest], step: StepContext) -> Forest:
    """One forest, in which the trees of each binary forest vote for their class alone."""
    walks = [forest.trees for forest in forests]
    _check_size(sum(len(w.roots) for w in walks), sum(len(w.leaf) for w in walks), step)
    placed = []
    for k, (trees, leaves) in enumerate(forests):
        values = np.zeros((len(leaves.values), len(forests)))
        values[:, k] = leaves.values[:, 1]
        placed.append(Forest(trees, AverageLeaves(values, leaves.ensemble + k)))
    return _join(placed)


def _check_size(trees: int, nodes: int, step: StepContext) -> None:
    if trees > MAX_TREES or nodes > MAX_NODES:
        raise step.refusal(
            f"it has {trees:,} trees and {nodes:,} nodes; the limits are {MAX_TREES:,} and "
            f"{MAX_NODES:,}. Fit it with a lower n_estimators or max_depth."
        )


def is_sound(stored: dict[str, Any], width: int) -> bool:
    """Whether every walk down a stored tree ends in a leaf, and reads only the row's features."""
    nodes, values = stored["nodes"], stored["values"]
    left, right, feature = nodes["left_child"], nodes["right_child"], nodes["feature"]
    splits = np.flatnonzero(left != NO_CHILD)
    children = np.concatenate([left[splits], right[splits]])
    return bool(
        0 < stored["node_count"] == len(nodes) == len(values)
        and values.ndim == 3
        and left.dtype.kind == right.dtype.kind == feature.dtype.kind == "i"
        and nodes["threshold"].dtype.kind == values.dtype.kind == "f"
        and np.array_equal(np.sort(children), np.arange(1, len(left)))
        and (children > np.tile(splits, 2)).all()
        and ((feature[splits] >= 0) & (feature[splits] < width)).all()
    )


def _import_tree(
    stored: dict[str, Any], classes: int, rewriter: Rewriter, step: StepContext
) -> Forest:
    nodes, values = stored["nodes"], stored["values"]
    in_range = ((values >= 0) & (values <= 1 + 1e-12))[nodes["left_child"] == NO_CHILD].all()
    if not (is_sound(stored, step.width) and values.shape[1:] == (1, classes) and in_range):
        raise step.refusal("one of its trees is damaged. Fit it and save it again.")
    splits = nodes[nodes["left_child"] != NO_CHILD]
    if new := [name for name in nodes.dtype.names if name not in _FIELDS and splits[name].any()]:
        raise step.refusal(
            f"its trees' splits have {', '.join(new)}, which is new. Upgrade tinysec."
        )
    if "split_kind" in nodes.dtype.names and splits["split_kind"].any():
        nodes, origin = rewriter.rewrite(nodes)
        values = values[origin]
    left, right, feature = nodes["left_child"], nodes["right_child"], nodes["feature"]
    is_leaf = left == NO_CHILD
    trees = Trees(
        roots=np.zeros(1, np.int32),
        feature=np.where(is_leaf, 0, feature).astype(np.int32),
        threshold=np.array(nodes["threshold"]),
        missing_left=nodes["missing_go_to_left"].astype(bool) & ~is_leaf,
        left=left.astype(np.int32),
        right=np.where(is_leaf, NO_CHILD, right).astype(np.int32),
        samples=np.array(nodes["weighted_n_node_samples"]),
        leaf=np.where(is_leaf, np.cumsum(is_leaf) - 1, -1).astype(np.int32),
    )
    return Forest(trees, AverageLeaves(values[is_leaf, 0], np.zeros(1, np.int32)))


def _join(forests: Sequence[Forest]) -> Forest:
    walks, leaves = zip(*forests, strict=True)

    def gather(field: str) -> Array:
        return np.concatenate([getattr(trees, field) for trees in walks])

    def renumber(field: str, sizes: list[int]) -> Array:
        numbers, starts = gather(field), np.cumsum([0, *sizes[:-1]])
        shift = np.repeat(starts, [len(getattr(trees, field)) for trees in walks])
        return np.where(numbers < 0, numbers, numbers + shift).astype(np.int32)

    nodes = [len(trees.leaf) for trees in walks]
    leaf = renumber("leaf", [len(op.values) for op in leaves])
    values, index = distinct_rows(np.concatenate([op.values for op in leaves]))
    trees = Trees(
        roots=renumber("roots", nodes),
        feature=gather("feature"),
        threshold=gather("threshold"),
        missing_left=gather("missing_left"),
        left=renumber("left", nodes),
        right=renumber("right", nodes),
        samples=gather("samples"),
        leaf=np.where(leaf < 0, leaf, index[leaf]).astype(np.int32),
    )
    return Forest(trees, AverageLeaves(values, np.concatenate([op.ensemble for op in leaves])))
