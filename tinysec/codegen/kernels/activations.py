"""The kernels, in plain C, of the ops that take a layer's sums."""

import numpy as np

from tinysec.codegen.kernels.code import Code
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.ir import Op
from tinysec.ir.activations import POWER_BITS, Clamp, Narrow, Project, Raise

_CODE_BYTES = 768


def _code(name: str, op: Op, context: LayerContext, description: str, **scratch: int) -> Code:
    return Code(
        source=context.render(name, op=op, power_bits=POWER_BITS),
        layers=context.report(f"{description}, {context.width} wide"),
        code_bytes=_CODE_BYTES,
        scratch=scratch,
    )


NARROW = Kernel[Narrow, LayerContext](
    "narrow",
    Narrow,
    lambda op, at: _code("narrow", op, at, "ReLU" if op.relu else "rescale", hidden=at.width),
)
RAISE = Kernel[Raise, LayerContext](
    "raise", Raise, lambda op, at: _code("raise", op, at, f"power {op.degree}")
)
CLAMP = Kernel[Clamp, LayerContext](
    "clamp",
    Clamp,
    lambda op, at: _code("clamp", op, at, "clip"),
    pack=lambda op, at: (at.constant("table", np.column_stack([op.low, op.high])),),
)
PROJECT = Kernel[Project, LayerContext](
    "project",
    Project,
    lambda op, at: _code("project", op, at, "to float bits", features=at.width),
    pack=lambda op, at: (at.constant("table", op.scale),),
)
