"""A forest's tables and walks, for the entry points to build on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinysec.codegen.kernels.code import Addresses, Code, Constant, Context, Field, c_comment
from tinysec.codegen.kernels.forest.branches import counts_in_bytes, walk_as_code
from tinysec.codegen.kernels.forest.lanes import MOST_CONVERTED, conversion_alone, walk_in_lanes
from tinysec.codegen.kernels.forest.packer import narrowest
from tinysec.codegen.kernels.forest.plan import Plan, uses_nearly_all
from tinysec.codegen.kernels.forest.planner import plan_walk
from tinysec.codegen.kernels.forest.steps import Steps
from tinysec.codegen.kernels.forest.tables import NAN_KEYS, Tables, pack_tables
from tinysec.codegen.kernels.forest.tails import LINKED_PLACES, PACKED_HEADER
from tinysec.codegen.kernels.forest.tally import MOST_CLASSES
from tinysec.codegen.kernels.forest.votes import Votes, pack_votes
from tinysec.ir import Array, Graph
from tinysec.ir.forest_keys import ONE_VOTE, KeyedPlurality, KeyedTrees, SumLeaves

_C_BYTES = 1024
_BYTES_A_STEP = 8
_READ_OF_A_ROW = 0.5  # of bytes; the rest is the excess
_OFTEN = 0.01  # a heat that earns a place in fast memory
_RARELY = 1e-4  # the heat of what only the exact walk reads


@dataclass(frozen=True)
class Trees:
    """Defines ``NAME_scores`` and, on float32 bits, ``NAME_classify_floats`` and
    ``NAME_trees_proba``. Public trees also define ``NAME_input_t``, ``NAME_convert`` and
    ``NAME_classify_input``."""

    code: Code
    slots: Array  # for each used feature, the place of its key
    description: str


def trees_code(graph: Graph, context: Context, names: Sequence[str] | None) -> Trees:
    """``names`` are those of the user's features, if the trees read them: then they are public."""
    forest, decision = graph.one(KeyedTrees), graph.one(KeyedPlurality)
    name, public, columns = context.name, names is not None, forest.columns
    fast_bytes = context.fast_bytes - 2 * int(forest.feature.max())  # keys are as wide as floats
    plan = plan_walk(forest, graph.one(SumLeaves).values, replace(context, fast_bytes=fast_bytes))
    votes = pack_votes(plan)
    is_tuned = plan.top > 0 and votes.classes <= MOST_CLASSES
    in_advance = is_tuned and plan.keys_in_advance and len(columns) <= MOST_CONVERTED
    by_column = np.arange(forest.feature.max() + 1)
    in_place = len(columns) == len(by_column) or (
        not in_advance and (uses_nearly_all(forest) or not public)
    )
    features = {"slot": by_column if in_place else np.searchsorted(columns, by_column)}
    if not in_place and not in_advance:
        features["column"] = by_column
    vote_tables = _vote_tables(name, plan, votes)
    fast_bytes -= sum(table.values.nbytes for table in vote_tables if table.heat > _OFTEN)
    tables = pack_tables(plan, votes, features, fast_bytes)
    slots = features["slot"][columns]
    width, has_keys = int(slots.max(initial=0)) + 1, public or in_advance

    # Where size counts, floats and keys share one walk.
    is_long = plan.is_straight and not plan.is_short
    hands_over = public and in_advance and (is_long or (plan.tail > 0 and not plan.linked))

    def tuned(floats: bool) -> list[str]:
        feature = "column" if floats and "column" in features else "slot"
        if plan.as_code and is_tuned:
            classes = decision.evaluate(plan.values).index
            return walk_as_code(context.core, plan, votes, classes, features[feature], floats)
        if floats and hands_over:
            return conversion_alone(context.core, columns)
        steps = Steps(plan, tables, floats and not in_advance, feature)
        converted = columns if floats and in_advance else None
        return walk_in_lanes(context.core, steps, votes, converted) if is_tuned else []

    key_walk, float_walk = tuned(False) if public else [], tuned(True)
    constants = (*_segments(name, plan, tables), *vote_tables)
    runs = np.flatnonzero(np.diff(np.isin(np.arange(len(by_column) + 1), columns), prepend=False))
    if has_keys and len(runs):
        constants += (Constant(f"{name}_runs", runs.astype(narrowest(int(runs.max()))), _RARELY),)
    keys_type, keys = (f"{name}_input_t", "input") if public else (f"{name}_keys_t", "keys")
    values = {
        **_exact_walk_values(plan, tables, votes, decision),
        "key_walk": key_walk,
        "float_walk": float_walk,
        "has_doubt": votes.doubt != 0 and not _is_lone_tree(plan),
        "operands": _operands(name, plan, tables, votes),
        "public": public,
        "keys_type": keys_type,
        "keys": f"ws->{keys}",
        "features": [(column, c_comment(names[column])) for column in columns] if names else [],
        "in_place": in_place,
        "in_advance": in_advance,
        "hands_over": hands_over,
        "has_gaps": width > len(columns),
        "has_keys": has_keys,
        "runs": len(runs) // 2,
        "width": width,
    }
    code = Code(
        constants,
        workspace=(
            Field("int32_t answer", 4),
            *[Field(f"{keys_type} {keys}", 4 + 4 * width)] * has_keys,
            Field(f"int64_t shares[{votes.blank + 1}]", 8 * (votes.blank + 1)),
        ),
        types=context.render("forest/keys.h.j2", **values) if has_keys else "",
        source=context.render("forest/walk.c.j2", **values)
        + context.render("forest/trees.c.j2", **values),
        code_bytes=_C_BYTES + 4 * (len(key_walk) + len(float_walk)) + 8 * len(plan.groups),
        addresses=tuple(_address_tables(name, tables, votes, is_tuned=bool(float_walk))),
    )
    trees, splits = len(forest.roots), np.count_nonzero(forest.leaf < 0)
    return Trees(code, slots, f"{trees:,} tree{'s' * (trees > 1)}, {splits:,} splits")


