"""The kernel for trees in flash: a short loop that asks for each cache line before it needs it."""

from typing import Any, NamedTuple

import numpy as np

from tinysec.codegen.kernels.code import Code, Constant, Field, c_comment
from tinysec.codegen.kernels.forest.context import TreeContext, known_answers
from tinysec.codegen.kernels.forest.lines import (
    CLASS_BITS,
    NUMBER_BITS,
    WEIGHT_BITS,
    WEIGHT_SHIFT,
    LineLayout,
    Votes,
)
from tinysec.codegen.kernels.forest.nodes import NAN_KEYS
from tinysec.codegen.kernels.forest.packer import narrowest
from tinysec.ir import Array
from tinysec.ir.forest_keys import KeyedTrees
from tinysec.targets.boards import CACHE_LINE

_MOST_TREES, _MOST_CLASSES = 2048, 2 ** (CLASS_BITS - 1)  # the workspace has 2 bytes for each tree
_MOST_BYTES = 1024 * 1024  # beyond this flash may run out, and packed nodes take less
_LANES = 4  # a line arrives in about the time that the other lanes take to step
_WORDS_AT_ONCE = 3  # of a row of rounded remainders; each takes two registers for its sums
_FINEST_SHIFT = WEIGHT_SHIFT - 8
_C_BYTES = 2560

_NODES = """For each tree, the bytes from the next word to its root; then the same for the idle \
split, which leads to itself, and 0. Then the splits, likeliest first in each cache line: a \
threshold key; the left link, the right link, whether NaN goes left, and the feature; and a word \
for each child that is a mixed leaf."""
_ROUNDED = "For each mixed leaf, a byte for each class: its remainder, rounded down."
_EXACT = "For each mixed leaf and class, which of the values is its remainder."
_ENTRIES = """For each mixed leaf, its remainders that are not zero. From the top bit: which of \
the values, the class (8 bits), and 1 in the leaf's last entry."""
_VALUES = "The distinct remainders, in units of 2^-44 of a vote."


class _Remainders(NamedTuple):
    constants: tuple[Constant, ...]
    numbers: Array  # [mixed leaves]: where each one's are
    row_shift: int | None = None  # from a rounded remainder to an exact one, if there are rows


