"""Fewer features, units or support vectors, and low-rank factors.

To a layer of weights these are all one thing: fewer inputs. Each layer keeps the inputs that best
explain the original's outputs, and is refitted to those outputs by least squares.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tinysec.budget.distillation_set import DistillationSet, Method, widened
from tinysec.ir import Array, Graph, Model, Op
from tinysec.ir.real import Affine, Radial, Select

_MOST_CHOICES = 2048
_MOST_CELLS = 1 << 23
_RIDGE = 1e-5  # as a share of each input's variance; keeps weights from cancelling each other
_FEWEST_FACTORED = 8  # outputs


def pruning_methods(model: Model) -> list[Method]:
    first, *later = layers(model)
    shapes = [(0.0, 1.0, 0.0)] if later else []
    if isinstance(first, Affine):
        shapes += [(1, 0, 0), (0.5, 0.5, 0)] if later else [(1, 0, 0)]
        if len(first.bias) >= _FEWEST_FACTORED:
            shapes.append((0.3, 0.2 if later else 0, 0.5))
    return [Method(partial(prune, exponents=shape), 1 / weight_count(model)) for shape in shapes]


def layers(model: Model) -> list[Affine | Radial]:
    return [op for op in model.graph.ops if isinstance(op, Affine | Radial)]


def weight_count(model: Model) -> int:
    return sum((op.weights if isinstance(op, Affine) else op.centres).size for op in layers(model))


def prune(dataset: DistillationSet, size: float, exponents: tuple[float, float, float]) -> Model:
    """The shares of the features, the units and the first layer's rank are powers of ``size``."""
    features, units, rank = (size**exponent for exponent in exponents)
    ops, (*body, decision), z = dataset.split()
    widest = max(z.shape[1], *(len(op.weights.T) for op in body if isinstance(op, Affine)))
    count = 64 if dataset.sketch else int(np.clip(_MOST_CELLS // widest, 1024, 12_000))
    theirs = widened(z, count)
    if any(isinstance(op, Radial) for op in body):  # far out, the bias alone answers
        theirs = np.vstack([theirs, dataset.out_of_range(count // 16)])
    ours = theirs
    changes: list[str] = []
    for position, op in enumerate(body):
        theirs = Graph((op,)).evaluate(theirs)
        if not isinstance(op, Affine):
            ops.append(op)
            ours = Graph((op,)).evaluate(ours)
            continue
        inputs = ours.shape[1]
        keep = math.ceil(inputs * (units if position else features))
        kept, refitted = np.arange(inputs), [op]
        if keep < inputs or changes:
            kept, fitted = _refit(ours, theirs, keep, dataset.sketch)
            refitted = [fitted]
        if len(kept) < inputs:
            changes.append(f"{len(kept):,} of {inputs:,} {_narrow(ops, kept, position)}")
        ours = ours[:, kept]
        if not position and (factors := math.ceil(rank * len(op.bias))) < min(len(op.bias), keep):
            refitted = _factor(refitted[0], ours, factors)
            changes.append(f"rank {factors}")
        ops += refitted
        ours = Graph(tuple(refitted)).evaluate(ours)
    return dataset.model([*ops, decision], ", ".join(changes) or "every weight")


def _narrow(ops: list[Op], kept: Array, position: int) -> str:
    """Make the chain give only those columns. Returns what they are."""
    while position and isinstance(last := ops[-1], Select):
        kept = last.columns[kept]
        ops.pop()
    if position and isinstance(last := ops[-1], Radial):
        ops[-1] = replace(last, centres=last.centres[kept])
        return "support vectors"
    ops.append(Select(kept))  # folding drops whatever nothing reads
    return "units" if position else "features"


def _refit(inputs: Array, targets: Array, keep: int, sketch: bool) -> tuple[Array, Affine]:
    # Rows with huge outputs are far from every boundary, and would rule the squares.
    size = np.linalg.norm(targets - np.median(targets, axis=0), axis=1)
    weight = 1 / np.maximum(size / (np.median(size) or 1), 1)
    centre, aim = (np.average(values, axis=0, weights=weight**2) for values in (inputs, targets))
    a, b = (inputs - centre) * weight[:, None], (targets - aim) * weight[:, None]
    norms = np.linalg.norm(a, axis=0)
    norms[norms <= 1e-12 * np.abs(centre) * len(a)] = np.inf  # constant columns
    a /= norms
    if sketch:  # any weights will do, if they are not zero
        kept = np.arange(keep)
        weights = np.random.default_rng(0).normal(size=(keep, b.shape[1])) * b.std() * 8 / keep**0.5
    else:
        kept = np.arange(keep) if keep == a.shape[1] else _choose(a, b, keep)
        a = a[:, kept]
        weights = np.linalg.solve(a.T @ a + _RIDGE * np.eye(len(kept)), a.T @ b)
    weights = (weights / norms[kept, None]).T
    return kept, Affine(weights, aim - weights @ centre[kept])


def _choose(a: Array, b: Array, keep: int) -> Array:
    """Forward selection: each column that joins takes most off the squared error."""
    fit = a.T @ b
    choices = np.argsort(-(fit**2).sum(axis=1), kind="stable")[: max(2 * keep, _MOST_CHOICES)]
    if keep > _MOST_CHOICES:  # with so many to keep, the order of merit will do
        return np.sort(choices[:keep])
    a, fit = a[:, choices], fit[choices]
    if fit.shape[1] > 64:  # the main directions of the outputs are enough to choose by
        fit = fit @ np.linalg.eigh(fit.T @ fit)[1][:, -64:]
    gram = a.T @ a
    fresh = np.diag(gram) + _RIDGE  # what each column has beyond those chosen
    cholesky = np.zeros((keep, len(gram)))
    free = np.ones(len(gram), bool)
    for step in range(keep):
        best = np.where(free, np.einsum("ij,ij->i", fit, fit) / fresh, -1).argmax()
        free[best], pivot = False, math.sqrt(fresh[best])
        cholesky[step] = (gram[best] - cholesky[:step, best] @ cholesky[:step]) / pivot
        fit -= np.outer(cholesky[step], fit[best] / pivot)
        fresh = np.maximum(fresh - cholesky[step] ** 2, _RIDGE)
    return np.sort(choices[~free])


def _factor(layer: Affine, inputs: Array, rank: int) -> list[Affine]:
    """Through the directions in which the layer's outputs vary most."""
    outputs = layer.evaluate(inputs)
    mean = outputs.mean(axis=0)
    axes = np.linalg.eigh((outputs - mean).T @ (outputs - mean))[1][:, -rank:]
    return [Affine(axes.T @ layer.weights, axes.T @ (layer.bias - mean)), Affine(axes, mean)]
