"""Lay out the nodes in arrays of words.

A group's *block* holds its complete levels as one implicit heap with a root for each lane: the
children of node ``i`` are ``2 * i`` (right) and ``2 * i + 1`` (left). The level below the heap is
its *frontier*, which holds leaf codes or, if the forest has subtrees, the numbers of their roots.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import batched

import numpy as np

from tinysec.codegen.kernels.forest.packer import Packer, narrowest
from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.codegen.kernels.forest.subtrees import Segment, Subtrees, link, pack
from tinysec.ir import Array
from tinysec.ir.forest_keys import SIGN

_HEAPS_BYTES = 8 * 1024  # in a segment
NAN_KEYS = 0x7F_FFFF  # on each side of zero


@dataclass(frozen=True)
class NodeTables:
    """An array's *origin* is where its element zero would be, in bytes."""

    heaps: list[Segment]
    subtrees: list[Segment]
    widths: Mapping[str, int]  # bytes in an element, by array
    origins: Mapping[str, int]  # of a block's arrays, from its start
    first_block: Mapping[str, Array]


def stored_keys(keys: Array) -> Array:
    """The C's keys have NaN in the middle, which takes one instruction fewer to make and check."""
    return np.where(keys >= SIGN, keys + NAN_KEYS, keys - NAN_KEYS)


def pack_nodes(
    plan: WalkPlan, codes: Array, features: Mapping[str, Array], fast_bytes: int
) -> NodeTables:
    """``features`` map a column to its index in a row: "slot" of keys, and "column" of floats."""
    fields, codes = _split_fields(plan, features), codes.astype(narrowest(codes.max()))
    heap, frontier = _complete_levels(plan)
    if plan.subtree_depth:
        fast_bytes -= frontier.size * (2 + sum(values.itemsize for values in fields.values()))
        below = (link if plan.linked else pack)(plan, fields, frontier, codes, fast_bytes)
    else:
        below = Subtrees([], [[]] * len(heap), codes[plan.forest.leaf[frontier]], {})
    blocks = [
        {name: values[nodes] for name, values in fields.items()} | {"frontier": roots}
        for nodes, roots in zip(heap, below.roots, strict=True)
    ]
    at_once = max(_HEAPS_BYTES // sum(values.nbytes for values in blocks[0].values()), 1)
    heaps, origins = [], {}
    for batch in batched(zip(below.headers, blocks, strict=True), at_once, strict=False):
        packer, starts = Packer(), []
        for header, block in batch:
            start = packer.add(np.array(header, np.int32))
            for name, values in block.items():
                first = plan.lanes << plan.levels if name == "frontier" else plan.lanes
                origins[name] = packer.add(values, first) - start
            starts.append(start // 4)
        heaps.append(Segment(packer.words(), starts))
    widths = {name: values.itemsize for name, values in blocks[0].items()} | below.widths
    return NodeTables(heaps, below.segments, widths, origins, blocks[0])


def _complete_levels(plan: WalkPlan) -> tuple[Array, Array]:
    """For each group, the nodes of its heap and of its frontier. A leaf is its own two children."""
    forest, level = plan.forest, plan.groups
    heap = level[:, :0]
    for _ in range(plan.levels):
        heap = np.hstack([heap, level])
        children = np.stack([forest.right[level], forest.left[level]], axis=2)
        level = np.where(children < 0, level[..., None], children).reshape(len(level), -1)
    return heap, level


def _split_fields(plan: WalkPlan, features: Mapping[str, Array]) -> dict[str, Array]:
    """By node. A leaf that pads a complete level reads a feature that is used anyway."""
    forest = plan.forest
    is_split = forest.leaf < 0
    column = np.where(is_split, forest.feature, forest.feature[is_split.argmax()])
    threshold = stored_keys(forest.threshold)
    if plan.narrow:  # the lower half is all ones
        threshold = (threshold >> 16).astype(np.uint16)
    index_type = narrowest(max(index.max() for index in features.values()))
    indices = {name: index[column].astype(index_type) for name, index in features.items()}
    return {"threshold": threshold, **indices, "missing_left": forest.missing_left}
