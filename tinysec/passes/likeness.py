"""Whether the user's rows are like those that the model was fitted on."""

import numpy as np

from tinysec.ir import Array, Model
from tinysec.ir.fitted import Fitted
from tinysec.ir.forest import Trees
from tinysec.ir.real import PER_FEATURE, Select, sentinels, used_features
from tinysec.passes.synthetic import ENOUGH_ROWS

# In spreads. Chebyshev's inequality keeps a fair sample of any distribution well within both.
_FAR_MEDIAN, _WIDE_IQR = 4, 6
_TINY = 0.01  # of the values in training
_LARGE_SHARE, _SURE_ROWS = 0.1, 20
_MOST_VALUES = 1 << 21


def unlike_columns(model: Model, rows: Array) -> Array:
    """The features in which they plainly differ."""
    if model.reads_signals or model.stateful or len(rows) < ENOUGH_ROWS:
        return np.empty(0, np.intp)
    most = max(_MOST_VALUES // model.n_features, ENOUGH_ROWS)
    rows = rows[:: -(-len(rows) // most)].astype(np.float64)
    unlike = np.zeros(model.n_features, bool)
    if model.fitted:
        missing = ~np.isfinite(rows) | np.isin(rows, sentinels(model.graph.ops))
        # Where a value is missing, an imputer puts a typical one.
        unlike |= _outside(model.fitted, np.where(missing, model.fitted.centre, rows))
    unlike[_one_sided(model, rows)] = True
    used = used_features(model)
    return used[unlike[used]]


def _outside(fitted: Fitted, rows: Array) -> Array:
    with np.errstate(all="ignore"):
        low, median, high = np.quantile(rows, (0.25, 0.5, 0.75), axis=0, method="nearest")
        spread = np.maximum(fitted.spread, 1e-6 * np.abs(fitted.centre))
        largest = np.abs(rows).max(axis=0)
        # A spread may be an upper bound, but a fair sample also reaches the centre.
        short = (largest < np.abs(fitted.centre)) | (fitted.centre == 0)
        return np.asarray(
            (np.abs(median - fitted.centre) > _FAR_MEDIAN * spread)
            | (high - low > _WIDE_IQR * spread)
            | ((largest < _TINY * (np.abs(fitted.centre) + spread)) & short & (high > low))
        )


def _one_sided(model: Model, rows: Array) -> Array:
    """Features of splits that sent many training rows each way, and send all of these one way."""
    steps, rest = model.graph.span(*PER_FEATURE)
    if not isinstance(forest := rest.first, Trees):
        return np.empty(0, np.intp)
    whole = np.repeat(forest.samples[forest.roots], forest.sizes)
    lesser = np.minimum(forest.samples[forest.left], forest.samples[forest.right]) / whole
    large = (forest.leaf < 0) & (lesser >= max(_LARGE_SHARE, _SURE_ROWS / len(rows)))
    feature, threshold = forest.feature[large], forest.threshold[large]
    values = steps.evaluate(rows)
    low, high = values.min(axis=0)[feature], values.max(axis=0)[feature]
    feature = feature[(threshold < low) | (threshold >= high)]
    for step in reversed(steps.ops):
        feature = step.columns[feature] if isinstance(step, Select) else feature
    return np.asarray(feature)
