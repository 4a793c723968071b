"""Linear classifiers."""

from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.frontend.importers.step import Part, StepContext, dense, release
from tinysec.ir.decide import Argmax, Link
from tinysec.ir.real import Affine


def import_linear(model: Any, step: StepContext, gain: float = 1.0) -> Part:
    weights = np.atleast_2d(dense(model.coef_))
    bias = np.broadcast_to(dense(model.intercept_), len(weights))
    scores = Affine(gain * weights, gain * bias)
    return Part((scores, Argmax(baseline=len(weights) == 1)), len(model.classes_))


def logistic_scheme(model: Any) -> str:
    """How scores become probabilities: "ovr", each alone, or "softmax"."""
    chosen = getattr(model, "multi_class", "auto")  # a parameter until scikit-learn 1.8
    if chosen == "multinomial":
        return "softmax"
    binary_solvers = ("liblinear", "newton-cholesky") if release(model) < (1, 6) else ("liblinear",)
    alone = chosen == "ovr" or len(model.classes_) == 2 or model.solver in binary_solvers
    return "ovr" if alone else "softmax"


def import_logistic(model: Any, step: StepContext) -> Part:
    if logistic_scheme(model) == "ovr":
        return replace(import_linear(model, step), link=Link("logistic"))
    gain = 2.0 if len(model.classes_) == 2 else 1.0  # the softmax of -score and score
    return replace(import_linear(model, step, gain), link=Link("softmax"))


def import_sgd(model: Any, step: StepContext) -> Part:
    links = {"log_loss": Link("logistic"), "modified_huber": Link("huber")}
    return replace(import_linear(model, step), link=links.get(model.loss))
