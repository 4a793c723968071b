"""When the tuned walk looks at the vote, and how it tells whether the winner is certain."""

import math
from collections.abc import Collection, Iterable

from tinysec.codegen.asm.thumb import constant
from tinysec.codegen.kernels.forest.forms import LOOKS_TO_STOP, look_cycles
from tinysec.codegen.kernels.forest.leader import leader, word_of
from tinysec.codegen.kernels.forest.plan import BATCH_CYCLES
from tinysec.codegen.kernels.forest.queue import LOOK
from tinysec.codegen.kernels.forest.tally import LISTED_DOUBT, Tally

_VOTE_CYCLES, _QUEUE_CYCLES = 4, 60
_EARLIEST = 0.65  # of the groups left; sooner, the lead says too little of its pace
_HOPE, _LEAST_HOPE = 1.4, 0.05  # the lead of a clear row, from the mean lead


class Verdict:
    def __init__(self, tally: Tally) -> None:
        self.tally, self.plan, self.votes = tally, tally.plan, tally.votes
        self.asm, self.frame = tally.asm, tally.frame

    def decide(self, before: Iterable[str] = ()) -> None:
        """After the last trees, whose walk may be in ``before``."""
        if self.votes.doubt == 0:
            self.asm.schedule([*before, *leader(self.tally, lead=False)], ["$winner"])
            self.asm.add("mov r2, $winner")
        else:
            self._look(before, [])
            self._verdict()

    def _look(self, before: Iterable[str], keep: Collection[str]) -> None:
        if self.tally.queue:
            self.asm.add(f"{LOOK}:")
            keep = [*keep, "$lead"]
        block = [*before, *leader(self.tally), *self._margin()]
        self.asm.schedule(block, [*keep, "$winner", "$margin"])

    def _trees_left(self, hopeful: bool) -> float:
        """When the vote is settled: on average, or for the clearest quarter of the rows."""
        lead = (
            min(_HOPE * self.votes.certainty + _LEAST_HOPE, 1) if hopeful else self.votes.certainty
        )
        return self.plan.trees * lead / (1 + lead)

    @property
    def _tree_cycles(self) -> float:
        rows = self.votes.rows.words * (self.votes.form == "rows")
        return self.plan.cycles / int(self.plan.groups.size) + (rows or _VOTE_CYCLES)

    @property
    def _look_cycles(self) -> float:
        cycles = look_cycles(self.votes.classes)
        return cycles + BATCH_CYCLES * self.plan.relay + _QUEUE_CYCLES * bool(self.tally.queue)

    def _is_worth_a_look(self, trees_left: float) -> bool:
        return self.votes.form != "queued" and trees_left * self._tree_cycles > self._look_cycles

    def straight_looks(self) -> list[int]:
        """After how many trees to look at the vote, in a walk with no loop."""
        by_majority, looks = self.votes.by_majority, []
        left = math.ceil(self._trees_left(by_majority) * 0.95) - 1
        while left > 0 and (by_majority or self._is_worth_a_look(left / 2)):
            looks.append(self.plan.lanes - left)
            left = left - 1 if by_majority else left * 2 // 3
        return looks

    def decide_or_go_on(self, before: list[str], trees_left: int, keep: Collection[str]) -> None:
        keep = [*keep, *self.tally.held]
        if self.votes.by_majority:
            self.decide_by_majority(before, keep)
            return
        block = [*before, *leader(self.tally), *self._margin()]
        block += [*constant("$swing", trees_left * self.votes.rows.unit), "cmp $margin, $swing"]
        self.asm.schedule(block, [*keep, "$winner"])
        self.asm.add("it gt", "movgt r2, $winner", "bgt 8f")

    def decide_by_majority(self, before: list[str], keep: Collection[str]) -> None:
        """A tally's top bit proves more than half of all shares, however they were rounded."""
        asm, two_words = self.asm, self.votes.class_words > 1
        either = "$either" if two_words else "$sum0"
        block = [*before, *["orr $either, $sum0, $sum1"] * two_words, f"tst {either}, #0x80008000"]
        asm.schedule(block, [*keep, either, *["$sum1"] * two_words])
        won = f".Lwon{len(asm.lines)}_%="
        asm.add(f"bne {won}")
        winner = ["tst $sum1, #0x80008000"] * two_words + [f"lsr r2, {either}, #31"]
        asm.add_aside(f"{won}:", *winner, *["it ne", "addne r2, r2, #2"] * two_words, "b 8f")

    def first_stop(self, pauses: Iterable[int]) -> int:
        """How many groups are left when it first pays to look at the vote. ``pauses`` are the
        groups left where the walk stops anyway, and one of those is better if it is near."""
        plan = self.plan
        groups_left = max(math.ceil((self._trees_left(True) + plan.blanks) / plan.lanes) - 1, 0)
        is_worth = self._is_worth_a_look(self._trees_left(False) / LOOKS_TO_STOP)
        near = (left for left in pauses if groups_left <= left <= _EARLIEST * len(plan.groups))
        return min(near, default=groups_left) * (is_worth and not self.votes.by_majority)

    def decide_or_resume(self, before: list[str], resume: str, first_stop: int) -> None:
        """Stops if the groups left cannot undo the lead. If they can, the walk goes on to where
        a lead that keeps its pace would be enough."""
        plan, asm, frame, unit = self.plan, self.asm, self.frame, self.votes.rows.unit
        shift = plan.group_bytes.bit_length() - 1
        block = [*before, f"ldr $end, {frame.end}", f"ldr $place, {frame.group}"]
        block += ["sub $left, $end, $place", f"lsr $left, $left, #{shift}"]
        block += [*constant("$group", plan.lanes * unit), "mul $swing, $left, $group"]
        if plan.blanks:
            block += [*constant("$blanks", plan.blanks * unit), "sub $swing, $swing, $blanks"]
        self._look(block, ["$left", "$group", "$swing"])
        asm.reserve("$count", "$stop")
        asm.add("cmp $margin, $swing", "bgt 4f", "cmp $left, #0", "beq 4f")
        # In groups. A dear look is better taken late, and not at all near the end.
        price = self._look_cycles / (self._tree_cycles * plan.lanes)
        least, early = 1 + (price > 0.7), price < 0.5
        asm.add(f"looks%=_at_most_{first_stop}:", f"sub $stop, $left, #{least}")
        if first_stop > 2:
            asm.add(f"movw $count, #{len(plan.groups)}", "usat $margin, #16, $margin")
            asm.add("sub $left, $count, $left", "mul $count, $count, $margin")
            asm.add("mla $left, $left, $group, $margin", "udiv $left, $count, $left")
            asm.add(*["add $left, $left, #1"] * early)
            asm.add("cmp $stop, $left", "it gt", "movgt $stop, $left")
        if least > 1:
            asm.add(f"cmp $stop, #{math.ceil(price)}", "it lt", "movlt $stop, #0")
        asm.add(f"ldr $count, {frame.end}", f"sub $stop, $count, $stop, lsl #{shift}")
        asm.add(f"str $stop, {frame.stop}", f"ldr r2, {frame.group}", "ldr r2, [r2]")
        asm.add(f"b {resume}", "4:")
        self._verdict()

    def _verdict(self) -> None:
        if self.tally.queue:
            self.asm.add("cmp $margin, #0", "it gt", "movgt r2, $winner", "bgt 8f")
            self.tally.queue.refine()
        elif self.tally.listed and self.votes.doubt is None:
            self._check_near_classes()
        else:
            self.asm.add("orr r2, $winner, $margin, asr #31")

    def _check_near_classes(self) -> None:
        """A narrow lead is still certain if no class near the top has a rounded share."""
        asm = self.asm
        asm.reserve("$floor", "$tally", "$rounded")
        asm.add("cmp $margin, #0", "blt 5f", "6:", "mov r2, $winner")
        check = ["5:", "ldr $floor, [sp, $winner, lsl #2]", f"movw $margin, #{self.votes.classes}"]
        check += [f"subs $floor, $floor, #{LISTED_DOUBT + 1 << 16}", "blo 9f"]
        check += ["7:", f"near%=_at_most_{self.votes.classes}:", "sub $margin, $margin, #1"]
        check += ["ldr $tally, [sp, $margin, lsl #2]", "sbfx $rounded, $tally, #0, #1"]
        check += ["and $tally, $tally, $rounded", "cmp $tally, $floor", "bhi 9f"]
        asm.add_aside(*check, "cmp $margin, #0", "bne 7b", "b 6b")

    def _margin(self) -> list[str]:
        """The lead, less what rounding may have added to it."""
        tally, doubt, word = self.tally, self.votes.doubt, self.tally.doubt_word
        margin = "sub $margin, $lead, $doubt"
        if doubt is not None:
            return [*constant("$doubt", doubt), margin]
        if tally.listed:
            return [f"ldr $doubt, [sp, #{4 * word}]", margin]
        if tally.queue:
            return [*tally.queue.doubt(), margin]
        count = "$count" if self.votes.classes % 2 else f"$sum{word}"
        fetch = [] if self.votes.classes % 2 else word_of(tally, word)
        return [*fetch, f"usat $any, #1, {count}", f"add $doubt, {count}, $any", margin]
