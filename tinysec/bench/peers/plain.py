"""Float loops, as one would write them with no tool at all."""

from functools import partial
from typing import Any

import numpy as np

from tinysec.bench.peers.peer import FAST_MATH, CannotTake, Peer, PeerCode, Task, render
from tinysec.bench.peers.port import Port, port_of, radial_form, require_room, row_blocks, tail_of
from tinysec.ir.forest import AverageLeaves, Trees
from tinysec.passes.fold import Linear, Stage

_FLOAT_BYTES = 4
_NODE_BYTES = 12


def front(task: Task, port: Port, stages: tuple[Stage, ...]) -> str:
    """C for ``const float *front(const float *features)``: the gather, then ``stages``.

    It also runs the steps of a pipeline that a converter lacks.
    """
    total = port.weights * _FLOAT_BYTES
    layers: list[dict[str, Any]] = []
    for stage in stages:
        if isinstance(stage, Linear):
            layer = {"matrix": stage.weights, "bias": stage.bias, "op": stage.tail}
        else:
            layer = dict(zip(("gain", "shift", "matrix"), radial_form(stage), strict=True))
        blocks = row_blocks(task, np.asarray(layer["matrix"]), _FLOAT_BYTES, total)
        layers.append(layer | {"tail": tail_of(stage), "blocks": blocks})
    return render("front.c.j2", port=port, layers=layers, np=np)


def _convert(task: Task, blocked: bool) -> PeerCode:
    port = port_of(task.model)
    if blocked and not port.stages:
        raise CannotTake("the model has no dense layer")
    nodes = _nodes(*port.forest) if port.forest else None
    require_room(task, port.weights * _FLOAT_BYTES + (nodes["bytes"] if nodes else 0))
    return PeerCode(
        render("plain.c.j2", front=front(task, port, port.stages), port=port, nodes=nodes, np=np)
    )


def _nodes(forest: Trees, leaves: AverageLeaves) -> dict[str, Any]:
    """Splits as arrays. A negative child is the complement of a row of shares."""
    splits = np.flatnonzero(forest.leaf < 0)
    name = np.where(forest.leaf < 0, np.cumsum(forest.leaf < 0) - 1, ~forest.leaf)
    splits = splits if len(splits) else np.array([0])
    narrow = np.int16 if np.abs(name).max() < 2**15 else np.int32
    children = np.column_stack([name[forest.left[splits]], name[forest.right[splits]]])
    return {
        "roots": name[forest.roots].astype(narrow),
        "feature": forest.feature[splits].astype(np.int32),
        "threshold": forest.threshold[splits],
        "children": children.astype(narrow),
        "shares": leaves.values,
        "bytes": len(splits) * _NODE_BYTES + leaves.values.size * _FLOAT_BYTES,
    }


PEERS = (
    Peer("float loop", partial(_convert, blocked=False)),
    Peer(
        "float loop, blocked by hand",
        partial(_convert, blocked=True),
        tuple(f"{FAST_MATH} -DBLOCK={rows}" for rows in (4, 8)),
        is_tool=False,
    ),
)
