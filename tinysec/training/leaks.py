"""Find columns that give the label away.

Sort the rows by one column. If neighbours then almost never differ in their label, that column
alone predicts it.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinysec.ir import Array

_ROWS = 4000  # a sample is enough
_COLUMNS_AT_ONCE = 512
_SUSPICIOUS = 0.03  # of the label changes that chance would give
_LEAST_EXPECTED = 20  # such changes; fewer prove nothing


class Leak(NamedTuple):
    column: int
    classes: tuple[Any, ...]  # the classes that it marks; empty if it gives the whole label


def find_leaks(x: Array, y: Array) -> list[Leak]:
    rows = np.random.default_rng(0).permutation(len(y))[:_ROWS]  # shuffled, so ties fall at random
    names, labels = np.unique(y[rows], return_inverse=True)
    return [
        Leak(first + column, tuple(names[marked].tolist()))
        for first in range(0, x.shape[1], _COLUMNS_AT_ONCE)
        for column, marked in _leaks(x[rows, first : first + _COLUMNS_AT_ONCE].T, labels)
    ]


def _leaks(columns: Array, labels: Array) -> Iterator[tuple[int, list[int]]]:
    fractions = np.bincount(labels) / len(labels)
    chance = 1 - (fractions**2).sum()
    columns = np.nan_to_num(columns, nan=np.inf)  # being empty can give the label away too
    order = np.argsort(columns, axis=1, kind="stable")
    for index, (column, ranking) in enumerate(zip(columns, order, strict=True)):
        values, ranked = column[ranking], labels[ranking]
        changed, tied = ranked[1:] != ranked[:-1], values[1:] == values[:-1]
        # In a column of codes, only rows with the same code have to agree.
        coded = tied.mean() > 0.9
        pairs = tied.sum() if coded else len(tied)
        changes = (changed & tied).sum() if coded else changed.sum() - (len(fractions) - 1)
        if _rare(changes, pairs * chance):
            yield index, []
        elif coded:
            # A measurement may well set one class apart; a code that does is another label.
            mixed = np.flatnonzero(changed & tied)
            counts = np.bincount(
                np.append(ranked[mixed], ranked[mixed + 1]), minlength=len(fractions)
            )
            if (marked := _rare(counts, pairs * 2 * fractions * (1 - fractions))).any():
                yield index, np.flatnonzero(marked).tolist()


def _rare(changes: Any, expected: Any) -> Any:
    return (expected >= _LEAST_EXPECTED) & (changes <= _SUSPICIOUS * expected)
