"""The jamming detector, in scikit-learn's style."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from tinysec.estimators import detector_file
from tinysec.estimators import detector_methods as methods
from tinysec.estimators.detector_readings import checked, require
from tinysec.ir import Array
from tinysec.ir.detector import COLUMNS
from tinysec.support.errors import TinysecError


class AdaptiveThreshold(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Flags jammed samples in a stream of RSS (dBm) and SJNR (dB), bit for bit as the C does.

    ``X`` is in time order: a DataFrame or dict with ``rss_dbm``, ``sjnr_db`` or both, or an array
    of those two columns with NaN for one that is absent.

    Parameters
    ----------
    method : "robust" or "paper"
    false_alarm_rate : for "robust", the share of clean samples that may be flagged
    drift_db : for "robust", how far the receiver's noise may wander either way
    window, alpha, beta : for "paper", the published parameters; ``beta`` is in dB
    """

    def __init__(
        self,
        method: str = methods.Robust.method,
        *,
        false_alarm_rate: float = methods.DEFAULT_FALSE_ALARM_RATE,
        drift_db: float = methods.DEFAULT_DRIFT_DB,
        window: int = methods.DEFAULT_WINDOW,
        alpha: float = methods.DEFAULT_ALPHA,
        beta: float | None = None,
    ) -> None:
        self.method = method
        self.false_alarm_rate = false_alarm_rate
        self.drift_db = drift_db
        self.window = window
        self.alpha = alpha
        self.beta = beta

    def fit(self, X: Any, y: Any = None) -> AdaptiveThreshold:
        """Calibrate on a clean recording. With labels, only the rows labelled 0 are used."""
        rows = _rows(X)
        if y is not None:
            if np.shape(y) != (len(rows),):
                raise TinysecError(f"Expected {len(rows)} labels, one a row; got {np.shape(y)}.")
            rows = rows[np.asarray(y) == 0]
        if self.method == methods.Robust.method:
            return self._adopt(methods.Robust.calibrate(rows, self.false_alarm_rate, self.drift_db))
        if self.method == methods.Paper.method:
            beta = None if self.beta == math.inf else self.beta
            return self._adopt(methods.Paper(self.window, self.alpha, beta))
        raise TinysecError(f"Unknown method {self.method!r}. Use 'robust' or 'paper'.")

    def _adopt(self, detector: methods.Detector) -> AdaptiveThreshold:
        self.calibration_ = detector_file.to_dict(detector)  # plain data, so pickles stay simple
        self.classes_ = np.array([0, 1])
        self.n_features_in_ = len(COLUMNS)
        return self

    def detector(self) -> methods.Detector:
        check_is_fitted(self)
        return detector_file.from_dict(self.calibration_)

    def predict(self, X: Any) -> Array:
        """1 for each jammed sample, else 0. Every call starts a new stream."""
        (alarms,) = self.predict_chunks([X])
        return alarms

    def predict_chunks(self, chunks: Iterable[Any]) -> Iterator[Array]:
        """As ``predict``, for one stream that arrives in pieces.

        A piece may well have no reading, so a stream without any is refused only at its end.
        """
        detector = self.detector()
        rows = (_rows(chunk, detector.calibrated) for chunk in chunks)
        return methods.watch(detector, checked(rows, detector.calibrated))

    def save(self, path: str | Path) -> None:
        """Write the ``detector.json`` that the commands take."""
        detector_file.write(Path(path), self.detector())

    @classmethod
    def load(cls, path: str | Path) -> AdaptiveThreshold:
        return cls.of(detector_file.read(Path(path)))

    @classmethod
    def of(cls, d: methods.Detector) -> AdaptiveThreshold:
        if isinstance(d, methods.Paper):
            return cls(d.method, window=d.window, alpha=d.alpha, beta=d.beta_db)._adopt(d)
        return cls(false_alarm_rate=d.false_alarm_rate, drift_db=d.drift_db)._adopt(d)


def _rows(X: Any, calibrated: tuple[str, ...] = ()) -> Array:
    if hasattr(X, "keys"):
        named = {str(key).strip().casefold(): key for key in X}
        found = {name: np.asarray(X[named[name]], float) for name in COLUMNS if name in named}
        if found:
            require(calibrated, found)
            absent = np.full_like(next(iter(found.values())), np.nan)
            return np.column_stack([found.get(name, absent) for name in COLUMNS])
        if any(isinstance(key, str) for key in X):
            raise TinysecError(f"Found no column named {' or '.join(COLUMNS)}. Rename yours.")
    rows = np.asarray(X, float)
    if rows.ndim != 2 or rows.shape[1] != len(COLUMNS):
        raise TinysecError(
            f"Expected rows of ({', '.join(COLUMNS)}); got the shape {rows.shape}. "
            "Name a single column, as in {'sjnr_db': values}, or pass NaN for the other."
        )
    return rows
