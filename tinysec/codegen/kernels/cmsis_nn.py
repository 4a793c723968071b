"""Dense layers as calls of Arm's CMSIS-NN."""

from tinysec.codegen.kernels.code import CHUNK_BYTES, Code, Constant
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.ir.dense import CmsisDense

_LIBRARY_BYTES = 3072
_ROW_MULTIPLE = 6  # Arm's kernels take rows two or three at a time


def _chunks(op: CmsisDense) -> list[range]:
    """The rows of each call."""
    rows, columns = op.planes[0].weights.shape
    step = max(CHUNK_BYTES // columns // _ROW_MULTIPLE, 1) * _ROW_MULTIPLE
    return [range(first, min(first + step, rows)) for first in range(0, rows, step)]


def _pack(op: CmsisDense, context: LayerContext) -> tuple[Constant, ...]:
    weights = (
        context.constant(f"w{number}_{rows.start}", plane.weights[rows])
        for number, plane in enumerate(op.planes)
        for rows in _chunks(op)
    )
    return context.constant("bias", op.bias), *weights


def _code(op: CmsisDense, context: LayerContext) -> Code:
    (rows, columns), chunks, bits = op.planes[0].weights.shape, _chunks(op), context.bits
    planes = [
        {"op": plane, "chunks": [(f"{context.symbol}_w{i}_{c[0]}", c[0], len(c)) for c in chunks]}
        for i, plane in enumerate(op.planes)
    ]
    function = f"arm_fully_connected_s{bits}"
    sources = [
        f"FullyConnectedFunctions/{function}.c",
        f"NNSupportFunctions/arm_nn_vec_mat_mult_t_s{bits}.c",
    ]
    output_sums = -(-rows * bits // 64)
    kernel_sums = -(-len(chunks[0]) // 2) if bits == 8 else 0  # two to an int64
    description = f"{columns} x {rows}, {function}{' twice' if len(planes) > 1 else ''}"
    return Code(
        source=context.render("cmsis_nn", planes=planes, rows=rows, output_sums=output_sums),
        layers=context.report(description, macs=rows * columns),
        code_bytes=_LIBRARY_BYTES + 32 * (1 + len(planes) * len(chunks)),
        includes=("<string.h>", '"arm_nnfunctions.h"'),
        details={"cmsis_nn_sources": sources},
        scratch={"sums": rows, "spare": output_sums + kernel_sums, "failed": 1},
    )


CMSIS_NN = Kernel("cmsis_nn", CmsisDense, _code, _pack)
