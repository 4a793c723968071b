"""An integer graph to C. The op that gives the result brings the entry points."""

from collections.abc import Callable

from tinysec.codegen.kernels.code import Code, Context
from tinysec.codegen.kernels.detector import detector_code
from tinysec.codegen.kernels.forest import forest_code
from tinysec.codegen.kernels.network import network_code
from tinysec.codegen.kernels.small.entry import small_forest_code, small_network_code
from tinysec.codegen.kernels.stream import stream_code
from tinysec.ir import Model, Op
from tinysec.ir.activations import Decide, Project, Refine
from tinysec.ir.dense import CmsisDense
from tinysec.ir.detector import Streaming
from tinysec.ir.forest_keys import KeyedPlurality
from tinysec.ir.graph import lookup
from tinysec.ir.program import Program, Subprogram

GENERATORS: dict[type[Op], Callable[[Model, Program, Context], Code]] = {
    Decide: network_code,
    Refine: network_code,
    Project: forest_code,
    KeyedPlurality: forest_code,
    Streaming: detector_code,
    Subprogram: lambda model, program, context: stream_code(model, program, context, generate),
}
# For the least flash. Other models take the portable C of their usual generator.
SMALLEST = GENERATORS | {
    Decide: small_network_code,
    Project: small_forest_code,
    KeyedPlurality: small_forest_code,
}


def generate(model: Model, program: Program, context: Context) -> Code:
    calls_arm = any(isinstance(getattr(op, "dense", op), CmsisDense) for op in program.graph.ops)
    generators = SMALLEST if context.optimize == "size" and not calls_arm else GENERATORS
    return lookup(generators, program.graph.last)(model, program, context)
