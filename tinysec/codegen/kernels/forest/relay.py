"""Packed tails of uneven depth, walked as a relay: a lane that reaches a leaf takes the next tree.

A *batch* is the groups up to the next look at the vote, or to the end of their segment. Their
exits form the *line*, on the stack. Lanes take them from its end, and leave their leaves in the
places that fall free. The line starts with a parking node for each lane, which reaches no leaf.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tinysec.codegen.asm import VALUE
from tinysec.codegen.asm.thumb import load, offset
from tinysec.codegen.kernels.forest.frame import move_next
from tinysec.codegen.kernels.forest.plan import RUNNERS
from tinysec.codegen.kernels.forest.steps import TOP_BASES, Steps
from tinysec.codegen.kernels.forest.tails import PACKED_HEADER
from tinysec.codegen.kernels.forest.tally import Tally


class _Order(NamedTuple):
    """Two steps, as they overlap with their neighbours. Steps go to the lanes in turn.

    A part is a load, named by its value, or another instruction, named by its first letters. Its
    number is its step's. ``over`` is the handover of an odd step, and ``left`` tests for the end.
    """

    parts: str
    registers: Mapping[str, str]  # for each value; odd and even steps differ where it has {}


# By whether the row has floats. So few registers are free that a list scheduler loses a third;
# these come from simulated annealing under the pairing rules.
_ORDERS = {
    False: _Order(
        "skip0 x1 f2 cmp1 side2 adc1 t2 sub0 x2 skip1 cmp2 f3 adc2 sub1 over1 side3 left t3",
        {"f": "x{}", "x": "x{}", "t": "t", "side": "side{}", "skip": "skip"},
    ),
    True: _Order(
        "t1 add1 eor1 ror1 f2 side1 bcs1 cmp1 skip0 adc1 x2 side2 sub0 add2 skip1 bcs2 eor2 ror2 "
        "f3 sub1 t2 over1 cmp2 x3 adc2 left",
        {"f": "x", "x": "x", "key": "key", "t": "t", "side": "side{}", "skip": "t"},
    ),
}


def line_words(steps: Steps) -> int:
    plan = steps.plan
    groups = max((len(segment.starts) for segment in steps.tables.tails), default=0)
    return ((groups + 1) * plan.lanes + RUNNERS) * plan.relay


class Relay:
    def __init__(self, steps: Steps, tally: Tally) -> None:
        self.plan, self.steps, self.tally = steps.plan, steps, tally
        self.asm, self.frame, self.order = tally.asm, tally.frame, _ORDERS[steps.floats]
        self.segments = len(steps.tables.tails)
        self._to_first_exit = f"addw $line, sp, #{self.frame.line_start + 4 * RUNNERS}"
        self._is_last = f"ldr $last, {self.frame.line_end}", "cmp $line, $last"

    def batch(self, again: str, looks: int) -> None:
        """Starts with ``$block``, and goes to ``again`` unless it has come to the stop."""
        asm, frame, batches = self.asm, self.frame, self.segments + looks
        asm.add(f"batches%=_at_most_{batches}:")
        self._tops()
        self._tails(batches)
        self._leaves()
        if self.segments == 1:
            asm.schedule(self.tally.release())
            return
        block = [f"ldr $group, {frame.group}", f"ldr $stop, {frame.stop}", "ldr $next, [$group]"]
        asm.schedule([*block, *self.tally.release(), "cmp $group, $stop"], ["$next"])
        move_next(asm)
        asm.add(f"bne {again}")

    def _tops(self) -> None:
        plan, steps, asm, frame = self.plan, self.steps, self.asm, self.frame
        start = [f"ldr $group, {frame.group}", f"ldr $pause, {frame.stop}"]
        if self.segments > 1:
            start += [f"ldr $run, [$block, #{4 * steps.tables.header['run']}]"]
            start += ["add $run, $group, $run, lsl #3", "cmp $run, $pause"]
            start += ["it lo; movlo $pause, $run"]
        start += [f"str $pause, {frame.group}", "sub $bytes, $pause, $group", self._to_first_exit]
        start += [f"mov $lanes, #{plan.lanes}", "mul $bytes, $bytes, $lanes"]
        start += ["add $last, $line, $bytes, lsr #1", f"str $last, {frame.line_end}"]
        state = [*TOP_BASES, "$line"]
        asm.schedule([*start, *steps.top_bases()], state)
        asm.add(".balign 8", "10:", f"groups%=_at_most_{len(plan.groups)}:")
        turn = list(steps.top(range(plan.lanes), "$exit"))
        turn += (f"str $exit{lane}, [$line], #4" for lane in range(plan.lanes))
        for base in ("$top_thresholds", "$top_features")[: plan.top]:
            turn += offset(base, base, steps.tables.block_bytes)
        asm.schedule([*turn, *self._is_last], state)
        asm.add("bne 10b")

    def _tails(self, batches: int) -> None:
        plan, steps, asm, frame = self.plan, self.steps, self.asm, self.frame
        start = [f"ldr $group, {frame.group}", "ldr $tail, [$group, #-4]", *steps.tail_bases()]
        start.append(f"ldr $parking, [$tail, #{4 * PACKED_HEADER['parking']}]")
        for lane in range(RUNNERS):
            start.append(f"str $parking, [sp, #{frame.line_start + 4 * lane}]")
            start.append(f"ldr $i{lane}, [$line, #-4]!")
        start += (*self._two_steps(-4), *self._two_steps(-2))
        turn = [line for first in range(0, 2 * RUNNERS, 2) for line in self._two_steps(first)]
        in_turn = VALUE.findall(" ".join(turn))
        asm.schedule(start, in_turn)
        asm.reserve(*in_turn)
        handovers = ((plan.depths - plan.top).clip(min=1) + 1) // 2
        turns = handovers.sum() * plan.lanes // RUNNERS + batches * (handovers.max() + 1)
        asm.add(".balign 8", "2:", f"relay%=_at_most_{turns}:")
        asm.add(*"; ".join(turn).split("; "), f"cmp sp, {self._register('skip', 0)}", "bne 2b")

    def _two_steps(self, first: int) -> Iterator[str]:
        """Skips are negative, so only a skip of none sets the carry."""
        for part, number in re.findall(r"([a-z]+)(\d?)", self.order.parts):
            step = first + int(number or 0)
            if part == "left" and first == 2 * RUNNERS - 2:
                yield f"subw {self._register('skip', 0)}, $line, #{self.frame.line_start}"
            elif part == "over" and step >= 0:
                leave = f"strcs {self._register('side', step)}, [$line, #{4 * RUNNERS - 4}]"
                yield f"itt cs; {leave}; ldrcs $i{step % RUNNERS}, [$line, #-4]!"
            elif step >= 0:
                yield from self._part(part, step)

    def _part(self, part: str, step: int) -> Iterator[str]:
        for line in self.steps.packed(step % RUNNERS, "_", "subs" if step % 2 else "sub"):
            if re.match(rf"ldr\w* \${part}_|{part}s? ", line):
                yield re.sub(r"\$(\w+)_\b", lambda value: self._register(value[1], step), line)

    def _register(self, value: str, step: int) -> str:
        return f"$relay_{self.order.registers[value].format(step % 2)}"

    def _leaves(self) -> None:
        plan, asm, tally, lanes = self.plan, self.asm, self.tally, range(self.plan.lanes)
        width, codes = self.steps.tables.widths["code"], [f"$code{lane}" for lane in lanes]
        sides = [f"ldr {code}, [$line, #{4 * lane}]" for lane, code in enumerate(codes)]
        fetch = [load(code, "$codes", code, width) for code in codes]
        onward = f"add $line, $line, #{4 * plan.lanes}"
        start = [self._to_first_exit, *self.steps.packed_base("$codes", "code"), *tally.hold()]
        state = ["$line", "$codes", *tally.held]
        head = ".balign 8", "11:", f"leaves%=_at_most_{len(plan.groups)}:"
        if not tally.listed:
            asm.schedule(start, state)
            asm.add(*head)
            turn = tally.add([*sides, *fetch, onward], lanes, state)
            asm.schedule([*turn, *self._is_last], state)
            asm.add("bne 11b")
            return
        # A tally needs time between two uses, so a turn fetches the next one's codes meanwhile.
        # Zeros follow the last leaf.
        start += [f"ldr $last, {self.frame.line_end}", "mov $nothing, #0"]
        start += (f"str $nothing, [$last, #{4 * lane}]" for lane in lanes)
        asm.schedule([*start, *sides, *fetch], [*state, *codes])
        asm.add(*head, onward)
        for lane in lanes:
            tally.add_listed(lane)
            asm.add(sides[lane], *fetch[lane - 1 : lane])
        asm.add(f"ldr $tally, {self.frame.line_end}", "cmp $line, $tally", fetch[-1], "bne 11b")
