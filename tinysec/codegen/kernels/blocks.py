"""The dense kernel's order of work, from which both its weights and its assembly are laid out.

A block of up to four rows keeps its 64-bit sums in registers. A *period* takes two words of
inputs through each row. Every multiply shares its cycle with the load or shift that prepares a
later one, so a period of R rows takes 2R + 1 cycles.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.assembly import IN_FLASH, LINE_BYTES, add_constant, prefetch_lines
from tinysec.ir import Array
from tinysec.ir.dense import LANE_GROUP

_WEIGHTS, _INPUTS = "r2", "r1"
_WEIGHT_WORDS, _INPUT_WORDS = ("r0", "r3"), ("r12", "lr")
_SPARE = "r11"  # free in blocks of fewer than four rows
_LOOP_MULTIPLIES = 128  # in one turn of the loop
_CACHED_PERIODS = 96
# The first word is padding. It puts weights and inputs that load together in different banks.
STREAM_START = 1


class Multiply(NamedTuple):
    row: int
    word: int  # of the inputs


@dataclass(frozen=True)
class BlockShape:
    rows: int
    columns: int
    bits: int  # of the inputs
    weight_bits: int
    prefetch: str = ""  # when to, as a preprocessor condition

    @property
    def group(self) -> int:
        """How many rows take one input word before the next word's turn."""
        return 2 if self.rows == 4 else self.rows

    @property
    def periods(self) -> int:
        return -(-self.columns * self.bits // 64)

    @property
    def uses(self) -> int:
        """How many multiplies one stored word serves, by shifting."""
        return self.bits // self.weight_bits

    @property
    def lane_words(self) -> int:
        return 0 if self.uses == 1 else self.columns // LANE_GROUP * LANE_GROUP // 2

    def multiplies(self, period: int) -> list[Multiply]:
        return [
            Multiply(first + row, 2 * period + side)
            for first in range(0, self.rows, self.group)
            for side in range(2)
            for row in range(self.group)
        ]

    def loads(self, word: int) -> bool:
        return word >= self.lane_words or word % self.uses == 0

    def pack(self, weights: Array, bias: Array) -> Array:
        """uint32 [blocks, words]: each block's biases, then its weights in reading order."""
        padded = np.zeros((len(weights), self.periods * 64 // self.bits), f"<i{self.bits // 8}")
        padded[:, : self.columns] = weights
        words = padded.view("<u4").reshape(-1, self.rows, 2 * self.periods)
        order = [m for p in range(self.periods) for m in self.multiplies(p) if self.loads(m.word)]
        rows, columns = np.array(order).T
        biases = bias.astype("<i8").view("<u4").reshape(len(words), -1)
        return np.hstack([biases, words[:, rows, columns]])


def block_assembly(shape: BlockShape) -> list[str]:
    """``void f(int64_t *sums, const void *inputs, const uint32_t *stream, int64_t *end)``."""
    sums = f"r4-r{3 + 2 * shape.rows}"
    turn = _LOOP_MULTIPLIES // (2 * shape.rows) // 4 * 4
    # The last period loads nothing ahead, and those around the 16-bit tail differ too.
    regular = shape.lane_words // 2 - 1 if shape.uses > 1 else shape.periods - 1
    turns = regular // turn if shape.periods > 2 * turn else 0
    saved = "r4-r11" if turns or shape.rows == 4 else sums
    # The stack holds the next sum's address, their end, the inputs' address, and the loop's end.
    lines = [f"push.w {{r0, r1, r2, r3, {saved}, lr}}"]
    if turns:
        lines += add_constant(_SPARE, _INPUTS, 8 * (turns * turn + 1))
        lines.append(f"str.w {_SPARE}, [sp, #8]")
    lines += [".balign 8", "1:", f"ldmia.w {_WEIGHTS}!, {{{sums}}}"]
    lines += prefetch_lines(_WEIGHTS, 8 - LINE_BYTES, LINE_BYTES, shape.prefetch)  # for the biases
    lines += [_load_input(0), _load_weight(0), _load_weight(1), _load_input(1)]
    if turns:
        body = [line for period in range(turn) for line in _period(shape, period)]
        if shape.rows == 4:  # no register is free, but the second input word is needed late
            end, last = _INPUT_WORDS[1], body.pop()
            body += [f"ldr.w {end}, [sp, #8]", f"sub.w {end}, {end}, {_INPUTS}"]
            body += [f"cmp.w {end}, #4", last]
        else:
            body.append(f"cmp.w {_INPUTS}, {_SPARE}")
        lines += ["nop.w", "2:", *body, "bne.w 2b"]
    for period in range(turns * turn, shape.periods):
        lines += _period(shape, period)
    lines += ["ldr.w r3, [sp, #12]", f"stmia.w r0!, {{{sums}}}", "str.w r0, [sp]"]
    return [*lines, "cmp r0, r3", "bne.w 1b", "add sp, #16", f"pop.w {{{saved}, pc}}"]


def _load_input(side: int) -> str:
    return f"ldr {_INPUT_WORDS[side]}, [{_INPUTS}], #4"


def _load_weight(side: int) -> str:
    return f"ldr {_WEIGHT_WORDS[side]}, [{_WEIGHTS}], #4"


def _period(shape: BlockShape, period: int) -> Iterator[str]:
    last = period == shape.periods - 1
    now = shape.multiplies(period)
    upcoming = now[2:] + ([] if last else shape.multiplies(period + 1)[:2])
    prepare = [
        _load_weight(i % 2)
        if shape.loads(multiply.word)
        else f"lsl.w {_WEIGHT_WORDS[i % 2]}, {_WEIGHT_WORDS[i % 2]}, #{shape.weight_bits}"
        for i, multiply in enumerate(upcoming)
    ]
    if last:
        prepare += ["ldr.w r0, [sp]", f"ldr.w {_INPUTS}, [sp, #4]"]
    else:
        prepare.insert(-2, _load_input(0))
        prepare.append(_load_input(1))
    yield from weight_prefetch(shape, period, _WEIGHTS)
    yield from input_prefetch(shape, period)
    operation = "smlal" if shape.bits == 32 else "smlald"
    for i, (row, word) in enumerate(now):
        operands = f"{_WEIGHT_WORDS[i % 2]}, {_INPUT_WORDS[word % 2]}"
        yield f"{operation} r{4 + 2 * row}, r{5 + 2 * row}, {operands}"
        yield prepare[i]
    yield from prepare[len(now) :]


def weight_prefetch(shape: BlockShape, period: int, stream: str) -> list[str]:
    period_bytes = 8 * shape.rows // shape.uses
    # Narrow weights leave time to fetch lines in pairs. Wide ones must keep both buffers busy.
    span = LINE_BYTES * min(shape.uses, 2)
    past = period * period_bytes % span
    return prefetch_lines(stream, -past, span, shape.prefetch) * (past < period_bytes)


def input_prefetch(shape: BlockShape, period: int) -> list[str]:
    """Outside DTCM, the weights of one block push many of a long row's inputs out of the cache."""
    is_due = period % 4 == min(shape.uses, 2)  # between the weights' requests
    wanted = bool(shape.prefetch) and shape.periods > _CACHED_PERIODS and is_due
    return prefetch_lines(_INPUTS, -LINE_BYTES, LINE_BYTES, IN_FLASH) * wanted
