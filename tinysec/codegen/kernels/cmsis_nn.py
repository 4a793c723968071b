"""Dense layers as calls of Arm's CMSIS-NN."""

from tinysec.codegen.kernels.code import CHUNK_BYTES, Code, Constant
from tinysec.codegen.kernels.site import Piece, Site
from tinysec.ir.dense import CmsisDense

_LIBRARY_BYTES = 3072
_ROW_MULTIPLE = 6  # Arm's kernels take rows two or three at a time


def cmsis_piece(op: CmsisDense, site: Site) -> Piece:
    rows, columns = op.planes[0].weights.shape
    step = max(CHUNK_BYTES // columns // _ROW_MULTIPLE, 1) * _ROW_MULTIPLE
    constants = [Constant(f"{site.symbol}_bias", op.bias, site.heat)]
    planes = []
    for number, plane in enumerate(op.planes):
        chunks = []
        for first in range(0, rows, step):
            symbol, weights = (
                f"{site.symbol}_w{number}_{first}",
                plane.weights[first : first + step],
            )
            constants.append(Constant(symbol, weights, site.heat))
            chunks.append((symbol, first, len(weights)))
        planes.append({"op": plane, "chunks": chunks})
    arm_functions = (f"arm_fully_connected_s{site.bits}", f"arm_nn_vec_mat_mult_t_s{site.bits}")
    sources = [
        f"FullyConnectedFunctions/{arm_functions[0]}.c",
        f"NNSupportFunctions/{arm_functions[1]}.c",
    ]
    output_sums = -(-rows * site.bits // 64)
    kernel_sums = -(-min(rows, step) // 2) * (site.bits == 8)  # two to an int64
    code = Code(
        tuple(constants),
        source=site.render("cmsis_nn", planes=planes, rows=rows, output_sums=output_sums),
        code_bytes=_LIBRARY_BYTES + 32 * len(constants),
        includes=("<string.h>", '"arm_nnfunctions.h"'),
        details={"cmsis_nn_sources": sources},
    )
    return Piece(
        code,
        f"{columns} x {rows}, {arm_functions[0]}{' twice' if len(planes) > 1 else ''}",
        macs=rows * columns,
        sums=rows,
        spare_sums=output_sums + kernel_sums,
        may_fail=True,
    )
