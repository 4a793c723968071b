"""Fold per-feature steps into tree thresholds, exactly.

Algebra on a threshold would round differently from scikit-learn. So the steps are run as they
are, and bisection finds the float32 input at which each split changes sides.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.ir import Array, Graph, Op
from tinysec.ir.forest_keys import HIGHEST_KEY, LOWEST_KEY, floats_of
from tinysec.ir.real import Impute, Rescale, Select

_DIGITS = 6  # float32 keeps all decimals of so many digits apart


class Cuts(NamedTuple):
    """The keys after which each split changes sides, split by split and in rising order.

    A split has several cuts if a sentinel goes against its neighbours. One that never changes
    sides has a single cut, at infinity.
    """

    split: Array
    key: Array
    left_below: Array  # whether keys up to this one go left


class Folded(NamedTuple):
    feature: Array  # [splits]: a column of the raw row
    missing_left: Array  # [splits]
    cuts: Cuts


class Precision(NamedTuple):
    """The numbers that scikit-learn gets, where the C gets their nearest float32.

    Readings on a grid often lie midway between two training values, which is where a threshold
    lies. Behind a scaler, the last bits then decide the side.
    """

    single: bool  # float32 rows, which scikit-learn scales in float32
    decimal: Array  # of each column: whether a float32 such as 6.0999999 stands for 6.1


def fold_thresholds(
    steps: Sequence[Op], feature: Array, threshold: Array, missing_left: Array, given: Precision
) -> Folded:
    raw, chain = _chain_for_each(steps, feature, np.float32 if given.single else np.float64)
    decimal = given.decimal[raw] & any(isinstance(step, Rescale) for step in chain)

    def goes_left(splits: Array, values: Array) -> Array:
        if decimal.any():
            values = np.where(decimal[splits], _as_decimals(values), values)
        seen = _run(chain, splits, values).astype(np.float32)
        return np.where(np.isnan(seen), missing_left[splits], seen <= threshold[splits])

    splits = np.arange(len(feature))
    with np.errstate(all="ignore"):
        spans = _monotonic_spans(chain, len(feature)).divided(goes_left)
        sides = goes_left(spans.split, floats_of(spans.high))
        nan_left = goes_left(splits, np.full(len(splits), np.nan))
    changes = (spans.high < HIGHEST_KEY) & (sides != np.roll(sides, -1))
    never_changes = np.bincount(spans.split[changes], minlength=len(splits)) == 0
    kept = changes | (never_changes[spans.split] & (spans.high == HIGHEST_KEY))
    return Folded(raw, nan_left, Cuts(spans.split[kept], spans.high[kept], sides[kept]))


def _as_decimals(values: Array) -> Array:
    """Each float32 as the decimal of a few digits that rounds to it, if there is one."""
    exact = values.astype(np.float64)
    places = _DIGITS - 1 - np.floor(np.log10(np.abs(exact)))
    # Powers of ten up to 1e22 are exact, so one division or product rounds as a parser does.
    up, down = 10.0 ** places.clip(min=0), 10.0 ** (-places).clip(min=0)
    short = np.rint(exact * up / down) * down / up
    return np.where(short.astype(np.float32) == values, short, exact)


def _chain_for_each(steps: Sequence[Op], columns: Array, dtype: type) -> tuple[Array, list[Op]]:
    """The raw column of each of ``columns``, and steps that have one column for each."""
    chain: list[Op] = []
    for step in reversed(steps):
        if isinstance(step, Select):
            columns = step.columns[columns]
        else:
            terms = {name: values[columns] for name, values in step.items()}
            floats = {name: v.astype(dtype) for name, v in terms.items() if v.dtype.kind == "f"}
            chain.insert(0, type(step)(**terms | floats))
    return columns, chain


def _run(chain: Sequence[Op], splits: Array, values: Array) -> Array:
    """In float32 or float64, as the steps' own numbers are."""
    steps = (type(op)(**{name: terms[splits] for name, terms in op.items()}) for op in chain)
    return np.asarray(Graph(tuple(steps)).evaluate(values[None])[0])


@dataclass(frozen=True)
class _Spans:
    """For each split, ranges of keys that cover all numbers in rising order."""

    split: Array
    low: Array
    high: Array

    def divided(self, test: Callable[[Array, Array], Array]) -> _Spans:
        """Divide each span where ``test(splits, values)``, which changes once at most, changes."""
        at_low = test(self.split, floats_of(self.low))
        changes = at_low != test(self.split, floats_of(self.high))
        splits, same, other = self.split[changes], self.low[changes], self.high[changes]
        while (other - same > 1).any():
            middle = (same + other) // 2
            unchanged = test(splits, floats_of(middle)) == at_low[changes]
            same, other = np.where(unchanged, middle, same), np.where(unchanged, other, middle)
        at = np.flatnonzero(changes)
        return _Spans(
            np.insert(self.split, at, splits),
            np.insert(self.low, at + 1, other),
            np.insert(self.high, at, same),
        )


def _monotonic_spans(chain: Sequence[Op], splits: int) -> _Spans:
    """Only a sentinel breaks the order of values, so the inputs that equal one get a span."""
    spans = _Spans(np.arange(splits), np.full(splits, LOWEST_KEY), np.full(splits, HIGHEST_KEY))
    for place, step in enumerate(chain):
        if isinstance(step, Impute):
            for compare in (np.less, np.greater):
                spans = spans.divided(_against_sentinel(chain[:place], step, compare))
    return spans


def _against_sentinel(
    earlier: Sequence[Op], step: Impute, compare: np.ufunc
) -> Callable[[Array, Array], Array]:
    return lambda splits, values: (
        step.active[splits] & compare(_run(earlier, splits, values), step.missing[splits])
    )
