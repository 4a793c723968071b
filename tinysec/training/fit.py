"""From labelled rows to a fitted, scored pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing

from tinysec.estimators.traffic import TrafficFeatures
from tinysec.ir import Array
from tinysec.support.errors import TinysecError
from tinysec.training import sweep, threats
from tinysec.training.scores import confusion
from tinysec.training.split import Partition
from tinysec.training.sweep import Examples, SweepPoint

MAX_CLASSES = 256
_WORTH_WORKERS = 500_000  # values; below this, starting processes takes longer than the sweep


@dataclass(frozen=True)
class Training:
    pipeline: Any
    trials: list[SweepPoint]
    chosen: SweepPoint
    classes: Array
    confusion: Array  # on the test rows


def check(x: Array, y: Array, names: Sequence[str] | None) -> None:
    if y.dtype.kind == "f" and np.isnan(y).any():
        raise TinysecError(f"Data row {np.isnan(y).argmax() + 1} has no label. Remove the row.")
    classes = np.unique(y)
    if len(classes) < 2:
        raise TinysecError("The label has one value only. Give rows of at least two classes.")
    if len(classes) > MAX_CLASSES or (y.dtype.kind == "f" and (classes % 1 != 0).any()):
        raise TinysecError(
            f"The label has {len(classes):,} values, and looks like a measurement. tinysec trains "
            f"classifiers: name a column of text or whole numbers, with up to {MAX_CLASSES} values."
        )
    if x.dtype.kind == "f" and len(found := np.argwhere(abs(x) > np.finfo(np.float32).max)):
        row, column = found[0]
        raise TinysecError(
            f"Data row {row + 1}, column {repr(names[column]) if names else column}: "
            f"{x[row, column]} is out of range. Correct it, leave it empty, or --drop the column."
        )


def fit(
    x: Array,
    y: Array,
    parts: Partition,
    family: str,
    *,
    names: Sequence[str] | None = None,
    from_iq: bool = False,
    seed: int = 0,
) -> Training:
    """With ``from_iq``, a pipeline that is fitted on patches starts with the spectrogram."""
    if len(np.unique(y[parts.train])) < 2:
        raise TinysecError("The training part holds one class only. Give more rows of the others.")
    layout = None if names else threats.RowFormat.of(x)
    if layout is None and (from_iq or family == "best"):
        raise TinysecError(
            f"{'--from-iq' if from_iq else '--model best'} needs spectrogram patches or IQ, "
            f"as `tinysec simulate sparta` writes them; these rows have {x.shape[1]} features."
        )
    steps = _signal_steps(layout, family) if layout else []
    if family != "rf":
        if x.dtype.kind == "f" and np.isnan(x).any():
            steps.append(SimpleImputer(strategy="median", keep_empty_features=True))
        steps.append(StandardScaler())
    features = transformed(steps, pd.DataFrame(x, columns=names) if names else x, parts.train)
    train, validation, test = (Examples(_safe_indexing(features, rows), y[rows]) for rows in parts)
    if family == "best":
        grid = threats.best_grid(len(train.y), seed)
    else:
        grid = sweep.grid_for(family, train.x.shape, seed)
    trials = sweep.sweep(grid, train, validation, -1 if train.x.size > _WORTH_WORKERS else 1)
    chosen = sweep.choose(trials, len(validation.y))
    if family == "best":
        classifier = chosen.model
        threats.limit_false_alarms(classifier, validation)
    else:
        known = np.append(parts.train, parts.validation)
        classifier = sweep.refit(chosen, Examples(_safe_indexing(features, known), y[known]))
    # Features that remember earlier slots compile only as a stream.
    if layout and not layout.iq and (from_iq or layout.traffic):
        steps.insert(0, layout.spectrogram())
    classes = np.unique(y)
    truth, predicted = np.searchsorted(classes, [test.y, classifier.predict(test.x)])
    matrix = confusion(truth, predicted, len(classes))
    return Training(make_pipeline(*steps, classifier), trials, chosen, classes, matrix)


def transformed(steps: Sequence[Any], x: Any, train: Array) -> Any:
    """Fit each step on the training rows alone, and give all the rows after the last step."""
    for step in steps:
        x = step.fit(_safe_indexing(x, train)).transform(x)
    return x


def _signal_steps(layout: threats.RowFormat, family: str) -> list[Any]:
    steps: list[Any] = [layout.spectrogram()] if layout.iq else []
    if family == "best":
        return [*steps, layout.summary(), *(threats.traffic_steps() if layout.traffic else [])]
    return [*steps, TrafficFeatures()] if layout.traffic else steps
