"""The dense kernel for flash: a short loop, since a cold call pays for every line of its code.

A *block* of R rows keeps its sums in registers, and takes a word of inputs in R + 1 cycles. There
is no code for a remainder of the inputs: each block enters its first turn part of the way through.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tinysec.codegen.asm import Assembler
from tinysec.codegen.asm.thumb import offset
from tinysec.codegen.kernels.assembly import LINE_BYTES, asm_statements
from tinysec.codegen.kernels.code import Code, Constant
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.ir.dense import Dense
from tinysec.targets.cores import Core

_REGISTERS = ("r3", "r12", "lr", *(f"r{i}" for i in range(4, 12)))
_SUM_REGISTERS = 6
_LONGEST_TURN = 8  # in words of inputs: a line of them
_CACHED_WORDS = 192  # of a longer row, the weights push many inputs out of the cache
_AHEAD = 3 * LINE_BYTES  # how far the prefetches lead
_OVERRUN = 2  # words of weights, and of inputs, that are loaded past a block's end
_BLOCK_CYCLES, _EXIT_CYCLES, _CALL_CYCLES = 6, 4, 45
_CYCLES_PER_BYTE = 0.25  # of code: a line's fill, if one call in three is cold
_GLUE_BYTES = 256


@dataclass(frozen=True)
class Band:
    """Blocks of one height, which share a function and a table."""

    first: int  # row
    blocks: int
    rows: int  # of a block
    words: int  # of a row
    turn: int  # words in one turn of the loop
    sum_words: int

    @property
    def end(self) -> int:
        return self.first + self.blocks * self.rows

    @property
    def skipped(self) -> int:
        """How many words the first turn lacks."""
        return -self.words % self.turn

    @property
    def loops(self) -> bool:
        return self.words > self.turn

    @property
    def sum_registers(self) -> int:
        return self.rows * self.sum_words

    @property
    def stride(self) -> int:
        return self.sum_registers + self.rows * self.words

    @property
    def prefetches(self) -> int:
        return -(-4 * self.rows * self.turn // LINE_BYTES)

    @property
    def is_crowded(self) -> bool:
        """Whether prefetches leave no slots beside the inputs' loads for the loop's test."""
        return self.loops and self.prefetches + (self.words > _CACHED_WORDS) > self.turn - 2

    @property
    def cost(self) -> float:
        """Roughly, in cycles."""
        turn = self.turn * (self.rows + 1) + self.is_crowded
        block = turn * self.words / self.turn + self.sum_registers + _EXIT_CYCLES * self.loops
        code = 8 * min(self.turn, self.words) * (self.rows + 1)
        return self.blocks * (block + _BLOCK_CYCLES) + _CYCLES_PER_BYTE * code + _CALL_CYCLES


def _bands(op: Dense, context: LayerContext) -> list[Band]:
    """One, whose last block is padded, or a second for the rows that are left."""
    (outputs, inputs), sum_words = op.weights.shape, context.sum_bits // 32
    words = -(-inputs * op.bits // 32)

    def band(first: int, blocks: int, rows: int) -> Band:
        turns = range(2, _LONGEST_TURN + 1, 2)
        return min((Band(first, blocks, rows, words, t, sum_words) for t in turns), key=_cost)

    choices = []
    for rows in range(1, min(_SUM_REGISTERS // sum_words, outputs) + 1):
        whole, left = divmod(outputs, rows)
        choices.append([band(0, whole + bool(left), rows)])
        choices += [[band(0, whole, rows), band(whole * rows, 1, left)]] if left else []
    return min(choices, key=lambda bands: _cost(*bands))


def _cost(*bands: Band) -> float:
    return sum(band.cost for band in bands)


def _pack(op: Dense, context: LayerContext) -> tuple[Constant, ...]:
    bands, element, (outputs, inputs) = _bands(op, context), f"<i{op.bits // 8}", op.weights.shape
    weights = np.zeros((bands[-1].end, bands[0].words * 32 // op.bits), element)
    weights[:outputs, :inputs] = op.weights
    bias = np.pad(op.bias, (0, len(weights) - outputs)).astype(f"<i{context.sum_bits // 8}")

    def blocks(band: Band) -> np.ndarray:
        rows = slice(band.first, band.end)
        by_word = weights[rows].view("<u4").reshape(band.blocks, band.rows, -1).transpose(0, 2, 1)
        parts = bias[rows].view("<u4"), by_word
        return np.hstack([part.reshape(band.blocks, -1) for part in parts]).ravel()

    table = np.pad(np.concatenate([*map(blocks, bands)]), (0, _OVERRUN))
    return (context.constant("table", table.view(element)),)


def _code(op: Dense, context: LayerContext) -> Code:
    bands, (outputs, inputs) = _bands(op, context), op.weights.shape
    lines = [_assembly(band, op.bits, context.core) for band in bands]
    source = context.render(
        "loop",
        bands=[(band, asm_statements(asm)) for band, asm in zip(bands, lines, strict=True)],
        inputs=inputs,
        outputs=outputs,
    )
    description = f"{inputs} x {outputs}, int{op.weight_bits} weights"
    helpers = (f"by{band.rows}" for band in bands)
    return Code(
        source=source,
        layers=context.report(description, *helpers, macs=op.weights.size),
        code_bytes=sum(_GLUE_BYTES + 8 * len(asm) for asm in lines),
        scratch={"sums": bands[-1].end},
    )


def _assembly(band: Band, bits: int, core: Core) -> list[str]:
    """``void f(sum *out, const void *inputs, const void *table)``."""
    asm = Assembler(core, _REGISTERS, out="r0", inputs="r1", table="r2")
    sums = [f"r{3 + i}" for i in range(band.sum_registers)]  # ascending, as LDM needs them
    asm.homes |= {f"${register}": register for register in sums}
    asm.touched |= set(sums)
    repeats = band.blocks > 1
    spills = repeats and band.loops and len(sums) == _SUM_REGISTERS
    last = "$w0" if spills else "$last"
    asm.add("pld [$table]", f"pld [$table, #{LINE_BYTES}]")
    if repeats:
        asm.add(*offset(last, "$out", 4 * len(sums) * band.blocks), *["push {$w0}"] * spills)
    if band.loops:
        asm.add(*offset("$end", "$inputs", 4 * (band.words + 1 + band.is_crowded)))

    asm.add("1:", _move_sums("ldr", "ldmia", "$table", sums))
    first = band.skipped * band.rows
    asm.add(_weight(first), _input(band.skipped), _weight(first + 1))
    asm.add(f"pld [$table, #{_AHEAD - LINE_BYTES}]", _input(band.skipped + 1))
    words = list(_turn(band, bits, sums))
    head, tail = (list(chain(*part)) for part in (words[: band.skipped], words[band.skipped :]))
    if band.loops and head:
        misses_test = band.skipped == band.turn - 1 and not band.is_crowded
        asm.add(*["cmp $inputs, $end"] * misses_test, "b 3f", "2:", *head, "3:", *tail)
    else:
        asm.add(*["2:"] * band.loops, *tail)
    asm.add(*["ldr $w0, [sp]"] * spills, _move_sums("str", "stmia", "$out", sums))
    if repeats:
        loaded = band.words + _OVERRUN if band.loops else max(band.words, _OVERRUN)
        surplus = _OVERRUN if band.loops else max(_OVERRUN - band.rows * band.words, 0)
        asm.add(f"cmp $out, {last}", *offset("$inputs", "$inputs", -4 * loaded))
        asm.add(
            *[f"sub $table, #{4 * surplus}"] * bool(surplus), "bne 1b", *["add sp, #4"] * spills
        )
    return asm.function()


def _move_sums(single: str, multiple: str, pointer: str, sums: list[str]) -> str:
    if len(sums) == 1:
        return f"{single} {sums[0]}, [{pointer}], #4"
    return f"{multiple} {pointer}!, {{{', '.join(sums)}}}"


def _input(index: int) -> str:
    return f"ldr $x{index % 2}, [$inputs], #4"


def _weight(index: int) -> str:
    return f"ldr $w{index % 2}, [$table], #4"


def _turn(band: Band, bits: int, sums: list[str]) -> Iterator[list[str]]:
    """For each word, a line for each cycle. A multiply goes with the load for the next but one."""
    multiply = "smlal" if bits == 32 else "smlald" if band.sum_words == 2 else "smlad"
    spare = _spare_slots(band)
    for word in range(band.turn):
        lines = []
        for row in range(band.rows):
            index = word * band.rows + row
            total = ", ".join(sums[row * band.sum_words :][: band.sum_words])
            addend = f", {total}" if multiply == "smlad" else ""
            load = [_weight(index)] * (band.loops or index + _OVERRUN < band.turn * band.rows)
            lines.append([f"{multiply} {total}, $w{index % 2}, $x{word % 2}{addend}", *load])
        lines.append([_input(word)] * (band.loops or word + _OVERRUN < band.turn) + spare[word])
        yield ["; ".join(cycle) for cycle in lines if cycle]


def _spare_slots(band: Band) -> list[list[str]]:
    """What issues beside each input's load. Evenly spaced prefetches keep the line fills busy."""
    slots: list[list[str]] = [[] for _ in range(band.turn)]
    free = band.turn - 2 if band.loops and not band.is_crowded else band.turn
    for line in range(band.prefetches):
        word = line * free // band.prefetches
        lead = 4 * band.rows * (band.turn * line / band.prefetches - word)
        slots[word].append(f"pld [$table, #{_AHEAD + 4 * round(lead / 4)}]")
    if band.words > _CACHED_WORDS:
        min(slots[:free], key=len).append(f"pld [$inputs, #{LINE_BYTES}]")
    if band.loops:
        slots[-1 if band.is_crowded else -2].append("cmp $inputs, $end")
        slots[-1].append("bne 2b")
    return slots


LOOP = Kernel(
    "loop", Dense, _code, _pack, supports=lambda op, at: at.compact and op.weight_bits == op.bits
)
