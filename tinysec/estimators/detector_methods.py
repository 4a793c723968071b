"""The two detection methods: their settings, and the integer ops that follow from them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from statistics import NormalDist
from typing import Any, ClassVar

from tinysec.estimators.detector_baseline import (
    MAX_CORRELATION,
    Baseline,
    measure_baselines,
    variance_inflation,
)
from tinysec.ir import Array, Graph
from tinysec.ir import detector as ops
from tinysec.ir.detector_loops import ALPHA_BITS
from tinysec.support.errors import TinysecError

DEFAULT_FALSE_ALARM_RATE = 1e-4
DEFAULT_DRIFT_DB = 0.4
DEFAULT_WINDOW = 20
DEFAULT_ALPHA = 0.75
MAX_WINDOW = 16_384

_FINEST_BITS = 12
_FULL_RANGE_DB = 2 << ops.RANGE_BITS
_STEEPEST_SLOPE = 512
_KNEE_ERROR_DB = 0.025  # of the table behind interference plus noise


@dataclass(frozen=True)
class _Level:
    """One hypothesis about the jammer."""

    height: float  # above the highest clean level, in deviations of the noise
    span: int  # about how many samples it takes to raise an alarm


_LEVELS = (_Level(0.5, 50), _Level(2.4, 3), _Level(5.0, 1))
_EXIT_SHARE = 0.6  # of the evidence that raises an alarm, to clear it
_LEAST_DRIFT = 0.4  # in deviations: any closer, and the lowest level would overspend the rate


def _require(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not number or not low <= value <= high:
        kind = "a whole number" if whole else "a number"
        raise TinysecError(f"The {name} must be {kind} from {low:g} to {high:g}; got {value!r}.")


@dataclass(frozen=True)
class Paper:
    """The published moving thresholds. They learn nothing from a recording."""

    method: ClassVar[str] = "paper"
    window: int = DEFAULT_WINDOW
    alpha: float = DEFAULT_ALPHA
    beta_db: float | None = None  # None turns the rate rule off

    def __post_init__(self) -> None:
        _require("window", self.window, 2, MAX_WINDOW, whole=True)
        _require("alpha", self.alpha, 0, 100)
        if self.beta_db is not None:
            _require("beta", self.beta_db, 0, math.inf)

    @property
    def calibrated(self) -> tuple[str, ...]:
        return ()

    def graph(self) -> Graph:
        # Both sides of the squared comparison must stay below 2^62.
        growth = math.ceil(math.log2(self.window * max(1, self.alpha / 2)))
        bits = min(_FINEST_BITS, 30 - ops.RANGE_BITS - growth)
        beta = None if self.beta_db is None else int(min(self.beta_db, _FULL_RANGE_DB) * 2**bits)
        rule = ops.MovingThreshold(int(self.window), round(self.alpha**2 * 2**ALPHA_BITS), beta)
        return Graph((ops.Decibels(bits), rule))


@dataclass(frozen=True)
class Robust:
    """A sequential test against a calibrated baseline."""

    method: ClassVar[str] = "robust"
    baselines: Mapping[ops.Source, Baseline]
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE
    drift_db: float = DEFAULT_DRIFT_DB

    def __post_init__(self) -> None:
        _require("false-alarm rate", self.false_alarm_rate, 1e-15, 0.25)
        _require("drift", self.drift_db, 0, 20)
        if set(self.baselines) not in ({*ops.SOURCES}, *({name} for name in ops.COLUMNS)):
            raise TinysecError(f"Baselines are for one column, or for {', '.join(ops.SOURCES)}.")
        for baseline in self.baselines.values():
            _require("level", baseline.level_db, -_FULL_RANGE_DB, _FULL_RANGE_DB)
            _require("meter noise in dB", baseline.noise_db, 0.01, 20)
            _require("correlation", baseline.correlation, 0, MAX_CORRELATION)
            _require("number of samples", baseline.samples, 1, math.inf, whole=True)

    @classmethod
    def calibrate(
        cls,
        rows: Array,
        false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
        drift_db: float = DEFAULT_DRIFT_DB,
    ) -> Robust:
        _require("drift", drift_db, 0, 20)
        return cls(measure_baselines(rows, drift_db), false_alarm_rate, drift_db)

    @property
    def calibrated(self) -> tuple[str, ...]:
        return tuple(name for name in ops.COLUMNS if name in self.baselines)

    def graph(self) -> Graph:
        watches = tuple(self._watch(source) for source in ops.SOURCES if source in self.baselines)
        return Graph((ops.Decibels(ops.TRACKER_BITS), ops.LevelTracker(watches)))

    def _watch(self, source: ops.Source) -> ops.Watch:
        baseline, one_db = self.baselines[source], 1 << ops.TRACKER_BITS
        r = baseline.correlation
        # A short recording gives the level and the noise only roughly: allow for both.
        noise = baseline.noise_db * (1 + 1 / math.sqrt(2 * baseline.samples)) * one_db
        level_error = noise * math.sqrt(variance_inflation(r, baseline.samples) / baseline.samples)
        if source == "both":
            level_error = max(level_error, _KNEE_ERROR_DB * one_db)
        highest_clean = max(self.drift_db * one_db, _LEAST_DRIFT * noise) + level_error

        # A level's log-likelihood ratio is height * (z - height / 2), for z in deviations.
        gains = [lv.height / noise / variance_inflation(r, lv.span) for lv in _LEVELS]
        one_nat = _STEEPEST_SLOPE / max(gains)
        slopes = [max(1, round(gain * one_nat)) for gain in gains]
        midpoints = [highest_clean + level.height / 2 * noise for level in _LEVELS]
        entry_cost = NormalDist().inv_cdf(self.false_alarm_rate) ** 2 / 2 * one_nat
        return ops.Watch(
            source=source,
            level=round(baseline.level_db * one_db),
            max_rise=round(self.drift_db * one_db),
            slopes=tuple(slopes),
            offsets=tuple(round(s * m) for s, m in zip(slopes, midpoints, strict=True)),
            entry_cost=round(entry_cost),
            exit_cost=round(entry_cost * _EXIT_SHARE),
        )


type Detector = Paper | Robust


def watch(detector: Detector, chunks: Iterable[Array]) -> Iterator[Array]:
    """The alarms for each chunk of one stream of (RSS, SJNR) rows."""
    graph = detector.graph()
    decibels, rule = graph.one(ops.Decibels), graph.one(ops.Streaming)
    state = rule.start()
    for rows in chunks:
        yield rule.advance(state, decibels.evaluate(rows)).index
