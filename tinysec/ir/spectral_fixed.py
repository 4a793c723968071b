"""The spectrogram and its summaries in integers, bit for bit as the C computes them.

The FFT has four radix-4 passes in place, on 32-bit words that hold the whole range of the samples
and eight bits below it. So nothing is rescaled at run time, and a jammer costs no precision.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from tinysec.ir import spectral
from tinysec.ir.graph import Array, SignalOp
from tinysec.ir.spectral import (
    COLUMNS,
    FFT_SIZE,
    FLOOR_DB,
    PATCH_SIZE,
    PATCH_VALUES,
    POOL,
    ROWS,
    BandHistory,
    RankedRows,
)
from tinysec.ir.types import Format

# A cell of the patch counts steps above FLOOR_DB. Thirteen bits let eight cells add up in 16.
STEP_BITS = 6
STEPS_PER_DB = 1 << STEP_BITS
CELL_BITS = 13
RAISED_DB = 2 ** (23 - STEP_BITS) - FLOOR_DB  # takes the floor to floats that are one step apart
LEVEL_BITS = 3  # a row's level keeps this many more

FRACTION_BITS = 8
UNIT_TWIDDLE = 1 << 30  # a product keeps its high word, so it loses two bits
MANTISSA_BITS = 8
LOG_BITS = 5  # below a step, until the logarithm is rounded
OCTAVE = round(10 * np.log10(2) * STEPS_PER_DB * 2**LOG_BITS)
_BATCH = 2


@cache
def window() -> Array:
    """Hann, raised ahead of time by the two bits that each later twiddle takes off a sample."""
    n = np.arange(FFT_SIZE)
    twiddled = sum((n >> shift) % 4 != 0 for shift in (0, 2, 4))
    return np.asarray(
        np.rint(np.ldexp(spectral.hann(), 16 + FRACTION_BITS + 2 * twiddled)), np.int32
    )


@cache
def twiddles(blocks: int) -> Array:
    """[blocks, 3, 2]: the cosine and sine for inputs 1 to 3 of the butterflies in each block."""
    frequency = np.zeros(1, int)
    while len(frequency) < blocks:  # each pass appends a digit to the position, in reverse
        frequency = (frequency[:, None] + len(frequency) * np.arange(4)).ravel()
    angle = 2 * np.pi * np.outer(frequency, [1, 2, 3]) / (4 * blocks)
    return np.asarray(np.rint(UNIT_TWIDDLE * np.dstack([np.cos(angle), np.sin(angle)])), np.int32)


def row_of(position: Array) -> Array:
    """The patch row that pools the bins at ``position``, and at every ROWS positions after it."""
    return np.asarray((position % 4 * 16 + (position & 12) + position // 16) ^ (ROWS // 2))


@cache
def log_table() -> Array:
    """The cell, times 2**LOG_BITS, of a 32-bit power by the bits after its leading one."""
    mantissa = 1 + (np.arange(2**MANTISSA_BITS) + 0.5) / 2**MANTISSA_BITS
    full_scale = POOL * (spectral.FULL_SCALE * spectral.hann().sum() * 2**FRACTION_BITS) ** 2
    cell = (10 * np.log10(mantissa * 2**31 / full_scale) - FLOOR_DB) * STEPS_PER_DB
    return np.asarray(np.rint((cell + 0.5) * 2**LOG_BITS), np.uint16)


def _high(x: Array, factor: Array, bits: int = 32) -> Array:
    product = x * factor.astype(np.int64)
    product >>= bits
    return product.astype(np.int32)


def _rotated(x: Array, twiddle: Array) -> Array:
    cosine, sine = twiddle.T[..., None, None]
    turned = _high(x, cosine)
    turned[0] += _high(x[1], sine)
    turned[1] += _high(x[0], -sine)
    return turned


def _butterflies(a: Array, b: Array, c: Array, d: Array) -> Array:
    """Each input is [real and imaginary, blocks, positions, frames]; each block splits in four."""
    even, odd, outer, inner = a + c, a - c, b + d, b - d
    result = np.empty((*a.shape[:2], 4, *a.shape[2:]), np.int32)
    np.add(even, outer, out=result[:, :, 0])
    np.subtract(even, outer, out=result[:, :, 2])
    for part, (plus, minus) in enumerate([(1, 3), (3, 1)]):
        np.add(odd[part], inner[1 - part], out=result[part, :, plus])
        np.subtract(odd[part], inner[1 - part], out=result[part, :, minus])
    return result


def cells_of_frames(frames: Array) -> Array:
    """int16 [I and Q, FFT_SIZE, frames] to cells [ROWS, frames]."""
    x = _high(frames, window()[:, None], 16)
    for blocks in (1, 4, 16, 64):
        a, *rest = np.moveaxis(x.reshape(2, blocks, 4, -1, x.shape[-1]), 2, 0)
        if blocks > 1:
            rest = [_rotated(part, twiddles(blocks)[:, i]) for i, part in enumerate(rest)]
        x = _butterflies(a, *rest)
    bins = x.reshape(2 * POOL, ROWS, -1).astype(np.int64)
    power = np.einsum("krt,krt->rt", bins, bins)
    # Dropping the low bits first makes the conversion exact; they matter only below the floor.
    fraction, length = np.frexp(power >> 11)
    mantissa = (fraction * 2 ** (MANTISSA_BITS + 1)).astype(np.intp) % 2**MANTISSA_BITS
    cells = np.empty(power.shape, np.int32)
    scaled = log_table()[mantissa] + (length + 11 - 32) * OCTAVE
    cells[row_of(np.arange(ROWS))] = np.maximum(scaled >> LOG_BITS, 0)
    return cells


def cells_of(decibels: Array) -> Array:
    """Values in dB as cells. Those out of range saturate."""
    steps = np.rint(np.clip(np.nan_to_num(decibels), FLOOR_DB, spectral.CEILING_DB) * STEPS_PER_DB)
    return np.asarray(steps - FLOOR_DB * STEPS_PER_DB, np.int32)


@dataclass(frozen=True, eq=False)
class FixedStft(SignalOp):
    """As ``Stft``. The cells are given in dB, which float32 holds exactly."""

    side: int

    formats = Format.IQ, Format.FLOAT

    def widths(self, given: int) -> tuple[int, int]:
        return PATCH_VALUES + self.side, PATCH_SIZE + self.side

    def evaluate(self, x: Array) -> Array:
        result = np.empty((len(x), PATCH_SIZE + self.side), np.float32)
        result[:, PATCH_SIZE:] = x[:, PATCH_VALUES:]
        for start in range(0, len(x), _BATCH):
            samples = spectral.counts(x[start : start + _BATCH, :PATCH_VALUES])
            parts = [spectral.frames(samples[:, part::2]).transpose(2, 0, 1) for part in (0, 1)]
            cells = cells_of_frames(np.array(parts, order="C").reshape(2, FFT_SIZE, -1))
            patches = cells.reshape(ROWS, -1, COLUMNS).swapaxes(0, 1).reshape(-1, PATCH_SIZE)
            result[start : start + _BATCH, :PATCH_SIZE] = patches / STEPS_PER_DB + FLOOR_DB
        return result


@dataclass(frozen=True, eq=False)
class RaisedCells(SignalOp):
    """Adds RAISED_DB to a patch. The bits of each float are then a constant plus the cell."""

    def evaluate(self, x: Array) -> Array:
        return np.hstack([x[:, :PATCH_SIZE] + RAISED_DB, x[:, PATCH_SIZE:]])


def band_depth(band: BandHistory) -> int:
    """How many cells add up to one value of the band's history."""
    return len(band.rows) if band.pooling == "mean" else 1


