"""The model's answers from its own library: the one yardstick that tinysec did not write."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from joblib import parallel_config
lazy from pandas import DataFrame

from tinysec.frontend.importers import import_model
from tinysec.ir import INVALID, Array, Format, Model
from tinysec.ir.graph import as_float32
from tinysec.ir.real import used_features


class CannotRun(Exception):
    """The library fails on ordinary rows."""


@dataclass(frozen=True)
class Library:
    """Where there is no ``estimator``, the imported model stands in."""

    model: Model
    estimator: Any = None
    saved_with: str | None = None  # the release that saved it, if another is installed

    @classmethod
    def of(cls, source: Any) -> Library:
        """From a fitted estimator, or from a ``Model`` that has none."""
        return cls(source) if isinstance(source, Model) else cls(import_model(source), source)

    def classes(self, rows: Array) -> Array:
        """Indices into the model's classes; INVALID for a row that the library does not take."""
        if not self.runs:
            return self.model.evaluate(rows).index
        index = np.full(len(rows), INVALID)
        place = {label: number for number, label in enumerate(self.model.labels)}
        for group, labels in self._run("predict", rows):
            distinct, inverse = np.unique(np.ravel(labels), return_inverse=True)
            # A label that the import does not have matches no answer.
            known = [place.get(str(label), len(place)) for label in distinct]
            index[group] = np.array(known)[inverse]
        return index

    def probabilities(self, rows: Array) -> Array:
        """NaN for a row that has no answer."""
        if not self.runs:
            return self.model.probabilities(rows)
        shares = np.full((len(rows), len(self.model.classes)), np.nan)
        for group, theirs in self._run("predict_proba", rows):
            shares[group] = theirs
        # One-versus-rest gives zeros for a row that no class claims: nothing to compare with.
        return np.where(shares.any(axis=1, keepdims=True), shares, np.nan)

    @property
    def runs(self) -> bool:
        """A detector is defined in integers, so its estimator has nothing to add."""
        return self.estimator is not None and self.model.input.format != Format.READINGS

    def _run(self, method: str, rows: Array) -> Iterator[tuple[Array, Array]]:
        """One NaN or infinity can fail a whole batch, so rows that have them go apart."""
        # A copy, since a step with copy=False writes into its input.
        rows = np.array(rows, np.float32 if rows.dtype == np.float32 else np.float64)
        unused = np.setdiff1d(range(self.model.n_features), used_features(self.model))
        rows[:, unused] = np.nan_to_num(rows[:, unused], posinf=0, neginf=0)
        kinds = np.isnan(rows).any(axis=1) + 3 * np.isinf(as_float32(rows)).any(axis=1)
        if len(gaps := np.flatnonzero(kinds == 1)):
            kinds[gaps] += self.model.evaluate(rows[gaps]).index != INVALID
        if self.model.stateful:
            kinds[:] = kinds.max()
        for kind in np.unique(kinds):
            group = kinds == kind
            try:
                with _quietly():
                    given = self._as_fitted(rows if group.all() else rows[group])
                    answers = np.asarray(getattr(self.estimator, method)(given))
            except Exception as error:  # such as an attribute that an older release did not store
                if not kind:
                    raise CannotRun(f"{type(error).__name__}: {error}") from error
            else:
                yield group, answers

    def _as_fitted(self, rows: Array) -> Any:
        names = self.model.feature_names
        return rows if names is None else DataFrame(rows, columns=names, copy=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """Whatever the estimator's ``verbose`` and ``n_jobs`` say."""
    with (
        parallel_config("sequential"),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        yield
