"""Decision trees, random forests and extra trees."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.frontend.importers.categories import Rewriter
from tinysec.frontend.importers.step import Part, Step
from tinysec.ir import Array
from tinysec.ir.forest import NO_CHILD, Forest, Plurality, Proportions, distinct_shares

MAX_TREES = 30_000  # tallies have 16 bits
MAX_NODES = 10_000_000
_FIELDS = {
    *("left_child", "right_child", "feature", "threshold", "missing_go_to_left", "impurity"),
    *("n_node_samples", "weighted_n_node_samples", "split_kind", "left_cat_bitset"),
}


def import_trees(model: Any, step: Step) -> Part:
    # As a file holds them.
    trees = [estimator.tree_.__getstate__() for estimator in getattr(model, "estimators_", [model])]
    classes = len(model.classes_)
    _check_size(len(trees), sum(len(tree["nodes"]) for tree in trees), step)
    rewriter = Rewriter(model, step)
    forest = _join([_import_tree(tree, classes, rewriter, step) for tree in trees])
    categorical = tuple(rewriter.categories)
    return Part((forest, Plurality()), classes, Proportions(), categorical=categorical)


def one_against_rest(forests: Sequence[Forest], first_columns: Sequence[int], step: Step) -> Forest:
    """One forest, in which the trees of each binary forest give shares to their class alone.

    ``first_columns`` says where each binary forest's inputs start.
    """
    _check_size(sum(len(f.roots) for f in forests), sum(len(f.leaf) for f in forests), step)
    placed = []
    for k, (forest, first) in enumerate(zip(forests, first_columns, strict=True)):
        shares = np.zeros((len(forest.shares), len(forests)))
        shares[:, k] = forest.shares[:, 1]
        feature = forest.feature + first * (forest.leaf < 0)
        placed.append(replace(forest, ensemble=forest.ensemble + k, feature=feature, shares=shares))
    return _join(placed)


def _check_size(trees: int, nodes: int, step: Step) -> None:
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


def _import_tree(stored: dict[str, Any], classes: int, rewriter: Rewriter, step: Step) -> Forest:
    nodes, values = stored["nodes"], stored["values"]
    are_shares = ((values >= 0) & (values <= 1 + 1e-12))[nodes["left_child"] == NO_CHILD].all()
    if not (is_sound(stored, step.width) and values.shape[1:] == (1, classes) and are_shares):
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
    return Forest(
        roots=np.zeros(1, np.int32),
        ensemble=np.zeros(1, np.int32),
        feature=np.where(is_leaf, 0, feature).astype(np.int32),
        threshold=np.array(nodes["threshold"]),
        missing_left=nodes["missing_go_to_left"].astype(bool) & ~is_leaf,
        left=left.astype(np.int32),
        right=np.where(is_leaf, NO_CHILD, right).astype(np.int32),
        samples=np.array(nodes["weighted_n_node_samples"]),
        leaf=np.where(is_leaf, np.cumsum(is_leaf) - 1, -1).astype(np.int32),
        shares=values[is_leaf, 0],
    )


def _join(forests: Sequence[Forest]) -> Forest:
    def gather(field: str) -> Array:
        return np.concatenate([getattr(forest, field) for forest in forests])

    def renumber(field: str, sizes: list[int]) -> Array:
        numbers, starts = gather(field), np.cumsum([0, *sizes[:-1]])
        shift = np.repeat(starts, [len(getattr(forest, field)) for forest in forests])
        return np.where(numbers < 0, numbers, numbers + shift).astype(np.int32)

    nodes = [len(forest.leaf) for forest in forests]
    leaf = renumber("leaf", [len(forest.shares) for forest in forests])
    shares, place = distinct_shares(gather("shares"))
    return Forest(
        roots=renumber("roots", nodes),
        ensemble=gather("ensemble"),
        feature=gather("feature"),
        threshold=gather("threshold"),
        missing_left=gather("missing_left"),
        left=renumber("left", nodes),
        right=renumber("right", nodes),
        samples=gather("samples"),
        leaf=np.where(leaf < 0, leaf, place[leaf]).astype(np.int32),
        shares=shares,
    )
