"""Pack the trees into arrays of words.

A group's *block* holds its top levels as one heap with a root for each lane: the children of node
``i`` are ``2 * i`` (right) and ``2 * i + 1`` (left), so they take no pointers. Below the heap, an
*exit* gives a leaf's code or, if the forest has a tail, a node of the group's tail.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tinysec.codegen.kernels.forest.joints import first_joint
from tinysec.codegen.kernels.forest.packer import Packer, narrowest
from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.codegen.kernels.forest.tails import Segment, linked_tail, packed_tail
from tinysec.codegen.kernels.forest.votes import Votes
from tinysec.ir import Array
from tinysec.ir.forest_keys import SIGN

_TOPS_BYTES = 8 * 1024
NAN_KEYS = 0x7F_FFFF  # on each side of zero


@dataclass(frozen=True)
class Tables:
    """An array's *place* is where its element zero would be, in bytes."""

    tops: list[Segment]
    tails: list[Segment]
    widths: Mapping[str, int]  # bytes in an element, by array
    top: Mapping[str, int]  # places, from the block
    strides: Mapping[str, int]  # of the block's arrays
    header: Mapping[str, int]  # the words that start a block
    first_block: Mapping[str, Array]
    nan_by_shape: bool  # whether a packed tail keeps the way of NaN for each shape, or each node

    @property
    def block_bytes(self) -> int:
        return self.tops[0].words.nbytes // len(self.tops[0].starts)


def stored_keys(keys: Array) -> Array:
    """The C's keys have NaN in the middle, which takes one instruction fewer to make and check."""
    return np.where(keys >= SIGN, keys + NAN_KEYS, keys - NAN_KEYS)


def pack_tables(plan: Plan, votes: Votes, features: Mapping[str, Array], fast_bytes: int) -> Tables:
    """``features`` name arrays, and map a column to its place in a row."""
    fields = _split_fields(plan, features)
    heap, exits = plan.heaps
    codes = votes.codes.astype(narrowest(votes.codes.max()))
    tails: list[Segment] = []
    headers: list[Mapping[str, int]] = [{}] * len(heap)
    widths: Mapping[str, int] = {}
    nan_by_shape = False
    if plan.tail:
        top_bytes = exits.size * (2 + sum(values.itemsize for values in fields.values()))
        pack = linked_tail if plan.linked else packed_tail
        below = pack(plan, fields, exits, codes, fast_bytes - top_bytes)
        tails, headers, exits, widths, nan_by_shape = below
        if plan.relay and len(tails) > 1:  # a group's run is the groups to the end of its segment
            runs = [left for tail in tails for left in range(len(tail.starts), 0, -1)]
            headers = [{**header, "run": run} for header, run in zip(headers, runs, strict=True)]
    else:
        exits = codes[plan.forest.leaf[exits]]
    blocks = [
        {name: values[nodes] for name, values in fields.items()} | {"exit": below}
        for nodes, below in zip(heap, exits, strict=True)
    ]
    if (joints := votes.joint_codes) is not None:
        for block, joint in zip(blocks, joints.astype(narrowest(joints.max())), strict=True):
            block["joint"] = joint
    at_once = max(_TOPS_BYTES // sum(values.nbytes for values in blocks[0].values()), 1)
    # A relay steps from block to block within a batch.
    counts = [len(tail.starts) for tail in tails] if plan.relay else [at_once] * len(blocks)
    cuts = np.unique(np.cumsum([0, *counts]).clip(max=len(blocks))).tolist()
    tops = [_tops(plan, headers[first:end], blocks[first:end]) for first, end in pairwise(cuts)]
    return Tables(
        [segment for segment, *_ in tops],
        tails,
        {name: values.itemsize for name, values in blocks[0].items()} | dict(widths),
        *tops[0][1:],
        {name: word for word, name in enumerate(headers[0])},
        blocks[0],
        nan_by_shape,
    )


def _split_fields(plan: Plan, features: Mapping[str, Array]) -> dict[str, Array]:
    """By node. A leaf that is padded out reads a feature that is used anyway."""
    forest = plan.forest
    is_split = forest.leaf < 0
    column = np.where(is_split, forest.feature, forest.feature[is_split.argmax()])
    threshold = stored_keys(forest.threshold)
    if plan.narrow:  # the lower half is all ones
        threshold = (threshold >> 16).astype(np.uint16)
    place_type = narrowest(max(place.max() for place in features.values()))
    places = {name: place[column].astype(place_type) for name, place in features.items()}
    return {"threshold": threshold, **places, "missing_left": forest.missing_left}


def _tops(
    plan: Plan, headers: list[Mapping[str, int]], blocks: list[dict[str, Array]]
) -> tuple[Segment, dict[str, int], dict[str, int]]:
    """Also gives the places and the strides of a block's arrays."""
    packer, starts, places = Packer(), [], {}
    strides = {name: values.itemsize for name, values in blocks[0].items()}
    record = _record(blocks[0])
    fields = dict(record.fields or {}) if plan.in_records else {}
    # Exits outnumber the nodes by one a lane, so they start that many records earlier.
    spare = plan.lanes * ("exit" in fields)
    firsts = dict.fromkeys(strides, plan.lanes) | {"exit": plan.lanes << plan.top}
    if "joint" in strides:
        firsts["joint"] = first_joint(plan)
    for header, block in zip(headers, blocks, strict=True):
        start = packer.align(4)
        packer.add(np.array(list(header.values()), np.int32))
        if fields:
            records = np.zeros(spare + len(block["threshold"]), record)
            for name, (_, within, *_) in fields.items():
                skipped = len(records) - len(block[name])
                records[name][skipped:] = block[name]
                places[name] = 4 * len(header) + within + 8 * (skipped - firsts[name])
            packer.add(records.view("<u4"))
        for name, values in block.items():
            if name not in fields:
                places[name] = packer.add(values, firsts[name]) - start
        starts.append(start // 4)
    return Segment(packer.words(), starts), places, strides | dict.fromkeys(fields, 8)


def _record(block: Mapping[str, Array]) -> np.dtype[Any]:
    """Two words, which lie in different banks."""
    narrow = [n for n in ("slot", "column", "exit") if n in block and block[n].itemsize < 4]
    names = ["threshold", *narrow[:2]]
    formats = [block[name].dtype.newbyteorder("<") for name in names]
    offsets = [0, 4, 6][: len(names)]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": 8})