def _address_tables(name: str, tables: Tables, votes: Votes, is_tuned: bool) -> Iterator[Addresses]:
    """For each group of trees, its top levels and any tail. The tuned walk reads one entry ahead.

    Where the rows of votes are in parts, it also needs where row zero of each part would be.
    """
    starts = [
        [f"{name}_{part}{i} + {word}" for i, each in enumerate(segments) for word in each.starts]
        for part, segments in [("tops", tables.tops), ("tails", tables.tails)]
        if segments
    ]
    groups = (start for group in zip(*starts, strict=True) for start in group)
    yield Addresses(f"{name}_groups", "const uint32_t *", (*groups, "NULL"))
    if votes.rows.in_parts and is_tuned:
        origins = tuple(
            f"(uintptr_t){name}_rows{number} - {part.start * votes.rows.values[0].nbytes}u"
            for number, part in enumerate(votes.rows.parts)
        )
        yield Addresses(f"{name}_rows", "uintptr_t", origins, "TINYSEC_DSP")


def _is_lone_tree(plan: Plan) -> bool:
    """Such a tree needs no vote: its code has the classes."""
    return plan.as_code and plan.lanes == 1


def _operands(name: str, plan: Plan, tables: Tables, votes: Votes) -> tuple[str | None, str | None]:
    """What the tuned walk takes in r2 and r3."""
    if _is_lone_tree(plan) or counts_in_bytes(plan, votes):
        return None, None
    groups = f"{name}_tops0" if plan.is_straight else f"{name}_groups"
    groups = "" if plan.as_code else groups
    if votes.form != "listed":
        return groups, f"{name}_rows"
    entries = f"({name}_entries + {_entries_place(votes) // 2})"
    return groups, entries if len(votes.entries) else None


def _entries_place(votes: Votes) -> int:
    """In bytes. Where the tuned walk reads the entries, the rounded values come before them."""
    return 0 if votes.form != "listed" else 4 * ((len(votes.values) + 1) // 2)


def _segments(name: str, plan: Plan, tables: Tables) -> Iterator[Constant]:
    """A group is walked less often the later it comes, once half of the trees have voted."""
    count = len(plan.groups)
    walked = np.minimum(1, 2 * (1 - np.arange(count) / count)) * (not plan.as_code)
    top_steps = plan.lanes * plan.top
    for part, segments, steps in [
        ("tops", tables.tops, top_steps),
        ("tails", tables.tails, plan.steps / count - top_steps),
    ]:
        first = 0
        for number, segment in enumerate(segments):
            read = walked[first : first + len(segment.starts)].sum() * steps * _BYTES_A_STEP
            heat = max(read / segment.words.nbytes, _RARELY)
            yield Constant(f"{name}_{part}{number}", segment.words, heat)
            first += len(segment.starts)


def _vote_tables(name: str, plan: Plan, votes: Votes) -> list[Constant]:
    voters, constants = 0 if _is_lone_tree(plan) else plan.voters, []
    entries, entry_heat = votes.entries.view(np.uint16), _RARELY
    if len(votes.listings):
        listings = votes.listings.astype(narrowest(votes.listings.max()))
        constants.append(Constant(f"{name}_listings", listings, _RARELY))
    if votes.form != "listed":
        constants += _row_tables(name, plan, votes) if voters else ()
    elif len(entries):
        rounded = np.pad(votes.rounded_values, (0, len(votes.values) % 2))[::-1]
        entries = np.concatenate([rounded, entries, np.zeros(2, np.uint16)])  # one is read ahead
        entry_heat = max(voters / len(entries), _RARELY)
    if len(entries):
        constants.append(Constant(f"{name}_entries", entries, entry_heat))
        constants.append(Constant(f"{name}_values", votes.values, _RARELY))
    return constants


def _row_tables(name: str, plan: Plan, votes: Votes) -> Iterator[Constant]:
    if not votes.rows.in_parts:
        yield Constant(f"{name}_rows", votes.stored_rows, plan.voters / len(votes.row_hits))
        return
    for number, part in enumerate(votes.rows.parts):
        heat = max(float(votes.row_hits[part].mean()) * _READ_OF_A_ROW, _RARELY)
        yield Constant(f"{name}_rows{number}", votes.stored_rows[part], heat)


def _exact_walk_values(
    plan: Plan, tables: Tables, votes: Votes, decision: KeyedPlurality
) -> dict[str, Any]:
    all_shares = (len(plan.forest.roots) - 1) * int(plan.values.sum(axis=1).max())
    return {
        "plan": plan,
        "tables": tables,
        "votes": votes,
        "tops": [(i, word) for i, part in enumerate(tables.tops) for word in part.starts],
        "tails": [(i, word) for i, part in enumerate(tables.tails) for word in part.starts],
        "linked": LINKED_PLACES,
        "header": {array: f"(int32_t)tail[{word}]" for array, word in PACKED_HEADER.items()}
        | {array: f"(int32_t)block[{word}]" for array, word in tables.header.items()},
        "tail_steps": plan.lanes * int((plan.depths - plan.top).clip(min=1).sum()),
        "entries_place": _entries_place(votes),
        "nan_keys": NAN_KEYS,
        "whole": ONE_VOTE,
        "tie": decision.tie,
        "majority": all_shares // 2 + decision.tie,
    }
