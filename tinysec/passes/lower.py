"""Send a float model to the pass for its family."""

from tinysec.ir import Array, Model
from tinysec.ir.program import Program
from tinysec.ir.stream import has_front
from tinysec.passes.forest import is_forest, lower_forest
from tinysec.passes.network import lower_network
from tinysec.passes.request import Request
lazy from tinysec.passes.detector import lower_detector
lazy from tinysec.passes.stream import lower_stream


def lower(model: Model, rows: Array | None, request: Request) -> Program:
    """``rows`` are calibration rows as the user gave them."""
    if model.kind == "detector":
        return lower_detector(model, request)
    if has_front(model):
        return lower_stream(model, rows, request, lower)
    if is_forest(model):
        return lower_forest(model, rows, request)
    return lower_network(model, rows, request)
