"""Floating-point ops on float64 [rows, columns].

A model is per-feature ops, then any of the others, then a decision. The per-feature ops repeat
scikit-learn's arithmetic exactly, so that tree thresholds can be folded through them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tinysec.ir.graph import Array, Model, Op


@dataclass(frozen=True, eq=False)
class Select(Op):
    """Pick, reorder or repeat columns."""

    columns: Array

    def widths(self, given: int) -> tuple[int, int]:
        return max(given, int(self.columns.max(initial=-1)) + 1), len(self.columns)

    def evaluate(self, x: Array) -> Array:
        return x[:, self.columns]


@dataclass(frozen=True, eq=False)
class Rescale(Op):
    subtract: Array
    divide: Array
    multiply: Array
    add: Array

    def widths(self, given: int) -> tuple[int, int]:
        return len(self.add), len(self.add)

    def evaluate(self, x: Array) -> Array:
        return np.asarray((x - self.subtract) / self.divide * self.multiply + self.add)


@dataclass(frozen=True, eq=False)
class Clip(Op):
    """Infinite bounds leave a column alone. NaN stays NaN."""

    low: Array
    high: Array

    def widths(self, given: int) -> tuple[int, int]:
        return len(self.low), len(self.low)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.clip(x, self.low, self.high))


@dataclass(frozen=True, eq=False)
class Impute(Op):
    """In ``active`` columns, ``missing`` (NaN or a sentinel) becomes ``fill``.

    In ``indicator`` columns, which are active and have a fill of 1, other values become 0.
    """

    active: Array
    missing: Array
    fill: Array
    indicator: Array

    def widths(self, given: int) -> tuple[int, int]:
        return len(self.fill), len(self.fill)

    def evaluate(self, x: Array) -> Array:
        absent = self.active & np.where(np.isnan(self.missing), np.isnan(x), x == self.missing)
        return np.where(absent, self.fill, np.where(self.indicator, 0.0, x))


PER_FEATURE = (Select, Rescale, Clip, Impute)


def used_features(model: Model) -> Array:
    """The features that survive the model's column selections."""
    sources = np.arange(model.n_features)
    for op in model.graph.ops:
        if not isinstance(op, PER_FEATURE):
            break
        if isinstance(op, Select):
            sources = sources[op.columns]
    return np.unique(sources)


def sentinels(ops: Iterable[Op]) -> list[float]:
    """The numbers that stand for a missing value."""
    found = {
        float(value) for op in ops if isinstance(op, Impute) for value in op.missing[op.active]
    }
    return sorted(value for value in found if np.isfinite(value))


@dataclass(frozen=True, eq=False)
class Affine(Op):
    weights: Array  # [outputs, inputs]
    bias: Array

    def widths(self, given: int) -> tuple[int, int]:
        return self.weights.shape[1], len(self.bias)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(x @ self.weights.T + self.bias)


@dataclass(frozen=True, eq=False)
class Activation(Op):
    """The logistic function is ``(1 + tanh(x / 2)) / 2``, so it needs no op of its own."""

    function: Literal["relu", "tanh"]

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.maximum(x, 0) if self.function == "relu" else np.tanh(x))


@dataclass(frozen=True, eq=False)
class Power(Op):
    degree: int

    def evaluate(self, x: Array) -> Array:
        return x**self.degree


@dataclass(frozen=True, eq=False)
class Radial(Op):
    """``exp(-gamma * |x - centre|^2)`` for each centre."""

    centres: Array  # [outputs, inputs]
    gamma: float

    def widths(self, given: int) -> tuple[int, int]:
        return self.centres.shape[1], len(self.centres)

    def evaluate(self, x: Array) -> Array:
        # Centring first keeps a large common offset out of the cancellation.
        middle = self.centres.mean(axis=0)
        x, centres = x - middle, self.centres - middle
        squared = (x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1)
        return np.asarray(np.exp(-self.gamma * np.maximum(squared, 0)))
