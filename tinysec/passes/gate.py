"""The agreement that an export must reach with the model."""

import math
from collections.abc import Sequence, Sized

import numpy as np

from tinysec.ir import INVALID, Array

# A class may lose six times the overall share: 3% beside the default 0.5%.
_CLASS_FACTOR = 6
PROBABILITY_ERROR = 0.01


def _differ(expected: Array, actual: Array) -> Array:
    """Where the model has no answer, the C may have one: it reads only the features that count."""
    return np.asarray((expected != actual) & (expected != INVALID))


def agreement(expected: Array, actual: Array) -> float:
    return float(np.mean(~_differ(expected, actual)))


def shortfall(
    expected: Array,
    actual: Array,
    labels: Sequence[str] | None,
    min_agreement: float,
    free_rows: int = 1,
) -> str | None:
    """Why two arrays of indices fail the gate, or None. Without labels, classes are not checked."""
    wrong = _differ(expected, actual)
    loss = 1 - min_agreement

    if wrong.sum() > _allowed(len(wrong), loss, free_rows):
        return (
            f"it agrees with the model on {1 - wrong.mean():.2%} of {len(wrong):,} rows, "
            f"below {min_agreement:.2%}"
        )
    if labels is None:
        return None
    for index in np.unique(expected[wrong & (expected < len(labels))]):
        lost = wrong[expected == index]
        if lost.sum() > _allowed(len(lost), loss * _CLASS_FACTOR, free_rows):
            return (
                f"class {labels[index]!r} loses {lost.sum():,} of its {len(lost):,} rows, "
                f"above {loss * _CLASS_FACTOR:.1%}"
            )
    return None


def probability_shortfall(errors: Array, min_agreement: float, free_rows: int = 1) -> str | None:
    """``errors`` has each row's largest; NaN where there is no answer to compare."""
    off = errors > PROBABILITY_ERROR
    if off.sum() <= _allowed(len(off), 1 - min_agreement, free_rows):
        return None
    return (
        f"its probabilities are within {PROBABILITY_ERROR} of the model's on {1 - off.mean():.2%} "
        f"of {len(off):,} rows, below {min_agreement:.2%}"
    )


def by_chance(rows: Sized, min_agreement: float) -> int:
    """How many of a random sample may well be wrong, where all rows together just pass."""
    mean = len(rows) * (1 - min_agreement)
    return math.ceil(mean + 2 * math.sqrt(mean))


def _allowed(rows: int, share: float, free_rows: int) -> int:
    return max(math.floor(rows * share + 1e-9), free_rows) if share else 0
