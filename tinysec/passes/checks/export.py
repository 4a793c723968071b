"""Hold an export to the gate, against the model's own library."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from typing import Protocol

import numpy as np

from tinysec.ir import Answers, Array, Model
from tinysec.ir.bundle import Bundle
from tinysec.ir.forest import TIE, Plurality
from tinysec.ir.graph import as_float32
from tinysec.ir.real import sentinels, used_features
from tinysec.passes import gate
from tinysec.passes.checks import data
from tinysec.passes.checks.library import CannotRun, Library
from tinysec.passes.likeness import unlike_columns
from tinysec.passes.synthetic import ENOUGH_ROWS
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options

_DATA, _SYNTHETIC = "the data", "rows like those that it was fitted on"
_FEWEST_SYNTHETIC, _MOST_SYNTHETIC, _SYNTHETIC_VALUES = 400, 1000, 1 << 20
_SYNTHETIC_PATCHES = 16
_PROBABILITY_ROWS = 4096
_MOST_SUSPECTS = 8


class _Predictor(Protocol):
    def evaluate(self, rows: Array) -> Answers: ...
    def probabilities(self, rows: Array) -> Array: ...


@dataclass(frozen=True)
class _Expected:
    """Some rows, and the library's answers to them."""

    title: str
    rows: Array
    classes: Array
    probabilities: Array | None  # of a sample of the rows


