"""Arm's CMSIS-NN with int8 weights and activations, quantised after training."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinysec.bench.peers.peer import CannotTake, Peer, PeerCode, Task, render
from tinysec.bench.peers.plain import front
from tinysec.bench.peers.port import port_of, require_room, row_blocks, tail_of
from tinysec.ir import Array
from tinysec.passes.fold import Linear
from tinysec.run import cmsis_nn

_SOURCES = (
    "FullyConnectedFunctions/arm_fully_connected_s8.c",
    "NNSupportFunctions/arm_nn_vec_mat_mult_t_s8.c",
)


@dataclass(frozen=True)
class _Format:
    """A real value is ``(integer - zero) * scale``."""

    scale: float
    zero: int

    @classmethod
    def covering(cls, values: Array) -> _Format:
        low, high = min(values.min(), 0), max(values.max(), 0)
        scale = float(high - low) / 255 or 1.0
        return cls(scale, round(-128 - low / scale))

    def quantize(self, values: Array) -> Array:
        return np.asarray(np.clip(np.rint(values / self.scale) + self.zero, -128, 127), np.int8)


def _convert(task: Task) -> PeerCode:
    port = port_of(task.model, compact=False)
    if port.forest:
        raise CannotTake("it has no decision trees")
    stages = [stage for stage in port.stages if isinstance(stage, Linear)]
    if len(stages) < len(port.stages):
        raise CannotTake("it has no RBF kernel")
    if any(tail_of(stage) == "clip" for stage in stages[:-1]):
        raise CannotTake("it cannot clip each unit to its own range")
    require_room(task, port.weights)

    x = port.gathered(task.rows).astype(np.float64)
    x = x[np.isfinite(x).all(axis=1)]
    if not len(x):
        raise CannotTake("no row is finite, so it cannot be calibrated")
    # One scale serves all features, unless the pipeline's own scaler says that they differ.
    gain = shift = None
    if port.scaled:
        low, high = x.min(axis=0), x.max(axis=0)
        gain, shift = 255 / np.where(high > low, high - low, np.inf), (low + high) / 2
        weights = stages[0].weights * (high - low) / 255
        stages[0] = replace(stages[0], weights=weights, bias=stages[0].sums(shift))
        x, shift = (x - shift) * gain, -shift * gain
    first = given = _Format(1.0, 0) if port.scaled else _Format.covering(x)

    layers = []
    for stage in stages:
        layer, x, given = _layer(stage, x, given)
        layers.append(layer | {"blocks": row_blocks(task, stage.weights, 1, port.weights)})
    tree = cmsis_nn.source_tree(task.options.cmsis_nn)
    source = render(
        "cmsis.c.j2",
        front=front(task, port, ()),
        port=port,
        gain=gain,
        shift=shift,
        first=first,
        last=given,
        layers=layers,
    )
    return PeerCode(
        source,
        render("fixed_input.h.j2", type="int8_t", count=stages[0].weights.shape[1]),
        fixed_input=True,
        library=tuple(tree / "Source" / name for name in _SOURCES),
        includes=(tree / "Include",),
    )


def _layer(stage: Linear, x: Array, given: _Format) -> tuple[dict[str, Any], Array, _Format]:
    """The arguments of one call, the layer's float outputs, and their format."""
    sums = stage.sums(x)
    outputs = stage.activate(sums)
    # ReLU is the clamp of the output's own range; any other curve is a table.
    curved = tail_of(stage) in ("tanh", "power")
    written = _Format.covering(sums if curved or tail_of(stage) == "clip" else outputs)
    result, table = written, None
    if curved:
        result = _Format.covering(outputs)
        table = result.quantize(
            stage.activate((np.arange(-128, 128) - written.zero) * written.scale)
        )
    step = float(np.abs(stage.weights).max()) / 127 or 1.0
    fraction, shift = math.frexp(given.scale * step / written.scale)
    bias = np.clip(np.rint(stage.bias / (given.scale * step)), -(2**30), 2**30)
    layer = {
        "weights": np.rint(stage.weights / step).astype(np.int8),
        "bias": bias.astype(np.int32),
        "input_offset": -given.zero,
        "output_offset": written.zero,
        "multiplier": min(round(fraction * 2**31), 2**31 - 1),
        "shift": max(shift, -31),
        "table": table,
    }
    return layer, outputs, result


# -Ofast is the level of Arm's own build.
_SETTINGS = (
    *("gcc -Ofast -DSTRIDE=8", "gcc -Ofast -funroll-loops -DSTRIDE=8", "gcc -O2 -DSTRIDE=4"),
    *("gcc -Os", "clang -O3 -DSTRIDE=8", "clang -Os -DSTRIDE=4"),
)
PEERS = (Peer("CMSIS-NN int8", _convert, _SETTINGS),)
