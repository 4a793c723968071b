"""Floating-point ops from IQ samples to a spectrogram patch, and from a patch to its summaries.

A row of IQ is I0, Q0, I1, Q1, ... in int16 counts. A patch is ROWS frequencies by COLUMNS times,
row-major, in dB against full scale. Side features follow the samples, or the patch, in each row.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy import fft

from tinysec.ir.graph import Array, Op, SignalOp
from tinysec.ir.types import Format

FFT_SIZE = 256
HOP = FFT_SIZE // 2
POOL = 4
ROWS = FFT_SIZE // POOL
COLUMNS = 64
PATCH_SIZE = ROWS * COLUMNS
PATCH_SAMPLES = HOP * (COLUMNS + 1)
PATCH_VALUES = 2 * PATCH_SAMPLES
SAMPLE_RATE = 64_000  # of the command uplink; the arithmetic does not depend on it
FULL_SCALE = 32768
FLOOR_DB = -120  # the rounding noise of int16 samples, in one bin
CEILING_DB = 8 - 1 / 64  # the top of 13 bits; int16 samples reach 3 dB
AVERAGE_LIMIT = 2.0**100  # beyond it, a value would overflow a running average
BATCH = 8  # patches at a time, which keeps the temporaries in the cache


def hann() -> Array:
    return np.asarray(np.sin(np.pi * np.arange(FFT_SIZE) / FFT_SIZE) ** 2)


def frames(samples: Array) -> Array:
    """[patches, PATCH_SAMPLES] to a view of [patches, COLUMNS, FFT_SIZE]."""
    return sliding_window_view(samples, FFT_SIZE, axis=1)[:, ::HOP]


def as_patches(x: Array) -> Array:
    return x[:, :PATCH_SIZE].reshape(len(x), ROWS, COLUMNS)


def _decibels(x: Array) -> Array:
    return np.asarray(np.clip(as_patches(x), FLOOR_DB, CEILING_DB))


@dataclass(frozen=True, eq=False)
class Stft(SignalOp):
    """IQ to a patch. The last ``side`` columns pass through."""

    side: int = 0

    formats = Format.IQ, Format.FLOAT

    def widths(self, given: int) -> tuple[int, int]:
        return PATCH_VALUES + self.side, PATCH_SIZE + self.side

    def evaluate(self, x: Array) -> Array:
        window = hann() / (hann().sum() * FULL_SCALE)
        result = np.empty((len(x), PATCH_SIZE + self.side))
        result[:, PATCH_SIZE:] = x[:, PATCH_VALUES:]
        for start in range(0, len(x), BATCH):
            values = np.ascontiguousarray(x[start : start + BATCH, :PATCH_VALUES], np.float64)
            bins = fft.fft(frames(values.view(np.complex128)) * window, overwrite_x=True)
            parts = bins.view(np.float64).reshape(-1, COLUMNS, ROWS, 2 * POOL)
            power = fft.fftshift(np.einsum("ptfk,ptfk->pft", parts, parts), axes=1) / POOL
            decibels = 10 * np.log10(np.maximum(power, 10 ** (FLOOR_DB / 10)))
            result[start : start + BATCH, :PATCH_SIZE] = decibels.reshape(-1, PATCH_SIZE)
        return result


@dataclass(frozen=True, eq=False)
class RankedRows(Op):
    """The median row level, then row levels above it, then row swings, each sorted and sampled.

    A row's level is its mean over time, and its swing is its maximum less its level.
    """

    ranks: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return ["floor", *(f"{kind}_rank{r}" for kind in ("level", "swing") for r in self.ranks)]

    def evaluate(self, x: Array) -> Array:
        patches = _decibels(x)
        return self.from_rows(patches.mean(axis=2), patches.max(axis=2))

    def from_rows(self, level: Array, peak: Array) -> Array:
        swing, level, ranks = np.sort(peak - level), np.sort(level), list(self.ranks)
        floor = level[:, ROWS // 2, None]
        return np.hstack([floor, level[:, ranks] - floor, swing[:, ranks]])


@dataclass(frozen=True, eq=False)
class BandHistory(Op):
    """How the mean or the maximum of some rows moves in time.

    Gives its level; at each scale (columns to a window), the highest and lowest window against
    that level and the mean step between windows; then each window of ``profile`` columns.
    """

    rows: tuple[int, ...]
    pooling: Literal["mean", "max"]
    scales: tuple[int, ...]
    profile: int  # 0 for none

    @property
    def names(self) -> list[str]:
        return [
            "level",
            *(f"{kind}{scale}" for scale in self.scales for kind in ("high", "low", "step")),
            *(f"at{t}" for t in (range(0, COLUMNS, self.profile) if self.profile else ())),
        ]

    def evaluate(self, x: Array) -> Array:
        band = _decibels(x)[:, list(self.rows)]
        history = band.mean(axis=1) if self.pooling == "mean" else band.max(axis=1)
        level = history.mean(axis=1, keepdims=True)

        def windows(scale: int) -> Array:
            return np.asarray((history - level).reshape(-1, COLUMNS // scale, scale).mean(axis=2))

        columns = [level]
        for means in map(windows, self.scales):
            columns += [means.max(axis=1), means.min(axis=1), abs(np.diff(means)).mean(axis=1)]
        return np.column_stack(columns + ([windows(self.profile)] if self.profile else []))


@dataclass(frozen=True, eq=False)
class Summaries(SignalOp):
    """Summaries of a patch, and then the side features."""

    parts: tuple[RankedRows | BandHistory, ...]

    def widths(self, given: int) -> tuple[int, int]:
        return given, given - PATCH_SIZE + sum(len(part.names) for part in self.parts)

    def evaluate(self, x: Array) -> Array:
        return np.hstack([*(part.evaluate(x) for part in self.parts), x[:, PATCH_SIZE:]])


class FeatureStage(SignalOp):
    """Maps the features of consecutive patches to new ones. On float32, it gives the C's bits."""

    stateful = True

    def resume(self, x: Array, state: Any) -> tuple[Array, Any]:
        raise NotImplementedError

    def evaluate(self, x: Array) -> Array:
        return self.resume(x, None)[0]


