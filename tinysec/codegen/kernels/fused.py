"""A wide model with one score and no shortcut is mostly conversion, so one loop does both."""

import numpy as np

from tinysec.codegen.kernels.assembly import asm_text
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.convert import (
    FUSED_OPERANDS,
    UNROLLED_FEATURES,
    fused_assembly,
    needs_index,
)
from tinysec.codegen.kernels.inputs import format_table, is_plain
from tinysec.ir import Graph
from tinysec.ir.activations import Decide
from tinysec.ir.bundle import Layer
from tinysec.ir.dense import Dense
from tinysec.ir.inputs import Gather, Quantize


def fused_code(graph: Graph, context: Context, prefetch: str) -> Code | None:
    """Defines ``NAME_fused`` for cores with an FPU, if the graph is such a model."""
    match graph.ops:
        case (Gather() as gather, Quantize() as inputs, Dense() as dense, Decide()):
            columns = gather.columns.tolist()
        case _:
            return None
    loops = len(columns) > UNROLLED_FEATURES and not needs_index(columns)
    if not (loops and is_plain(gather, inputs) and len(dense.bias) == 1):
        return None
    weights = np.pad(dense.weights, ((0, 0), (0, len(columns) % 2))).astype("<i2", order="C")
    table = np.hstack([format_table(inputs), weights.view("<u4").T])
    lines = fused_assembly(columns, table, prefetch)
    source = context.render(
        "network/fused.c.j2",
        bias=int(dense.bias[0]),
        operands=FUSED_OPERANDS,
        assembly=asm_text(lines),
    )
    description = f"{len(columns)} floats x 1, int16 weights"
    return Code(
        constants=(Constant(f"{context.name}_fused_table", table),),
        source=source,
        layers=(Layer("fused", description, (f"{context.name}_predict",), dense.weights.size),),
        code_bytes=4 * len(lines),
    )
