"""Trees as one string of bits, in which each field is as narrow as its largest value allows."""

from dataclasses import dataclass

import numpy as np

from tinysec.codegen.kernels.code import Code, Constant, Context, Field
from tinysec.codegen.kernels.small.tables import bit_fields, narrowest, table
from tinysec.ir import Array, Graph
from tinysec.ir.bundle import Layer
from tinysec.ir.fixed import bit_length
from tinysec.ir.forest_keys import (
    HIGHEST_KEY,
    LOWEST_KEY,
    ONE_VOTE,
    SIGN,
    KeyedPlurality,
    KeyedTrees,
    SumLeaves,
)
from tinysec.ir.leaf_counts import counts_of, shares_of

_CODE_BYTES = 1536
_JUMP = -1


def _input_keys(keys: Array) -> Array:
    """The graph's keys as ``NAME_input_t`` has them, with the gap for NaN in the middle."""
    keys = keys.astype(np.int64)
    return np.where(keys >= SIGN, keys + LOWEST_KEY, keys - LOWEST_KEY).astype(np.uint32)


@dataclass(frozen=True)
class _Fields:
    """Rows of bit fields. A field of no width is left out."""

    values: Array
    widths: Array

    @classmethod
    def of(cls, *columns: tuple[Array | int, Array | int]) -> _Fields:
        flat = np.broadcast_arrays(*(np.asarray(part) for column in columns for part in column))
        return cls(np.column_stack(flat[::2]), np.column_stack(flat[1::2]))


def trees_code(graph: Graph, context: Context) -> Code:
    """Defines ``NAME_key_of``, ``NAME_vote`` and, for a lone tree, ``NAME_answer``."""
    name, trees, shares = context.name, graph.one(KeyedTrees), graph.one(SumLeaves).values
    order, jump, firsts, depth = _layout(trees)
    is_jump = order == _JUMP
    leaf = np.where(is_jump, -1, trees.leaf[order])
    is_split = leaf < 0
    nodes, is_jump = order[is_split], is_jump[is_split]
    feature = np.where(is_jump, 0, trees.feature[nodes])
    keys = _input_keys(np.where(is_jump, HIGHEST_KEY, trees.threshold[nodes]))
    constants: list[Constant] = []
    distinct, index = np.unique(keys, return_inverse=True)
    bits = {"feature": _width(feature), "threshold": 32, "class": _width(shares.shape[1] - 1)}
    if len(keys) * (32 - _width(index)) > 32 * len(distinct) + 64:
        constants.append(table(f"{name}_thresholds", distinct, "The distinct thresholds, as keys."))
        keys, bits["threshold"] = index, _width(index)
    answers = graph.last.evaluate(shares).index if len(firsts) == 1 else None
    leaves, leaf_bits, palette = _leaves(shares, bits["class"], answers)
    if palette is not None:
        about = f"The distinct shares of mixed leaves. A whole vote is {ONE_VOTE}."
        constants.append(table(f"{name}_shares", narrowest(palette), about))
    bits |= leaf_bits

    # Each tree starts with its length, in a field as wide as the distance to a left child.
    is_first = np.isin(np.arange(len(order)), firsts)
    fixed = np.where(is_split, 2 + bits["feature"] + bits["threshold"], 0)
    fixed[~is_split] = leaves.widths.sum(axis=1)[leaf[~is_split]]
    for bits["distance"] in range(1, 33):
        sizes = fixed + bits["distance"] * (is_split.astype(int) + is_first)
        lengths = np.add.reduceat(sizes, firsts)
        if _width(lengths) <= bits["distance"]:
            break
    ends = np.cumsum(sizes)
    splits = _Fields.of(
        (np.ones(len(nodes), int), 1),
        (feature, bits["feature"]),
        (is_jump | trees.missing_left[nodes], 1),
        (keys, bits["threshold"]),
        ((ends - sizes)[jump[is_split]] - ends[is_split], bits["distance"]),
    )
    heads = _Fields.of((lengths, bits["distance"]))
    parts = (
        (firsts, heads, np.arange(len(firsts))),
        (np.flatnonzero(is_split), splits, np.arange(len(nodes))),
        (np.flatnonzero(~is_split), leaves, leaf[~is_split]),
    )
    words = _interleaved(parts)
    about = f"The trees, as bit fields from the lowest bit on. {name}_walk says what they hold."
    constants.append(table(f"{name}_nodes", words, about))
    source = context.render(
        "small/trees.c.j2",
        bits=bits,
        trees=len(firsts),
        depth=depth,
        indexed=bits["threshold"] < 32,
        names_answer=answers is not None and bool(leaf_bits),
        palette=palette is not None,
        one_vote=ONE_VOTE,
        tie=graph.one(KeyedPlurality).tie,
    )
    description = f"{len(firsts):,} tree{'s' * (len(firsts) > 1)}, {len(nodes):,} splits"
    return Code(
        tuple(constants),
        workspace=(
            Field(f"int64_t shares[{name.upper()}_N_CLASSES]", 8 * shares.shape[1]),
            Field("int32_t answer", 4),
        ),
        source=source,
        layers=(Layer("trees", description, (f"{name}_vote", f"{name}_answer")),),
        code_bytes=_CODE_BYTES,
    )


