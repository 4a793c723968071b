"""The assembly that adds leaf values to each class's sum, and then picks the class.

The sums are on the stack. They have 16 bits in the dense form and 8 in the queued one. In the
sparse form they have 32, of which the upper 16 are compared.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from tinysec.codegen.asm import Assembler
from tinysec.codegen.asm.thumb import constant
from tinysec.codegen.kernels.forest.argmax import argmax_of_halves
from tinysec.codegen.kernels.forest.frame import RESULT, WalkFrame
from tinysec.codegen.kernels.forest.leaf_forms import rows_at_once
from tinysec.codegen.kernels.forest.leaves import LeafTables
from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.codegen.kernels.forest.queue import RowQueue

MOST_CLASSES = 500  # the sums are on the stack, and are scanned without a loop
_SPARSE_ERROR = 4  # what rounding the values and dropping the lower halves can add to a margin
_MOST_STRD_OFFSET = 1020


class Accumulator:
    """Takes each lane's leaf from ``$code0``, ``$code1`` and so on."""

    def __init__(self, plan: WalkPlan, leaves: LeafTables, asm: Assembler) -> None:
        self.plan, self.leaves, self.asm = plan, leaves, asm
        self._sparse, queued = leaves.form == "sparse", leaves.form == "queued"
        # Sparse sums are followed by one for the empty leaf, and then by their error bound.
        self._error_slot = f"[sp, #{4 * (leaves.empty + 1)}]"
        words = leaves.empty + 2 if self._sparse else leaves.words
        self.frame = WalkFrame(words, plan.padded_trees + rows_at_once(plan) if queued else 0)
        self._queue = RowQueue(plan, leaves, asm, self.frame) if queued else None
        # Straight-line code keeps $leaves in its register, and its first rows start the sums.
        self._is_one_block = plan.is_straight and leaves.form == "dense"

    def start(self) -> Iterator[str]:
        if self._is_one_block:
            return
        yield from (f"str $leaves, {self.frame['leaves']}", "mov $nothing, #0")
        words = 0 if self._queue and self._queue.is_one_iteration else self.frame.sum_words
        for word in range(0, words, 2):
            if word + 1 < words and 4 * word <= _MOST_STRD_OFFSET:
                yield f"strd $nothing, $nothing, [sp, #{4 * word}]"
            else:
                yield from (f"str $nothing, [sp, #{4 * at}]" for at in range(word, words)[:2])
        if self._queue:
            yield from self._queue.start("$nothing")

    def add(self, block: list[str], lanes: Sequence[int], keep: Collection[str]) -> list[str]:
        """``block`` finds the codes. Gives what is left to schedule; ``keep`` outlives the rest."""
        if self._sparse:
            self.asm.schedule(block, [*keep, *(f"$code{lane}" for lane in lanes)])
            for lane in lanes:
                self._add_sparse(lane)
            return []
        if not self._is_one_block:
            block = [*block, f"ldr $leaves, {self.frame['leaves']}"]
        return [*block, *(self._queue.push(lanes) if self._queue else self._add_dense(lanes))]

    def decide(self, block: list[str]) -> None:
        """After the last trees, whose walk may be in ``block``."""
        if self._queue:
            self._queue.decide(block)
        elif self.leaves.error_bound == 0:
            argmax = argmax_of_halves(self.leaves, with_margin=False)
            self.asm.schedule([*block, *argmax], ["$winner"])
            self.asm.add(f"mov {RESULT}, $winner")
        else:
            self.find_winner(block, [])
            self.answer()

    def find_winner(self, block: Iterable[str], keep: Collection[str]) -> None:
        """Leaves ``$winner``, and ``$sure``: its margin, less what rounding may have added."""
        bound = self.leaves.error_bound
        error = [f"ldr $error, {self._error_slot}"] if bound is None else constant("$error", bound)
        block = [*block, *argmax_of_halves(self.leaves), *error, "sub $sure, $margin, $error"]
        self.asm.schedule(block, [*keep, "$winner", "$sure"])

    def answer(self) -> None:
        """The winner, or -1 if ``$sure`` is negative."""
        self.asm.add(f"orr {RESULT}, $winner, $sure, asr #31")

    def _add_dense(self, lanes: Sequence[int]) -> Iterator[str]:
        words, first = self.leaves.words, lanes[0]
        if words > 1:
            yield from (f"add $code{lane}, $leaves, $code{lane}, lsl #2" for lane in lanes)
        for word in range(words):
            total, earlier = f"$total{word}_{first}", f"$earlier{word}_{first}"
            for lane in lanes:
                code, value = f"$code{lane}", total if lane == first else f"$value{word}_{lane}"
                address = f"[{code}, #{4 * word}]" if words > 1 else f"[$leaves, {code}, lsl #2]"
                yield f"ldr {value}, {address}"
                if lane != first:
                    yield f"add {total}, {total}, {value}"
            if first or not self._is_one_block:
                yield f"ldr {earlier}, [sp, #{4 * word}]"
                yield f"uqadd16 {total}, {total}, {earlier}"
            yield f"str {total}, [sp, #{4 * word}]"

    def _add_sparse(self, lane: int) -> None:
        asm, leaves, code = self.asm, self.leaves, f"$code{lane}"
        mixed, back = f".Lmixed{lane}_%=", f".Lback{lane}_%="
        asm.reserve("$sum")
        if len(leaves.entries):
            asm.reserve("$entry", "$class", "$index", "$value", "$values")
            if leaves.empty < 256:
                asm.add(f"cmp {code}, #{leaves.empty}")
            else:
                asm.add(f"movw $sum, #{leaves.empty}", f"cmp {code}, $sum")
            asm.add(f"bhi {mixed}")
            asm.add_aside(f"{mixed}:", *self._add_mixed(lane), f"b {back}")
        address = f"[sp, {code}, lsl #2]"
        asm.add(f"ldr $sum, {address}", f"add $sum, $sum, #{leaves.unit << 16}")
        asm.add(f"str $sum, {address}", f"{back}:")

    def _add_mixed(self, lane: int) -> Iterator[str]:
        """The rounded values lie just before the entries, in reverse. The loop is pipelined: it
        loads each entry an iteration ahead, so it reads one past the last."""
        leaves, code, loop = self.leaves, f"$code{lane}", f".Lentry{lane}_%="
        width = leaves.entries.itemsize
        load_next = f"{'ldrh' if width == 2 else 'ldr'} $entry, [{code}], #{width}"
        unpack = (
            f"mvn $index, $entry, lsr #{leaves.class_bits + 1}",
            f"ubfx $class, $entry, #1, #{leaves.class_bits}",
            "ldrh $value, [$values, $index, lsl #1]",
        )
        yield f"ldr $values, {self.frame['leaves']}"
        yield from (f"subw {code}, {code}, #{leaves.empty + 1}", f"mov $sum, #{_SPARSE_ERROR}")
        yield f"str $sum, {self._error_slot}"
        yield from (f"add {code}, $values, {code}, lsl #{width.bit_length() - 1}", load_next)
        yield from (*unpack, f"{loop}:")
        yield f"mixed{lane}%=_at_most_{max(leaves.most_entries[lane], 1)}:"
        yield from ("ldr $sum, [sp, $class, lsl #2]", "tst $entry, #1", load_next)
        yield f"add $sum, $sum, $value, lsl #{leaves.unit.bit_length() - 1}"
        yield from ("str $sum, [sp, $class, lsl #2]", *unpack, f"beq {loop}")
