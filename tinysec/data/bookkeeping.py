"""Columns that say when or where a row was logged, and measure nothing."""

import re

import numpy as np

from tinysec.data.lines import plain
from tinysec.ir import Array

_FEWEST_ROWS = 10
_MOSTLY = 0.9  # of the steps, since logs have gaps and restarts
_UNIX_SECONDS = (1e9, 2.2e9)  # the years 2001 to 2039
_UNIT = r"( ?[(\[].*| ([mnuμ]?s|sec|seconds|min|h|utc))?"
_STAMP = re.compile(rf"(.* )?(time ?stamp|date ?time|unix ?time){_UNIT}")
_TIME = re.compile(
    r"(((rx|gps|log|host|system|sample|mission|elapsed) ?)?time|t|ts|date|utc|epoch|elapsed|uptime"
    rf"|seconds|millis|micros|ticks?|m?jd){_UNIT}"
)
_COUNTER = re.compile(
    r"(.* )?(id|idx|index|no|nr|number|counter|seq|sequence)|#|n|i|row|line|sample|frame|record"
)


def is_row_counter(name: str, values: Array) -> bool:
    if len(values) < _FEWEST_ROWS or not np.isfinite(values).all() or (values % 1).any():
        return False
    steps, distinct = np.diff(values.astype(float)), np.unique(values)
    counts, unique = np.mean(steps == 1) >= _MOSTLY, len(distinct) == len(values)
    if re.fullmatch(r"(row |record |sample )?(id|idx|index)", plain(name)) and unique:
        return True
    if _COUNTER.fullmatch(plain(name)) and counts and len(distinct) > len(values) / _FEWEST_ROWS:
        return True  # it may restart; a sweep over channels does so far more often
    shuffled = float(distinct[-1]) - float(distinct[0]) == len(values) - 1
    return unique and bool(counts or shuffled)


def is_time_stamp(name: str, values: Array) -> bool:
    """It takes both the name and the values: a duration is a feature, even in a sorted file."""
    name, values = plain(name), values[np.isfinite(values)].astype(float)
    if _STAMP.fullmatch(name):
        return True
    if len(values) < _FEWEST_ROWS or not (steps := np.diff(values)).any():
        return False
    ordered = max(np.mean(steps[steps != 0] > 0), np.mean(steps[steps != 0] < 0)) >= _MOSTLY
    if _TIME.fullmatch(name):
        gaps = np.diff(np.sort(values))
        regular = gaps.all() and np.mean(np.isclose(gaps, np.median(gaps), 0.01)) >= _MOSTLY
        if ordered or regular:
            return True
    low, high = _UNIX_SECONDS
    unix = any(low * k < values.min() and values.max() < high * k for k in (1, 1e3, 1e6, 1e9))
    if re.search(r"time|date|epoch|unix|utc|\b(t|ts|at)\b", name):
        return unix
    return unix and bool(ordered) and not re.search(r"freq|hz|carrier|\bf[c\d]?\b", name)
