"""The statistics of its training rows that an estimator keeps."""

from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.ir import Array
from tinysec.ir.fitted import Fitted

_NORMAL_IQR = 1.349
_MOST_EXAMPLES = 512
_FEWEST_VECTORS = 20  # to say anything about a column's spread
_DIGITS = 10  # a sum of short decimals has no more, and a sum of float32 values has


def fitted_on(estimator: Any, width: int) -> Fitted | None:
    held = vars(estimator)

    def known(centre: Any, spread: Any, decimal: Any = False) -> Fitted:
        centre, spread = (np.full(width, values, np.float64) for values in (centre, spread))
        return Fitted(centre, spread, np.full(width, decimal), np.empty((0, width)))

    with np.errstate(all="ignore"):
        if held.get("var_") is not None and "n_samples_seen_" in held:  # StandardScaler
            total = held["mean_"] * held["n_samples_seen_"]
            return known(held["mean_"], np.sqrt(held["var_"]), _is_short(total))
        if "data_range_" in held:  # MinMaxScaler
            low, high = held["data_min_"], held["data_max_"]
            return known(low / 2 + high / 2, held["data_range_"] / 4, _inexact(low, high))
        if "max_abs_" in held:
            return known(0, held["max_abs_"] / 2, _inexact(held["max_abs_"]))
        if held.get("center_") is not None and held.get("scale_") is not None:  # RobustScaler
            # A scale of 1 stands for a range of 0.
            spread = np.where(held["scale_"] == 1, np.nan, held["scale_"] / _NORMAL_IQR)
            return known(held["center_"], spread, _is_short(held["center_"]))
        if "noise_variance_" in held:  # PCA; any one column may hold all that it leaves out
            left_out = held["noise_variance_"] * (width - len(held["components_"]))
            variance = held["explained_variance_"] @ held["components_"] ** 2
            return known(held["mean_"], np.sqrt(variance + left_out))
        if isinstance(held.get("support_vectors_"), np.ndarray) and held["support_vectors_"].size:
            vectors = np.asarray(held["support_vectors_"], np.float64)
            spread = np.where(len(vectors) >= _FEWEST_VECTORS, vectors.std(axis=0), np.nan)
            examples = vectors[:: -(-len(vectors) // _MOST_EXAMPLES)]
            return replace(known(vectors.mean(axis=0), spread), examples=examples)
    return None


def _inexact(*samples: Array) -> bool:
    """Whether any is not a float32. One column's few values may all be so by chance."""
    return bool((np.array(samples, np.float32) != np.array(samples)).any())


def _is_short(values: Array) -> Array:
    """Whether each has few significant digits, but for the rounding of float64."""
    short = np.char.mod(f"%.{_DIGITS}g", values).astype(np.float64)
    return np.asarray(np.isclose(values, short, rtol=3e-14, atol=0))
