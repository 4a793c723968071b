"""With many classes, the walk queues its leaves' rows, and they are then added four bytes at once.

The bytes are rounded up, so each sum is an upper bound. If the margin is within the error bound,
the winner is *refined*: its stored rounding errors are subtracted, which gives 8 more bits. Then
the next class is refined, until none that is left can be ahead of the best.
"""

from collections.abc import Iterator, Sequence

from tinysec.codegen.asm import Assembler
from tinysec.codegen.kernels.forest.argmax import argmax_of_bytes
from tinysec.codegen.kernels.forest.frame import DONE, GIVE_UP, RESULT, WalkFrame
from tinysec.codegen.kernels.forest.leaf_forms import (
    BYTE_MAX,
    FINE_STEPS,
    MOST_QUEUED_SUM,
    rows_at_once,
)
from tinysec.codegen.kernels.forest.leaves import LeafTables
from tinysec.codegen.kernels.forest.plan import WalkPlan

_SUMS_IN_REGISTERS = 7  # words, beside the loop's end
_FINE_ZERO = 1024  # added to refined sums, so that they stay positive and 0 can stand for none


class RowQueue:
    """It holds the addresses of rows. The first row, which is all zeros, pads it."""

    def __init__(
        self, plan: WalkPlan, leaves: LeafTables, asm: Assembler, frame: WalkFrame
    ) -> None:
        self.plan, self.words, self.asm, self.frame = plan, leaves.words, asm, frame
        self.size, self.at_once = plan.padded_trees, rows_at_once(plan)
        self.is_one_iteration = self.at_once == self.size
        self._bounds = [
            f"addw $queue, sp, #{frame.queue_start}",
            f"addw $last, sp, #{frame.queue_start + 4 * self.size}",
        ]

    def start(self, zero: str) -> Iterator[str]:
        frame = self.frame
        yield from (f"str {zero}, {frame['best']}", f"str {zero}, {frame['second']}")
        if not self.plan.is_straight:
            yield from (self._bounds[0], f"str $queue, {frame['queue']}")

    def push(self, lanes: Sequence[int]) -> Iterator[str]:
        base, start, end = "sp", self.frame.queue_start, self.frame["queue"]
        if not self.plan.is_straight:
            base, start = "$queue", 0
            yield f"ldr $queue, {end}"
            yield from (f"add $pushed, $queue, #{4 * len(lanes)}", f"str $pushed, {end}")
        for lane in lanes:
            yield f"add $address{lane}, $leaves, $code{lane}, lsl #3"
            yield f"str $address{lane}, [{base}, #{start + 4 * lane}]"

    def decide(self, block: list[str]) -> None:
        asm, frame = self.asm, self.frame
        self._add_rows(block)
        # The error is under 1 for each row. A refined class makes "best", and so the bound, huge.
        test = [f"ldr $error, {frame['best']}", f"addw $error, $error, #{self.size}"]
        test += ["cmp $margin, $error"]
        asm.add(".Largmax%=:")
        asm.schedule([*argmax_of_bytes(self.words), *test], ["$winner", "$margin"])
        asm.add("it gt", f"movgt {RESULT}, $winner", f"bgt {DONE}")

        asm.add(f"refined%=_at_most_{self.plan.classes}:")
        self._sum_column("$excess", 4 * self.words, [])
        asm.reserve("$sum", "$others")
        asm.add("ldrb $sum, [sp, $winner]", "sub $others, $sum, $margin")
        self._recount_if_saturated()
        asm.schedule(self._rank(), ["$winner", "$best", "$second", "$others"])
        asm.add("bgt .Lranked%=", f"cmp $others, #{_FINE_ZERO + FINE_STEPS + 1}", f"blt {GIVE_UP}")
        asm.add("mov $others, #0", "strb $others, [sp, $winner]", "b .Largmax%=", ".Lranked%=:")
        asm.add("cmp $second, $best", f"bge {GIVE_UP}", f"uxtb {RESULT}, $best")

    def _add_rows(self, block: list[str]) -> None:
        asm, state = self.asm, ["$queue", "$last"]
        block = [*block, *self._bounds]
        if padding := -self.size % self.at_once:
            block.append(f"ldr $zeros, {self.frame['leaves']}")
            block += (f"str $zeros, [$last, #{4 * row}]" for row in range(padding))
        asm.schedule(block, state)
        if self.is_one_iteration:
            asm.schedule(self._iteration())
            return
        asm.add(".Lrows%=:", f"queue%=_at_most_{-(-self.size // self.at_once)}:")
        onward = f"add $queue, $queue, #{4 * self.at_once}", "cmp $queue, $last"
        asm.schedule([*self._iteration(), *onward], state)
        asm.add("blo .Lrows%=")

    def _iteration(self) -> Iterator[str]:
        """It passes over its rows several times, each for as many words as the registers hold."""
        passes = -(-self.words // (_SUMS_IN_REGISTERS + self.is_one_iteration))
        for number in range(passes):
            words = range(self.words * number // passes, self.words * (number + 1) // passes)
            for row in range(self.at_once):
                address = f"$row{row}_{number}"
                yield f"ldr {address}, [$queue, #{4 * row}]"
                for word in words:
                    value = f"$value{word}_{row}" if row else f"$bytes{word}"
                    yield f"ldr {value}, [{address}, #{4 * word}]"
                    if row:
                        yield f"uqadd8 $bytes{word}, $bytes{word}, {value}"
            for word in words:
                if not self.is_one_iteration:
                    yield f"ldr $earlier{word}, [sp, #{4 * word}]"
                    yield f"uqadd8 $bytes{word}, $bytes{word}, $earlier{word}"
                yield f"str $bytes{word}, [sp, #{4 * word}]"

    def _recount_if_saturated(self) -> None:
        """A saturated sum is added again in 32 bits. If another one is saturated too, nothing is
        known of the others, so their bound becomes the highest."""
        asm, homes = self.asm, dict(self.asm.homes)
        asm.add(f"cmp $sum, #{BYTE_MAX}", "blo .Lcounted%=", "add $others, $others, #1")
        asm.add("cmp $margin, #0", "it eq", f"moveq $others, #{MOST_QUEUED_SUM + 1}")
        self._sum_column("$whole", 0, ["$excess", "$sum", "$others"])
        asm.add("mov $sum, $whole", ".Lcounted%=:")
        asm.homes = homes

    def _sum_column(self, total: str, offset: int, keep: list[str]) -> None:
        """Adds up the byte at ``$winner + offset`` of every queued row."""
        asm, name = self.asm, total.removeprefix("$")
        state = ["$winner", "$margin", "$column", "$last", "$queue", total, *keep]
        asm.schedule(
            [f"addw $column, $winner, #{offset}", *self._bounds, f"mov {total}, #0"], state
        )
        body = [f"add $next, $queue, #{4 * self.at_once}", "cmp $next, $last"]
        for row in range(self.at_once):
            body += [
                f"ldr $row{row}, [$queue, #{4 * row}]",
                f"ldrb $byte{row}, [$column, $row{row}]",
            ]
            body += [f"add {total}, {total}, $byte{row}"]
        most = self.plan.classes * -(-self.size // self.at_once)
        asm.add(f".L{name}%=:", f"{name}%=_at_most_{most}:")
        asm.schedule([*body, "mov $queue, $next"], state)
        asm.add(f"blo .L{name}%=")

    def _rank(self) -> Iterator[str]:
        """Sets the flags to whether the best refined class is above ``$others``, the unrefined.

        ``$best`` and ``$second`` hold a refined sum above 8 bits of class. ``$second`` is raised by
        the error that remains, which is under one fine step for each row.
        """
        best, second = self.frame["best"], self.frame["second"]
        yield from (f"mov $steps, #{FINE_STEPS}", f"mov $zero, #{_FINE_ZERO}")
        yield from ("mla $sum, $sum, $steps, $zero", "mla $others, $others, $steps, $zero")
        yield from ("sub $sum, $sum, $excess", "orr $new, $winner, $sum, lsl #8")
        # A sum with no rounding error is exact, and wins a tie since its class is the first.
        yield from ("cmp $excess, #0", "it eq; subeq $others, $others, #1")
        yield from (f"ldr $best, {best}", f"ldr $third, {second}", "mov $second, $new")
        yield from ("cmp $new, $best", "itt hi; movhi $second, $best; movhi $best, $new")
        yield from ("cmp $third, $second", "it hi; movhi $second, $third")
        yield from (f"str $best, {best}", f"str $second, {second}", f"movw $rows, #{self.size + 1}")
        yield from ("add $second, $second, $rows, lsl #8", "lsr $top, $best, #8")
        yield "cmp $top, $others"