@dataclass(frozen=True, eq=False)
class RunningAverages(FeatureStage):
    """Appends, for each scale, ``average += (x - average) / scale`` of ``columns``.

    Averages start afresh from the first row, and from each row whose column ``restart`` is
    positive. A value that is NaN or absurdly large leaves an average as it is, or starts it at 0.
    """

    columns: tuple[int, ...]
    scales: tuple[int, ...]
    restart: int | None

    def widths(self, given: int) -> tuple[int, int]:
        return given, given + len(self.scales) * len(self.columns)

    def resume(self, x: Array, state: Array | None) -> tuple[Array, Array | None]:
        values = x[:, list(self.columns)]
        usable = abs(values) < AVERAGE_LIMIT
        values = np.where(usable, values, 0)
        scales = np.array(self.scales, x.dtype)[:, None]
        averages = np.empty((len(x), len(self.scales), len(self.columns)), x.dtype)
        for i, value in enumerate(values):
            if state is None or (self.restart is not None and x[i, self.restart] > 0):
                state = value
            state = averages[i] = state + (value - state) * usable[i] / scales
        return np.hstack([x, averages.reshape(len(x), len(scales) * len(self.columns))]), state


def counts(values: Array) -> Array:
    """Samples as the C takes them."""
    if values.dtype == np.int16:
        return values
    return np.asarray(
        np.clip(np.rint(np.nan_to_num(values)), -FULL_SCALE, FULL_SCALE - 1), np.int16
    )


def example_rows(count: int, side: int = 0) -> Array:
    """Seeded rows of noise and a tone, at levels that differ from row to row."""
    random = np.random.default_rng(0)
    tone, noise = 10 ** random.uniform([1, 0.5], [4.2, 3.3], (count, 1, 2)).transpose(2, 0, 1)
    turns = random.uniform(-0.5, 0.5, (count, 1)) * np.arange(PATCH_SAMPLES)
    values = (tone * np.exp(2j * np.pi * turns)).view(np.float64)
    values += noise * random.standard_normal(values.shape)
    return np.hstack([counts(values), np.zeros((count, side), np.float32)])
