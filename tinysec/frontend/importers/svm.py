"""Kernel machines, with libsvm's one-versus-one layout and signs."""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array

from tinysec.frontend.importers.step import Part, StepContext, dense
from tinysec.ir import Array, Op
from tinysec.ir.decide import Coupling, Vote, class_pairs
from tinysec.ir.real import Activation, Affine, Power, Radial

MAX_PAIR_WEIGHTS = 1 << 26


def import_svc(model: Any, step: StepContext) -> Part:
    if model.kernel not in ("linear", "poly", "rbf", "sigmoid"):
        kernel = "a callable kernel" if callable(model.kernel) else f"kernel={model.kernel!r}"
        raise step.refusal(f"{kernel} is not supported. Use linear, poly, rbf or sigmoid.")
    if model.break_ties and model.decision_function_shape == "ovo":
        raise step.refusal(
            'scikit-learn cannot predict with break_ties=True and decision_function_shape="ovo".'
        )
    classes = len(model.classes_)
    _check_shapes(model, classes, step.width)
    link = None
    if getattr(model, "probability", False) not in (False, "deprecated") and model._probA.size:
        link = Coupling(classes, dense(model._probA), dense(model._probB))
    vote = Vote(classes, break_ties=bool(model.break_ties) and classes > 2)
    return Part((*_scores(model, step), vote), classes, link, detail=model.kernel)


def _check_shapes(model: Any, classes: int, width: int) -> None:
    """libsvm reads these arrays without checking their shapes."""
    vectors, pairs = int(model._n_support.sum()), classes * (classes - 1) // 2
    expected: dict[str, list[tuple[int, ...]]] = {
        "_n_support": [(classes,)],
        "support_": [(vectors,)],
        "support_vectors_": [(vectors, width)],
        "_dual_coef_": [(classes - 1, vectors)],
        "_intercept_": [(pairs,)],
        "_probA": [(0,), (pairs,)],
        "_probB": [model._probA.shape],
    }
    for name, shapes in expected.items():
        if (shape := getattr(model, name).shape) not in shapes:
            raise ValueError(f"{name} has the shape {shape}")


def _scores(model: Any, step: StepContext) -> list[Op]:
    # The public dual_coef_ and intercept_ have their signs flipped for two classes.
    vectors, bias, gamma = dense(model.support_vectors_), dense(model._intercept_), model._gamma
    linear = model.kernel == "linear" or (model.kernel == "poly" and model.degree <= 1)
    if len(bias) * (step.width if linear else len(vectors)) > MAX_PAIR_WEIGHTS:
        raise step.refusal(
            f"its {len(bias):,} pairs of classes need more than {MAX_PAIR_WEIGHTS:,} weights. "
            "Use OneVsRestClassifier or LinearSVC."
        )
    duals = _pair_weights(dense(model._dual_coef_), model._n_support)
    if model.kernel == "linear":
        return [Affine(duals @ vectors, bias)]
    if model.kernel == "rbf":
        return [Radial(vectors, float(gamma)), Affine(duals.toarray(), bias)]
    products = Affine(gamma * vectors, np.full(len(vectors), float(model.coef0)))
    if linear:
        constant = duals @ products.bias**model.degree
        return [Affine(model.degree * (duals @ products.weights), bias + constant)]
    curve = Power(int(model.degree)) if model.kernel == "poly" else Activation("tanh")
    return [products, curve, Affine(duals.toarray(), bias)]


def _pair_weights(duals: Array, counts: Array) -> Any:
    """A sparse [pairs, vectors]. libsvm keeps, for each vector, one weight for each other class."""
    classes = len(counts)
    first, second = class_pairs(classes)
    pair = np.zeros((classes, classes), np.intp)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    row, vector = np.indices(duals.shape).reshape(2, -1)
    own = np.repeat(np.arange(classes), counts)[vector]
    other = row + (row >= own)
    return csr_array((duals.ravel(), (pair[own, other], vector)), (len(first), duals.shape[1]))
