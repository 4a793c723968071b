"""The general dense kernel. One order of work lays out both its weights and its assembly.

A block of up to four rows keeps its 64-bit sums in registers. A *period* takes two words of
inputs through each row. The loop is software-pipelined: every multiply shares its cycle with the
load or shift that prepares a later one, so a period of R rows takes 2R + 1 cycles.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from tinysec.codegen.asm import Assembler
from tinysec.codegen.asm.thumb import offset
from tinysec.codegen.kernels.assembly import IN_FLASH, LINE_BYTES, asm_statements, prefetch_lines
from tinysec.codegen.kernels.code import CHUNK_BYTES, Code, Constant
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.ir import Array
from tinysec.ir.dense import LANE_GROUP, RESIDUAL_SHIFT, Dense
from tinysec.targets.cores import Core

_REGISTERS = ("r0", "r3", "r12", "lr", *(f"r{i}" for i in range(4, 12)))
_LOOP_MULTIPLIES = 128  # in one turn of the loop
_CACHED_PERIODS = 96
_REFINED_SHARE = 0.05  # of rows, roughly
_GLUE_BYTES = 256
# The first word is padding. It puts weights and inputs that load together in different banks.
_STREAM_START = 1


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

    @property
    def words(self) -> int:
        """Of one block: a 64-bit bias and the stored weights for each row."""
        return self.rows * (2 + sum(map(self.loads, range(2 * self.periods))))

    def pack(self, weights: Array, bias: Array) -> Array:
        """uint32 [blocks, words]: each block's biases, then its weights in reading order."""
        padded = np.zeros((len(weights), self.periods * 64 // self.bits), f"<i{self.bits // 8}")
        padded[:, : self.columns] = weights
        words = padded.view("<u4").reshape(-1, self.rows, 2 * self.periods)
        order = [m for p in range(self.periods) for m in self.multiplies(p) if self.loads(m.word)]
        rows, columns = np.array(order).T
        biases = bias.astype("<i8").view("<u4").reshape(len(words), -1)
        return np.hstack([biases, words[:, rows, columns]])


class _Chunk(NamedTuple):
    """Blocks of one shape, whose weights are one constant."""

    name: str
    kernel: str
    shape: BlockShape
    first: int  # row
    end: int


def _chunks(op: Dense, context: LayerContext) -> tuple[list[_Chunk], list[_Chunk]]:
    """Of the weights, and of the residual weights."""
    rows, columns = op.weights.shape
    shape = BlockShape(4, columns, op.bits, op.weight_bits, context.prefetch)
    if op.residual is None:
        return _divided(rows, shape, ""), []
    fine = replace(shape, rows=2, columns=op.residual.shape[1], weight_bits=4)
    return _divided(rows, shape, ""), _divided(rows, fine, "fine_")


def _divided(rows: int, widest: BlockShape, prefix: str) -> list[_Chunk]:
    """Shifted words need rows in pairs. Otherwise, three and two rows beat four and one."""
    whole, left = divmod(rows + rows % 2 if widest.uses > 1 else rows, widest.rows)
    sizes = [widest.rows] * whole + ([left] if left else [])
    if left == 1 and whole:
        sizes[-2:] = 3, 2
    chunks, row = list[_Chunk](), 0
    for size, same in groupby(sizes):
        shape, end = replace(widest, rows=size), row + size * len(list(same))
        most = size * max(CHUNK_BYTES // (4 * shape.words), 1)
        for first in range(row, end, most):
            names = f"{prefix}w{len(chunks)}", f"{prefix}by{size}"
            chunks.append(_Chunk(*names, shape, first, min(first + most, end)))
        row = end
    return chunks


def _pack(op: Dense, context: LayerContext) -> tuple[Constant, ...]:
    def streams(chunks: list[_Chunk], weights: Array, bias: Array) -> Iterator[Constant]:
        missing = chunks[-1].end - len(bias)
        weights, bias = np.pad(weights, ((0, missing), (0, 0))), np.pad(bias, (0, missing))
        for name, _, shape, first, end in chunks:
            blocks = shape.pack(weights[first:end], bias[first:end])
            yield context.constant(name, np.pad(blocks.ravel(), (_STREAM_START, 0)))

    coarse, fine = _chunks(op, context)
    residual = () if op.residual is None else streams(fine, op.residual, np.zeros_like(op.bias))
    seldom_read = (replace(stream, heat=stream.heat * _REFINED_SHARE) for stream in residual)
    return *streams(coarse, op.weights, op.bias), *seldom_read


def _code(op: Dense, context: LayerContext) -> Code:
    (rows, columns), (chunks, fine) = op.weights.shape, _chunks(op, context)
    code, shapes = Code(), {chunk.kernel: chunk.shape for chunk in chunks + fine}
    for kernel, shape in shapes.items():
        lines = _assembly(shape, context.core)
        source = context.render(
            "blocks", kernel=kernel, shape=shape, assembly=asm_statements(lines)
        )
        code += Code(source=source, code_bytes=4 * len(lines))
    description = f"{columns} x {rows}, int{op.weight_bits}{'+4' if fine else ''} weights"
    return code + Code(
        source=context.render(
            "blocks_layer",
            op=op,
            chunks=chunks,
            fine=fine,
            start=_STREAM_START,
            shift=RESIDUAL_SHIFT,
        ),
        layers=context.report(description, *shapes, "refine", macs=op.weights.size),
        code_bytes=_GLUE_BYTES + 32 * len(chunks + fine),
        scratch={"sums": chunks[-1].end, "spare": fine[-1].end if fine else 0},
    )


def _assembly(shape: BlockShape, core: Core) -> list[str]:
    """``void f(int64_t *sums, const void *inputs, const uint32_t *stream, int64_t *end)``.

    The stack holds the next sum's address, the inputs' address, the loop's end, and the sums' end.
    """
    turn = _LOOP_MULTIPLIES // (2 * shape.rows) // 4 * 4
    # The last period loads nothing ahead, and those around the 16-bit tail differ too.
    regular = shape.lane_words // 2 - 1 if shape.uses > 1 else shape.periods - 1
    turns = regular // turn if shape.periods > 2 * turn else 0
    sums = [f"${half}{row}" for row in range(shape.rows) for half in ("low", "high")]
    asm, listed = Assembler(core, _REGISTERS, inputs="r1", stream="r2"), ", ".join(sums)
    asm.reserve("$w0", "$w1", "$x0", "$x1", *sums)  # so the sums ascend, as LDM needs them to
    is_full = len(sums) + 4 == len(_REGISTERS)
    if turns:
        end = "$x1" if is_full else "$end"
        asm.add(*offset(end, "$inputs", 8 * (turns * turn + 1)), f"str.w {end}, [sp, #8]")
    asm.add(".balign 8", "1:", f"ldmia.w $stream!, {{{listed}}}")
    asm.add(*prefetch_lines("$stream", 8 - LINE_BYTES, LINE_BYTES, shape.prefetch))  # the biases
    asm.add(_load_input(0), _load_weight(0), _load_weight(1), _load_input(1))
    if turns:
        *body, last = (line for period in range(turn) for line in _period(shape, period))
        asm.add("nop.w", "2:", *body)
        if is_full:  # the second input word is needed late, so its register can hold the end
            asm.add("ldr.w $x1, [sp, #8]", "sub.w $x1, $x1, $inputs", "cmp.w $x1, #4", last)
        else:
            asm.add(last, "cmp.w $inputs, $end")
        asm.add("bne.w 2b")
    for period in range(turns * turn, shape.periods):
        asm.add(*_period(shape, period))
    asm.add("ldr.w $w1, [sp, #12]", f"stmia.w $w0!, {{{listed}}}", "str.w $w0, [sp]")
    asm.add("cmp $w0, $w1", "bne.w 1b")
    return asm.function(spills_arguments=True)


def _load_input(side: int) -> str:
    return f"ldr $x{side}, [$inputs], #4"


def _load_weight(side: int) -> str:
    return f"ldr $w{side}, [$stream], #4"


def _period(shape: BlockShape, period: int) -> Iterator[str]:
    last = period == shape.periods - 1
    now = shape.multiplies(period)
    upcoming = now[2:] + ([] if last else shape.multiplies(period + 1)[:2])
    prepare = [
        _load_weight(i % 2)
        if shape.loads(multiply.word)
        else f"lsl.w $w{i % 2}, $w{i % 2}, #{shape.weight_bits}"
        for i, multiply in enumerate(upcoming)
    ]
    if last:
        prepare += ["ldr.w $w0, [sp]", "ldr.w $inputs, [sp, #4]"]
    else:
        prepare.insert(-2, _load_input(0))
        prepare.append(_load_input(1))
    yield from _prefetches(shape, period)
    operation = "smlal" if shape.bits == 32 else "smlald"
    for i, (row, word) in enumerate(now):
        yield f"{operation} $low{row}, $high{row}, $w{i % 2}, $x{word % 2}"
        yield prepare[i]
    yield from prepare[len(now) :]


def _prefetches(shape: BlockShape, period: int) -> Iterator[str]:
    # Narrow weights leave time to fetch lines in pairs. Wide ones must keep both buffers busy.
    period_bytes, lines = 8 * shape.rows // shape.uses, min(shape.uses, 2)
    if (past := period * period_bytes % (lines * LINE_BYTES)) < period_bytes:
        yield from prefetch_lines("$stream", -past, lines * LINE_BYTES, shape.prefetch)
    # Outside DTCM, one block's weights push many of a long row's inputs out of the cache.
    # They are asked for between the weights' requests.
    if shape.prefetch and shape.periods > _CACHED_PERIODS and period % 4 == lines:
        yield from prefetch_lines("$inputs", -LINE_BYTES, LINE_BYTES, IN_FLASH)


BLOCKS = Kernel("blocks", Dense, _code, _pack)
