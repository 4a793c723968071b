"""A constant for each class's score, so that no class pays for the shrinking alone."""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import softmax

from tinysec.ir import Array, Format, Graph, Model
from tinysec.ir.real import Rescale

_MOST_CLASSES = 32
_SOFTNESS = 0.25  # in logits: a row this near to a boundary counts partly for each side
_SLACK = 0.01  # of recall, that a class may lose for free


def tune(scores: Array, truth: Array, reference: Array) -> Array:
    """The offsets with the best macro F1 that keep each recall near that of ``reference``."""
    classes = scores.shape[1]
    if classes > _MOST_CLASSES:
        return np.zeros(classes)
    rows = np.maximum(np.bincount(truth, minlength=classes), 1)
    floor = np.bincount(truth, truth == reference, classes) / rows - _SLACK

    def loss(offsets: Array) -> float:
        shares = softmax((scores + offsets) / _SOFTNESS, axis=1)
        right = np.bincount(truth, shares[np.arange(len(truth)), truth], classes)
        f1 = np.mean(2 * right / (rows + shares.sum(axis=0)))
        lost = np.maximum(floor - right / rows, 0)
        return float(-f1 + 10 * lost @ lost + 5e-4 * offsets @ offsets)

    return np.asarray(minimize(loss, np.zeros(classes), method="L-BFGS-B").x)


def applied(model: Model, offsets: Array) -> Model:
    """The model with a constant added to each class's score."""
    scoring, decision = model.graph.split(Format.CLASS)
    ones = np.ones(len(offsets))
    return replace(
        model, graph=scoring + Graph((Rescale(0 * ones, ones, ones, offsets),)) + decision
    )