def _width(values: Array | int) -> int:
    return max(int(np.max(values, initial=0)).bit_length(), 1)


def _layout(trees: KeyedTrees) -> tuple[Array, Array, Array, int]:
    """The node of each record, the record of its left child, each tree's first, and the depth.

    A right child follows its parent. Where another parent has it, a jump stands in: a split that
    sends everything left.
    """
    left, right, is_leaf = trees.left.tolist(), trees.right.tolist(), (trees.leaf >= 0).tolist()
    # Built backwards, children first, so that every distance leads forwards.
    order: list[int] = []
    jump: list[int] = []
    heights: list[int] = []
    firsts: list[int] = []
    for root in trees.roots[::-1].tolist():
        place: dict[int, int] = {}
        stack = [root]
        while stack:
            node = stack[-1]
            children = () if is_leaf[node] else (left[node], right[node])
            if waiting := [child for child in children if child not in place]:
                stack.append(waiting[0])
                continue
            if children and place[children[1]] != len(order) - 1:
                order.append(_JUMP)
                jump.append(place[children[1]])
                heights.append(1 + heights[jump[-1]])
            place[stack.pop()] = len(order)
            order.append(node)
            jump.append(place[children[0]] if children else 0)
            heights.append(1 + max(heights[-1], heights[jump[-1]]) if children else 0)
        firsts.append(place[root])
    last = len(order) - 1
    return (
        np.array(order[::-1]),
        last - np.array(jump[::-1]),
        last - np.array(firsts[::-1]),
        max(heights),
    )


def _leaves(
    shares: Array, class_bits: int, answers: Array | None
) -> tuple[_Fields, dict[str, int], Array | None]:
    """Each distinct leaf's fields, their widths, and the table of shares if counts won't do."""
    mixed = (shares.max(axis=1) != ONE_VOTE) | (np.count_nonzero(shares, axis=1) != 1)
    columns: list[tuple[Array | int, Array | int]] = [(0, 1)]
    if answers is not None and mixed.any():
        columns.append((answers, class_bits))
    columns += [(mixed, int(mixed.any())), (shares.argmax(axis=1), class_bits * ~mixed)]
    if not mixed.any():
        return _Fields.of(*columns), {}, None
    counts, palette = counts_of(shares), None
    if counts is not None and np.array_equal(shares_of(counts), shares):
        totals, width = counts.sum(axis=1), bit_length(counts.max(axis=1))
        bits = {"total": _width(totals), "width": _width(width)}
        columns += [(totals, bits["total"] * mixed), (width, bits["width"] * mixed)]
    else:
        palette = np.unique(shares[mixed])
        counts = np.searchsorted(palette, shares)
        bits = {"share": _width(len(palette) - 1)}
        width = np.full(len(shares), bits["share"])
    for share, count in zip(shares.T, counts.T, strict=True):
        columns += [(share > 0, mixed), (count, width * (mixed & (share > 0)))]
    return _Fields.of(*columns), bits, palette


def _interleaved(parts: tuple[tuple[Array, _Fields, Array], ...]) -> Array:
    """Each part is some records, and for each the row of the fields that goes into it."""
    records, values, widths = [], [], []
    for places, fields, rows in parts:
        present = fields.widths > 0
        counts = present.sum(axis=1)
        firsts, taken = np.cumsum(counts) - counts, counts[rows]
        which = np.repeat(firsts[rows] - (np.cumsum(taken) - taken), taken) + np.arange(taken.sum())
        records.append(np.repeat(places, taken))
        values.append(fields.values[present][which])
        widths.append(fields.widths[present][which])
    order = np.argsort(np.concatenate(records), kind="stable")
    return bit_fields(np.concatenate(values)[order], np.concatenate(widths)[order])
