"""Fold a float graph into the fewest stages: rules on raw features, then layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinysec.ir import Array, Graph, Op
from tinysec.ir.decide import Argmax
from tinysec.ir.inputs import Gather
from tinysec.ir.real import (
    PER_FEATURE,
    Activation,
    Affine,
    Clip,
    Impute,
    Power,
    Radial,
    Rescale,
    Select,
)
from tinysec.support.errors import TinysecError

LAYER_OPS = (*PER_FEATURE, Affine, Activation, Power, Radial)
_LAYER_COST = 32  # in multiplies: about what one more output of one more layer costs


@dataclass(frozen=True, eq=False)
class Linear:
    """``tail(weights @ x + bias)``."""

    weights: Array
    bias: Array
    tail: Activation | Power | Clip | None = None

    def sums(self, x: Array) -> Array:
        return np.asarray(x @ self.weights.T + self.bias)

    def activate(self, sums: Array) -> Array:
        return sums if self.tail is None else self.tail.evaluate(sums)

    @property
    def influence(self) -> Array:
        """How much one unit of each input can move an output."""
        return np.asarray(np.abs(self.weights).max(axis=0))

    def reading(self, kept: Array) -> Linear:
        return replace(self, weights=self.weights[:, kept])


@dataclass(frozen=True, eq=False)
class Distances:
    """``2 ** -|metric * (x - centre)|^2`` for each centre."""

    centres: Array
    metric: Array

    def around(self, origin: Array) -> Linear:
        """The squared distances less ``|metric * (x - origin)|^2``, from ``x - origin``."""
        arms = (self.centres - origin) * self.metric
        return Linear(-2 * arms * self.metric, (arms**2).sum(axis=1))

    def sums(self, x: Array) -> Array:
        origin = self.centres.mean(axis=0)
        norm = (((x - origin) * self.metric) ** 2).sum(axis=1, keepdims=True)
        return np.asarray(self.around(origin).sums(x - origin) + norm)

    def activate(self, sums: Array) -> Array:
        return np.asarray(np.exp2(-np.maximum(sums, 0)))

    @property
    def influence(self) -> Array:
        return self.metric

    def reading(self, kept: Array) -> Distances:
        return Distances(self.centres[:, kept], self.metric[kept])


Stage = Linear | Distances


@dataclass(frozen=True, eq=False)
class Network:
    gather: Gather
    stages: tuple[Stage, ...]  # the last is Linear, with no tail but a Clip
    rest: Graph  # a decision, or trees
    # Where a scaler puts each gathered feature's 0, and how far off its 1 is; else NaN.
    scaler_centre: Array
    scaler_spread: Array

    def trace(self, x: Array) -> Iterator[tuple[Array, Array]]:
        """Each stage's sums and outputs, from gathered features."""
        x = x.astype(np.float64)
        for stage in self.stages:
            sums = stage.sums(x)
            x = stage.activate(sums)
            yield sums, x


@dataclass(frozen=True, eq=False)
class View:
    """``x[columns] * gain + shift``, not yet applied to anything."""

    columns: Array
    gain: Array
    shift: Array
    width: int  # of x

    @classmethod
    def identity(cls, width: int) -> View:
        return cls(np.arange(width), np.ones(width), np.zeros(width), width)

    def then(self, op: Select | Rescale) -> View:
        if isinstance(op, Select):
            at = op.columns
            return View(self.columns[at], self.gain[at], self.shift[at], self.width)
        return replace(
            self, gain=self.gain / op.divide * op.multiply, shift=op.evaluate(self.shift)
        )

    def into(self, weights: Array, bias: Array) -> Linear:
        scattered = np.zeros((self.width, len(weights)))
        np.add.at(scattered, self.columns, (weights * self.gain).T)
        return Linear(scattered.T, bias + weights @ self.shift)

    def of(self, stage: Linear) -> Linear:
        weights = stage.weights[self.columns] * self.gain[:, None]
        return Linear(weights, stage.bias[self.columns] * self.gain + self.shift)

    def undo(self, values: Array) -> Array:
        return np.asarray((values - self.shift) / np.where(self.gain == 0, 1, self.gain))


def fold(graph: Graph, n_features: int, relative: bool) -> Network:
    """With ``relative``, an argmax may score each class against the first: one row less."""
    steps, rest = graph.span(*PER_FEATURE)
    layers, rest = rest.span(*LAYER_OPS)
    with np.errstate(all="ignore"):
        gather, view = fold_features(steps.ops, n_features)
        scaled = (view.gain != 1) & (view.gain != 0)
        centre = np.where(scaled | (view.shift != 0), view.undo(np.zeros(view.width)), np.nan)
        spread = np.where(scaled, 1 / np.abs(view.gain), np.nan)
    stages, decision = _fold_layers(layers.ops, view), rest.last
    last = stages[-1]
    assert isinstance(last, Linear)
    relative = relative and last.tail is None and len(last.bias) > 1
    if relative and isinstance(decision, Argmax) and not decision.baseline:
        stages[-1] = Linear(last.weights[1:] - last.weights[0], last.bias[1:] - last.bias[0])
        rest = Graph((replace(decision, baseline=True),))
    stages = _drop_idle_units(_merge(stages))
    stages[0], kept = _used_inputs(stages[0], gather)
    return Network(gather.take(kept), tuple(stages), rest, centre[kept], spread[kept])


