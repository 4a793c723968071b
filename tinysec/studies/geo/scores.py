"""How well alarms match the truth, and what the compiled code costs."""

import shutil
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from tinysec.bench import BenchResult, run_bench
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.run.toolchain import TOOLS


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True)
class Confusion:
    tn: int
    fp: int
    fn: int
    tp: int

    @classmethod
    def of(cls, jammed: Array, alarms: Array) -> Confusion:
        return cls(*np.bincount(2 * jammed + alarms, minlength=4).tolist())

    @property
    def clean(self) -> Confusion:
        """The same counts, with "clean" as the positive class."""
        return Confusion(self.tp, self.fn, self.fp, self.tn)

    @property
    def samples(self) -> int:
        return self.tn + self.fp + self.fn + self.tp

    @property
    def accuracy(self) -> float:
        return (self.tn + self.tp) / self.samples

    @property
    def precision(self) -> float | None:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float | None:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def f1(self) -> float | None:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def false_alarm_rate(self) -> float | None:
        return _ratio(self.fp, self.fp + self.tn)

    def to_json(self) -> dict[str, Any]:
        rates = ("accuracy", "precision", "recall", "f1", "false_alarm_rate")
        return vars(self) | {name: getattr(self, name) for name in rates}


@dataclass(frozen=True)
class StreamScores:
    """One method over several streams. A delay is the mean number of wrong samples after the
    jammer starts or stops; a spell that is missed altogether counts with its whole length."""

    each: tuple[Confusion, ...]
    detection_delay: float | None
    release_delay: float | None

    @classmethod
    def of(cls, runs: Iterable[tuple[Array, Array]]) -> StreamScores:
        """Takes (jammed, alarms) for each stream."""
        each = []
        delays: dict[int, list[int]] = {0: [], 1: []}
        for jammed, alarms in runs:
            each.append(Confusion.of(jammed, alarms))
            starts = np.flatnonzero(np.diff(jammed)) + 1
            right = np.append(np.flatnonzero(alarms == jammed), len(jammed))
            ends = np.append(starts, len(jammed))[1:]
            waits = np.minimum(right[np.searchsorted(right, starts)], ends) - starts
            for state, found in delays.items():
                found += waits[jammed[starts] == state].tolist()
        return cls(tuple(each), *(_ratio(sum(delays[s]), len(delays[s])) for s in (1, 0)))

    @property
    def total(self) -> Confusion:
        return Confusion(*map(sum, zip(*map(astuple, self.each), strict=True)))

    def values(self, rate: str) -> list[float]:
        """A rate for each stream that defines it."""
        return [value for part in self.each if (value := getattr(part, rate)) is not None]

    def to_json(self) -> dict[str, Any]:
        return self.total.to_json() | {
            "streams": len(self.each),
            "worst_accuracy": min(self.values("accuracy")),
            "detection_delay": self.detection_delay,
            "release_delay": self.release_delay,
        }


def cost(bundle: Bundle, rows: Array, compare: bool = False) -> BenchResult | None:
    """Check the C against the reference on the emulator, and time it. None without the tools."""
    if not all(map(shutil.which, TOOLS)):
        return None
    timed_rows = None if bundle.model.stateful else 100
    return run_bench(bundle, rows.astype(np.float32), compare=compare, timed_rows=timed_rows)
