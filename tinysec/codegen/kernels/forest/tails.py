"""The nodes below the top levels, in one of two forms. In both, a lane that has reached its leaf
stays there while the others go on.

A *linked* node is three words: a threshold, two feature numbers and two children. A leaf is a node
too, with a negative number, itself for its children and its code for its threshold.

A *packed* node has a threshold, a feature and a *shape*, each in an array of its own. Shapes are
shared, and give for each side how many nodes to skip, as a negative number. A
side that skips none has a leaf's code.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.code import CHUNK_BYTES
from tinysec.codegen.kernels.forest.packer import Packer, narrowest
from tinysec.codegen.kernels.forest.plan import BYTE_SHAPES, FEWEST_RELAYED_TREES, Plan
from tinysec.ir import Array
from tinysec.ir.forest import levels

LINKED_PLACES = {"threshold": 0, "slot": 4, "column": 6, "link": 8}
# The words before a packed segment's start. They hold the places of its arrays, and a node.
PACKED_HEADER = {
    name: ~word
    for word, name in enumerate(["threshold", "slot", "column", "code", "missing_left", "parking"])
}
_LINKED_WORDS = 3
_MOST_RELAYED_BYTES, _MOST_RELAYED_TREES = 128 * 1024, 128
_PARKED_STEPS = 6  # that a lane may take after the last leaf of a batch


@dataclass(frozen=True)
class Segment:
    """One C array, for some groups."""

    words: Array
    starts: list[int]  # the word that each of them counts from


class Tail(NamedTuple):
    segments: list[Segment]
    headers: list[Mapping[str, int]]  # for each group, the places of its segment's arrays
    exits: Array
    widths: Mapping[str, int]
    nan_by_shape: bool = False


def linked_tail(
    plan: Plan, fields: Mapping[str, Array], exits: Array, codes: Array, fast_bytes: int
) -> Tail:
    exits, splits, children = _below(plan, exits)
    by_group = _nodes_by_group(plan, splits, exits)
    segments: list[Segment] = []
    headers: list[Mapping[str, int]] = []
    entered = []
    for run in _runs(plan, by_group, 4 * _LINKED_WORDS, fast_bytes):
        nodes = np.unique(np.concatenate([by_group[group] for group in run]))
        own = nodes[nodes >= 0]
        sides = children[np.searchsorted(splits, own)]
        leaves = np.unique(np.concatenate([nodes[nodes < 0], sides[sides < 0]]))
        nodes, sides = np.append(leaves, own), np.vstack([np.column_stack([leaves, leaves]), sides])

        halves = np.zeros((len(nodes), 2 * _LINKED_WORDS), "<u2")
        for name in fields.keys() & {"slot", "column"}:
            halves[:, LINKED_PLACES[name] // 2] = fields[name][nodes.clip(min=0)]
        halves[:, 4:] = _LINKED_WORDS * (np.searchsorted(nodes, sides) - len(leaves))
        words = halves.view("<u4")
        words[:, 0] = np.append(codes[~leaves], fields["threshold"][own])
        packer = Packer()
        start = packer.add(words, -_LINKED_WORDS * len(leaves))
        missing_left = packer.add(fields["missing_left"][own].repeat(_LINKED_WORDS))
        segments.append(Segment(packer.words(), [start // 4] * len(run)))
        headers += [{"missing_left": missing_left - start}] * len(run)
        entered.append(_LINKED_WORDS * (np.searchsorted(nodes, exits[run]) - len(leaves)))
    return Tail(segments, headers, np.vstack(entered).astype(np.int16), {})


def packed_tail(
    plan: Plan, fields: Mapping[str, Array], exits: Array, codes: Array, fast_bytes: int
) -> Tail:
    """With the way of NaN in the shapes, unless that makes so many that it takes more memory."""
    tails = (
        _packed(plan, fields, exits, codes, fast_bytes, by_shape) for by_shape in (True, False)
    )
    return min(tails, key=lambda tail: sum(segment.words.nbytes for segment in tail.segments))


def _packed(
    plan: Plan,
    fields: Mapping[str, Array],
    exits: Array,
    codes: Array,
    fast_bytes: int,
    nan_by_shape: bool,
) -> Tail:
    """A lane that reaches a leaf in the top goes to a node with that leaf on both sides.
    A relay parks its lanes on a chain of nodes that is longer than any tail."""
    exits, splits, children = _below(plan, exits)
    by_group = _nodes_by_group(plan, splits, exits)
    leaves, chain = np.arange(-len(codes), 0), len(plan.forest.leaf)
    distances = np.searchsorted(splits, children) - np.arange(len(splits))[:, None]
    sides = np.where(children < 0, children, distances)
    sides = np.vstack([sides, [1, 1], np.column_stack([leaves] * 2)])
    missing_left = np.pad(fields["missing_left"][splits], (0, 1 + len(leaves))) & nan_by_shape
    shape_of = np.zeros(chain + 1 + len(codes), np.int64)  # also by negative node
    # Shapes with no leaf sort last, so that they need no codes.
    names = (sides.min(axis=1) >= 0) * 2**62 + sides[:, 0] * 2**31 + sides[:, 1] * 2 + missing_left
    _, examples, shape_of[np.r_[splits, chain, leaves]] = np.unique(names, True, True)
    sides, missing_left = sides[examples], missing_left[examples]
    skips = (-sides.clip(min=0)).astype(np.min_scalar_type(-sides.max()))
    side_codes = codes[~sides.clip(max=-1)]

    parking = np.full((plan.tail + _PARKED_STEPS) * plan.relay, chain)
    shapes_by_group = [set(shape_of[np.append(nodes, parking)].tolist()) for nodes in by_group]
    at_least = FEWEST_RELAYED_TREES // plan.lanes if plan.relay else 1  # groups in a segment
    together = (shapes_by_group[at : at + at_least] for at in range(0, len(by_group), at_least))
    shape_type = narrowest(max(BYTE_SHAPES, *(len(set().union(*part)) for part in together)) - 1)
    arrays = {n: values for n, values in fields.items() if n != "missing_left" or not nan_by_shape}
    node_bytes = sum(1 / 8 if v.dtype == bool else v.itemsize for v in arrays.values())
    node_bytes += shape_type.itemsize
    limit = _ShapeLimit(shapes_by_group, np.iinfo(shape_type).max + 1, skips[0].nbytes + 4)
    segments: list[Segment] = []
    entered = []
    for run in _runs(plan, by_group, node_bytes, fast_bytes, limit):
        nodes = np.append(np.unique(np.concatenate([by_group[group] for group in run])), parking)
        shapes, shape = np.unique(shape_of[nodes], return_inverse=True)
        # Nodes are numbered from the end of the skips, so that one register finds both arrays.
        packer = Packer()
        packer.add(skips[shapes])
        first = packer.align(shape_type.itemsize) // shape_type.itemsize
        packer.add(shape.astype(shape_type))
        places = {
            "code": packer.add(side_codes[shapes[(skips[shapes] == 0).any(axis=1)]]),
            "missing_left": packer.add(missing_left[shapes]) if nan_by_shape else 0,
            "parking": first + len(nodes) - len(parking),
        }
        sources = np.where(nodes == chain, 0, nodes.clip(min=0))
        places |= {name: packer.add(values[sources], first) for name, values in arrays.items()}
        header = np.array([places.get(name, 0) for name in reversed(PACKED_HEADER)], "<i4")
        words = np.append(header.view("<u4"), packer.words())
        segments.append(Segment(words, [len(header)] * len(run)))
        entered.append(first + np.searchsorted(nodes, exits[run]))
    exits = np.vstack(entered)
    widths = {"skip": skips.itemsize, "shape": shape_type.itemsize, "code": codes.itemsize}
    return Tail(
        segments, [{}] * len(exits), exits.astype(narrowest(exits.max())), widths, nan_by_shape
    )


def _below(plan: Plan, exits: Array) -> tuple[Array, Array, Array]:
    """The exits, the splits from there down, and their right and left children. A leaf is named
    by the complement of its row of shares."""
    forest = plan.forest
    below = np.concatenate(list(levels(np.unique(exits), forest.left, forest.right)))
    splits = np.unique(below[forest.leaf[below] < 0])
    name = np.where(forest.leaf < 0, np.arange(len(forest.leaf)), ~forest.leaf)
    return name[exits], splits, name[np.column_stack([forest.right[splits], forest.left[splits]])]


def _nodes_by_group(plan: Plan, splits: Array, exits: Array) -> list[Array]:
    roots = plan.forest.roots
    of_tree = np.split(splits, np.searchsorted(splits, roots[1:]))
    return [
        np.concatenate([*(of_tree[tree] for tree in trees), np.unique(ends[ends < 0])])
        for trees, ends in zip(np.searchsorted(roots, plan.groups), exits, strict=True)
    ]


class _ShapeLimit(NamedTuple):
    by_group: list[set[int]]
    most: int
    bytes_each: int


def _runs(
    plan: Plan,
    by_group: list[Array],
    node_bytes: float,
    fast_bytes: float,
    limit: _ShapeLimit | None = None,
) -> Iterator[range]:
    """Consecutive groups, as many as a segment holds. One ends where the fast memory does."""
    most_bytes, most_groups = CHUNK_BYTES, len(by_group)
    if plan.relay:  # which drains at the end of each segment, and has its trees on the stack
        most_bytes, most_groups = _MOST_RELAYED_BYTES, _MOST_RELAYED_TREES // plan.lanes
    limit = limit or _ShapeLimit([set()] * len(by_group), 0, 0)
    start, nodes, size = 0, 0, 0.0
    shapes: set[int] = set()
    for group, own in enumerate(by_group):
        room = min(fast_bytes, most_bytes) if fast_bytes > CHUNK_BYTES / 8 else most_bytes
        shapes, nodes = shapes | limit.by_group[group], nodes + int((own >= 0).sum())
        grown = nodes * node_bytes + len(shapes) * limit.bytes_each
        is_full = len(shapes) > limit.most or grown > room or group - start == most_groups
        if group > start and is_full:
            yield range(start, group)
            start, shapes, nodes, fast_bytes = (
                group,
                limit.by_group[group],
                len(own),
                fast_bytes - size,
            )
            grown = nodes * node_bytes + len(shapes) * limit.bytes_each
        size = grown
    yield range(start, len(by_group))
