"""Scores to a class, and scores to probabilities. Decisions serve floats and integers alike."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tinysec.ir.graph import INVALID, Answers, Array, Op
from tinysec.ir.types import Format

SIGMOID_UNDERFLOW = -709.78  # below this, the sigmoid is zero in float64


def _answers(index: Array, scores: Array) -> Answers:
    return Answers(np.where(np.isfinite(scores).all(axis=1), index, INVALID), scores)


def with_baseline(scores: Array) -> Array:
    return np.column_stack([np.zeros(len(scores), scores.dtype), scores])


def class_pairs(classes: int) -> tuple[Array, Array]:
    """The two classes of each one-versus-one score: (0, 1), (0, 2), ... (1, 2), ..."""
    first, second = np.triu_indices(classes, 1)
    return first, second


@dataclass(frozen=True, eq=False)
class Argmax(Op):
    """The class with the highest score.

    With ``baseline``, class 0 has an implied score of zero: a binary model has one score.
    """

    baseline: bool = False
    last_wins: bool = False  # among equal scores

    formats = Format.FLOAT, Format.CLASS

    def evaluate(self, x: Array) -> Answers:
        scores = with_baseline(x) if self.baseline else x
        if self.last_wins:
            return _answers(scores.shape[1] - 1 - scores[:, ::-1].argmax(axis=1), x)
        return _answers(scores.argmax(axis=1), x)


@dataclass(frozen=True, eq=False)
class Vote(Op):
    """One-versus-one voting, as in libsvm: a positive score is a vote for the pair's first class.

    Equal votes go to the lowest class or, with ``break_ties``, to the highest sum of scores.
    """

    classes: int
    break_ties: bool = False

    formats = Format.FLOAT, Format.CLASS

    def widths(self, given: int) -> tuple[int, int]:
        return (len(class_pairs(self.classes)[0]),) * 2

    def evaluate(self, x: Array) -> Answers:
        first, second = class_pairs(self.classes)
        won = x >= 0 if self.break_ties else x > 0
        votes = np.zeros((len(x), self.classes), np.int64)
        confidence = np.zeros((len(x), self.classes), x.dtype)
        for k in range(self.classes):
            votes[:, k] = won[:, first == k].sum(axis=1) + (~won[:, second == k]).sum(axis=1)
            confidence[:, k] = x[:, first == k].sum(axis=1) - x[:, second == k].sum(axis=1)
        if not self.break_ties:
            return _answers(votes.argmax(axis=1), x)
        leading = votes == votes.max(axis=1, keepdims=True)
        return _answers(np.where(leading, confidence, -(2**63 - 1)).argmax(axis=1), x)


def link_scores(rule: Op, scores: Array) -> Array:
    """As a link takes them: with the implied score of class 0, unless there are two classes."""
    is_relative = isinstance(rule, Argmax) and rule.baseline and scores.shape[1] > 1
    return with_baseline(scores) if is_relative else scores


def _sigmoid(x: Array) -> Array:
    return np.asarray(np.exp(-np.logaddexp(0, -x)))


@dataclass(frozen=True, eq=False)
class Link(Op):
    """Probabilities from the scores that ``Argmax`` sees; one score means two classes.

    "logistic" and "huber" (``(clip(score, -1, 1) + 1) / 2``) rate each class alone, then normalise.
    """

    function: Literal["softmax", "logistic", "huber"]
    slope: Array | None = None  # with intercept, a calibration that each score gets first
    intercept: Array | None = None

    def evaluate(self, x: Array) -> Array:
        if self.slope is not None:
            x = x * self.slope + self.intercept
        if x.shape[1] == 1:
            x = with_baseline(x) if self.function == "softmax" else np.column_stack([-x, x])
        if self.function == "softmax":
            odds = np.exp(x - x.max(axis=1, keepdims=True))
        elif self.function == "huber":
            odds = np.clip(x, -1, 1) + 1
        else:
            odds = _sigmoid(x) * (x > SIGMOID_UNDERFLOW)
        odds[~odds.any(axis=1)] = 1  # scikit-learn's rule for a row that no class wants
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class Coupling(Op):
    """libsvm's probabilities from the scores that ``Vote`` sees.

    Each pair has the probability ``1 / (1 + exp(slope * score + intercept))``. The second method
    of Wu, Lin and Weng (2004) joins them, stopping where libsvm stops.
    """

    classes: int
    slope: Array
    intercept: Array

    def evaluate(self, x: Array) -> Array:
        k = self.classes
        first, second = class_pairs(k)
        wins = np.zeros((len(x), k, k))
        wins[:, first, second] = np.clip(_sigmoid(-self.slope * x - self.intercept), 1e-7, 1 - 1e-7)
        wins[:, second, first] = 1 - wins[:, first, second]
        q = -wins * wins.transpose(0, 2, 1)
        q[:, range(k), range(k)] = (wins**2).sum(axis=1)
        p = np.full((len(x), k), 1 / k)

        def gradient() -> Array:
            qp = np.einsum("rij,rj->ri", q, p)
            return np.asarray((p * qp).sum(axis=1, keepdims=True) - qp)

        for _ in range(max(100, k)):
            moving = np.abs(gradient()).max(axis=1) >= 0.005 / k
            if not moving.any():
                break
            for t in range(k):
                p[:, t] += moving * gradient()[:, t] / q[:, t, t]
                p /= p.sum(axis=1, keepdims=True)
        return p