@dataclass
class Check:
    """A fault is a refusal, or a note where ``options`` do not enforce the gate."""

    library: Library
    options: Options
    rows: Array | None = None  # as the user gave them
    truth: Array | None = None
    titles: tuple[str, ...] | None = None  # of the data's columns
    _notes: list[str] = field(default_factory=list)

    @property
    def model(self) -> Model:
        return self.library.model

    def fail(self, fault: str | None) -> None:
        if fault and self.options.enforce:
            raise TinysecError(fault)
        self._notes += [fault] if fault else []

    def examine_data(self) -> None:
        if self.rows is None:
            return
        answers = self._on_data.classes
        self.fail(data.no_usable_row(self.model, self.rows, answers, self._names))
        self.fail(data.scaler_left_out(self.model, answers, self.truth))

    @cached_property
    def unlike(self) -> str | None:
        """A sentence that names the columns, if the data is unlike the model's training rows."""
        if self.rows is None or not len(columns := unlike_columns(self.model, self.rows)):
            return None
        return (
            "The data is unlike the rows that the model was fitted on, in "
            f"{data.column_titles(columns.tolist(), self._names)}."
        )

    def verified(self, bundle: Bundle) -> Bundle:
        """The export with its agreement and the check's notes, if it passes."""
        answers = None if self.rows is None else bundle.run(self.rows).index
        self.fail(next(self._faults(bundle, answers), None))
        return self.noted(bundle, answers)

    def verify_import(self, sampler: Bundle) -> None:
        """For a model that is about to be shrunk, and so need not pass the gate as it is."""
        for expected in self._sets(sampler):
            self.fail(self._import_fault(expected) or self._float_fault(expected))

    def noted(self, bundle: Bundle, answers: Array | None) -> Bundle:
        agreement = None if answers is None else gate.agreement(self._on_data.classes, answers)
        if self.unlike:
            self._notes.append(
                f"{self.unlike} Check the columns' order and units. The export is made for both "
                "kinds of row, and may be slower than it need be."
            )
        confirmed_by = None
        if self.library.estimator is not None:
            confirmed_by = f"scikit-learn {version('scikit-learn')}"
        elif self.library.saved_with:
            self._notes.append(
                f"The model was saved with scikit-learn {self.library.saved_with}, and the "
                f"installed {version('scikit-learn')} could not confirm the result. It was "
                "checked against the model's stored parameters alone."
            )
        details = {**bundle.manifest.details, "confirmed_by": confirmed_by}
        return replace(
            bundle,
            manifest=replace(bundle.manifest, agreement=agreement, details=details),
            program=replace(bundle.program, notes=(*bundle.program.notes, *self._notes)),
        )

    def _faults(self, bundle: Bundle, on_data: Array | None) -> Iterator[str]:
        for expected in self._sets(bundle):
            is_data = expected.title == _DATA
            if not is_data and (fault := self._import_fault(expected)):
                yield fault
            # A forced recipe answers for the user's rows alone, unless those are the wrong rows.
            if not is_data and self.options.recipe and not self.unlike:
                continue
            # No synthetic row is like the signals that a model was fitted on.
            if not is_data and self.model.reads_signals:
                continue
            if shortfall := self._shortfall(expected, bundle, on_data if is_data else None):
                yield (
                    self._import_fault(expected)
                    or self._float_fault(expected)
                    or f"The model cannot be compiled accurately enough: in "
                    f"{bundle.program.format}, {shortfall}. {self.unlike or ''}".rstrip()
                    + " Accept the loss with a lower --min-agreement."
                )

    def _sets(self, bundle: Bundle) -> Iterator[_Expected]:
        # Both are run first, in case the library fails on one.
        on_data = [] if self.rows is None else [self._on_data]
        if self.library.runs or not self.model.stateful:
            yield self._expected(_SYNTHETIC, self._synthetic_rows(bundle))
        yield from on_data

    @cached_property
    def _on_data(self) -> _Expected:
        assert self.rows is not None
        return self._expected(_DATA, self.rows)

    def _expected(self, title: str, rows: Array) -> _Expected:
        # A spectrogram has one resolution, so the probabilities behind it cannot be widened.
        has_link = self.model.link is not None and not self.model.reads_signals
        try:
            classes = self.library.classes(rows)
            shares = self.library.probabilities(_sample(rows)) if has_link else None
        except CannotRun as error:
            if not self.library.saved_with:
                self._notes.append(
                    f"scikit-learn could not confirm the result: it fails on the model ({error})."
                )
            self.library = replace(self.library, estimator=None)
            return self._expected(title, rows)
        return _Expected(title, rows, classes, shares)

    def _synthetic_rows(self, bundle: Bundle) -> Array:
        """Rows from what the model remembers, some with whole numbers or missing values."""
        if self.model.reads_signals:
            return bundle.sample_rows(_SYNTHETIC_PATCHES)
        width, rng = self.model.n_features, np.random.default_rng(1)
        count = int(np.clip(_SYNTHETIC_VALUES // width, _FEWEST_SYNTHETIC, _MOST_SYNTHETIC))
        rows = bundle.sample_rows(count).astype(np.float64)
        if self.model.fitted:
            rows = self.model.fitted.rows(rows, rng)
        rows[-count // 8 :] = np.where(rows.std(axis=0) > 0.5, rows.round(), rows)[-count // 8 :]
        gaps = rng.integers(count, size=count // 16), rng.integers(width, size=count // 16)
        if self.library.estimator is not None:  # only it knows which steps take them
            rows[gaps] = rng.choice([np.nan, *sentinels(self.model.graph.ops)], count // 16)
        # Real rows show best whether float holds the features: they may all be whole numbers.
        if self.rows is not None and len(self.rows) >= ENOUGH_ROWS and not self.unlike:
            return as_float32(rows).astype(np.float64)
        return rows

    def _shortfall(
        self, expected: _Expected, predictor: _Predictor, classes: Array | None = None
    ) -> str | None:
        rows, least = expected.rows, self.options.min_agreement
        actual = predictor.evaluate(rows).index if classes is None else classes
        is_data = expected.title == _DATA
        # Synthetic rows are a small sample, and do not have the classes in their real shares.
        labels, free = (self.model.labels, 1) if is_data else (None, gate.by_chance(rows, least))
        actual = self._with_ties_settled(expected, actual)
        reason = gate.shortfall(expected.classes, actual, labels, least, free)
        if not reason and expected.probabilities is not None:
            errors = np.abs(predictor.probabilities(_sample(rows)) - expected.probabilities)
            reason = gate.probability_shortfall(errors.max(axis=1), least, free)
        return reason and f"on {expected.title}, {reason}"

    def _with_ties_settled(self, expected: _Expected, actual: Array) -> Array:
        """Between equal votes of trees, the library's choice is rounding noise."""
        wrong = np.flatnonzero(
            (actual != expected.classes) & np.isin(expected.classes, range(len(self.model.classes)))
        )
        if not len(wrong) or not isinstance(self.model.graph.last, Plurality):
            return actual
        if self.model.stateful:
            return actual
        shares = self.model.evaluate(expected.rows[wrong]).scores
        ours, theirs = (
            shares[range(len(wrong)), side[wrong]] for side in (actual, expected.classes)
        )
        tied = wrong[(shares.max(axis=1) - np.minimum(ours, theirs) < TIE) & (actual[wrong] >= 0)]
        actual = actual.copy()
        actual[tied] = expected.classes[tied]
        return actual

    def _import_fault(self, expected: _Expected) -> str | None:
        if self.library.estimator is None or not (reason := self._shortfall(expected, self.model)):
            return None
        if expected.rows.dtype == np.float32:
            wide = self._expected(expected.title, expected.rows.astype(np.float64))
            return self._import_fault(wide) or (
                "scikit-learn's own answers change when it gets the same rows as float64 in place "
                f"of float32: {reason}. Give the data as float64."
            )
        saved = self.library.saved_with
        remedy = (
            f"It was saved with scikit-learn {saved}: fit it again"
            if saved
            else "Please report this"
        )
        return (
            f"tinysec does not read {self.model.description} as scikit-learn "
            f"{version('scikit-learn')} does: {reason}. {remedy}."
        )

    def _float_fault(self, expected: _Expected) -> str | None:
        """Whether rounding the rows to float32 fails the gate by itself, and for which columns."""
        rows = np.asarray(expected.rows, np.float64)
        with np.errstate(all="ignore"):
            rounded = as_float32(rows).astype(np.float64)
            if not (reason := self._shortfall(replace(expected, rows=rounded), self.model)):
                return None
            finite = np.ma.masked_invalid(rows)
            lost = (abs(rounded - finite.filled(np.nan)) / finite.std(axis=0).filled(0)).T
        used = used_features(self.model)
        coarseness = np.nan_to_num(lost[used], posinf=1e9).mean(axis=1)
        order = np.argsort(-coarseness)[:_MOST_SUSPECTS]
        columns = used[order[coarseness[order] >= coarseness.max() / 10]].tolist()
        size = np.ma.median(abs(finite[:, columns[0]]))
        with np.errstate(over="ignore"):
            step = np.spacing(np.float32(size))
        return (
            f"A float cannot hold {data.column_titles(columns, self._names)} finely enough: near "
            f"{size:.3g} its values lie {step:.3g} apart. With the rows rounded to float, "
            f"{reason}. Subtract a fixed offset from that feature, or leave it out, and fit the "
            "model again."
        )

    @property
    def _names(self) -> tuple[str, ...] | None:
        return self.model.feature_names or self.titles


def _sample(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _PROBABILITY_ROWS)]
