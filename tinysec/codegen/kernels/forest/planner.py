"""Choose a forest's plan, from its trees' shapes and training counts.

The estimates here only rank the choices. They are never reported.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tinysec.codegen.kernels.code import Context
from tinysec.codegen.kernels.forest.plan import (
    KEY_IN_ADVANCE,
    KEY_IN_WALK,
    WalkPlan,
    uses_nearly_all,
)
from tinysec.codegen.kernels.forest.statistics import walk_statistics
from tinysec.ir import Array
from tinysec.ir.forest import NO_CHILD
from tinysec.ir.forest_keys import SIGN, KeyedTrees
from tinysec.targets.cores import Core

_MOST_LEVELS, _MOST_LANES, _MOST_UNROLLED = 8, 6, 24
_MOST_STRAIGHT_STEPS = 128  # of all trees together
_MOST_LINKED_BYTES = 448 * 1024
_MOST_LINKED_NODES = 2000  # in a tree; links have 16 bits
_LINKED_BYTES, _FRONTIER_BYTES, _VALUE_BYTES = 12, 2, 6
# Complete levels may add any padding up to _FREE_BYTES in all, and then these factors of the size.
_FREE_BYTES, _PADDING, _FRUGAL_PADDING = 48 * 1024, 1.2, 1.04
_CROWDED_BYTES = 768 * 1024  # from here on flash may run out, so padding is frugal
_WALKED = 0.62  # the fraction of the trees that come before the early exit, in a good forest
_WORTH_PACKING = 8  # bytes for each split, leaves included: half of what nested ifs take
_NARROW_FROM = 4096  # splits; narrow thresholds cost time, which only size can repay
_MOST_CLASSES_IN_BYTE_SHAPES = 14  # each pair of classes makes a shape of packed node
_GROUP_CYCLES, _GROUP_CYCLES_PER_CLASS, _SUBTREE_ENTRY_CYCLES, _MISS_CYCLES = 11, 0.5, 4, 16


class _StepCost(NamedTuple):
    """The cycles to go one level down."""

    latency: float  # from a node's number to its child's
    issue: float  # for each lane, where several overlap; measured on scheduled code
    loop: float  # more in a loop, for all lanes together

    def of(self, lanes: int) -> float:
        return max(self.latency, lanes * self.issue)


def _step_costs(core: Core) -> tuple[_StepCost, _StepCost, _StepCost]:
    """In a complete level, on a linked node and on a packed one."""
    index, operand = core.latency("late", "index"), core.latency("late", "late")
    load_index = core.latency("narrow_load", "index")
    # Load the feature's number, load the feature, make its key, compare, and add the carry.
    split = load_index + core.latency("word_load", "late") + 3 * operand + index
    skip = core.latency("narrow_load", "late") + index
    return (
        _StepCost(split, 2.7, 0),
        _StepCost(split + load_index, 3.2, 4),
        _StepCost(split + skip, 4.6, 5),
    )


class Planner:
    def __init__(self, forest: KeyedTrees, values: Array, context: Context) -> None:
        self.core, self.compact = context.core, context.recipe == "compact"
        # The context allows for a copy of the row at half its width, and keys take all of it.
        self.fast_bytes = context.fast_bytes - 2 * int(forest.feature.max())
        thresholds = forest.threshold[forest.leaf < 0]
        splits = len(thresholds)
        self.narrow = (self.compact or splits >= _NARROW_FROM) and _have_short_mantissas(thresholds)
        wide_features = 0 if forest.feature.max() < 256 else 1 if uses_nearly_all(forest) else 3
        self.split_bytes = (3 if self.narrow else 5) + wide_features

        leaf_bytes = np.count_nonzero(values) * _VALUE_BYTES
        linked_bytes = (splits + len(values)) * _LINKED_BYTES + leaf_bytes
        fits = not self.narrow and linked_bytes * _WALKED <= self.fast_bytes
        shape_bytes = 1 if values.shape[1] <= _MOST_CLASSES_IN_BYTE_SHAPES else 2
        packed_bytes = splits * (self.split_bytes + shape_bytes) + leaf_bytes
        packs_well = packed_bytes <= splits * _WORTH_PACKING
        self.frugal = bool(packs_well and not fits and context.recipe != "fast")
        can_link = forest.sizes.max() <= _MOST_LINKED_NODES and linked_bytes <= _MOST_LINKED_BYTES
        self.can_link = bool(can_link) and not (self.compact or self.frugal)
        self.spare_bytes = 0 if self.narrow else int(splits * (_WORTH_PACKING - 1) - leaf_bytes)

        self.forest, self.trees = _with_empty_tree(forest, len(values)), len(forest.roots)
        self.values = np.pad(values, ((0, 1), (0, 0)))
        self.statistics = walk_statistics(self.forest)
        self.depth = int(self.statistics.depths.max())
        self.level_counts = range(min(self.depth, 1), min(self.depth, _MOST_LEVELS) + 1)
        # Trees that need few steps split well, so they also settle the vote soonest.
        steps = (1 - self.statistics.finished[: self.trees]).sum(axis=1)
        self.order = np.argsort(steps, kind="stable")

    def in_lanes(self) -> WalkPlan:
        candidates = (
            self._plan(lanes, levels, linked)
            for linked in dict.fromkeys([self.can_link, False])
            for levels in self._affordable_levels(linked)
            for lanes in self._lane_counts(levels, linked)
        )
        return min(candidates, key=self._cost)

    def as_branches(self) -> WalkPlan:
        """Only the exact walk reads the tables then, so they are the smallest."""
        plan = self._plan(1, self.level_counts[0], linked=False)
        return replace(plan, narrow=False, as_branches=True)

    def _lane_counts(self, levels: int, linked: bool) -> Sequence[int]:
        is_complete = levels == self.depth and not self.compact
        is_small = self.trees * max(levels, 1) <= _MOST_STRAIGHT_STEPS
        if self.trees <= 3 or (is_complete and is_small):
            return [self.trees]
        return range(3, (_MOST_LANES if is_complete else 5 if linked else 4) + 1)

    def _cost(self, plan: WalkPlan) -> float:
        """Cycles, as the mean of both entry points, on the board and in zero-wait memory."""
        conversion = min(len(plan.forest.columns) * KEY_IN_ADVANCE, plan.steps * KEY_IN_WALK)
        heaps, subtrees = self._bytes(plan.levels, plan.linked)
        slow_heaps = max(1 - self.fast_bytes / heaps, 0)
        slow_subtrees = min(max(heaps + subtrees - self.fast_bytes, 0) / max(subtrees, 1), 1)
        # A packed node lies in three cache lines, which its children often share.
        below = 1 - self.statistics.finished[: self.trees, plan.levels :]
        lines = 0.8 * below.sum() if plan.linked else 2.4 * below[:, 0].sum() + 0.6 * below.sum()
        misses = slow_heaps * self.trees * plan.levels + slow_subtrees * float(lines)
        return plan.cycles + (conversion + misses * _MISS_CYCLES) / 2

    def _bytes(self, levels: int, linked: bool) -> tuple[int, int]:
        """Of the complete levels, and of the subtrees."""
        below = int(self.statistics.splits_above[-1] - self.statistics.splits_above[levels])
        node_bytes = _LINKED_BYTES if linked else self.split_bytes + 1
        return (self.trees << levels) * (self.split_bytes + _FRONTIER_BYTES), below * node_bytes

    def _affordable_levels(self, linked: bool) -> list[int]:
        room: float = min(sum(self._bytes(levels, self.can_link)) for levels in self.level_counts)
        if (self.frugal or room > _CROWDED_BYTES) and not self.compact:
            room = max(room * _FRUGAL_PADDING, self.spare_bytes, _FREE_BYTES)
        elif not self.compact:
            room = max(room * _PADDING, _FREE_BYTES)
        return [levels for levels in self.level_counts if sum(self._bytes(levels, linked)) <= room]

    def _plan(self, lanes: int, levels: int, linked: bool) -> WalkPlan:
        """With the number of unrolled steps that is quickest."""
        groups = np.append(self.order, np.full(-self.trees % lanes, self.trees)).reshape(-1, lanes)
        depths, count = self.statistics.depths[groups].max(axis=1), len(groups)
        subtree_depth = max(int(depths.max()) - levels, 0)
        complete, on_linked, on_packed = _step_costs(self.core)
        step, loop_exit = on_linked if linked else on_packed, self.core.nominal("loop_mispredict")
        # The probability that a group needs each step in its subtrees. Later groups weigh less,
        # since the early exit often skips them.
        weights = np.minimum(1, 2 * (1 - np.arange(count) / count))
        needed = 1 - np.average(self.statistics.finished[groups].prod(axis=1), 0, weights)[levels:]

        def iterations(unrolled: int) -> float:
            return 1 + float(needed[unrolled + 1 :].sum()) if unrolled < subtree_depth else 0

        def subtree_cycles(unrolled: int) -> float:
            looped = iterations(unrolled)
            overhead = looped * step.loop + loop_exit if looped else 0
            return (unrolled + looped) * step.of(lanes) + overhead

        most = 0 if self.compact else min(subtree_depth, _MOST_UNROLLED)
        unrolled = min(range(most + 1), key=subtree_cycles)
        cycles = levels * complete.of(lanes) + _GROUP_CYCLES
        cycles += _GROUP_CYCLES_PER_CLASS * min(self.values.shape[1], 16)
        if subtree_depth:
            cycles += _SUBTREE_ENTRY_CYCLES + subtree_cycles(unrolled)
        return WalkPlan(
            forest=self.forest,
            values=self.values,
            visits=self.statistics.visits,
            fast_bytes=self.fast_bytes,
            compact=self.compact,
            frugal=self.frugal,
            linked=linked,
            narrow=self.narrow and not linked,
            groups=self.forest.roots[groups],
            levels=levels,
            depths=depths,
            unrolled=unrolled,
            steps=groups.size * (levels + unrolled + iterations(unrolled)),
            cycles=count * cycles,
        )


def _have_short_mantissas(thresholds: Array) -> bool:
    """Whether all are positive with 16 low bits of zero, as when the features are small counts."""
    return bool(((thresholds >= SIGN) & (thresholds & 0xFFFF == 0)).all())


def _with_empty_tree(forest: KeyedTrees, leaf: int) -> KeyedTrees:
    empty = {"roots": len(forest.leaf), "left": NO_CHILD, "right": NO_CHILD, "leaf": leaf}
    grown: dict[str, Any] = {
        name: np.concatenate([values, np.full_like(values[:1], empty.get(name, 0))])
        for name, values in forest.items()
        if isinstance(values, np.ndarray)
    }
    return replace(forest, **grown)
