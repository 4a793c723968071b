"""Lay out the sparse subtrees below the complete levels, in one of two forms. In both, a step
from a leaf stays there, so a lane can wait for the others without a branch.

A *linked* node is three words: a threshold, two feature numbers and two children. A leaf is a node
too, with a negative number, itself for its children and its code for its threshold.

A *packed* node has a threshold, a feature and a *shape*, each in an array of its own. Nodes share
shapes, which give for each side the distance to the child. A distance of 0 comes with a leaf code.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.code import CHUNK_BYTES
from tinysec.codegen.kernels.forest.packer import Packer, narrowest
from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.ir import Array
from tinysec.ir.forest import levels

LINKED_OFFSETS = {"threshold": 0, "slot": 4, "column": 6, "link": 8}
# The words before a packed segment's start, which hold the origins of its arrays.
PACKED_HEADER = {"threshold": -1, "slot": -2, "column": -3, "code": -4, "missing_left": -5}
_LINKED_WORDS = 3


class Segment(NamedTuple):
    """One C array, for some groups."""

    words: Array
    starts: list[int]  # the word that each of them counts from


class Subtrees(NamedTuple):
    segments: list[Segment]
    headers: list[list[int]]  # the words that start each group's block
    roots: Array  # [groups, frontier]
    widths: dict[str, int]


def link(
    plan: WalkPlan, fields: Mapping[str, Array], frontier: Array, codes: Array, fast_bytes: int
) -> Subtrees:
    """A block's header is the origin of its subtrees' bits for NaN."""
    frontier, splits, children = _below(plan, frontier)
    by_group = _nodes_by_group(plan, splits, frontier)
    counts = np.array([np.count_nonzero(nodes >= 0) for nodes in by_group])
    segments: list[Segment] = []
    headers: list[list[int]] = []
    roots = []
    for run in _runs(len(by_group), lambda run: 4 * _LINKED_WORDS * counts[run].sum(), fast_bytes):
        nodes = np.unique(np.concatenate(by_group[run]))
        own = nodes[nodes >= 0]
        sides = children[np.searchsorted(splits, own)]
        leaves = np.unique(np.concatenate([nodes[nodes < 0], sides[sides < 0]]))
        nodes, sides = np.append(leaves, own), np.vstack([np.column_stack([leaves, leaves]), sides])

        halves = np.zeros((len(nodes), 2 * _LINKED_WORDS), "<u2")
        for name in fields.keys() & {"slot", "column"}:
            halves[:, LINKED_OFFSETS[name] // 2] = fields[name][nodes.clip(min=0)]
        halves[:, 4:] = _LINKED_WORDS * (np.searchsorted(nodes, sides) - len(leaves))
        words = halves.view("<u4")
        words[:, 0] = np.append(codes[~leaves], fields["threshold"][own])
        packer, groups = Packer(), run.stop - run.start
        start = packer.add(words, -_LINKED_WORDS * len(leaves))
        missing_left = packer.add(fields["missing_left"][own].repeat(_LINKED_WORDS))
        segments.append(Segment(packer.words(), [start // 4] * groups))
        headers += [[missing_left - start]] * groups
        roots.append(_LINKED_WORDS * (np.searchsorted(nodes, frontier[run]) - len(leaves)))
    return Subtrees(segments, headers, np.vstack(roots).astype(np.int16), {})


def pack(
    plan: WalkPlan, fields: Mapping[str, Array], frontier: Array, codes: Array, fast_bytes: int
) -> Subtrees:
    """A leaf on the frontier becomes a node with that leaf on both sides."""
    frontier, splits, children = _below(plan, frontier)
    by_group = _nodes_by_group(plan, splits, frontier)
    leaves = np.arange(-len(codes), 0)
    distances = np.searchsorted(splits, children) - np.arange(len(splits))[:, None]
    sides = np.vstack([np.where(children < 0, children, distances), np.column_stack([leaves] * 2)])
    shape_of = np.zeros(len(plan.forest.leaf) + len(codes), np.int64)  # also by negative node
    # Shapes with no leaf sort last, so that they need no codes.
    names = (sides.min(axis=1) >= 0) * 2**62 + sides[:, 0] * 2**31 + sides[:, 1]
    _, examples, shape_of[np.append(splits, leaves)] = np.unique(names, True, True)
    sides = sides[examples]
    skips, side_codes = (
        sides.clip(min=0).astype(narrowest(int(sides.max()))),
        codes[~sides.clip(max=-1)],
    )

    shapes_by_group = [set(shape_of[nodes].tolist()) for nodes in by_group]
    shape_type = narrowest(max(map(len, shapes_by_group)) - 1)
    node_bytes = sum(1 / 8 if v.dtype == bool else v.itemsize for v in fields.values())
    counts = np.array([np.count_nonzero(nodes >= 0) for nodes in by_group])

    def size(run: slice) -> float:
        shapes = len(set().union(*shapes_by_group[run]))
        if shapes > np.iinfo(shape_type).max + 1:
            return np.inf
        nodes = int(counts[run].sum())
        return nodes * (node_bytes + shape_type.itemsize) + shapes * (2 * skips.itemsize + 4)

    segments: list[Segment] = []
    roots = []
    for run in _runs(len(by_group), size, fast_bytes):
        nodes = np.unique(np.concatenate(by_group[run]))
        shapes, shape = np.unique(shape_of[nodes], return_inverse=True)
        # Nodes are numbered from the end of the skips, so that one register finds both arrays.
        packer = Packer()
        packer.add(skips[shapes])
        first = packer.add(shape.astype(shape_type)) // shape_type.itemsize
        origins = {"code": packer.add(side_codes[shapes[(skips[shapes] == 0).any(axis=1)]])}
        origins |= {name: packer.add(v[nodes.clip(min=0)], first) for name, v in fields.items()}
        header = np.array([origins.get(name, 0) for name in reversed(PACKED_HEADER)], "<i4")
        words = np.append(header.view("<u4"), packer.words())
        segments.append(Segment(words, [len(header)] * (run.stop - run.start)))
        roots.append(first + np.searchsorted(nodes, frontier[run]))
    numbers = np.vstack(roots)
    widths = {"skip": skips.itemsize, "shape": shape_type.itemsize, "code": codes.itemsize}
    numbers = numbers.astype(narrowest(int(numbers.max())))
    return Subtrees(segments, [[]] * len(numbers), numbers, widths)


def _below(plan: WalkPlan, frontier: Array) -> tuple[Array, Array, Array]:
    """The frontier, the splits from there down, and their right and left children. A leaf is named
    by the complement of its row of values."""
    forest = plan.forest
    below = np.concatenate(list(levels(np.unique(frontier), forest.left, forest.right)))
    splits = np.unique(below[forest.leaf[below] < 0])
    name = np.where(forest.leaf < 0, np.arange(len(forest.leaf)), ~forest.leaf)
    children = np.column_stack([forest.right[splits], forest.left[splits]])
    return name[frontier], splits, name[children]


def _nodes_by_group(plan: WalkPlan, splits: Array, frontier: Array) -> list[Array]:
    roots = plan.forest.roots
    of_tree = np.split(splits, np.searchsorted(splits, roots[1:]))
    return [
        np.concatenate([*(of_tree[tree] for tree in trees), np.unique(ends[ends < 0])])
        for trees, ends in zip(np.searchsorted(roots, plan.groups), frontier, strict=True)
    ]


def _runs(groups: int, size: Callable[[slice], float], fast_bytes: float) -> Iterator[slice]:
    """Consecutive groups, as many as a segment holds. One ends where the fast memory does."""
    start = 0
    for group in range(1, groups):
        room = min(fast_bytes, CHUNK_BYTES) if fast_bytes > CHUNK_BYTES / 8 else CHUNK_BYTES
        if size(slice(start, group + 1)) > room:
            yield slice(start, group)
            start, fast_bytes = group, fast_bytes - size(slice(start, group))
    yield slice(start, groups)
