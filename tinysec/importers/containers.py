"""Estimators in a tuple, a list or a dict, as one estimator."""

from typing import Any

lazy from sklearn.pipeline import Pipeline


def one_estimator(held: Any) -> Any:
    if isinstance(held, dict):
        held = [value for value in held.values() if hasattr(value, "fit")]
    if not isinstance(held, list | tuple):
        return held
    return held[0] if len(held) == 1 else Pipeline([(str(n), step) for n, step in enumerate(held)])
