"""The streaming detectors. They are defined in integers, so Python and C give the same bits.

A detector's graph is ``Decibels``, then one ``Streaming`` op. Rows are (RSS, SJNR) in time order.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
lazy import numba

from tinysec.ir import detector_loops as loops
from tinysec.ir.graph import Answers, Array, Op, Record
from tinysec.ir.types import Format

COLUMNS = ("rss_dbm", "sjnr_db")
RANGE_BITS = 8  # a reading of 256 dB or more, either way, is a sentinel and not a measurement
TRACKER_BITS = 10  # the fraction bits that ``LevelTracker`` takes
KNEE_ENTRIES = 1024
_INTERPRETED_ROWS = 30_000  # fewer than this, in all, finish before numba has loaded
_rows_run: Counter[Callable[..., None]] = Counter()

type Source = Literal["both", "rss_dbm", "sjnr_db"]
SOURCES: tuple[Source, ...] = ("both", "rss_dbm", "sjnr_db")
SIGNALS = {"both": "interference plus noise", "rss_dbm": "RSS", "sjnr_db": "SJNR"}


@cache
def _compiled(loop: Callable[..., None]) -> Callable[..., None]:
    compiled: Callable[..., None] = numba.njit(cache=True, nogil=True)(loop)
    return compiled


def _fastest(loop: Callable[..., None], rows: int) -> Callable[..., None]:
    _rows_run[loop] += rows
    return loop if _rows_run[loop] < _INTERPRETED_ROWS else _compiled(loop)


@dataclass(frozen=True, eq=False)
class Decibels(Op):
    """Readings to integers, towards zero. NaN and anything out of range become ``MISSING``."""

    fraction_bits: int

    formats = Format.READINGS, Format.FIXED_DB

    def evaluate(self, x: Array) -> Array:
        with np.errstate(over="ignore"):
            rounded = np.asarray(x, np.float32)
            scaled = rounded * np.float32(1 << self.fraction_bits)
        usable = np.abs(rounded) < 1 << RANGE_BITS
        return np.where(usable, scaled, np.float32(loops.MISSING)).astype(np.int32, order="C")


class Streaming(Op):
    """An op with memory. ``evaluate`` runs one whole stream."""

    stateful = True

    formats = Format.FIXED_DB, Format.CLASS

    def widths(self, given: int) -> tuple[int, int]:
        return len(COLUMNS), self.n_scores

    @property
    def n_scores(self) -> int:
        raise NotImplementedError

    def start(self) -> Array:
        """The state before the first sample."""
        raise NotImplementedError

    def _run(self, state: Array, x: Array, alarms: Array, scores: Array) -> None:
        raise NotImplementedError

    def advance(self, state: Array, x: Array) -> Answers:
        """Judge the next samples, and update ``state`` in place."""
        answers = Answers(np.empty(len(x), np.int64), np.empty((len(x), self.n_scores), np.int64))
        self._run(state, x, *answers)
        return answers

    def resume(self, x: Array, state: Array | None) -> tuple[Answers, Array]:
        state = self.start() if state is None else state
        return self.advance(state, x), state

    def evaluate(self, x: Array) -> Answers:
        return self.resume(x, None)[0]


@dataclass(frozen=True, eq=False)
class MovingThreshold(Streaming):
    """The published rule. Its scores are each column's sum, and sum of squares, over the window."""

    window: int
    alpha_squared: int  # with ``loops.ALPHA_BITS`` fraction bits
    beta: int | None

    @property
    def n_scores(self) -> int:
        return 2 * len(COLUMNS)

    def start(self) -> Array:
        return np.zeros((len(COLUMNS), loops.RING + self.window), np.int64)

    def _run(self, state: Array, x: Array, alarms: Array, scores: Array) -> None:
        beta = -loops.MISSING if self.beta is None else self.beta
        _fastest(loops.moving_threshold, len(x))(self.alpha_squared, beta, state, x, alarms, scores)


@dataclass(frozen=True, eq=False)
class Watch(Record):
    """The test on one signal. Jamming at level ``j`` gains ``slopes[j] * excess - offsets[j]``."""

    source: Source
    level: int  # the signal's calibrated value; ``excess`` is measured from it, plus the rise
    max_rise: int
    slopes: tuple[int, ...]
    offsets: tuple[int, ...]
    entry_cost: int
    exit_cost: int


@cache
def knee_table() -> Array:
    """``10 log10(1 + 10^(-|s| / 10))`` in 1/64 dB, for each 1/16 dB of ``s`` from -32 to 32 dB."""
    middles = np.arange(KNEE_ENTRIES) + 0.5 - KNEE_ENTRIES // 2
    magnitude_db = np.abs(middles) / (1 << TRACKER_BITS - loops.KNEE_INDEX_SHIFT)
    knee_db = 10 * np.log10(1 + 10 ** (-magnitude_db / 10))
    return np.asarray(np.rint(knee_db * (1 << TRACKER_BITS - loops.KNEE_VALUE_SHIFT)), np.uint8)


@dataclass(frozen=True, eq=False)
class LevelTracker(Streaming):
    """Follows the likeliest history of a signal that is clean, or jammed at one of a few levels.

    The first watch judges every sample that has its columns; the others stand in for it while one
    column is absent. The scores are each watch's lead for "jammed", then the first one's rise.
    """

    watches: tuple[Watch, ...]

    @property
    def n_scores(self) -> int:
        return len(self.watches) + 1

    def start(self) -> Array:
        state = np.zeros((len(self.watches), loops.FIELDS), np.int64)
        state[:, loops.CLEAN] = [watch.entry_cost for watch in self.watches]
        state[0, loops.GAP] = loops.GRACE
        return state

    def _run(self, state: Array, x: Array, alarms: Array, scores: Array) -> None:
        limits = np.array(
            [
                (SOURCES.index(w.source), w.level, w.max_rise, w.entry_cost, w.exit_cost)
                for w in self.watches
            ]
        )
        lines = np.array([(watch.slopes, watch.offsets) for watch in self.watches])
        knee = knee_table().astype(np.int64)
        _fastest(loops.level_tracker, len(x))(limits, lines, knee, state, x, alarms, scores)


@dataclass(frozen=True, eq=False)
class Bursts(Op):
    """Takes a count, and gives a seeded stream with spells of jamming around a clean link."""

    rss_dbm: float
    sjnr_db: float
    meter_db: float
    columns: tuple[str, ...] = COLUMNS

    def evaluate(self, x: int) -> Array:
        rng = np.random.default_rng(0)
        spell = np.searchsorted(np.cumsum(rng.integers(5, 60, x)), np.arange(x), side="right")
        jammer = spell % 2 * 10 ** rng.uniform(-0.3, 3, x)[spell]
        rise_db = 10 * np.log10([1 + jammer / (1 + 10 ** (self.sjnr_db / 10)), 1 + jammer]).T
        rows = [self.rss_dbm, self.sjnr_db] + rise_db * [1, -1]
        rows += rng.normal(0, self.meter_db, rows.shape)
        return np.where(np.isin(COLUMNS, self.columns), rows, np.nan).astype(np.float32)
