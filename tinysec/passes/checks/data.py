"""Faults that show in the user's rows before anything is compiled."""

from collections.abc import Sequence

import numpy as np

from tinysec.ir import INVALID, Array, Model
from tinysec.ir.graph import SignalOp
from tinysec.ir.real import PER_FEATURE, Rescale, used_features

_FEWEST_LABELLED = 100
_LEAST_LEAD, _MOST_LEAD = 0.02, 0.05  # of balanced accuracy over chance, to count as none
_MOST_NAMED = 4


def column_titles(columns: Sequence[int], names: Sequence[str] | None) -> str:
    titles = [
        f"column {names[column]!r}" if names and names[column] else f"column {column + 1}"
        for column in columns[:_MOST_NAMED]
    ]
    more = len(columns) - len(titles)
    return ", ".join(titles) + (f" and {more:,} more" if more else "")


def no_usable_row(
    model: Model, rows: Array, answers: Array, names: Sequence[str] | None
) -> str | None:
    used = used_features(model)
    finite = np.isfinite(rows[:, used])
    if ((answers != INVALID) & finite.any(axis=1)).any():
        return None
    gaps = (~finite).sum(axis=0)
    cause = "each holds a value that is too large"
    if gaps.any():
        worst = used[gaps == gaps.max()].tolist()
        cause = f"{column_titles(worst, names)} has no number in {gaps.max():,} of them"
    return (
        f"The data has no usable row among its {len(rows):,}: {cause}. Give rows with a finite "
        "number for each feature, or put a SimpleImputer in the pipeline."
    )


def scaler_left_out(model: Model, answers: Array, truth: Array | None) -> str | None:
    """A classifier that is fed raw values in place of scaled ones mostly names one class."""
    if truth is None or model.stateful or _has_scaler(model):
        return None
    judged = (truth >= 0) & (answers != INVALID)
    truth, answers = truth[judged], answers[judged]
    classes, counts = np.unique(truth, return_counts=True)
    if len(truth) < _FEWEST_LABELLED or len(classes) < 2:
        return None
    accuracy = np.mean([np.mean(answers[truth == k] == k) for k in classes])
    named = np.array([np.mean(answers == k) for k in classes])
    standard_error = np.sqrt((named * (1 - named) / counts).sum()) / len(classes)
    if accuracy > 1 / len(classes) + np.clip(2 * standard_error, _LEAST_LEAD, _MOST_LEAD):
        return None
    return (
        f"The model is at chance on the data: its balanced accuracy is {accuracy:.1%} on "
        f"{len(truth):,} labelled rows of {len(classes)} classes. It has no scaler, so it was "
        "probably fitted on scaled rows. Put its scaler first, as in "
        "`tinysec export scaler.pkl model.pkl`, or check the label column."
    )


def _has_scaler(model: Model) -> bool:
    steps, _ = model.graph.span(SignalOp, *PER_FEATURE)
    return any(isinstance(op, Rescale) and (op.multiply != op.divide).any() for op in steps.ops)