def fold_features(ops: Sequence[Op], n_features: int) -> tuple[Gather, View]:
    """Restate per-feature steps as rules on the raw values, then one scale and shift."""
    view = View.identity(n_features)
    low, high = np.full(n_features, -np.inf), np.full(n_features, np.inf)
    sentinel = np.full(n_features, np.nan)
    after_nan, after_sentinel = sentinel.copy(), sentinel.copy()  # what these have become so far
    for op in ops:
        if isinstance(op, Impute):
            fresh = op.active & ~np.isnan(op.missing) & (after_sentinel != op.missing)
            raw = view.undo(op.missing)
            if (fresh & ~np.isnan(sentinel) & (raw != sentinel)).any():
                raise TinysecError(
                    "A feature has two different sentinels for missing values. Use one, or NaN."
                )
            fresh &= np.isnan(sentinel) & (raw.astype(np.float32) == raw)
            sentinel = np.where(fresh, raw, sentinel)
            after_sentinel = np.where(fresh, op.missing, after_sentinel)
            # An indicator is a feature clipped to zero, with a fill of one.
            low, high = np.where(op.indicator, 0, [low, high])
            gain, shift = np.where(op.indicator, [[1], [0]], [view.gain, view.shift])
            view = replace(view, gain=gain, shift=shift)
        elif isinstance(op, Clip):
            low, high = np.clip([low, high], *np.sort([view.undo(op.low), view.undo(op.high)], 0))
        else:
            assert isinstance(op, Select | Rescale)
            view = view.then(op)
            if isinstance(op, Select):
                low, high, sentinel = low[op.columns], high[op.columns], sentinel[op.columns]
        after_nan, after_sentinel = op.evaluate(np.array([after_nan, after_sentinel]))
    rules = np.array([view.undo(after_nan), sentinel, view.undo(after_sentinel), low, high])
    width = len(view.columns)
    gather = Gather(view.columns, *rules.astype(np.float32))
    return gather, View(np.arange(width), view.gain, view.shift, width)


def _fold_layers(ops: Sequence[Op], view: View) -> list[Stage]:
    stages: list[Stage] = []

    def open_stage() -> Linear:
        """The last stage with the view applied, or the view as a stage of its own."""
        if stages and isinstance(stages[-1], Linear) and stages[-1].tail is None:
            return view.of(stages.pop())  # type: ignore[arg-type]
        return view.into(np.eye(len(view.columns)), np.zeros(len(view.columns)))

    for op in ops:
        if isinstance(op, Select | Rescale):
            view = view.then(op)
            continue
        stage: Stage
        if isinstance(op, Affine):
            stage = view.into(op.weights, op.bias)
        elif isinstance(op, Radial):
            if not np.array_equal(view.columns, np.arange(view.width)):
                stages.append(open_stage())
                view = View.identity(len(view.columns))
            metric = np.abs(view.gain) * np.sqrt(op.gamma / np.log(2))
            stage = Distances(view.undo(op.centres), metric)
        elif isinstance(op, Power) and op.degree < 2:
            stage = open_stage()
            stage = stage if op.degree else Linear(0 * stage.weights, np.ones_like(stage.bias))
        else:
            assert isinstance(op, Activation | Power | Clip)
            stage = replace(open_stage(), tail=op)
        stages.append(stage)
        view = View.identity(len(stage.bias if isinstance(stage, Linear) else stage.centres))
    if not (ops and isinstance(ops[-1], Clip)):
        stages.append(open_stage())
    return stages


def _merge(stages: list[Stage]) -> list[Stage]:
    """Multiply neighbouring linear maps together, unless the first is a cheaper bottleneck."""
    merged = [stages[-1]]
    for first in reversed(stages[:-1]):
        second = merged[0]
        if isinstance(first, Linear) and first.tail is None and isinstance(second, Linear):
            apart = first.weights.size + second.weights.size + _LAYER_COST * len(first.bias)
            if len(second.bias) * first.weights.shape[1] <= apart:
                bias = second.sums(first.bias)
                merged[0] = Linear(second.weights @ first.weights, bias, second.tail)
                continue
        merged.insert(0, first)
    return merged


def _nonempty(kept: Array) -> Array:
    return np.flatnonzero(kept) if kept.any() else np.array([0])


def _drop_idle_units(stages: list[Stage]) -> list[Stage]:
    """Remove hidden units that nothing reads, and move constant ones into the next bias."""
    for i in reversed(range(len(stages) - 1)):
        stage, reader = stages[i : i + 2]
        if not isinstance(stage, Linear) or isinstance(stage.tail, Clip):
            continue
        if isinstance(reader, Linear):
            kept = _nonempty(stage.weights.any(axis=1) & (reader.influence > 0))
            constants = stage.activate(stage.bias).copy()
            constants[kept] = 0
            stages[i] = Linear(stage.weights[kept], stage.bias[kept], stage.tail)
            stages[i + 1] = replace(reader.reading(kept), bias=reader.sums(constants))
    return stages


def _used_inputs(first: Stage, gather: Gather) -> tuple[Stage, Array]:
    """Drop features with no influence, and read a repeated one once."""
    if isinstance(first, Linear) and len(np.unique(gather.columns)) < len(gather.columns):
        rules = np.column_stack([values for _, values in gather.items()]).astype(np.float64)
        keys = rules.view(np.int64)
        _, original, copy_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        width = len(keys)
        joined = replace(View.identity(width), columns=original[copy_of.ravel()])
        first = replace(joined.into(first.weights, first.bias), tail=first.tail)
    kept = _nonempty(first.influence > 0)
    kept = kept[np.argsort(gather.columns[kept], kind="stable")]
    return first.reading(kept), kept
