"""The kernels for trees: their tables, their assembly, and the exact walk in C beside it.

Each defines ``NAME_scores`` and, on float32 bits, ``NAME_classify_floats`` and
``NAME_trees_proba``. Trees that read the user's features also define ``NAME_input_t``,
``NAME_convert``, ``NAME_classify_input`` and ``NAME_known_answers``.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinysec.codegen.kernels.code import (
    Addresses,
    Code,
    Constant,
    Field,
    c_comment,
)
from tinysec.codegen.kernels.forest.accumulator import MOST_CLASSES
from tinysec.codegen.kernels.forest.branches import walk_as_branches
from tinysec.codegen.kernels.forest.context import TreeContext, known_answers
from tinysec.codegen.kernels.forest.descent import Descent
from tinysec.codegen.kernels.forest.frame import GIVE_UP
from tinysec.codegen.kernels.forest.leaves import LeafTables, pack_leaves
from tinysec.codegen.kernels.forest.nodes import NAN_KEYS, NodeTables, pack_nodes
from tinysec.codegen.kernels.forest.packer import narrowest
from tinysec.codegen.kernels.forest.plan import WalkPlan, uses_nearly_all
from tinysec.codegen.kernels.forest.planner import Planner
from tinysec.codegen.kernels.forest.prefetching import prefetching_code
from tinysec.codegen.kernels.forest.statistics import walk_statistics
from tinysec.codegen.kernels.forest.subtrees import LINKED_OFFSETS, PACKED_HEADER
from tinysec.codegen.kernels.forest.walk import convert_to_keys, walk_in_lanes
from tinysec.codegen.kernels.kernel import Kernel, Registry
from tinysec.ir.forest_keys import ONE_VOTE, KeyedPlurality, KeyedTrees

_MOST_BRANCHES, _MOST_CONVERTED = 4096, 512  # splits and features, each with code of its own
_C_BYTES, _BYTES_A_STEP = 1024, 8
_FEW_STEPS = 64  # up to here, unrolled code is no slower cold than a loop, and is faster warm
_OFTEN = 0.01  # a heat that earns a place in fast memory
_RARELY = 1e-4  # the heat of what only the exact walk reads


def _is_one_small_tree(trees: KeyedTrees, context: TreeContext) -> bool:
    is_small = np.count_nonzero(trees.leaf < 0) <= _MOST_BRANCHES
    return len(trees.roots) == 1 and bool(is_small) and context.recipe != "compact"


def _as_branches(trees: KeyedTrees, context: TreeContext) -> Code:
    return _code(trees, Planner(trees, context.leaves.values, context).as_branches(), context)


def _in_lanes(trees: KeyedTrees, context: TreeContext) -> Code:
    return _code(trees, Planner(trees, context.leaves.values, context).in_lanes(), context)


def _is_in_flash(trees: KeyedTrees, context: TreeContext) -> bool:
    if context.placement != "flash" or len(trees.roots) == 1 or context.recipe == "compact":
        return False
    return bool(walk_statistics(trees).visits[trees.leaf < 0].sum() > _FEW_STEPS)


def _prefetching(trees: KeyedTrees, context: TreeContext) -> Code:
    return prefetching_code(trees, context) or _in_lanes(trees, context)


KERNELS = Registry[TreeContext](
    Kernel("prefetching", KeyedTrees, _prefetching, supports=_is_in_flash),
    Kernel("branches", KeyedTrees, _as_branches, supports=_is_one_small_tree),
    Kernel("lanes", KeyedTrees, _in_lanes),
)


def _code(trees: KeyedTrees, plan: WalkPlan, context: TreeContext) -> Code:
    name, names, columns = context.name, context.feature_names, trees.columns
    public, leaves = names is not None, pack_leaves(plan)
    has_assembly = plan.levels > 0 and plan.classes <= MOST_CLASSES
    in_advance = has_assembly and plan.keys_in_advance and len(columns) <= _MOST_CONVERTED
    by_column = np.arange(trees.feature.max() + 1)
    in_place = len(columns) == len(by_column) or (
        not in_advance and (uses_nearly_all(trees) or not public)
    )
    features = {"slot": by_column if in_place else np.searchsorted(columns, by_column)}
    if not in_place and not in_advance:
        features["column"] = by_column
    leaf_tables = list(_leaf_tables(name, plan, leaves))
    hot_bytes = sum(table.values.nbytes for table in leaf_tables if table.heat > _OFTEN)
    nodes = pack_nodes(plan, leaves.codes, features, plan.fast_bytes - hot_bytes)
    slots = features["slot"][columns]
    width, has_keys = int(slots.max(initial=0)) + 1, public or in_advance

    def walk(floats: bool) -> list[str]:
        feature = "column" if floats and "column" in features else "slot"
        if not has_assembly:
            return []
        if plan.as_branches:
            classes = context.decision.evaluate(plan.values).index
            return walk_as_branches(context.core, trees, classes, features[feature], floats)
        return walk_in_lanes(context.core, Descent(plan, nodes, floats, feature), leaves)

    key_walk = walk(floats=False) if has_keys else []
    float_code = convert_to_keys(context.core, columns) if in_advance else walk(floats=True)
    constants = (*_node_tables(name, plan, nodes), *leaf_tables)
    runs = np.flatnonzero(np.diff(np.isin(np.arange(len(by_column) + 1), columns), prepend=False))
    if has_keys and len(runs):
        constants += (Constant(f"{name}_runs", runs.astype(narrowest(int(runs.max()))), _RARELY),)
    keys_type, keys = (f"{name}_input_t", "input") if public else (f"{name}_keys_t", "keys")
    is_rounded = leaves.error_bound != 0 and not plan.as_branches
    values = {
        **_exact_walk_values(plan, nodes, leaves, context.decision),
        "key_walk": key_walk,
        "float_code": float_code,
        "may_give_up": lambda lines: is_rounded or f"{GIVE_UP}:" in lines,
        "operands": _operands(name, plan, leaves),
        "public": public,
        "keys_type": keys_type,
        "keys": f"ws->{keys}",
        "features": [(column, c_comment(names[column])) for column in columns] if names else [],
        "in_place": in_place,
        "in_advance": in_advance,
        "has_gaps": width > len(columns),
        "has_keys": has_keys,
        "runs": len(runs) // 2,
        "width": width,
    }
    workspace = [Field("int32_t answer", 4)]
    if has_keys:
        workspace.append(Field(f"{keys_type} {keys}", 4 + 4 * width))
    workspace.append(Field(f"int64_t sums[{leaves.empty + 1}]", 8 * (leaves.empty + 1)))
    source = context.render("forest/exact_walk.c.j2", **values)
    source += context.render("forest/walk.c.j2", **values)
    return Code(
        constants,
        workspace=tuple(workspace),
        types=context.render("forest/keys.h.j2", **values) if has_keys else "",
        source=source + known_answers(trees, slots, context) if public else source,
        code_bytes=_C_BYTES + 4 * (len(key_walk) + len(float_code)) + 8 * len(plan.groups),
        addresses=(_group_table(name, nodes),),
    )


def _group_table(name: str, nodes: NodeTables) -> Addresses:
    """For each group, its block and any subtrees. The assembly reads one entry ahead."""
    starts = [
        [f"{name}_{part}{i} + {word}" for i, each in enumerate(segments) for word in each.starts]
        for part, segments in [("heaps", nodes.heaps), ("subtrees", nodes.subtrees)]
        if segments
    ]
    groups = (start for group in zip(*starts, strict=True) for start in group)
    return Addresses(f"{name}_groups", "const uint32_t *", (*groups, "NULL"))


def _operands(name: str, plan: WalkPlan, leaves: LeafTables) -> tuple[str | None, str | None]:
    """The groups and the leaf table that the assembly takes, if it reads them."""
    if plan.as_branches:
        return None, None
    groups = f"{name}_heaps0" if plan.is_straight else f"{name}_groups"
    if leaves.form != "sparse":
        return groups, f"{name}_rows"
    entries = f"({name}_entries + {_entries_origin(plan, leaves) // 2})"
    return groups, entries if len(leaves.entries) else None


def _entries_origin(plan: WalkPlan, leaves: LeafTables) -> int:
    """In bytes. Where the assembly reads the entries, the rounded values come before them."""
    is_read = leaves.form == "sparse" and not plan.as_branches
    return 4 * ((len(leaves.values) + 1) // 2) if is_read else 0


def _node_tables(name: str, plan: WalkPlan, nodes: NodeTables) -> Iterator[Constant]:
    """Once half of the trees have voted, a group is walked less often the later it comes."""
    count, heap_steps = len(plan.groups), plan.lanes * plan.levels
    walked = np.minimum(0 if plan.as_branches else 1, 2 * (1 - np.arange(count) / count))
    for part, segments, steps in [
        ("heaps", nodes.heaps, heap_steps),
        ("subtrees", nodes.subtrees, plan.steps / count - heap_steps),
    ]:
        first = 0
        for number, segment in enumerate(segments):
            read = walked[first : first + len(segment.starts)].sum() * steps * _BYTES_A_STEP
            heat = max(read / segment.words.nbytes, _RARELY)
            yield Constant(f"{name}_{part}{number}", segment.words, heat)
            first += len(segment.starts)


def _leaf_tables(name: str, plan: WalkPlan, leaves: LeafTables) -> Iterator[Constant]:
    entries, entry_heat = leaves.entries.view(np.uint16), _RARELY
    if leaves.form != "sparse":
        codes = leaves.sparse_codes
        yield Constant(f"{name}_sparse_codes", codes.astype(narrowest(codes.max())), _RARELY)
        yield Constant(f"{name}_rows", leaves.rows, plan.padded_trees / len(leaves.rows))
    if _entries_origin(plan, leaves):
        rounded = np.pad(leaves.rounded_values, (0, len(leaves.values) % 2))[::-1]
        entries = np.concatenate([rounded, entries, np.zeros(2, np.uint16)])  # one is read ahead
        entry_heat = max(plan.padded_trees / len(entries), _RARELY)
    if len(entries):
        yield Constant(f"{name}_entries", entries, entry_heat)
        yield Constant(f"{name}_values", leaves.values, _RARELY)


def _exact_walk_values(
    plan: WalkPlan, nodes: NodeTables, leaves: LeafTables, decision: KeyedPlurality
) -> dict[str, Any]:
    all_votes = plan.trees * int(plan.values.sum(axis=1).max())
    return {
        "plan": plan,
        "nodes": nodes,
        "leaves": leaves,
        "linked": LINKED_OFFSETS,
        "header": {array: f"(int32_t)subtrees[{word}]" for array, word in PACKED_HEADER.items()},
        "subtree_steps": plan.lanes * int((plan.depths - plan.levels).clip(min=1).sum()),
        "entries_origin": _entries_origin(plan, leaves),
        "nan_keys": NAN_KEYS,
        "one_vote": ONE_VOTE,
        "tie": decision.tie,
        "majority": all_votes // 2 + decision.tie,
    }
