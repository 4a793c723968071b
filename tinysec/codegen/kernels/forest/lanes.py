"""The tuned walk: several trees at once with no branch between them, and a 16-bit vote.

It takes the row in r1, the groups in r2 and the votes in r3. It leaves in r2 the class, or -1 for
a row that needs the exact walk: one with a NaN, or one that rounding could decide.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np

from tinysec.codegen.asm import Assembler
from tinysec.codegen.asm.thumb import load, offset
from tinysec.codegen.kernels.forest.frame import Frame, move_next, walk_assembler
from tinysec.codegen.kernels.forest.relay import Relay, line_words
from tinysec.codegen.kernels.forest.steps import TAIL_BASES, TOP_BASES, Steps, conversion
from tinysec.codegen.kernels.forest.tally import Tally
from tinysec.codegen.kernels.forest.verdict import Verdict
from tinysec.codegen.kernels.forest.votes import Votes
from tinysec.ir import Array
from tinysec.targets.cores import Core

MOST_CONVERTED = 512  # features
_SIDE_BY_SIDE = 4
_BETWEEN_LOOKS = 8  # trees


def walk_in_lanes(
    core: Core, steps: Steps, votes: Votes, convert: Array | None = None
) -> list[str]:
    """With ``convert``, those columns of a row of floats first become keys at r12."""
    asm = walk_assembler(core, block="r2", votes="r3", keys="r12")
    if convert is not None:
        asm.schedule(conversion(convert), ["$block", "$votes", "$keys"])
        asm.add("mov r1, $keys", "bne 9f")
    walk = _Walk(steps, votes, asm)
    if steps.plan.is_straight:
        walk.straight()
    else:
        walk.in_groups()
    return walk.frame.around(asm)


def conversion_alone(core: Core, columns: Array) -> list[str]:
    """As ``walk_in_lanes``, but it stops at the keys, and leaves in r2 whether one is NaN."""
    asm = walk_assembler(core, keys="r12")
    asm.schedule(conversion(columns), ["$missing"])
    asm.add("mov r2, $missing")
    return Frame().around(asm)


class _Walk:
    def __init__(self, steps: Steps, votes: Votes, asm: Assembler) -> None:
        self.plan, self.steps, self.asm = steps.plan, steps, asm
        self.tally = Tally(self.plan, votes, asm, line_words(steps))
        self.verdict, self.frame = Verdict(self.tally), self.tally.frame

    def straight(self) -> None:
        """A small forest has no loop, and may look at the vote on the way."""
        tally, count, joined = self.tally, self.plan.voters, self.plan.joined
        block = [*tally.start(), *self.steps.top_bases()]
        at_once, stops = max(tally.lanes_at_once(_SIDE_BY_SIDE) // joined, 1), [0]
        for look in self.verdict.straight_looks():
            stop = -(-look // joined)
            if stop < count and (len(stops) == 1 or (stop - stops[-1]) * joined >= _BETWEEN_LOOKS):
                stops.append(stop)
        for first, last in pairwise([*stops, count]):
            if first:
                self.verdict.decide_or_go_on(block, (count - first) * joined, ["$top_thresholds"])
                block = self.steps.top_bases_again()
            for part in np.array_split(np.arange(first, last), -(-(last - first) // at_once)):
                voters = part.tolist()
                keep = TOP_BASES if voters[-1] < count - 1 else ()
                block = tally.add([*block, *self.steps.top(voters, "$code")], voters, keep)
        self.verdict.decide(tally.catch_up(block))

    def in_groups(self) -> None:
        plan, frame, asm, verdict = self.plan, self.frame, self.asm, self.verdict
        count, sizes = len(plan.groups), [len(part.starts) for part in self.steps.tables.tails]
        first_stop = verdict.first_stop(accumulate(sizes[:0:-1]) if plan.relay else ())
        start = [f"str $block, {frame.group}", *self.tally.start()]
        for slot, groups in [(frame.end, count), (frame.stop, count - first_stop)]:
            start += offset(f"$at{groups}", "$block", groups * plan.group_bytes)
            start.append(f"str $at{groups}, {slot}")
        asm.schedule([*start, "ldr $next, [$block]"], ["$next"])
        move_next(asm)
        asm.add(".balign 8", "1:")
        if plan.relay:
            Relay(self.steps, self.tally).batch("1b", first_stop)
        else:
            self._group()
        rest = self.tally.catch_up([])
        if first_stop:
            verdict.decide_or_resume(rest, "1b", first_stop)
        else:
            verdict.decide(rest)

    def _group(self) -> None:
        plan, asm, voters = self.plan, self.asm, range(len(self.plan.voter_lanes))
        asm.add(f"groups%=_at_most_{len(plan.groups)}:")
        block = [*self.steps.top_bases(), *self.steps.top(voters, "$i" if plan.tail else "$code")]
        block = self.tally.add(self._tail(block) if plan.tail else block, voters, ())
        if len(plan.groups) == 1:
            asm.schedule(block)
            return
        frame, size = self.frame, plan.group_bytes
        block += [f"ldr $group, {frame.group}", f"ldr $stop, {frame.stop}"]
        block += [f"ldr $next, [$group, #{size}]", f"add $after, $group, #{size}"]
        block += [f"str $after, {frame.group}"]
        if self.tally.votes.by_majority:
            self.verdict.decide_by_majority(block, ["$next", "$after", "$stop"])
            asm.add("cmp $after, $stop")
        else:
            asm.schedule([*block, "cmp $after, $stop"], ["$next"])
        move_next(asm)
        asm.add("bne 1b")

    def _tail(self, block: list[str]) -> list[str]:
        """All lanes go on until the last is at its leaf. Gives what is still to be scheduled."""
        plan, steps, asm, lanes = self.plan, self.steps, self.asm, range(self.plan.lanes)
        block += [f"ldr $entry, {self.frame.group}", "ldr $tail, [$entry, #4]", *steps.tail_bases()]
        for number in range(plan.unrolled):
            step = steps.packed_side if number == plan.tail - 1 and not plan.linked else steps.tail
            block += (line for lane in lanes for line in step(lane, f"{lane}_tail{number}"))
        looping = plan.unrolled < plan.tail
        if looping:
            state = [*TAIL_BASES, *(f"$i{lane}" for lane in lanes)]
            asm.schedule(block, state)
            turns = (plan.depths - plan.top - plan.unrolled).clip(min=1).sum()
            asm.add("2:", f"tail%=_at_most_{turns}:")
            asm.schedule(self._tail_turn(), state)
            asm.add("bpl 2b" if plan.linked else "bne 2b")
            block = []
        if plan.linked:
            return block + [load(f"$code{lane}", "$tail", f"$i{lane}", 4) for lane in lanes]
        block += steps.packed_base("$codes", "code")
        for lane in lanes:
            side = f"$side{lane}_tail{plan.tail - 1}"
            block += [f"ldr {side}, {self.frame.side(lane)}"] * looping
            block.append(load(f"$code{lane}", "$codes", side, steps.tables.widths["code"]))
        return block

    def _tail_turn(self) -> Iterator[str]:
        """Sets N if all linked nodes are leaves, or Z if no packed node has skipped."""
        lanes, linked = self.plan.lanes, self.plan.linked
        verb, value = ("and", "$i") if linked else ("orr", "$skip")
        for lane in range(lanes):
            yield from self.steps.tail(lane, f"{lane}")
            yield from [f"str $side{lane}, {self.frame.side(lane)}"] * (not linked)
            if lane:
                flags, so_far = "s" * (lane == lanes - 1), "$all" if lane > 1 else f"{value}0"
                yield f"{verb}{flags} $all, {so_far}, {value}{lane}"
        if lanes == 1:
            yield f"cmp {value}0, #0"