def prefetching_code(trees: KeyedTrees, context: TreeContext) -> Code | None:
    """None for a forest that outgrows the fields of the tables, or flash."""
    name, names, columns = context.name, context.feature_names, trees.columns
    count, classes = len(trees.roots), context.leaves.values.shape[1]
    if count > _MOST_TREES or classes > _MOST_CLASSES or not len(columns):
        return None
    if 8 * np.count_nonzero(trees.leaf < 0) > _MOST_BYTES or columns[-1] >= 2**16:
        return None
    votes = Votes.of(context.leaves.values)
    layout = LineLayout(trees, votes, _LANES)
    remainders = _remainders(name, layout)
    if remainders.numbers.max(initial=0) >> NUMBER_BITS:
        return None
    if not (lines := layout.pack(remainders.numbers)):
        return None
    nodes = Constant(f"{name}_nodes", lines.words, align=CACHE_LINE, description=_NODES)
    constants = (nodes, *remainders.constants)
    if sum(constant.values.nbytes for constant in constants) > _MOST_BYTES:
        return None

    public, width = names is not None, len(columns)
    in_place = width == columns[-1] + 1
    if public and not in_place:
        slots = np.searchsorted(columns, np.arange(columns[-1] + 1)).astype(narrowest(width))
        description = "For each feature, how many before it are used: the index of its key."
        constants += (Constant(f"{name}_slots", slots, description=description),)
    all_votes = count * int(context.leaves.values.sum(axis=1).max())
    row_words = _row_words(classes)
    depths = layout.statistics.depths.clip(min=1)
    lengths = np.count_nonzero(votes.remainders, axis=1).clip(min=1)
    longest = np.zeros(len(trees.leaf), int)
    longest[layout.is_mixed] = lengths[votes.is_mixed.cumsum()[trees.leaf[layout.is_mixed]] - 1]
    longest = np.maximum.reduceat(longest, trees.roots)
    values: dict[str, Any] = {
        "lines": lines,
        "lanes": layout.lanes,
        "trees": count,
        "classes": classes,
        "mixed_trees": np.count_nonzero(longest),
        "most_entries": longest.sum(),
        "most_rounds": _most_rounds(depths, layout.lanes),
        "row_shift": remainders.row_shift,
        "row_words": row_words,
        "at_once": min(row_words, _WORDS_AT_ONCE),
        "weight_shift": WEIGHT_SHIFT,
        "weight_bits": WEIGHT_BITS,
        "majority": (all_votes // 2 + context.decision.tie >> WEIGHT_SHIFT) + 1,
        "tie": context.decision.tie,
        "nan_keys": NAN_KEYS,
        "public": public,
        "keys_type": f"{name}_input_t",
        "features": [(column, c_comment(names[column])) for column in columns] if names else [],
        "in_place": in_place,
        "has_gaps": False,
        "width": width,
        "last_column": columns[-1],
    }
    workspace = [
        Field("int32_t answer", 4),
        Field(f"int32_t votes[{classes}]", 4 * classes),
        # The assembly finds the votes just before this.
        Field(f"uint16_t mixed[{count + 1 & ~1}]", 2 * (count + 1 & ~1)),
        *[Field(f"{name}_input_t input", 4 + 4 * width)] * public,
        Field(f"int64_t sums[{classes}]", 8 * classes),
    ]
    if remainders.row_shift:
        workspace.append(Field(f"int32_t rounded[{4 * row_words}]", 16 * row_words))
    source = context.render("forest/prefetching.c.j2", **values)
    return Code(
        constants,
        workspace=tuple(workspace),
        types=context.render("forest/keys.h.j2", **values) if public else "",
        source=source + known_answers(trees, np.arange(width), context) if public else source,
        code_bytes=_C_BYTES,
    )


def _row_words(classes: int) -> int:
    words = -(-classes // 4)
    return words + -words % min(words, _WORDS_AT_ONCE)


def _most_rounds(depths: Array, lanes: int) -> int:
    """No lane idles until the last tree has started, and then none has more than a tree to go."""
    return int(depths.sum() + (lanes - 1) * depths.max()) // lanes + 1


def _remainders(name: str, layout: LineLayout) -> _Remainders:
    """As rows where leaves hold many of the classes, and otherwise as lists."""
    forest, votes, remainders = layout.forest, layout.votes, layout.votes.remainders
    if not len(remainders):
        return _Remainders((), np.zeros(0, int))
    is_listed = remainders != 0
    is_listed[:, 0] |= ~is_listed.any(axis=1)
    lengths, (count, classes) = is_listed.sum(axis=1), remainders.shape
    distinct = np.unique(np.append(remainders[is_listed], 0))
    values = Constant(f"{name}_values", distinct, description=_VALUES)

    visits = layout.statistics.visits[layout.is_mixed]
    hits = np.bincount(forest.leaf[layout.is_mixed], visits, len(votes.is_mixed))[votes.is_mixed]
    highest = min(255, 0xFFFF // len(forest.roots))  # the sums have 16 bits
    shift = max(int(distinct[-1] // (highest + 1)).bit_length(), _FINEST_SHIFT)
    are_many = hits @ lengths > len(forest.roots) * max(1, classes / 16)
    if (are_many or 2 * lengths.sum() > remainders.size) and shift <= WEIGHT_SHIFT:
        padding = 4 * _row_words(classes) - classes
        rows = np.pad(remainders >> shift, ((0, 0), (0, padding))).astype(np.uint8)
        which = np.searchsorted(distinct, remainders).astype(narrowest(len(distinct)))
        rounded = Constant(f"{name}_rounded", rows.ravel().view("<u4"), description=_ROUNDED)
        exact = Constant(f"{name}_exact", which.ravel(), description=_EXACT)
        return _Remainders((rounded, exact, values), np.arange(count), shift)
    entries = np.searchsorted(distinct, remainders[is_listed]) << 9 | is_listed.nonzero()[1] << 1
    entries[lengths.cumsum() - 1] |= 1
    listed = Constant(f"{name}_entries", entries.astype(np.uint32), description=_ENTRIES)
    return _Remainders((listed, values), lengths.cumsum() - lengths)
