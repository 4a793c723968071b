"""Leaves with many classes wait in a queue on the stack, and are added four classes to a word.

Their shares are rounded up, so each tally is an upper bound. Where that leaves doubt, the leader
is *refined*: its excess is taken off. So is each class that may still be ahead of it.
"""

from collections.abc import Iterator, Sequence
from itertools import product

from tinysec.codegen.asm import Assembler
from tinysec.codegen.kernels.forest.forms import BYTE_MAX, FINE_STEPS
from tinysec.codegen.kernels.forest.frame import Frame
from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.codegen.kernels.forest.rows import MARK, PART_BITS
from tinysec.codegen.kernels.forest.votes import Votes

LOOK = ".Llook%="  # the caller's label, where it starts to find the leader
_SUMS_IN_REGISTERS = 7
_FINE_ZERO = 1024  # keeps the rank of any refined class clear of that of none


def passes(plan: Plan, votes: Votes) -> int:
    """Over the rows of one turn, each for as many words as the registers hold."""
    return -(-votes.rows.words // (_SUMS_IN_REGISTERS + _is_one_turn(plan, votes)))


def _is_one_turn(plan: Plan, votes: Votes) -> bool:
    return votes.form == "queued" and votes.rows.at_once == plan.voters


class Queue:
    """It holds the addresses of rows; or their codes if it sifts, since most leaves do not stay.
    The first row pads it, and adds nothing. Its ends count in words from the stack pointer."""

    def __init__(self, plan: Plan, votes: Votes, asm: Assembler, frame: Frame) -> None:
        self.plan, self.votes, self.asm, self.frame = plan, votes, asm, frame
        self.sifts, self.first = votes.form == "sifted", frame.queue_start // 4
        self.is_one_turn = _is_one_turn(plan, votes)
        # A sum of bytes that has saturated may stand for any. In a wider tally, it sets a mark.
        self._marks = not self.sifts and not votes.rows.in_bytes

    def start(self, zero: str) -> Iterator[str]:
        frame, end = self.frame, self.first + self.plan.voters * self.plan.is_straight
        yield from (f"str {zero}, {frame.best}", f"str {zero}, {frame.second}")
        for slot, word in [(frame.queue_end, end), (frame.queue_added, self.first)]:
            yield from (f"mov $queue, #{word}", f"str $queue, {slot}")

    def _tally(self, index: str) -> tuple[str, str]:
        """The suffix for its width, and its address."""
        in_bytes = self.votes.rows.in_bytes
        return ("b", f"[sp, {index}]") if in_bytes else ("h", f"[sp, {index}, lsl #1]")

    def add(self, lanes: Sequence[int]) -> Iterator[str]:
        end = self.frame.queue_end
        if self.sifts:
            yield from (f"ldr $queue, {end}", *self._sift(lanes), f"str $queue, {end}")
            return
        yield f"ldr $votes, {self.frame.votes}"
        if self.plan.is_straight:
            for lane in lanes:
                yield from self._store_address(lane, f"[sp, #{4 * (self.first + lane)}]")
        else:
            yield from (f"ldr $queue, {end}", "add $place, sp, $queue, lsl #2")
            yield from (f"add $queue, $queue, #{len(lanes)}", f"str $queue, {end}")
            for word, lane in enumerate(lanes):
                yield from self._store_address(lane, f"[$place, #{4 * word}]")

    def _store_address(self, lane: int, place: str) -> Iterator[str]:
        """If the rows are in parts, ``$votes`` gives each part's origin."""
        origin = f"$origin{lane}" if self.votes.rows.in_parts else "$votes"
        if self.votes.rows.in_parts:
            yield f"lsr {origin}, $code{lane}, #{PART_BITS}"
            yield f"ldr {origin}, [$votes, {origin}, lsl #2]"
        yield f"add $address{lane}, {origin}, $code{lane}, lsl #3"
        yield f"str $address{lane}, {place}"

    def _sift(self, lanes: Sequence[int]) -> Iterator[str]:
        """Every code is written to the queue, but only a mixed leaf's stays. Every leaf adds to a
        tally, but a mixed leaf's lies beyond the classes."""
        blank, unit = self.votes.blank, self.votes.rows.unit
        for lane in lanes:
            yield f"usat $class{lane}, #{blank.bit_length()}, $code{lane}"
            yield f"str $code{lane}, [sp, $queue, lsl #2]"
            yield from (f"cmp $code{lane}, #{blank + 1}", "adc $queue, $queue, #0")
        for lane in lanes:
            tally, (width, place) = f"$tally{lane}", self._tally(f"$class{lane}")
            yield from (f"ldr{width} {tally}, {place}", f"add {tally}, {tally}, #{unit}")
            yield f"str{width} {tally}, {place}"

    def catch_up(self, before: list[str]) -> None:
        """Adds the rows that have come since the last time."""
        asm, frame, count = self.asm, self.frame, self.votes.rows.at_once
        size, state = self.plan.voters, ["$queue", "$last", *["$votes"] * self.sifts]
        start = [*before, f"ldr $votes, {frame.votes}", f"ldr $end, {frame.queue_end}"]
        start += [f"ldr $added, {frame.queue_added}", f"str $end, {frame.queue_added}"]
        start += ["add $last, sp, $end, lsl #2", "add $queue, sp, $added, lsl #2"]
        padding = count if self.sifts else -size % count
        blank = "ldr $nothing, [$votes]" if self.votes.rows.in_parts else "mov $nothing, $votes"
        start += ["mov $nothing, #0" if self.sifts else blank] * bool(padding)
        asm.schedule([*start, *(f"str $nothing, [$last, #{4 * n}]" for n in range(padding))], state)
        if self.is_one_turn:
            asm.schedule(self._add_rows())
            return
        asm.add(*["cmp $queue, $last", "beq 12f"] * self.sifts)
        looks = len(self.plan.groups) // 2 * self.sifts
        asm.add("3:", f"queue%=_at_most_{size // count + looks + 1}:")
        onward = f"add $queue, $queue, #{4 * count}", "cmp $queue, $last"
        asm.schedule([*self._add_rows(), *onward], state)
        asm.add("blo 3b", "12:")
        if self._marks:
            self._mark_saturated()

    def _passes(self) -> Iterator[tuple[int, range, str]]:
        """Each one's words, and where it notes the sums that saturate: a bit for each word."""
        words, count = self.votes.rows.words, passes(self.plan, self.votes)
        for number in range(count):
            span = range(words * number // count, words * (number + 1) // count)
            yield number, span, f"[sp, #{4 * (2 * words + number)}]"

    def _add_rows(self) -> Iterator[str]:
        for number, span, notes in self._passes():
            for row in range(self.votes.rows.at_once):
                code = f"$row{row}_{number}"
                yield f"ldr {code}, [$queue, #{4 * row}]"
                yield from [f"add {code}, $votes, {code}, lsl #3"] * self.sifts
                for word in span:
                    total = f"$bytes{word}"
                    value = f"$vote{word}_{row}" if row else total
                    yield f"ldr {value}, [{code}, #{4 * word}]"
                    yield from [f"uqadd8 {total}, {total}, {value}"] * bool(row)
            yield from [f"ldr $notes, {notes}", "mov $nearly, #0xFEFEFEFE"] * self._marks
            for bit, word in enumerate(span):
                if self._marks:
                    yield f"uqsub8 $full{word}, $bytes{word}, $nearly"
                    yield f"orr $notes, $notes, $full{word}" + f", lsl #{bit}" * bool(bit)
                yield from (self._store_bytes if self.votes.rows.in_bytes else self._widen)(word)
            yield from [f"str $notes, {notes}"] * self._marks

    def _store_bytes(self, word: int) -> Iterator[str]:
        total, place = f"$bytes{word}", f"[sp, #{4 * word}]"
        if not self.is_one_turn:
            yield f"ldr $earlier{word}, {place}"
            yield f"uqadd8 {total}, {total}, $earlier{word}"
        yield f"str {total}, {place}"

    def _widen(self, word: int) -> Iterator[str]:
        for half in (0, 1):
            wide, place = f"$wide{word}_{half}", f"[sp, #{8 * word + 4 * half}]"
            yield f"ldr {wide}, {place}"
            yield f"uxtab16 {wide}, {wide}, $bytes{word}{', ror #8' * half}"
            yield f"str {wide}, {place}"

    def _mark_saturated(self) -> None:
        for _, span, notes in self._passes():
            self.asm.schedule([f"ldr $notes, {notes}", "cmp $notes, #0"], ["$notes"])
            self.asm.add("beq 13f")
            block = ["mov $marks, #0x80008000"]
            for (bit, word), half in product(enumerate(span), (0, 1)):
                wide, mark = f"$wide{word}_{half}", f"$mark{word}_{half}"
                place = f"[sp, #{8 * word + 4 * half}]"
                shift = 15 - 8 * half - bit
                block += [f"and {mark}, $marks, $notes, lsl #{shift}", f"ldr {wide}, {place}"]
                block += [f"orr {wide}, {wide}, {mark}", f"str {wide}, {place}"]
            self.asm.schedule(block)
            self.asm.add("13:")

    def doubt(self) -> Iterator[str]:
        """Under a unit for each row. Once a class is refined, only the ranks can decide."""
        yield from (f"ldr $doubt, {self.frame.queue_end}", f"ldr $refined, {self.frame.best}")
        yield from (f"subw $doubt, $doubt, #{self.first}", "add $doubt, $doubt, $refined")
        yield from [f"and $mark, $top, #{MARK}", "add $doubt, $doubt, $mark"] * self._marks

    def refine(self) -> None:
        """Takes ``$winner`` and ``$lead``. Ends the walk, or looks again without that class."""
        asm, votes = self.asm, self.votes
        asm.add(f"refined%=_at_most_{votes.classes}:")
        self._sum_column("$excess", [])
        width, tally = self._tally("$winner")
        asm.reserve("$tally", "$others")
        asm.add(f"ldr{width} $tally, {tally}", "sub $others, $tally, $lead")
        if not self.sifts:
            self._recount_if_saturated()
        asm.schedule(self._rank(), ["$winner", "$best", "$second", "$others"])
        asm.add("bgt 6f", f"cmp $others, #{_FINE_ZERO + FINE_STEPS + 1}", "blt 9f")
        asm.add("mov $others, #0", f"str{width} $others, {tally}", f"b {LOOK}", "6:")
        asm.add("cmp $second, $best", "bge 9f", "uxtb r2, $best")

    def _recount_if_saturated(self) -> None:
        """Such a leader may not be the first of its equals, so it has to be clear of them."""
        asm, homes = self.asm, dict(self.asm.homes)
        asm.add(f"cmp $tally, #{MARK if self._marks else BYTE_MAX}", "blo 7f")
        asm.add("add $others, $others, #1", "cmp $lead, #0", "it eq", f"moveq $others, #{MARK}")
        self._sum_column("$whole", ["$excess", "$tally", "$others"])
        asm.add("mov $tally, $whole", "7:")
        asm.homes = homes

    def _sum_column(self, total: str, keep: list[str]) -> None:
        """Adds up the leader's ``$excess``, or its ``$whole`` rounded share, over the queue."""
        asm, frame, rows = self.asm, self.frame, range(self.votes.rows.at_once)
        start = [f"addw $column, $winner, #{4 * self.votes.rows.words * (total == '$excess')}"]
        start += [f"ldr $votes, {frame.votes}", "add $column, $column, $votes"] * self.sifts
        if total == "$whole" and not self.votes.rows.in_bytes:  # bytes 1 and 2 have changed places
            start += ["eor $swap, $winner, $winner, lsr #1", "and $swap, $swap, #1"]
            start += ["add $swap, $swap, $swap, lsl #1", "eor $column, $column, $swap"]
        start += [f"ldr $end, {frame.queue_end}", "add $last, sp, $end, lsl #2"]
        start += [f"addw $queue, sp, #{frame.queue_start}", f"mov {total}, #0"]
        state = ["$winner", "$lead", "$column", "$last", "$queue", total, *keep]
        asm.schedule(start, state)
        turn = [f"add $next, $queue, #{4 * len(rows)}", "cmp $next, $last"]
        for row in rows:
            turn += [f"ldr $code{row}, [$queue, #{4 * row}]"]
            turn += [f"ldrb $byte{row}, [$column, $code{row}{', lsl #3' * self.sifts}]"]
            turn += [f"add {total}, {total}, $byte{row}"]
        turns = self.votes.classes * -(-self.plan.voters // len(rows))
        asm.add("5:", f"{total[1:]}%=_at_most_{turns}:")
        asm.schedule([*turn, "mov $queue, $next"], state)
        asm.add("blo 5b")

    def _rank(self) -> Iterator[str]:
        """Sets the flags to whether the best is above the classes that are not yet refined.

        A rank is a fine tally above its class. ``$second`` gains what the fine shares lack, which
        is under one step for each row.
        """
        frame = self.frame
        yield from (f"mov $steps, #{FINE_STEPS}", f"mov $zero, #{_FINE_ZERO}")
        yield from ("mla $tally, $tally, $steps, $zero", "mla $others, $others, $steps, $zero")
        yield from ("sub $tally, $tally, $excess", "orr $new, $winner, $tally, lsl #8")
        # A leader with no excess is exact, and wins a tie since it is the first.
        yield from ("cmp $excess, #0", "it eq; subeq $others, $others, #1")
        yield from (f"ldr $best, {frame.best}", f"ldr $third, {frame.second}", "mov $second, $new")
        yield from ("cmp $new, $best", "itt hi; movhi $second, $best; movhi $best, $new")
        yield from ("cmp $third, $second", "it hi; movhi $second, $third")
        yield from (f"str $best, {frame.best}", f"str $second, {frame.second}")
        yield from (f"ldr $rows, {frame.queue_end}", f"subw $rows, $rows, #{self.first - 1}")
        yield from ("add $second, $second, $rows, lsl #8", "lsr $top, $best, #8")
        yield "cmp $top, $others"