def floor_total(band: BandHistory) -> int:
    """FLOOR_DB, in the counts of a band's whole history."""
    return FLOOR_DB * STEPS_PER_DB * COLUMNS * band_depth(band)


def level_unit(band: BandHistory) -> np.float32:
    return np.float32(1 / (STEPS_PER_DB * COLUMNS * band_depth(band)))


def step_unit(band: BandHistory, scale: int) -> np.float32:
    return np.float32(1 / (STEPS_PER_DB * (COLUMNS - scale) * band_depth(band)))


def _ranked(part: RankedRows, cells: Array) -> Array:
    level = cells.sum(axis=2) // (COLUMNS >> LEVEL_BITS)
    features = part.from_rows(level, cells.max(axis=2) << LEVEL_BITS) / (STEPS_PER_DB << LEVEL_BITS)
    features[:, 0] += FLOOR_DB
    return features


def _history(band: BandHistory, cells: Array) -> Array:
    rows = cells[:, list(band.rows)]
    history = rows.sum(axis=1) if band.pooling == "mean" else rows.max(axis=1)
    total = history.sum(axis=1, keepdims=True)

    def windows(scale: int) -> Array:
        return np.asarray(history.reshape(-1, COLUMNS // scale, scale).sum(axis=2))

    def against_level(sums: Array, scale: int) -> Array:
        return np.asarray((sums * (COLUMNS // scale) - total).astype(np.float32) * level_unit(band))

    columns = [(total + floor_total(band)).astype(np.float32) * level_unit(band)]
    for scale in band.scales:
        sums = windows(scale)
        columns += [
            against_level(np.column_stack([sums.max(axis=1), sums.min(axis=1)]), scale),
            abs(np.diff(sums)).sum(axis=1).astype(np.float32) * step_unit(band, scale),
        ]
    if band.profile:
        columns.append(against_level(windows(band.profile), band.profile))
    return np.column_stack(columns)


@dataclass(frozen=True, eq=False)
class FixedSummaries(SignalOp):
    """As ``Summaries``, on cells. A patch with NaN or infinity in it has NaN for summaries."""

    parts: tuple[RankedRows | BandHistory, ...]

    def widths(self, given: int) -> tuple[int, int]:
        return given, given - PATCH_SIZE + sum(len(part.names) for part in self.parts)

    def evaluate(self, x: Array) -> Array:
        cells = cells_of(spectral.as_patches(x))
        found = np.hstack(
            [
                _ranked(part, cells) if isinstance(part, RankedRows) else _history(part, cells)
                for part in self.parts
            ]
        )
        found[~np.isfinite(x[:, :PATCH_SIZE]).all(axis=1)] = np.nan
        return np.hstack([found, x[:, PATCH_SIZE:]], dtype=np.float32)
