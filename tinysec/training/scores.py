"""Accuracy, precision, recall and F1, from confusion matrices of any leading shape."""

from typing import NamedTuple

import numpy as np

from tinysec.ir import Array


def confusion(truth: Array, predicted: Array, classes: int) -> Array:
    """[true class, predicted class], from class indices."""
    cells = np.bincount(truth * classes + predicted, minlength=classes**2)
    return cells.reshape(classes, classes)


class Scores(NamedTuple):
    accuracy: Array
    macro_f1: Array  # over the classes that occur or are predicted
    precision: Array  # by class, like the rest; 0 where undefined
    recall: Array
    f1: Array
    support: Array

    @classmethod
    def of(cls, matrix: Array) -> Scores:
        right, support, called = matrix.diagonal(0, -2, -1), matrix.sum(-1), matrix.sum(-2)
        f1 = 2 * right / np.maximum(support + called, 1)
        return cls(
            accuracy=right.sum(-1) / support.sum(-1),
            macro_f1=f1.sum(-1) / (support + called > 0).sum(-1),
            precision=right / np.maximum(called, 1),
            recall=right / np.maximum(support, 1),
            f1=f1,
            support=support,
        )
