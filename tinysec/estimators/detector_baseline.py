"""Measure the clean level and the meter's noise from a recording, or refuse the recording."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from tinysec.ir import Array
from tinysec.ir.detector import RANGE_BITS, SIGNALS, SOURCES, Source
from tinysec.support.errors import TinysecError

MIN_SAMPLES = 100
MIN_NOISE_DB = 0.02  # a simulated recording may have no noise at all
MAX_CORRELATION = 0.95
_BLOCK = 100  # samples over which drift is taken to be constant
_COARSEST_METER_DB = 1.01
_NOISIEST_DB = 5  # more than this, from one sample to the next, is no meter's doing
_GLITCH_DEVIATIONS = 5
_MAX_GLITCH_SHARE = 0.01


@dataclass(frozen=True)
class Baseline:
    level_db: float  # of the watched signal, which a jammer raises
    noise_db: float
    correlation: float  # of the noise, between neighbouring samples
    samples: int


def measure_baselines(rows: Array, drift_db: float) -> dict[Source, Baseline]:
    """A baseline for each signal that the recording has, the best signal first."""
    rows = np.where(np.abs(rows) < 1 << RANGE_BITS, rows, np.nan)
    rss, sjnr = rows.T
    every = (rss - 10 * np.log10(1 + 10 ** (sjnr / 10)), rss, -sjnr)
    signals = {source: x[~np.isnan(x)] for source, x in zip(SOURCES, every, strict=True)}
    usable = {source: x for source, x in signals.items() if len(x) >= MIN_SAMPLES}
    if not usable:
        raise TinysecError(
            f"The recording is too short: it has {max(map(len, signals.values()))} usable samples, "
            f"and calibration needs {MIN_SAMPLES}. Record 300 or more while the link is clean."
        )
    if "both" not in usable and len(usable) > 1:
        raise TinysecError(
            f"The recording is too short: only {len(signals['both'])} samples have both RSS and "
            f"SJNR, and calibration needs {MIN_SAMPLES}. Record more, or remove one column."
        )
    step_db = max(_meter_step(column) for column in rows.T)
    best = next(iter(usable))
    _require_clean(best, usable[best], step_db, drift_db)
    return {source: _baseline(x, step_db, drift_db) for source, x in usable.items()}


def _meter_step(column: Array) -> float:
    """The step of a meter that reports coarsely, such as in whole decibels."""
    gaps = np.diff(np.unique(column[~np.isnan(column)]))
    return float(gaps.min()) if len(gaps) and gaps.min() <= _COARSEST_METER_DB else 0.0


def _sample_noise(x: Array, step_db: float) -> float:
    """The noise from one sample to the next, which a jammer's switching does not inflate."""

    def at_lag(lag: int) -> float:
        changes = np.abs(x[lag:] - x[:-lag])
        rough = np.quantile(changes, 0.25) / NormalDist().inv_cdf(0.625)
        ordinary = changes[changes <= max(_GLITCH_DEVIATIONS * rough, 2.1 * step_db)]
        return math.sqrt(np.mean(ordinary**2) / 2)

    # A jammer that hits every other sample leaves the second lag alone.
    return max(min(at_lag(1), 1.25 * at_lag(2)), step_db / 4, MIN_NOISE_DB)


def _median_of_three(x: Array) -> Array:
    padded = np.concatenate([x[2:3], x, x[-3:-2]])
    before, after = padded[:-2], padded[2:]
    return np.asarray(np.clip(x, np.minimum(before, after), np.maximum(before, after)))


def _without_glitches(x: Array, noise_db: float) -> Array:
    smooth = _median_of_three(x)
    return np.where(np.abs(x - smooth) > _GLITCH_DEVIATIONS * noise_db, smooth, x)


def variance_inflation(correlation: float, span: int) -> float:
    """How much first-order correlation raises the variance of a mean of ``span`` samples."""
    r = correlation
    return (1 + r) / (1 - r) - 2 * r * (1 - r**span) / (span * (1 - r) ** 2)


def _smoothing(x: Array) -> float:
    """The lag-1 correlation of an averaging meter; 0 if the changes are not Gaussian noise."""
    lag1, lag2 = np.diff(x) ** 2, (x[2:] - x[:-2]) ** 2
    if not 2.2 * lag1.mean() ** 2 < np.mean(lag1**2) < 4 * lag1.mean() ** 2:
        return 0.0
    correlation = float(lag2.mean() / lag1.mean() - 1)
    return min(correlation, MAX_CORRELATION) if correlation > 0.25 else 0.0


def _require_clean(source: Source, x: Array, step_db: float, drift_db: float) -> None:
    """Refuse a signal that moves, at any time scale, by more than drift and noise explain."""
    noise_db = _sample_noise(x, step_db)
    steady = _without_glitches(x, noise_db)
    spiky = np.mean(steady != x) > _MAX_GLITCH_SHARE
    correlation = _smoothing(x)
    spread_db = noise_db / math.sqrt(1 - correlation) if noise_db < _NOISIEST_DB else 0.0
    totals = np.concatenate([[0], np.cumsum((x if spiky else steady) - np.median(x))])
    for width in (1, 3, 8, 20, 50):
        means = (totals[width:] - totals[:-width]) / width
        chance = math.sqrt(2 * math.log(len(x) / width)) + 1.1
        scatter_db = spread_db * math.sqrt(variance_inflation(correlation, width) / width)
        explained = 2 * (drift_db + chance * scatter_db)
        if np.ptp(means) > explained + step_db / width:
            cause = "jammed" if source == "both" else "jammed or faded"
            raise TinysecError(
                f"The recording looks {cause}: its {SIGNALS[source]} moves by "
                f"{np.ptp(means):.1f} dB, and meter noise and drift explain {explained:.1f} dB. "
                "Calibrate on a stretch without a jammer or, if the receiver really drifts that "
                f"much, raise the allowed drift (now {drift_db:g} dB either way)."
            )


def _baseline(x: Array, step_db: float, drift_db: float) -> Baseline:
    x = _without_glitches(x, _sample_noise(x, step_db))
    block = np.arange(len(x)) * (len(x) // _BLOCK) // len(x)
    means = np.bincount(block, x) / np.bincount(block)
    residual = x - means[block]
    noise_db = math.sqrt(np.sum(residual**2) / (len(x) - len(means)))
    correlation = float(np.mean(residual[1:] * residual[:-1])) / max(noise_db, MIN_NOISE_DB) ** 2
    significant = correlation > 3 / math.sqrt(len(x))
    return Baseline(
        # One column alone may have faded; the recording's own highest stretch must count as clean.
        level_db=float(max(x.mean(), means.max() - drift_db - noise_db / 2)),
        noise_db=max(noise_db, step_db / math.sqrt(12), MIN_NOISE_DB),
        correlation=min(correlation, MAX_CORRELATION) if significant else 0.0,
        samples=len(x),
    )
