"""The C of the ops that take a layer's sums."""

import numpy as np

from tinysec.codegen.kernels.code import Code, Constant
from tinysec.codegen.kernels.site import Piece, Site
from tinysec.ir.activations import POWER_BITS, Clamp, Lookup, Narrow, Project, Raise

_CODE_BYTES = 768


def activation_piece(op: Narrow | Lookup | Raise | Clamp | Project, site: Site) -> Piece:
    table, outputs = None, 0
    match op:
        case Narrow():
            description, outputs = "ReLU" if op.relu else "rescale", site.width
        case Lookup():
            description, outputs, table = "tanh" if op.odd else "exp", site.width, op.table
        case Raise():
            description = f"power {op.degree}"
        case Clamp():
            description, table = "clip", np.column_stack([op.low, op.high])
        case Project():
            description, table = "to float bits", op.scale
    source = site.render(type(op).__name__.lower(), op=op, power_bits=POWER_BITS)
    constants = () if table is None else (Constant(f"{site.symbol}_table", table, site.heat),)
    code = Code(constants, source=source, code_bytes=_CODE_BYTES)
    return Piece(
        code, f"{description}, {site.width} wide", (f"{site.symbol}_usual",), outputs=outputs
    )
