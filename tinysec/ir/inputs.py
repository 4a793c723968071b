"""Float features to integers with one shared exponent."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.ir.fixed import largest
from tinysec.ir.graph import Array, Op
from tinysec.ir.types import Format

# Powers of two that keep every step and offset a normal float32.
MIN_STEP, MAX_STEP = -100, 76
MAX_OFFSET = 2**37  # in steps; below 32 bits, the addend of a larger one cannot be a float32
OFFSET_BITS = 4  # ScaleToFit's offsets are multiples of 2**(bits - this) steps, where they can be
_ROUNDER = 1.5 * 2**23 + 2**15


class Block(NamedTuple):
    """Each row stands for ``values * 2**exponent``. The exponent is 0 on ordinary rows."""

    values: Array  # int64 [rows, columns]
    exponent: Array  # int64 [rows]
    valid: Array  # bool [rows]
    fine: bool = False  # whether dense layers add their residual weights

    def real(self, scale: Array | float) -> Array:
        """``scale`` is what one unit of each value is worth."""
        return np.asarray(np.ldexp(self.values * scale, self.exponent[:, None].clip(-2000, 2000)))


@dataclass(frozen=True, eq=False)
class Gather(Op):
    """Reads the features that are used, and applies each one's rules. All values are float32.

    NaN becomes ``nan_fill`` and ``sentinel`` becomes ``sentinel_fill``; NaN there means no rule.
    Other finite values are clipped.
    """

    columns: Array
    nan_fill: Array
    sentinel: Array
    sentinel_fill: Array
    low: Array
    high: Array

    def widths(self, given: int) -> tuple[int, int]:
        return given, len(self.columns)

    def evaluate(self, x: Array) -> Array:
        x = x[:, self.columns]
        if not self.has_rules:
            return x
        ruled = np.where(np.isinf(x), x, np.clip(x, self.low, self.high))
        ruled = np.where(x == self.sentinel, self.sentinel_fill, ruled)
        return np.where(np.isnan(x), self.nan_fill, ruled)

    @property
    def has_rules(self) -> bool:
        return self.changes_numbers or bool(np.isfinite(self.nan_fill).any())

    @property
    def changes_numbers(self) -> bool:
        """Whether there is a rule for any value but NaN."""
        return bool(np.isfinite([self.sentinel, self.low, self.high]).any())

    def take(self, kept: Array) -> Gather:
        return Gather(**{name: values[kept] for name, values in self.items()})


@dataclass(frozen=True, eq=False)
class Quantize(Op):
    """``(x - offset) / 2**(step + exponent)``, with the least exponent at which a row fits."""

    offset: Array  # float32
    step: Array
    bits: int

    @property
    def formats(self) -> tuple[Format, Format]:
        return Format.FLOAT, Format.of_bits(self.bits)

    def widths(self, given: int) -> tuple[int, int]:
        return len(self.step), len(self.step)

    @property
    def rounder(self) -> Array:
        """Floats whose last place is one step, and whose low 16 bits are 0x8000."""
        return np.ldexp(np.float32(_ROUNDER), self.step)

    @property
    def addend(self) -> Array:
        """One float addition of this takes off the offset, scales and rounds."""
        return np.asarray(self.rounder - self.offset)

    def evaluate(self, x: Array) -> Block:
        valid = np.asarray(np.isfinite(x).all(axis=1))
        x = np.where(valid[:, None], x, self.offset)
        limit = largest(self.bits)
        if self.bits == 32:
            scaled = np.ldexp(x - self.offset, -self.step)
            fits = (np.abs(scaled) < 2.0**31).all(axis=1)
            values = np.where(fits[:, None], scaled, 0).astype(np.int64)
        else:
            values = (x + self.addend).view(np.int32).astype(np.int64) - self.rounder.view(np.int32)
            fits = ((values >= -limit - 1) & (values <= limit)).all(axis=1)
        outliers = (x[~fits] - self.offset).astype(np.float64)
        exponent = np.zeros(len(x), np.int64)
        longest = np.frexp(np.ldexp(np.abs(outliers), -self.step).max(axis=1))[1]
        exponent[~fits] = np.maximum(longest - (self.bits - 1), 0)
        step = self.step + exponent[~fits, None]
        outliers = np.where(step < 127, np.ldexp(outliers, -step), 0)  # a float32 factor ends there
        values[~fits] = outliers if self.bits == 32 else np.minimum(np.rint(outliers), limit)
        return Block(values, exponent, valid)


@dataclass(frozen=True, eq=False)
class ScaleToFit(Quantize):
    """Rounds towards zero, so that one short loop serves ordinary rows and all others alike."""

    def evaluate(self, x: Array) -> Block:
        valid = np.asarray(np.isfinite(x).all(axis=1))
        centred = np.where(valid[:, None], x, self.offset) - self.offset
        steps = np.ldexp(centred.astype(np.float64), -self.step)
        longest = np.frexp(np.abs(steps).max(axis=1))[1].astype(np.int64)
        exponent = np.maximum(longest - (self.bits - 1), 0)
        return Block(np.ldexp(steps, -exponent[:, None]).astype(np.int64), exponent, valid)
