"""What a smaller model loses, and whether that is allowed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from sklearn.metrics import f1_score

from tinysec.ir import Array
from tinysec.passes.gate import shortfall
from tinysec.support.options import DEFAULT_AGREEMENT, Options

_RECALL_FACTOR = 5  # a class may lose five points of recall for each point of macro F1


class ClassLoss(NamedTuple):
    label: str
    rows: int
    before: float  # recall
    after: float


@dataclass(frozen=True)
class Quality:
    score: float  # macro F1; without labels, the agreement
    agreement: float
    accuracy: float | None  # where there are labels
    classes: tuple[ClassLoss, ...]
    fault: str | None
    comfortable: bool  # it passes with half the allowance, and seldom departs from the original


def macro_f1(truth: Array, answers: Array) -> float:
    return float(f1_score(truth, answers, labels=np.unique(truth), average="macro"))


def judge(
    answers: Array, reference: Array, truth: Array | None, labels: Sequence[str], options: Options
) -> Quality:
    """``reference`` holds the original's answers, which stand in for absent labels."""
    right = reference if truth is None else truth
    classes = tuple(
        ClassLoss(
            labels[index],
            int(np.sum(right == index)),
            *(float(np.mean(given[right == index] == index)) for given in (reference, answers)),
        )
        for index in np.unique(right)
    )
    agreement = float(np.mean(answers == reference))
    score = agreement if truth is None else macro_f1(truth, answers)

    def fault(share: float) -> str | None:
        least = 1 - share * (1 - options.min_agreement)
        gate = shortfall(reference, answers, labels, least)
        if truth is None or (gate and options.min_agreement != DEFAULT_AGREEMENT):
            return gate
        return _loss(macro_f1(truth, reference) - score, classes, share * options.max_f1_loss)

    faithful = shortfall(reference, answers, labels, options.min_agreement) is None
    accuracy = None if truth is None else float(np.mean(answers == truth))
    return Quality(score, agreement, accuracy, classes, fault(1), faithful and fault(0.5) is None)


def _loss(f1_lost: float, classes: Sequence[ClassLoss], points: float) -> str | None:
    if 100 * f1_lost > points + 1e-9:
        return f"it loses {100 * f1_lost:.1f} points of macro F1, above {points:g}"
    for label, rows, before, after in classes:
        lost = before - after
        if 100 * lost > _RECALL_FACTOR * points + 1e-9 and round(lost * rows) > 1:
            return (
                f"class {label!r} loses {100 * lost:.1f} points of recall, "
                f"above {_RECALL_FACTOR * points:g}"
            )
    return None
