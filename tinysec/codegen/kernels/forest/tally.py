"""How the tuned walk adds leaves to the vote.

Tallies have 16 bits, two to a word. Listed leaves go to 32-bit tallies, whose upper halves count.
"""

from collections.abc import Collection, Iterator, Sequence

from tinysec.codegen.asm import Assembler
from tinysec.codegen.asm.thumb import offset
from tinysec.codegen.kernels.forest.frame import Frame
from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.codegen.kernels.forest.queue import Queue, passes
from tinysec.codegen.kernels.forest.votes import Votes

MOST_CLASSES = 500  # the tallies are on the stack, and are scanned without a loop
LISTED_DOUBT = 4  # what rounding the values and dropping the lower halves can add to a lead
_LANES_AND_WORDS = 6  # the registers that a walk can spare for both
_WORDS_IN_REGISTERS = 3
_MOST_PAIR_OFFSET = 1020


class Tally:
    """Takes each lane's leaf from ``$code0``, ``$code1`` and so on.

    The methods that give instructions leave it to the caller to schedule them.
    """

    def __init__(self, plan: Plan, votes: Votes, asm: Assembler, line_words: int = 0) -> None:
        self.plan, self.votes, self.asm = plan, votes, asm
        self.listed, queued = votes.form == "listed", votes.form in ("queued", "sifted")
        # The doubt comes after the classes, and after the blank leaves' tally.
        self.doubt_word = votes.blank + 1 if self.listed else votes.class_words
        widens = queued and not votes.rows.in_bytes
        self.words = self.doubt_word + 1 if self.listed else votes.rows.words << widens
        sifted_words = (1 << votes.blank.bit_length() + widens) // 4 * (votes.form == "sifted")
        self.words += passes(plan, votes) * (votes.form == "queued" and widens)  # for the marks
        queue_words = (plan.voters + votes.rows.at_once) * queued
        self.frame = Frame(max(self.words, sifted_words), queue_words, line_words)
        self.queue = Queue(plan, votes, asm, self.frame) if queued else None
        few_words = votes.form == "rows" and votes.rows.words <= _WORDS_IN_REGISTERS
        self.in_registers = few_words and plan.is_straight
        self.sums = [f"$sum{word}" for word in range(votes.rows.words) if few_words]

    @property
    def held(self) -> list[str]:
        """What stays in registers from one ``add`` to the next."""
        if self.plan.relay:
            return [*self.sums, *["$votes"] * (self.votes.form == "rows")]
        if self.plan.is_straight and self.votes.form == "rows":
            return [*self.sums, "$votes"]
        return []

    def lanes_at_once(self, most: int) -> int:
        return min(most, _LANES_AND_WORDS - len(self.sums))

    def start(self) -> Iterator[str]:
        if self.plan.is_straight and self.votes.form == "rows":
            return
        yield from (f"str $votes, {self.frame.votes}", "mov $nothing, #0")
        for word in range(0, 0 if self.queue and self.queue.is_one_turn else self.words, 2):
            if word + 1 < self.words and 4 * word <= _MOST_PAIR_OFFSET:
                yield f"strd $nothing, $nothing, [sp, #{4 * word}]"
            else:
                yield from (f"str $nothing, [sp, #{4 * at}]" for at in range(word, self.words)[:2])
        yield from self.queue.start("$nothing") if self.queue else ()

    def hold(self) -> list[str]:
        """Before a relay's leaves."""
        sums = [f"ldr {total}, [sp, #{4 * word}]" for word, total in enumerate(self.sums)]
        return sums + [f"ldr $votes, {self.frame.votes}"] * ("$votes" in self.held)

    def release(self) -> list[str]:
        return [f"str {total}, [sp, #{4 * word}]" for word, total in enumerate(self.sums)]

    def add(self, block: list[str], lanes: Sequence[int], keep: Collection[str]) -> list[str]:
        """``block`` finds the codes. If it has to be scheduled here, ``keep`` outlives it."""
        if self.listed:
            self._add_listed(block, lanes, keep)
            return []
        if self.queue:
            return [*block, *self.queue.add(lanes)]
        fetch = [f"ldr $votes, {self.frame.votes}"] * ("$votes" not in self.held)
        return [*block, *fetch, *self._add_rows(lanes)]

    def _add_rows(self, lanes: Sequence[int]) -> Iterator[str]:
        by_lane, plane = self.votes.row_stride > 1, 4 * len(self.votes.rows.values)
        for lane in lanes if by_lane else ():
            yield f"add $code{lane}, $votes, $code{lane}, lsl #2"
        for word in range(self.votes.rows.words):
            is_named = self.in_registers or self.votes.by_majority
            total = f"$sum{word}" if is_named else f"$total{word}_{lanes[0]}"
            base = f"$base{word}_{lanes[0]}" if word else "$votes"
            yield from offset(base, "$votes", word * plane) if word and not by_lane else ()
            for lane in lanes:
                place = (
                    f"[$code{lane}, #{4 * word}]" if by_lane else f"[{base}, $code{lane}, lsl #2]"
                )
                if lane == (0 if self.in_registers else lanes[0]):
                    yield f"ldr {total}, {place}"
                else:
                    yield f"ldr $vote{word}_{lane}, {place}"
                    yield f"add {total}, {total}, $vote{word}_{lane}"
            if self.plan.relay and self.sums:
                yield f"uqadd16 $sum{word}, $sum{word}, {total}"
            elif not self.in_registers:
                if not self.plan.is_straight or lanes[0]:
                    earlier = f"$earlier{word}_{lanes[0]}"
                    yield f"ldr {earlier}, [sp, #{4 * word}]"
                    yield f"uqadd16 {total}, {total}, {earlier}"
                yield f"str {total}, [sp, #{4 * word}]"

    def catch_up(self, block: list[str]) -> list[str]:
        """Before a look at the vote."""
        if not self.queue:
            return block
        self.queue.catch_up(block)
        return []

    def _add_listed(self, block: list[str], lanes: Sequence[int], keep: Collection[str]) -> None:
        self.asm.schedule(block, [*keep, *(f"$code{lane}" for lane in lanes)])
        for lane in lanes:
            self.add_listed(lane)

    def add_listed(self, lane: int) -> None:
        asm, votes = self.asm, self.votes
        mixed, back = f".Lmixed{lane}_%=", f".Lback{lane}_%="
        asm.reserve("$tally")
        if votes.doubt is None:
            asm.reserve("$entry", "$class", "$place", "$share", "$values")
            if votes.blank < 256:
                asm.add(f"cmp $code{lane}, #{votes.blank}")
            else:
                asm.add(f"movw $tally, #{votes.blank}", f"cmp $code{lane}, $tally")
            asm.add(f"bhi {mixed}")
            asm.add_aside(f"{mixed}:", *self._mixed_leaf(lane), f"b {back}")
        place = f"[sp, $code{lane}, lsl #2]"
        asm.add(f"ldr $tally, {place}", f"add $tally, $tally, #{votes.rows.unit << 16}")
        asm.add(f"str $tally, {place}", f"{back}:")

    def _mixed_leaf(self, lane: int) -> Iterator[str]:
        """The rounded values come just before the entries, in reverse. Each entry is loaded a
        turn ahead, so one more is read than is used. Bit 0 of a tally says that it is rounded."""
        votes, code = self.votes, f"$code{lane}"
        width = votes.entries.itemsize
        load_next = f"{'ldrh' if width == 2 else 'ldr'} $entry, [{code}], #{width}"
        yield f"ldr $values, {self.frame.votes}"
        yield from (f"subw {code}, {code}, #{votes.blank + 1}", f"mov $tally, #{LISTED_DOUBT}")
        yield f"str $tally, [sp, #{4 * self.doubt_word}]"
        yield from (f"add {code}, $values, {code}, lsl #{width.bit_length() - 1}", load_next)
        which = f"ubfx $class, $entry, #1, #{votes.class_bits}"
        place = f"mvn $place, $entry, lsr #{votes.class_bits + 1}"
        share = "ldrh $share, [$values, $place, lsl #1]"
        yield from (place, which, share, "3:")
        # In a relay, any tree's leaf may come to any lane.
        most = votes.most_entries.sum() if self.plan.relay else votes.most_entries[lane]
        yield f"mixed{lane}%=_at_most_{max(most, 1)}:"
        yield from ("ldr $tally, [sp, $class, lsl #2]", "tst $entry, #1", load_next)
        yield "orr $tally, $tally, #1"
        yield f"add $tally, $tally, $share, lsl #{votes.rows.unit.bit_length() - 1}"
        yield from ("str $tally, [sp, $class, lsl #2]", place, which, share, "beq 3b")
