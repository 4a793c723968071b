"""The intermediate representation that all model families share."""

from tinysec.ir.graph import INVALID, Answers, Array, Graph, Model, Op, Record
from tinysec.ir.types import Format, Type

__all__ = [
    "INVALID",
    "Answers",
    "Array",
    "Format",
    "Graph",
    "Model",
    "Op",
    "Record",
    "Type",
]
