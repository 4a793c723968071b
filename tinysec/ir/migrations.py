"""Records of format 1 as today's records.

Each rule takes a record's decoded fields, and gives the record. An op may become several.
"""

from collections.abc import Callable
from typing import Any

from tinysec.ir.activations import Decide
from tinysec.ir.dense import Dense
from tinysec.ir.forest import AverageLeaves, Trees
from tinysec.ir.forest_keys import KeyedTrees, SumLeaves
from tinysec.ir.graph import Graph, Model, Op, Record
from tinysec.ir.program import Subprogram

type Fields = dict[str, Any]


def _without(record: type[Record], *dropped: str) -> Callable[[Fields], Record]:
    return lambda fields: record(**{k: v for k, v in fields.items() if k not in dropped})


def _graph(fields: Fields) -> Graph:
    nested = (item if isinstance(item, tuple) else (item,) for item in fields["ops"])
    return Graph(tuple(op for ops in nested for op in ops))


def _forest(fields: Fields) -> tuple[Op, ...]:
    leaves = AverageLeaves(fields.pop("shares"), fields.pop("ensemble"))
    return Trees(**fields), leaves


def _keyed_forest(fields: Fields) -> tuple[Op, ...]:
    del fields["recipe"]
    leaves = SumLeaves(fields.pop("shares"))
    return KeyedTrees(**fields), leaves


FROM_VERSION_1: dict[str, Callable[[Fields], Record | tuple[Op, ...]]] = {
    "Decide": _without(Decide, "shortcut"),
    "Dense": _without(Dense, "short", "one_pass"),
    "Forest": _forest,
    "Graph": _graph,
    "KeyedForest": _keyed_forest,
    "Model": _without(Model, "kind"),
    "Core": _without(Subprogram),
    "Shortcut": lambda fields: (),
}
