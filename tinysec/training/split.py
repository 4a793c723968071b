"""The 70/10/20 split."""

from typing import NamedTuple

import numpy as np

from tinysec.ir import Array
from tinysec.support.errors import TinysecError

_FRACTIONS = np.array([0.7, 0.1, 0.2])
_CUTS = np.cumsum(_FRACTIONS)[:-1]
_ATTEMPTS = 50


class Partition(NamedTuple):
    """Row numbers, each part in the file's order."""

    train: Array
    validation: Array
    test: Array


def split(y: Array, groups: Array | None, seed: int) -> Partition:
    """Each part gets its share of each class, as nearly as whole groups allow."""
    rng = np.random.default_rng(seed)
    classes = np.unique(y, return_inverse=True)[1]
    part = _by_row(rng, classes) if groups is None else _by_group(rng, classes, groups)
    parts = Partition(*(np.flatnonzero(part == index) for index in range(len(_FRACTIONS))))
    if not all(map(len, parts)):
        raise TinysecError(
            f"{len(y)} rows of {classes.max() + 1} classes are too few to split three ways. "
            "Give at least ten rows of each class."
        )
    return parts


def _by_row(rng: np.random.Generator, classes: Array) -> Array:
    part = np.empty(len(classes), np.intp)
    for label in range(classes.max() + 1):
        rows = rng.permutation(np.flatnonzero(classes == label))
        part[rows] = np.searchsorted(_CUTS, (np.arange(len(rows)) + 0.5) / len(rows))
    return part


def _by_group(rng: np.random.Generator, classes: Array, groups: Array) -> Array:
    """The best of several random assignments of whole groups."""
    group = np.unique(groups, return_inverse=True)[1]
    sizes, totals = np.bincount(group), np.bincount(classes)
    if len(sizes) < len(_FRACTIONS):
        raise TinysecError(
            f"The rows fall into {len(sizes)} group(s), and a split by group needs at least three. "
            "Add more groups (with `simulate sparta`, more --patches)."
        )

    def assign() -> Array:
        order = rng.permutation(len(sizes))
        middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(group)
        first, second = np.searchsorted(middles, _CUTS)
        first = np.clip(first, 1, len(sizes) - 2)
        second = np.clip(second, first + 1, len(sizes) - 1)
        return np.digitize(np.argsort(order), [first, second])[group]

    def unevenness(part: Array) -> tuple[int, float]:
        counts = np.bincount(part * len(totals) + classes, minlength=len(_FRACTIONS) * len(totals))
        fractions = counts.reshape(len(_FRACTIONS), -1) / totals
        return int((fractions[0] == 0).sum()), float(abs(fractions / _FRACTIONS[:, None] - 1).sum())

    return min((assign() for _ in range(_ATTEMPTS)), key=unevenness)
