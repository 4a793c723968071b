"""Copies of the user's model, fitted anew without the rows that they are judged on.

Users mostly give the rows that they trained on. A model is too good on those: a wide network seems
faultless, so nothing smaller could pass, and three trees seem as good as two hundred. A refit shows
how the original does on new rows, and what shrinking costs there.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from pandas import DataFrame
lazy from sklearn.base import clone
lazy from sklearn.pipeline import Pipeline

from tinysec.frontend.importers import import_model
from tinysec.ir import Array, Model

# With less of the training set than this, a refit would be weaker than the original.
_FAIR_SHARE = 0.75
_QUIET = {"memory": None, "n_jobs": None, "verbose": False, "warm_start": False}


def is_fair(estimator: Any, rows: int) -> bool:
    """Whether so many rows could train the estimator about as well as it was trained."""
    sizes = list(_training_sizes(estimator))
    return bool(sizes) and rows >= _FAIR_SHARE * max(sizes)


def _training_sizes(estimator: Any) -> Iterator[float]:
    estimator = getattr(estimator, "best_estimator_", estimator)
    for inner in [step for _, step in getattr(estimator, "steps", ())]:
        yield from _training_sizes(inner)
    for inner in list(getattr(estimator, "estimators_", ()))[:1]:
        yield from _training_sizes(inner)
    for name in ("n_samples_seen_", "n_samples_", "_n_samples"):  # scalers, PCA, forests
        if hasattr(estimator, name):
            yield float(np.max(getattr(estimator, name)))
    if hasattr(estimator, "shape_fit_"):
        yield estimator.shape_fit_[0]
    if hasattr(estimator, "tree_"):
        yield estimator.tree_.n_node_samples[0]
    if getattr(estimator, "loss_curve_", None):
        yield estimator.t_ / len(estimator.loss_curve_)


def fit_refit(estimator: Any, model: Model, x: Array, y: Array) -> Model | None:
    """None if the estimator cannot be fitted on these rows, or not from its saved parameters."""
    try:
        refit = _unfitted(estimator)
        for name, value in refit.get_params().items():
            parameter = name.rpartition("__")[2]
            if parameter in _QUIET:
                refit.set_params(**{name: _QUIET[parameter]})
            elif parameter == "random_state" and not isinstance(value, int):
                refit.set_params(**{name: 0})
        rows = DataFrame(x, columns=model.feature_names) if model.feature_names else x
        # Early stopping takes no text labels, and class weights go by label.
        weighted = any(isinstance(value, dict) for value in refit.get_params().values())
        fitted = import_model(refit.fit(rows, model.classes[y] if weighted else y))
    except Exception:  # such as a score function, which was left out when the file was read
        return None
    return fitted if len(fitted.classes) == len(model.classes) else None


def _unfitted(estimator: Any) -> Any:
    """A search's winner stands for the search."""
    estimator = getattr(estimator, "best_estimator_", estimator)
    if hasattr(estimator, "steps"):
        return Pipeline([(name, _unfitted(step)) for name, step in estimator.steps])
    return clone(estimator, safe=False)
