"""Lower a float graph to an integer one, a run of ops at a time."""

from tinysec.ir import Array, Model, Op
from tinysec.ir.detector import Decibels
from tinysec.ir.forest import Trees
from tinysec.ir.graph import SignalOp, lookup
from tinysec.ir.program import Program
from tinysec.ir.real import PER_FEATURE, Affine, Radial
from tinysec.passes.detector import lower_detector
from tinysec.passes.forest import lower_forest
from tinysec.passes.network import lower_layers
from tinysec.passes.request import Lowering, Request
from tinysec.passes.stream import lower_signals

# By the op that starts a run. Each folds in the per-feature steps before that op, lowers as many
# ops as it can, and hands any others back to ``lower``.
LOWERINGS: dict[type[Op], Lowering] = {
    SignalOp: lower_signals,
    Decibels: lower_detector,
    Affine: lower_layers,
    Radial: lower_layers,
    Trees: lower_forest,
}


def lower(model: Model, rows: Array | None, request: Request) -> Program:
    """``rows`` are calibration rows as the user gave them."""
    _, rest = model.graph.span(*PER_FEATURE)
    return lookup(LOWERINGS, rest.first)(model, rows, request, lower)
