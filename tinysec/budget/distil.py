"""A new, small network, trained on the original's answers and on the labels.

It starts with every feature, and prunes those with the smallest weights as it learns.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from tinysec.budget.distillation_set import DistillationSet, Method, own_noise, widened
from tinysec.budget.pruning import layers, weight_count
from tinysec.ir import Array, Graph, Model, Op
from tinysec.ir.decide import Argmax, Link
from tinysec.ir.real import Activation, Affine, Rescale, Select

_MOST_UNITS = 64
_BATCH = 64
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 100, 2500, 8000
_RATE = 3e-3
_PRUNING = (0.1, 0.6)  # the part of the training in which features go
_SHRINKAGE = 0.02  # pulls each feature's weights towards zero together
_LIMIT = 8.0  # deviations; outliers do not get to rule the training
_ROWS_PER_OUTLIER = 12


def distilling_methods(model: Model) -> list[Method]:
    shapes = (0, 16) if len(layers(model)) == 1 else (6, 16, 40)
    return [
        Method(
            partial(distil, features_per_unit=shape), 1 / weight_count(model), learns_labels=True
        )
        for shape in shapes
    ]


def distil(dataset: DistillationSet, size: float, features_per_unit: int) -> Model:
    """About ``size`` times the teacher's weights. With 0 features a unit, the result is linear."""
    front, rest, z = dataset.split()
    classes = len(dataset.teacher.classes)
    features, *hidden = _widths(size * weight_count(dataset.teacher), z, classes, features_per_unit)
    centre, spread = z.mean(axis=0), z.std(axis=0)
    spread[spread <= 1e-9 * np.abs(centre)] = np.inf
    network = _Network([z.shape[1], *hidden, classes])
    if dataset.sketch:
        network.prune(features)
    else:
        rows, targets, noise = _examples(dataset, rest, z)
        scaled = ((rows - centre) / spread).clip(-_LIMIT, _LIMIT).astype(np.float32)
        if noise is None:  # rows are not blended, so out-of-range ones can join them
            outliers = dataset.out_of_range(len(rows) // _ROWS_PER_OUTLIER)
            targets = np.vstack([targets, _soft_targets(dataset.teacher, rest, outliers)])
            scaled = np.vstack([scaled, _rescaled((outliers - centre) / spread)])
        steps = int(np.clip(_EPOCHS * len(rows) / _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        network.train(scaled, targets, None if noise is None else noise / spread, features, steps)
    kept = network.columns
    scaler = Rescale(centre[kept], np.ones(features), 1 / spread[kept], np.zeros(features))
    shape = "-".join(map(str, (features, *hidden, classes)))
    model = dataset.model(
        [*front, Select(kept), scaler, *network.ops(), Argmax()],
        description=f"a new {shape} network on {features:,} of {z.shape[1]:,} features",
    )
    return replace(model, link=dataset.teacher.link and Link("softmax"))


def _widths(weights: float, z: Array, classes: int, features_per_unit: int) -> list[int]:
    most = z.shape[1]
    if not features_per_unit:
        return [int(np.clip(weights / classes, 1, most))]
    units = max(math.sqrt(weights / features_per_unit), weights / (most + _MOST_UNITS / 2))
    first = int(np.clip(2 * round(units / 2), 2, _MOST_UNITS))
    second = [first // 2] if first >= 4 * classes else []
    later = sum(a * b for a, b in pairwise([first, *second, classes]))
    return [int(np.clip((weights - later) / first, 1, most)), first, *second]


def _soft_targets(teacher: Model, rest: list[Op], rows: Array) -> Array:
    answers = Graph(tuple(rest)).evaluate(rows)
    probabilities = np.eye(len(teacher.classes))[answers.index]
    if teacher.link:
        probabilities = (probabilities + np.nan_to_num(teacher.link.evaluate(answers.scores))) / 2
    return np.asarray(probabilities, np.float32)


def _rescaled(outliers: Array) -> Array:
    """Far out, a ReLU network answers by direction alone, so nearer rows teach it the same."""
    size = np.sqrt((outliers**2).mean(axis=1, keepdims=True))
    return np.asarray(outliers * _LIMIT / np.maximum(size, _LIMIT), np.float32)


def _examples(
    dataset: DistillationSet, rest: list[Op], z: Array
) -> tuple[Array, Array, Array | None]:
    """Rows, their soft targets, and the noise that keeps a network from learning them by heart."""
    teacher, one_hot = dataset.teacher, np.eye(len(dataset.teacher.classes))
    few_rows = len(z) < 8 * z.shape[1]
    rows = z if few_rows else widened(z, min(4 * len(z), 40_000))
    targets = _soft_targets(teacher, rest, rows)
    if dataset.truth is not None and few_rows:
        targets = (targets + 3 * one_hot[dataset.truth]) / 4
    elif dataset.truth is not None:
        rows, targets = np.vstack([rows, z, z]), np.vstack([targets, *2 * [one_hot[dataset.truth]]])
    return rows, targets.astype(np.float32), own_noise(z) if few_rows else None


class _Network:
    """ReLU layers under Adam."""

    def __init__(self, widths: list[int]) -> None:
        self.rng = np.random.default_rng(0)
        self.columns = np.arange(widths[0])
        # [value, mean gradient, mean square gradient], for each layer's weights and then its bias.
        self.weights = [np.zeros((3, *shape), np.float32) for shape in pairwise(widths)]
        self.biases = [np.zeros((3, width), np.float32) for width in widths[1:]]
        for weights in self.weights:
            weights[0] = self.rng.normal(0, weights.shape[1] ** -0.5, weights.shape[1:])
        self.weights[0][0] /= 10  # so that what is learned, not chance, picks the features

    def ops(self) -> list[Op]:
        first, *others = (
            Affine(weights[0].T.astype(float), bias[0].astype(float))
            for weights, bias in zip(self.weights, self.biases, strict=True)
        )
        return [first, *(op for layer in others for op in (Activation("relu"), layer))]

    def prune(self, keep: int) -> Array:
        strength = (self.weights[0][0] ** 2).sum(axis=1)
        kept = np.sort(np.argsort(-strength, kind="stable")[:keep])
        self.columns, self.weights[0] = self.columns[kept], self.weights[0].take(kept, axis=1)
        return kept

    def train(self, x: Array, targets: Array, noise: Array | None, keep: int, steps: int) -> None:
        """With ``noise``, each example is a blend of two rows, and gets fresh noise."""
        start, (first, last) = x.shape[1], _PRUNING
        width = None if noise is None else (noise * math.sqrt(12)).astype(np.float32)
        for step, (one, other) in enumerate(self._batches(targets, steps), 1):
            done = step / steps
            if step % 25 == 0 and len(self.columns) > keep and done > first:
                share = (keep / start) ** min(1, (done - first) / (last - first))
                kept = self.prune(max(keep, round(start * share)))
                x, width = x.take(kept, axis=1), None if width is None else width[kept]
            rows, aims = x[one], targets[one]
            if width is not None:
                blend = self.rng.random((_BATCH, 1), np.float32)
                rows += blend * (x[other] - rows)
                rows += width * (self.rng.random(rows.shape, np.float32) - 0.5)
                aims += blend * (targets[other] - aims)
            self._step(rows, aims, _RATE * min(1, step / 30, 3 * (1 - done) + 0.01))

    def _batches(self, targets: Array, steps: int) -> Iterator[Array]:
        """Rare classes come more often than their share, as each class counts alike in the end."""
        classes = targets.argmax(axis=1)
        odds = np.bincount(classes)[classes] ** -0.5
        yield from self.rng.choice(len(odds), (steps, 2, _BATCH), p=odds / odds.sum())

    def _step(self, rows: Array, aims: Array, rate: float) -> None:
        inputs = [rows]
        for weights, bias in zip(self.weights, self.biases, strict=True):
            sums = inputs[-1] @ weights[0] + bias[0]
            inputs.append(np.maximum(sums, 0))
        odds = np.exp(sums - sums.max(axis=1, keepdims=True))
        error = (odds / odds.sum(axis=1, keepdims=True) - aims) / _BATCH
        for layer in reversed(range(len(self.weights))):
            weights, below = self.weights[layer], inputs[layer]
            gradients = below.T @ error, error.sum(axis=0)
            if layer:
                error = (error @ weights[0].T) * (below > 0)
            for state, gradient in zip((weights, self.biases[layer]), gradients, strict=True):
                value, mean, square = state
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient * gradient + 1e-16 - square)
                value -= rate * mean / np.sqrt(square)
        first = self.weights[0][0]
        strength = np.sqrt((first * first).mean(axis=1, keepdims=True)) + 1e-12
        first *= np.maximum(1 - rate * _SHRINKAGE / strength, 0)
