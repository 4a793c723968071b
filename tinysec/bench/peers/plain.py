"""Float loops, as one would write them with no tool at all, or with CMSIS-DSP's products."""

from functools import partial
from typing import Any

import numpy as np

from tinysec.bench.peers.peer import UNROLLED, CannotTake, Peer, PeerCode, Task, narrowest, render
from tinysec.bench.peers.port import Port, port_of, radial_form, require_room, row_blocks, tail_of
from tinysec.ir.forest import AverageLeaves, Trees
from tinysec.passes.fold import Linear, Stage
from tinysec.run import cmsis_dsp

_FLOAT_BYTES = 4
_NODE_BYTES = 12
_TREE_SETTINGS = (UNROLLED, "gcc -O2", "gcc -Os", "clang -O3", "clang -Os")


def front(task: Task, port: Port, stages: tuple[Stage, ...], cmsis_dsp: bool = False) -> str:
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
    return render("front.c.j2", port=port, layers=layers, cmsis_dsp=cmsis_dsp, np=np)


def _convert(task: Task, blocked: bool) -> PeerCode:
    port = port_of(task.model)
    if blocked and not port.stages:
        raise CannotTake("the model has no dense layer")
    nodes = _nodes(*port.forest) if port.forest else None
    require_room(task, port.weights * _FLOAT_BYTES + (nodes["bytes"] if nodes else 0))
    layers = front(task, port, port.stages)
    source = render("plain.c.j2", front=layers, port=port, nodes=nodes, np=np)
    return PeerCode(source, settings=() if port.stages else _TREE_SETTINGS)


def _with_cmsis_dsp(task: Task) -> PeerCode:
    port = port_of(task.model)
    if port.forest or not all(isinstance(stage, Linear) for stage in port.stages):
        raise CannotTake("it has no decision trees, and its RBF kernel is no faster than a loop")
    require_room(task, port.weights * _FLOAT_BYTES)
    tree = cmsis_dsp.SOURCES.tree()
    layers = front(task, port, port.stages, cmsis_dsp=True)
    return PeerCode(
        render("plain.c.j2", front=layers, port=port, nodes=None, np=np),
        library=(tree / "Source/MatrixFunctions/arm_mat_vec_mult_f32.c",),
        includes=(tree / "Include", tree / "PrivateInclude"),
        headers={"cmsis_compiler.h": render("cmsis_compiler.h.j2")},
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
        "feature": narrowest(forest.feature[splits].clip(0)),
        "threshold": forest.threshold[splits],
        "children": children.astype(narrow),
        "shares": leaves.values,
        "bytes": len(splits) * _NODE_BYTES + leaves.values.size * _FLOAT_BYTES,
    }


_CMSIS_DSP_SETTINGS = tuple(
    f"{settings} -DARM_MATH_LOOPUNROLL"
    for settings in ("gcc -O3", "gcc -O3 -ffp-contract=off", "gcc -Os", "clang -O3", "clang -Os")
)
PEERS = (
    Peer("CMSIS-DSP float", _with_cmsis_dsp, _CMSIS_DSP_SETTINGS),
    Peer("float loop", partial(_convert, blocked=False)),
    Peer(
        "float loop, blocked by hand",
        partial(_convert, blocked=True),
        tuple(f"{UNROLLED} -DBLOCK={rows}" for rows in (4, 8)),
        is_tool=False,
    ),
)
