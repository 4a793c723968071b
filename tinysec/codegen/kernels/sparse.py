"""The dense kernel for mostly empty weights, which visits only the runs of groups that hold any."""

from functools import lru_cache
from itertools import pairwise

import numpy as np

from tinysec.codegen.asm import Assembler
from tinysec.codegen.kernels.assembly import asm_text
from tinysec.codegen.kernels.code import CHUNK_BYTES, Code, Constant
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.ir import Array
from tinysec.ir.dense import SPAN_GROUP, Dense, occupied

_CODE_BYTES = 512
_REGISTERS = ("r0", "r1", "r2", "r3", "r12")
_OPERANDS = {"w": "%[w]", "x": "%[x]", "stop": "%[stop]", "low": "%Q[sum]", "high": "%R[sum]"}
# A group is four words of each, in an order that lets one turn overlap the next.
_TURN = (
    "ldr $w0, [$w], #16",
    "ldr.w $x1, [$x, #4]",
    "ldr $x0, [$x], #16",
    "ldr $w1, [$w, #-12]",
    "ldr $w2, [$w, #-8]",
    "cmp.w $w, $stop",
    "smlald $low, $high, $w0, $x0",
    "ldr $x0, [$x, #-8]",
    "smlald $low, $high, $w1, $x1",
    "ldr $w1, [$w, #-4]",
    "ldr $x1, [$x, #-4]",
    "smlald $low, $high, $w2, $x0",
    "smlald $low, $high, $w1, $x1",
)


@lru_cache(maxsize=1)
def _runs(op: Dense) -> tuple[Array, list[Array], list[int]]:
    """Each run's row, first group and length; the chunks of weights; and the runs between them."""
    rows, columns = op.weights.shape
    groups = occupied(op.weights)
    groups[:, 0] |= ~groups.any(axis=1)  # every row has a run, so that its sum is written
    padded = np.pad(op.weights, ((0, 0), (0, -columns % SPAN_GROUP))).reshape(rows, -1, SPAN_GROUP)
    row, edge = np.nonzero(np.diff(groups, axis=1, prepend=False, append=False))
    runs = np.column_stack([row[::2], edge[::2], edge[1::2] - edge[::2]]).astype(np.uint16)
    weights, ends = padded[groups], np.cumsum(runs[:, 2], dtype=np.int64)
    cuts = np.flatnonzero(np.diff((ends - 1) * weights[0].nbytes // CHUNK_BYTES)) + 1
    return runs, np.split(weights, ends[cuts - 1]), [0, *cuts.tolist(), len(runs)]


def _pack(op: Dense, context: LayerContext) -> tuple[Constant, ...]:
    runs, chunks, _ = _runs(op)
    weights = (context.constant(f"w{i}", chunk) for i, chunk in enumerate(chunks))
    return *weights, context.constant("runs", runs), context.constant("bias", op.bias)


def _code(op: Dense, context: LayerContext) -> Code:
    (rows, columns), chunks = op.weights.shape, list(pairwise(_runs(op)[2]))
    asm = Assembler(context.core, _REGISTERS, aligned=True, **_OPERANDS)
    asm.add(*_TURN)
    assembly = asm_text(["1:", *asm.lines, "bne.w 1b"])
    description = f"{columns} x {rows}, sparse int{op.weight_bits} weights"
    return Code(
        source=context.render(
            "sparse",
            rows=rows,
            chunks=chunks,
            group=SPAN_GROUP,
            assembly=assembly,
            registers=_REGISTERS,
        ),
        layers=context.report(description, "part", macs=int(np.count_nonzero(op.weights))),
        code_bytes=_CODE_BYTES + 32 * len(chunks),
        scratch={"sums": rows},
    )


SPARSE = Kernel("sparse", Dense, _code, _pack, supports=lambda op, context: op.is_sparse)
