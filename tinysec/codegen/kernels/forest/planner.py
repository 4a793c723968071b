"""Choose a forest's plan, from its trees' shapes and training counts.

The estimates here only rank the choices. They are never reported.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tinysec.codegen.kernels.code import Context
from tinysec.codegen.kernels.forest.forms import look_cycles, voting_cycles
from tinysec.codegen.kernels.forest.outlook import outlook_of
from tinysec.codegen.kernels.forest.plan import (
    BATCH_CYCLES,
    BYTE_SHAPES,
    FEWEST_RELAYED_TREES,
    HALF_MAX,
    KEY_IN_ADVANCE,
    KEY_IN_WALK,
    MOST_SHORT_STEPS,
    RUNNERS,
    SPLIT_CYCLES,
    Plan,
    uses_nearly_all,
)
from tinysec.ir import Array
from tinysec.ir.forest import NO_CHILD, levels
from tinysec.ir.forest_keys import SIGN, KeyedTrees

_DEEPEST_TOP = 8
_DEEPEST_GUESS = 64
_FREE_BYTES = 48 * 1024  # below this, speed may cost any amount of padding
_PADDING, _FRUGAL_PADDING = 1.2, 1.04  # above it, this much
_UNCOUNTED = 1.5  # at most, what records, joints and ways for NaN make of the trees' bytes
_CROWDED_BYTES = 768 * 1024  # and this much less where flash may run out
_WALKED = 0.62  # the share of the trees that the early exit leaves, in a good forest
_MOST_UNROLLED = 24  # steps of one lane
_MOST_STRAIGHT, _MOST_STRAIGHT_TREES = 512, 250  # in a walk with no loop: steps, and trees
_MOST_LANES, _MOST_JOINED_STEPS = 6, 6  # in a loop, and in a voter
_FLASH_A_STRAIGHT_STEP = 2048  # bytes; it takes up to 48 of them
_JOINING = 0.04  # of the time: what each joined tree must save, beyond its share of the flash
_MOST_SPLITS_AS_CODE, _MOST_SPLITS_OF_LONE_TREE, _MOST_TREES_AS_CODE = 1200, 4096, 48
_MOST_LINKED_BYTES = 448 * 1024
_MOST_LINKED_NODES = 2000  # in a tree; links have 16 bits
_MOST_RELAYED_DEPTH = 100
_WORTH_PACKING = 8  # bytes for each split, votes included: half of what nested ifs take
_NARROW_FROM = 4096  # splits; narrow thresholds cost time, which only size can repay
_LINKED_BYTES, _EXIT_BYTES, _SHARE_BYTES = 12, 2, 6
_SHAPES_WITHOUT_LEAVES = 40


class _Step(NamedTuple):
    """Cycles."""

    alone: float
    shared: float  # for each lane, where several overlap
    turn: float  # more in a loop, for all lanes together


_TOP, _LINKED, _PACKED = _Step(9, 2.7, 0), _Step(11, 3.2, 4), _Step(14, 4.6, 5)
_RELAY_STEP, _RELAY_TREE, _BATCHES = 5.4, 2, 3
_LOOP_EXIT, _GROUP, _GROUP_PER_CLASS, _TAIL_ENTRY = 4, 11, 0.5, 4
_ASTRAY_CYCLES, _LEAF_CYCLES = 13, 5  # in a tree that is code
_STRAIGHT_START, _LOOP_START, _MISS_CYCLES = 15, 50, 16


@dataclass(frozen=True)
class _Profile:
    visits: Array
    depths: Array  # [trees]
    finished: Array  # [trees, depth]: the share of rows that are at a leaf by then
    splits_above: Array  # [depth]


def plan_walk(forest: KeyedTrees, values: Array, context: Context) -> Plan:
    planner = _Planner(forest, values, context)
    best = min(planner.candidates(), key=planner.rank)
    forest, profile, trees = best.forest, planner.profile, best.trees
    splits = profile.splits_above[-1]
    if best.compact or splits > (_MOST_SPLITS_OF_LONE_TREE if trees == 1 else _MOST_SPLITS_AS_CODE):
        return planner.best_joined(best)
    # A loop can only stop after a whole group.
    count = len(best.groups)
    cycles = best.cycles + (_STRAIGHT_START if count == 1 else _LOOP_START + best.cycles / count)
    can_be_code = trees <= _MOST_TREES_AS_CODE and best.values.size < HALF_MAX // 2
    as_code = _cycles_as_code(forest, profile)
    if trees > 1 and not (can_be_code and as_code < cycles):
        return planner.best_joined(best)
    # Only the exact walk reads the tables now, so they may as well be small.
    plan = planner.grouped(trees, planner.tops[0], linked=False)
    steps = float(profile.visits[forest.leaf < 0].sum())
    return replace(plan, narrow=False, steps=steps, cycles=as_code, as_code=True)


class _Planner:
    def __init__(self, forest: KeyedTrees, values: Array, context: Context) -> None:
        fast_bytes = context.fast_bytes
        self.fast_bytes, self.flash_bytes = fast_bytes, max(context.flash_bytes, 1)
        self.compact, thresholds = context.recipe == "compact", forest.threshold[forest.leaf < 0]
        splits = len(thresholds)
        is_large = splits >= (0 if self.compact else _NARROW_FROM)
        self.narrow = is_large and has_short_mantissas(thresholds)
        wide_features = 0 if forest.feature.max() < 256 else 1 if uses_nearly_all(forest) else 3
        self.split_bytes = 5 - 2 * self.narrow + wide_features

        vote_bytes = np.count_nonzero(values) * _SHARE_BYTES
        linked_bytes = (splits + len(values)) * _LINKED_BYTES + vote_bytes
        fits = linked_bytes * _WALKED <= (0 if self.narrow else fast_bytes)
        packed_bytes = splits * (self.split_bytes + _shape_bytes(values, 0)) + vote_bytes
        packs_well = packed_bytes <= splits * _WORTH_PACKING
        self.frugal = bool(packs_well and not fits and context.recipe != "fast")
        largest_tree = np.diff(forest.roots, append=len(forest.leaf)).max()
        can_link = largest_tree <= _MOST_LINKED_NODES and linked_bytes <= _MOST_LINKED_BYTES
        self.can_link = bool(can_link) and not (self.compact or self.frugal)
        self.spare_bytes = 0 if self.narrow else int(splits * (_WORTH_PACKING - 1) - vote_bytes)

        self.forest = _with_blank_tree(forest, len(values))
        self.values = np.pad(values, ((0, 1), (0, 0)))
        self.profile, self.trees = _profile(self.forest), len(forest.roots)
        self.depth = int(self.profile.depths.max())
        self.tops = range(min(self.depth, 1), min(self.depth, _DEEPEST_TOP) + 1)
        # Trees that need few steps split well, so they also settle the vote soonest.
        steps = (1 - self.profile.finished[: self.trees]).sum(axis=1)
        self.order = np.argsort(steps, kind="stable")

    def candidates(self) -> Iterator[Plan]:
        linked = self.can_link
        for top in self._affordable_tops(self._node_bytes(linked)):
            for lanes in self._lane_counts(top, linked):
                yield self.grouped(lanes, top, linked)
        can_relay = self.trees > RUNNERS and self.depth < _MOST_RELAYED_DEPTH and not self.compact
        shape_bytes = _shape_bytes(self.values, min(FEWEST_RELAYED_TREES / self.trees, 1))
        for top in self._affordable_tops(self.split_bytes + shape_bytes):
            if can_relay and top < self.depth:
                yield from (self._relayed(lanes, top) for lanes in (RUNNERS, 4))

    def _lane_counts(self, top: int, linked: bool) -> Sequence[int]:
        is_heap = top == self.depth and not self.compact
        steps = np.clip(
            self.flash_bytes // _FLASH_A_STRAIGHT_STEP, MOST_SHORT_STEPS, _MOST_STRAIGHT
        )
        is_small = self.trees * top <= steps and self.trees <= _MOST_STRAIGHT_TREES
        if self.trees <= 3 or (is_heap and is_small):
            return [self.trees]
        return range(3, (_MOST_LANES if is_heap else 4 + linked) + 1)

    def rank(self, plan: Plan) -> float:
        """Cycles, as the mean of both entry points, on the board and in zero-wait memory."""
        conversion = min(len(plan.forest.columns) * KEY_IN_ADVANCE, plan.steps * KEY_IN_WALK)
        tops, tails = self._bytes(plan.top, self._node_bytes(plan.linked))
        slow_tops = max(1 - self.fast_bytes / tops, 0)
        slow_tails = min(max(tops + tails - self.fast_bytes, 0) / max(tails, 1), 1)
        # A packed node lies in three cache lines, which its children often share.
        below = 1 - self.profile.finished[: self.trees, plan.top :]
        lines = 0.8 * below.sum() if plan.linked else 2.4 * below[:, 0].sum() + 0.6 * below.sum()
        misses = slow_tops * self.trees * plan.top + slow_tails * float(lines)
        return plan.cycles + (conversion + misses * _MISS_CYCLES) / 2

    def best_joined(self, plan: Plan) -> Plan:
        """Joining trees saves additions, and has to be worth its larger rows."""
        if plan.tail or not plan.top or plan.compact or plan.frugal:
            return plan
        outlook = outlook_of(plan)

        def price(plan: Plan) -> float:
            voting = min(voting_cycles(plan, outlook).values(), default=np.inf)
            size = plan.row_bytes / self.flash_bytes + _JOINING * (plan.joined - 1)
            return (plan.cycles + voting + look_cycles(plan.classes)) * (1 + size)

        def lane_counts(joined: int) -> Sequence[int]:
            if plan.is_straight:
                return [self.trees + -self.trees % joined]
            return range(joined, _MOST_LANES + 1, joined)

        joinings = [
            replace(self.grouped(lanes, plan.top, plan.linked), joined=joined)
            for joined in range(2, min(_MOST_JOINED_STEPS // plan.top, self.trees) + 1)
            for lanes in lane_counts(joined)
        ]
        return min([plan, *joinings], key=price)

    def _node_bytes(self, linked: bool) -> int:
        return _LINKED_BYTES if linked else self.split_bytes + 1

    def _bytes(self, top: int, node_bytes: int) -> tuple[int, int]:
        """Of the tops, and of the tails."""
        tail = int(self.profile.splits_above[-1] - self.profile.splits_above[top])
        return (self.trees << top) * (self.split_bytes + _EXIT_BYTES), tail * node_bytes

    def _affordable_tops(self, node_bytes: int) -> list[int]:
        usual_bytes = self._node_bytes(self.can_link)
        room: float = min(sum(self._bytes(top, usual_bytes)) for top in self.tops)
        if (self.frugal or room > _CROWDED_BYTES) and not self.compact:
            room = max(room * _FRUGAL_PADDING, self.spare_bytes, _FREE_BYTES)
        elif not self.compact:
            room = max(room * _PADDING, _FREE_BYTES)
        return [top for top in self.tops if sum(self._bytes(top, node_bytes)) <= room]

    def _plan(self, lanes: int, top: int, linked: bool) -> Plan:
        """As far as the top."""
        groups = np.append(self.order, np.full(-self.trees % lanes, self.trees)).reshape(-1, lanes)
        cycles = top * max(_TOP.alone, lanes * _TOP.shared)
        cycles += _GROUP + _GROUP_PER_CLASS * min(self.values.shape[1], 16)
        tree_bytes = sum(self._bytes(top, self._node_bytes(linked)))
        return Plan(
            forest=self.forest,
            values=self.values,
            visits=self.profile.visits,
            compact=self.compact,
            frugal=self.frugal,
            linked=linked,
            narrow=self.narrow and not linked,
            groups=self.forest.roots[groups],
            top=top,
            depths=self.profile.depths[groups].max(axis=1),
            unrolled=0,
            steps=groups.size * top,
            cycles=len(groups) * cycles,
            room=self.fast_bytes - int(_UNCOUNTED * tree_bytes),
        )

    def grouped(self, lanes: int, top: int, linked: bool) -> Plan:
        plan, step = self._plan(lanes, top, linked), _LINKED if linked else _PACKED
        tail, count = plan.tail, len(plan.groups)
        # How likely a group is to need each step of the tail. The later ones are walked less often.
        weights = np.minimum(1, 2 * (1 - np.arange(count) / count))
        finished = self.profile.finished[np.searchsorted(self.forest.roots, plan.groups)]
        needed = 1 - np.average(finished.prod(axis=1), 0, weights)[top:]

        def tail_steps(unrolled: int) -> float:
            more = 1 + float(needed[unrolled + 1 :].sum())
            return unrolled + more * (unrolled < tail)

        def tail_cycles(unrolled: int) -> float:
            steps = tail_steps(unrolled)
            looping = (steps - unrolled) * step.turn + _LOOP_EXIT * (unrolled < tail)
            return steps * max(step.alone, lanes * step.shared) + looping + _TAIL_ENTRY * bool(tail)

        most = 0 if self.compact else min(tail, _MOST_UNROLLED)
        unrolled = min(range(most + 1), key=tail_cycles)
        steps = plan.steps + plan.groups.size * tail_steps(unrolled)
        cycles = plan.cycles + count * tail_cycles(unrolled)
        return replace(plan, unrolled=unrolled, steps=steps, cycles=cycles)

    def _relayed(self, lanes: int, top: int) -> Plan:
        """A tree takes its steps two at a time."""
        plan = self._plan(lanes, top, linked=False)
        unfinished = 1 - self.profile.finished[: self.trees, top + 2 :: 2]
        steps = 2 * (plan.groups.size + float(unfinished.sum()))
        cycles = steps * _RELAY_STEP + plan.groups.size * _RELAY_TREE + _BATCHES * BATCH_CYCLES
        return replace(plan, steps=plan.steps + steps, cycles=plan.cycles + cycles, relay=True)


def _shape_bytes(values: Array, share: float) -> int:
    """In a segment with that share of the trees. Mixed leaves and pairs of classes make shapes."""
    leaves, classes = values.shape
    shapes = _SHAPES_WITHOUT_LEAVES + classes * (classes + 1) + leaves * share
    return 1 if shapes <= BYTE_SHAPES else 2


def _cycles_as_code(forest: KeyedTrees, profile: _Profile) -> float:
    rare = np.minimum(forest.left_odds, 1 - forest.left_odds)
    splits = (profile.visits * (SPLIT_CYCLES + rare * _ASTRAY_CYCLES))[forest.leaf < 0].sum()
    return float(splits) + (len(forest.roots) - 1) * _LEAF_CYCLES


def has_short_mantissas(thresholds: Array) -> bool:
    """As when the features are small counts."""
    return bool(((thresholds >= SIGN) & (thresholds & 0xFFFF == 0)).all())


def _with_blank_tree(forest: KeyedTrees, leaf: int) -> KeyedTrees:
    blank = {"roots": len(forest.leaf), "left": NO_CHILD, "right": NO_CHILD}
    blank["leaf"] = leaf
    grown: dict[str, Any] = {
        name: np.concatenate([values, np.full_like(values[:1], blank.get(name, 0))])
        for name, values in forest.items()
        if isinstance(values, np.ndarray)
    }
    return replace(forest, **grown)


def _profile(forest: KeyedTrees) -> _Profile:
    trees, nodes = len(forest.roots), len(forest.leaf)
    tree = np.repeat(np.arange(trees), np.diff(forest.roots, append=nodes))
    visits, arriving = np.zeros(nodes), np.zeros(nodes)
    arriving[forest.roots] = 1
    depths, ending = np.zeros(trees, int), np.zeros((trees, _DEEPEST_GUESS + 1))
    splits_above = [0]
    for depth, level in enumerate(levels(forest.roots, forest.left, forest.right)):
        share, is_split = arriving[level], forest.leaf[level] < 0
        visits[level] += share
        arriving[level] = 0
        depths[tree[level]] = depth
        np.add.at(ending[:, min(depth, _DEEPEST_GUESS)], tree[level[~is_split]], share[~is_split])
        splits, share = level[is_split], share[is_split]
        np.add.at(arriving, forest.left[splits], share * forest.left_odds[splits])
        np.add.at(arriving, forest.right[splits], share * (1 - forest.left_odds[splits]))
        splits_above.append(splits_above[-1] + len(splits))
    return _Profile(visits, depths, ending.cumsum(axis=1), np.array(splits_above))
