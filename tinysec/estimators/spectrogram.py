"""scikit-learn transformers from IQ to features. Fitting only checks the data."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tinysec.ir import Array, spectral
from tinysec.ir.spectral import COLUMNS, PATCH_SAMPLES, PATCH_SIZE, PATCH_VALUES, ROWS
from tinysec.support.errors import TinysecError

_SCALES = (1, 2, 4, 8, 16, 32)
_QUARTERS = tuple(tuple(range(start, start + ROWS // 4)) for start in range(0, ROWS, ROWS // 4))
_RANKS = (0, 4, 8, 16, 24, 40, 48, 56, 58, 59, 60, 61, 62, 63)
_SPANS = tuple(2**k for k in range(1, 9))
MAX_SIDE = 1024
MAX_BANDS = 64


def _chosen(name: str, values: Any, allowed: Sequence[int], wanted: str) -> tuple[int, ...]:
    items: list[Any] = list(values) if np.iterable(values) else [None]
    if not all(isinstance(item, Integral) and item in allowed for item in items):
        raise TinysecError(f"{name} takes {wanted}; got {values!r}.")
    return tuple(map(int, items))


def _side_count(value: Any) -> int:
    return _chosen("side", [value], range(MAX_SIDE + 1), f"a count from 0 to {MAX_SIDE}")[0]


def _with_side(names: list[str], side: int, given: Any) -> Array:
    plain = [f"side{i}" for i in range(side)]
    return np.array([*names, *(plain if given is None else given[len(given) - side :])], object)


class _Stateless(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


class Spectrogram(_Stateless):
    """Patches of 8,320 IQ samples to 64 x 64 spectrograms, in dB against full scale.

    A row of ``X`` is I0, Q0, I1, Q1, ... in int16 counts, then ``side`` features, which pass
    through. Without side features it may also be 8,320 complex numbers. A row of the result is
    ``patch[frequency, time]``, flattened, from the most negative frequency up.
    """

    def __init__(self, side: int = 0) -> None:
        self.side = side

    def op(self) -> spectral.Stft:
        return spectral.Stft(_side_count(self.side))

    @property
    def n_features_in_(self) -> int:
        return PATCH_VALUES + self.op().side

    def fit(self, X: Any, y: Any = None) -> Self:
        samples = self._rows(X)[:, :PATCH_VALUES]
        peak = max(-float(samples.min(initial=0)), float(samples.max(initial=0)))
        if not peak <= spectral.FULL_SCALE or (samples.dtype.kind == "f" and 0 < peak <= 1):
            raise TinysecError(
                f"The samples reach {peak:g}. Spectrogram takes int16 counts, as the C does: "
                "scale them so that full scale is 32768."
            )
        return self

    def transform(self, X: Any) -> Array:
        return self.op().evaluate(self._rows(X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        cells = [f"f{row}_t{column}" for row in range(ROWS) for column in range(COLUMNS)]
        return _with_side(cells, self.side, input_features)

    def _rows(self, X: Any) -> Array:
        rows = np.asarray(X)
        if rows.dtype.kind == "c":
            rows = np.ascontiguousarray(rows).view(rows.real.dtype)
        if rows.ndim != 2 or rows.shape[1] != self.n_features_in_:
            raise TinysecError(
                f"Spectrogram takes rows of {PATCH_SAMPLES} samples, as {PATCH_VALUES} interleaved "
                f"I and Q values, then {self.side} side features; got the shape {np.shape(X)}."
            )
        return rows


class SpectralSummary(_Stateless):
    """A patch from ``Spectrogram`` to a few dozen features, in dB; ``side`` features follow.

    Position-free: each frequency row has a level (its mean over time) and a swing (its maximum
    less its level). The features are the median level, the sorted levels above that median, and
    the sorted swings, at ``ranks`` from 0 (lowest) to 63.

    In time: a band is a list of rows, averaged (``bands``) or maximised (``peak_bands``) in each
    column. It gives its level; for each of ``scales`` (columns to a window), its highest and
    lowest window against that level and the mean step between windows; and each window of
    ``profile`` columns (0 for none), in order.
    """

    def __init__(
        self,
        ranks: Sequence[int] = _RANKS,
        bands: Sequence[Sequence[int]] = _QUARTERS,
        peak_bands: Sequence[Sequence[int]] = (),
        scales: Sequence[int] = (1, 4, 16),
        profile: int = 4,
        side: int = 0,
    ) -> None:
        self.ranks = ranks
        self.bands = bands
        self.peak_bands = peak_bands
        self.scales = scales
        self.profile = profile
        self.side = side

    def op(self) -> spectral.Summaries:
        ranks = _chosen("ranks", self.ranks, range(ROWS), f"whole numbers from 0 to {ROWS - 1}")
        scales = _chosen("scales", self.scales, _SCALES, f"some of {_SCALES}")
        (profile,) = _chosen("profile", [self.profile], (0, *_SCALES), f"0 or one of {_SCALES}")
        parts: list[spectral.RankedRows | spectral.BandHistory] = []
        parts += [spectral.RankedRows(ranks)] if ranks else []
        parts += [
            spectral.BandHistory(rows, "mean", scales, profile) for rows in _bands(self.bands)
        ]
        parts += [
            spectral.BandHistory(rows, "max", scales, profile) for rows in _bands(self.peak_bands)
        ]
        if not parts:
            raise TinysecError("SpectralSummary has no features. Give it ranks or bands.")
        return spectral.Summaries(tuple(parts))

    @property
    def n_features_in_(self) -> int:
        return PATCH_SIZE + _side_count(self.side)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.op()
        patches = _table(self, X)[:, :PATCH_SIZE]
        if not spectral.FLOOR_DB <= patches.min() <= patches.max() <= spectral.CEILING_DB:
            raise TinysecError(
                f"The patches run from {patches.min():g} to {patches.max():g}. SpectralSummary "
                f"takes dB against full scale, {spectral.FLOOR_DB} to {spectral.CEILING_DB:.0f}: "
                "put it straight after Spectrogram, before any scaler."
            )
        return self

    def transform(self, X: Any) -> Array:
        return self.op().evaluate(_table(self, X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        parts = self.op().parts
        bands = [part for part in parts if isinstance(part, spectral.BandHistory)]
        names = [name for part in parts if part not in bands for name in part.names]
        names += [f"band{i}_{name}" for i, band in enumerate(bands) for name in band.names]
        return _with_side(names, self.side, input_features)


class Context(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Appends running averages of ``columns`` (default: all), over ``scales`` patches each.

    Rows must be in time order. The averages start afresh at the first row of each call, and at
    each row whose column ``restart`` is positive: use a side feature to mark a new pass.
    """

    def __init__(
        self,
        scales: Sequence[int] = (2, 4, 16),
        columns: Sequence[int] | None = None,
        restart: int | None = None,
    ) -> None:
        self.scales = scales
        self.columns = columns
        self.restart = restart

    def op(self) -> spectral.RunningAverages:
        check_is_fitted(self)
        width = self.n_features_in_

        def positions(name: str, values: Any) -> tuple[int, ...]:
            wanted = f"positions among its {width} columns"
            return tuple(i % width for i in _chosen(name, values, range(-width, width), wanted))

        columns = positions("columns", range(width) if self.columns is None else self.columns)
        scales = _chosen("scales", self.scales, _SPANS, f"some of {_SPANS}")
        if not (columns and scales):
            raise TinysecError("Context has nothing to average. Give it columns and scales.")
        restart = None if self.restart is None else positions("restart", [self.restart])[0]
        return spectral.RunningAverages(columns, scales, restart)

    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_in_ = np.shape(X)[-1]
        self.op()
        return self

    def transform(self, X: Any) -> Array:
        return self.op().evaluate(_table(self, X))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        op, plain = self.op(), [f"x{i}" for i in range(self.n_features_in_)]
        names = plain if input_features is None else list(input_features)
        averages = [f"{names[i]}_over{scale}" for scale in op.scales for i in op.columns]
        return np.array(names + averages, object)


def _bands(bands: Any) -> list[tuple[int, ...]]:
    wanted = f"up to {MAX_BANDS} lists of rows from 0 to {ROWS - 1}, none of them empty"
    chosen = [tuple(sorted({*_chosen("bands", band, range(ROWS), wanted)})) for band in bands]
    if len(chosen) > MAX_BANDS or not all(chosen):
        raise TinysecError(f"bands takes {wanted}; got {bands!r}.")
    return chosen


def _table(step: SpectralSummary | Context, X: Any) -> Array:
    rows = np.asarray(X, np.float64)
    if rows.ndim != 2 or rows.shape[1] != step.n_features_in_:
        raise TinysecError(
            f"{type(step).__name__} takes rows of {step.n_features_in_} values, side features "
            f"included; got the shape {rows.shape}."
        )
    return rows
