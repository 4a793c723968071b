"""A classifier as a careful programmer would hand it to another tool, its scalers folded in."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tinysec.bench.peers.peer import CannotTake, Task
from tinysec.codegen.kernels.code import CHUNK_BYTES
from tinysec.ir import Array, Model, Op
from tinysec.ir.decide import Argmax, Vote, class_pairs
from tinysec.ir.forest import Forest, Trees
from tinysec.ir.inputs import Gather
from tinysec.ir.real import PER_FEATURE, Activation, Clip, Power
from tinysec.passes.fold import Distances, Linear, Stage, fold, fold_features

_GATHER_COST = 4  # in multiplies, for each feature that is copied


@dataclass(frozen=True)
class RowBlock:
    """Some rows of a matrix."""

    start: int
    size: int

    def of(self, matrix: Array) -> Array:
        return matrix[self.start : self.start + self.size]


@dataclass(frozen=True)
class Duals:
    """libsvm's layout: vectors sorted by class, each with one weight for each other class."""

    counts: Array
    weights: Array  # [classes - 1, vectors]
    bias: Array  # [pairs]


@dataclass(frozen=True)
class Port:
    """``gather``, then ``stages``, then ``duals`` or ``forest`` where there is one."""

    gather: Gather | None  # None where the features are used as they come
    stages: tuple[Stage, ...]
    decision: Op
    scaled: bool  # whether the pipeline has a scaler
    duals: Duals | None = None
    forest: Forest | None = None

    @property
    def rule(self) -> str:
        """How the scores become a class: "vote", "sign" or "argmax"."""
        if isinstance(self.decision, Vote):
            return "vote"
        return "sign" if isinstance(self.decision, Argmax) and self.decision.baseline else "argmax"

    @property
    def weights(self) -> int:
        matrices = [s.weights if isinstance(s, Linear) else s.centres for s in self.stages]
        return sum(m.size for m in matrices) + (self.duals.weights.size if self.duals else 0)

    def gathered(self, rows: Array) -> Array:
        return self.gather.evaluate(rows) if self.gather else rows


def port_of(model: Model, compact: bool = True) -> Port:
    """With ``compact``, a kernel machine's last layer takes libsvm's layout."""
    ops = model.graph.ops
    start = next(i for i, op in enumerate(ops) if not isinstance(op, PER_FEATURE))
    if isinstance(ops[start], Trees):
        return _direct_forest(model, ops[:start])
    network = fold(model.graph, model.n_features, relative=False)
    stages, head = list(network.stages), network.rest.first
    gather: Gather | None = network.gather
    if widened := _reading_all(stages[0], network.gather, model.n_features):
        gather, stages[0] = None, widened
    scaled = bool(np.isfinite(network.scaler_spread).any())
    port = Port(gather, tuple(stages), network.rest.last, scaled)
    if isinstance(head, Trees):
        return replace(port, forest=Forest.of(model.graph))
    if not isinstance(head, Argmax | Vote):
        raise CannotTake("the model ends in a step that it lacks")
    is_kernel = len(stages) > 1 and (isinstance(stages[-2], Distances) or tail_of(stages[-2]))
    return (
        _compacted(port, head.classes) if compact and is_kernel and isinstance(head, Vote) else port
    )


def tail_of(stage: Stage) -> str:
    """The function after a stage's sums: "relu", "tanh", "power", "clip", or "" for none."""
    tail = stage.tail if isinstance(stage, Linear) else None
    if isinstance(tail, Activation):
        return tail.function
    return "power" if isinstance(tail, Power) else "clip" if isinstance(tail, Clip) else ""


def radial_form(stage: Distances) -> tuple[Array, Array, Array]:
    """A gain, a shift and centres that make the kernel ``exp(-|x * gain + shift - centre|^2)``."""
    gain, origin = stage.metric * math.sqrt(math.log(2)), stage.centres.mean(axis=0)
    return gain, -origin * gain, (stage.centres - origin) * gain


def require_room(task: Task, needed: int) -> None:
    if needed > task.room.flash:
        raise CannotTake(f"its {needed / 2**20:.1f} MiB of weights do not fit the board's flash")


def row_blocks(task: Task, matrix: Array, item_bytes: int, total_bytes: int) -> list[RowBlock]:
    """Rows in blocks that can spread over the memories as ours do, unless all fit in DTCM."""
    rows, columns = matrix.shape
    if total_bytes <= task.room.zero_wait:
        return [RowBlock(0, rows)]
    step = max(CHUNK_BYTES // (columns * item_bytes) // 8 * 8, 4)
    return [RowBlock(start, min(step, rows - start)) for start in range(0, rows, step)]


def _reading_all(stage: Stage, gather: Gather, n_features: int) -> Stage | None:
    """The stage over every feature, where a few zero weights cost less than picking features."""
    used = len(gather.columns)
    if gather.has_rules or len(np.unique(gather.columns)) < used:
        return None
    matrix = stage.weights if isinstance(stage, Linear) else stage.centres
    if (n_features - used) * len(matrix) > _GATHER_COST * used:
        return None

    def widen(values: Array) -> Array:
        wide = np.zeros((*values.shape[:-1], n_features))
        wide[..., gather.columns] = values
        return wide

    if isinstance(stage, Linear):
        return replace(stage, weights=widen(stage.weights))
    return Distances(widen(stage.centres), widen(stage.metric))


def _direct_forest(model: Model, steps: tuple[Op, ...]) -> Port:
    forest, leaves = Forest.of(model.graph)
    with np.errstate(all="ignore"):
        gather, view = fold_features(steps, model.n_features)
    feature = np.maximum(forest.feature, 0)
    gain = view.gain[feature]
    forest = replace(
        forest,
        feature=feature if gather.has_rules else gather.columns[feature],
        threshold=(forest.threshold - view.shift[feature]) / np.where(gain == 0, 1, gain),
        left=np.where(gain < 0, forest.right, forest.left),
        right=np.where(gain < 0, forest.left, forest.right),
    )
    rules = gather if gather.has_rules else None
    return Port(rules, (), model.graph.last, False, None, Forest(forest, leaves))


def _compacted(port: Port, classes: int) -> Port:
    *front, kernel, last = port.stages
    assert isinstance(last, Linear)
    first, second = class_pairs(classes)
    # A vector belongs to a class that takes part in every pair that weighs it.
    outside = (first != np.arange(classes)[:, None]) & (second != np.arange(classes)[:, None])
    strays = outside.astype(np.float32) @ (last.weights != 0)
    if strays.min(axis=0).any():
        return port
    order = np.argsort(strays.argmin(axis=0), kind="stable")
    owner = strays.argmin(axis=0)[order]
    pair = np.zeros((classes, classes), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    other = np.arange(classes - 1)[:, None]
    weights = last.weights[pair[owner, other + (other >= owner)], order]
    if isinstance(kernel, Linear):
        kernel = replace(kernel, weights=kernel.weights[order], bias=kernel.bias[order])
    else:
        kernel = replace(kernel, centres=kernel.centres[order])
    duals = Duals(np.bincount(owner, minlength=classes), weights, last.bias)
    return replace(port, stages=(*front, kernel), duals=duals)
