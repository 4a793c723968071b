"""Send a program to the code generator for its family. The rarer ones are imported on demand."""

from tinysec.codegen.kernels.code import Code, Context
from tinysec.codegen.kernels.network import network_code
from tinysec.ir import Model
from tinysec.ir.activations import Project
from tinysec.ir.forest_keys import KeyedPlurality
from tinysec.ir.program import Program
from tinysec.ir.stream import has_front
lazy from tinysec.codegen.kernels.detector import detector_code
lazy from tinysec.codegen.kernels.forest import forest_code
lazy from tinysec.codegen.kernels.stream import stream_code


def generate(model: Model, program: Program, context: Context) -> Code:
    if model.kind == "detector":
        return detector_code(program, context)
    if has_front(model):
        return stream_code(model, program, context, generate)
    if isinstance(program.graph.ops[-1], KeyedPlurality | Project):
        return forest_code(model, program, context)
    return network_code(model, program, context)
