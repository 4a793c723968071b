"""Rows to calibrate and judge a network on. All of them are gathered features.

A model is sure of the rows it was trained on, so agreement there says little about new rows. The
rows here lie nearer to its boundaries.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinysec.ir import Array
from tinysec.ir.fitted import Fitted
from tinysec.passes.fold import Distances, Linear, Network, Stage

DATA, MIXED, SHUFFLED = "the data", "mixtures of its rows", "its columns shuffled"
FITTED = "rows like those that it was fitted on"
ENOUGH_ROWS = 20  # fewer say too little about the ranges
_OUT_OF_RANGE = 1000  # 30 dB
_OUTLYING = 8
_TINY = 2.0**-60
_MULTIPLIES = 2**29  # what one set of rows may cost
_FEWEST, _MOST = 384, 2048


@dataclass(frozen=True)
class SyntheticRows:
    ordinary: dict[str, Array]  # by what they are; the first set gives the ranges
    out_of_range: Array
    measured: bool  # whether the ranges come from the user's rows
    informed: bool  # whether the model remembers anything of its training rows

    def sample(self, count: int) -> Array:
        """Up to so many rows of the data, and as many mixtures."""
        data, mixed, *_ = self.ordinary.values()
        return np.vstack([rows[:: -(-len(rows) // count)] for rows in (data, mixed)])


def synthesize(network: Network, fitted: Fitted | None, rows: Array | None) -> SyntheticRows:
    rng = np.random.default_rng(0)
    cost = sum((s.weights if isinstance(s, Linear) else s.centres).size for s in network.stages)
    count = int(np.clip(_MULTIPLIES // (cost + 256 * len(network.gather.columns)), _FEWEST, _MOST))
    given = np.empty((0, len(network.gather.columns)), np.float32)
    if rows is not None:
        given = network.gather.evaluate(rows)
        given = given[np.isfinite(given).all(axis=1)]
    measured = len(given) >= ENOUGH_ROWS and bool(np.ptp(given, axis=0).any())
    guessed = _like_fitted(network, fitted, count, measured)
    if not measured:
        given = np.vstack([given, guessed])
    first, second = (given[rng.integers(len(given), size=count)] for _ in range(2))
    centre = _centre(first[: _FEWEST // 2])
    # Turning about the centre keeps the covariance, and with it any strong common mode.
    angle = rng.uniform(0, np.pi / 2, (count, 1))
    mixed = centre + (first - centre) * np.cos(angle) + (second - centre) * np.sin(angle)
    ordinary = {
        DATA: given,
        MIXED: _clipped(network, mixed),
        SHUFFLED: rng.permuted(second, axis=0),
    }
    if measured:
        ordinary[FITTED] = guessed[: max(count // 2, _FEWEST)]
    informed = bool(fitted and fitted.known[network.gather.columns].any())
    out_of_range = _clipped(network, _out_of_range(first[: count // 2], centre, rng))
    return SyntheticRows(ordinary, out_of_range, measured, informed)


def _like_fitted(network: Network, fitted: Fitted | None, count: int, beside_data: bool) -> Array:
    rng, gather = np.random.default_rng(2), network.gather
    rows = _guess(network, count, rng, 1 if beside_data else _TINY)
    if fitted:
        raw = np.full((count, len(fitted.centre)), np.nan)
        known = fitted.rows(raw, rng)[:, gather.columns]
        rows = np.where(np.isnan(known), rows, known)
    return _clipped(network, rng.permutation(rows))


def _centre(rows: Array) -> Array:
    """The mean without outliers. Unlike a median, it keeps the columns' linear relations."""
    distances = np.abs(rows - np.median(rows, axis=0))
    usual = _OUTLYING * np.quantile(distances, 0.9, axis=0)
    oddities = (distances > usual).sum(axis=1, where=usual > 0)
    return np.asarray(rows[oddities <= np.median(oddities)].mean(axis=0, dtype=np.float64))


def _clipped(network: Network, rows: Array) -> Array:
    gather = network.gather
    fills = (gather.nan_fill, gather.sentinel_fill)
    low = np.fmin.reduce([gather.low, *fills]).clip(min=-1e38)
    high = np.fmax.reduce([gather.high, *fills]).clip(max=1e38)
    return np.asarray(np.clip(rows, low, high), np.float32)


def _out_of_range(rows: Array, centre: Array, rng: np.random.Generator) -> Array:
    """A third of the rows lifted whole, a third about the centre, and a third in one feature."""
    out_of_range = rows.astype(np.float64)
    out_of_range[0::3] *= _OUT_OF_RANGE
    out_of_range[1::3] = centre + (out_of_range[1::3] - centre) * _OUT_OF_RANGE
    lifted = np.arange(2, len(out_of_range), 3)
    column = rng.integers(out_of_range.shape[1], size=len(lifted))
    out_of_range[lifted, column] += (out_of_range[lifted, column] - centre[column]) * _OUT_OF_RANGE
    return out_of_range


def _guess(network: Network, count: int, rng: np.random.Generator, unbiased: float) -> Array:
    """Plausible rows from the model alone: its support vectors, its scaler, or its weights.

    ``unbiased`` is the size of the scores of a linear model that has no bias to go by.
    """
    first, *others = network.stages
    if isinstance(first, Distances):
        return _guess_inputs(network.stages, count, rng, unbiased)
    centre = np.nan_to_num(network.scaler_centre)
    rows = _guess_inputs([replace(first, bias=first.sums(centre)), *others], count, rng, unbiased)
    if not _is_projection(network.stages):
        noise = rng.standard_normal(rows.shape)
        rows = np.where(np.isnan(network.scaler_spread), rows, noise * network.scaler_spread)
    return np.asarray(rows + centre)


def _is_projection(stages: Sequence[Stage]) -> bool:
    return len(stages) > 1 and isinstance(stages[0], Linear) and stages[0].tail is None


def _guess_inputs(
    stages: Sequence[Stage], count: int, rng: np.random.Generator, unbiased: float
) -> Array:
    stage = stages[0]
    noise = rng.standard_normal((count, len(stage.influence)))
    reach = np.maximum(stage.influence, _TINY) * np.sqrt(len(stage.influence))
    if isinstance(stage, Distances):
        centres = stage.centres[rng.integers(len(stage.centres), size=count)]
        return np.asarray(centres + noise / reach / 2)
    if _is_projection(stages):
        outputs = _guess_inputs(stages[1:], count, rng, unbiased)
        return np.asarray(np.linalg.lstsq(stage.weights, (outputs - stage.bias).T)[0].T)
    # Inputs that move the sums about as much as the bias does. With no bias at all, any scale is
    # possible; a range that is too small costs time, where one too large would cost precision.
    bias = np.abs(stage.bias).max()
    unit = max(bias, min(1, 1024 * bias)) or (1 if len(stages) > 1 else unbiased)
    return np.asarray(noise * unit / reach)
