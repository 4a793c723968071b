"""The constants and the error bound of a float shortcut, which decides a model with one score.

The weights are so large that a product overflows before its feature can raise the row's exponent
much, and an infinity or a NaN stays in the sum. So a finite sum lies within a known margin of the
integer score, and one beyond that margin has the same sign.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.ir import Array, Graph
from tinysec.ir.activations import Decide
from tinysec.ir.dense import Dense
from tinysec.ir.fixed import largest
from tinysec.ir.inputs import Gather, Quantize

GROUP = 32  # products are added in groups of this many, which keeps their sums small
UNROLLED = 2 * 128 - 1  # more features than this share a loop, and so all take the same steps
CHAINED_UNROLLED = 24  # the same for a chained sum
CHAINED_SHARE = 0.25  # of each running sum of a loop, so that their total does not overflow
_PENDING = 3  # partial sums, so that a pipelined adder is kept busy
_OVERFLOW = 2.0**128
_ROUNDING = 2.0**-24  # of a float32, as a share of the largest
_EXPONENTS = 17  # few enough that no step, and no feature within them, leaves float32
_HEADROOM = 1.2  # new rows reach further than so few samples
_DRIFTING, _DRIFT = 0.03, 2  # and this share of them is taken to reach so much further still
_OFFSET_SIZES = (4, 1, 0.25)  # in units of what the rest of a row reaches
# Roughly, in cycles: for each feature, and for each row.
_FLOAT_CYCLES, _INTEGER_CYCLES, _FALLBACK_CYCLES = (2, 13), (3.75, 20), (4.25, 45)
_LOOPED_CYCLES = (1.5, 400)  # what the integers add to that in flash, where their code is cold


class Shortcut(NamedTuple):
    """Adds up ``(x - offset) * gain * weights`` in float32. Most offsets are 0, most gains 1."""

    offset: Array
    gain: Array  # 1, or one power of two, for features too small for any weight to overflow
    weights: Array
    bias: float
    margin: float
    chained: bool  # each product goes straight into one of three running sums, with no groups


def find_shortcut(graph: Graph, samples: Array, compact: bool = False) -> Shortcut | None:
    """None, unless the graph has one score and a shortcut saves time on those gathered rows.

    A ``compact`` one is chained if it can be, which takes a quarter of the code.
    """
    if list(map(type, graph.ops)) != [Gather, Quantize, Dense, Decide]:
        return None
    dense = graph.one(Dense)
    if len(dense.bias) > 1 or graph.one(Gather).changes_numbers or not dense.weights.all():
        return None
    columns = graph.one(Gather).columns
    most = UNROLLED if (np.diff(columns) == 1).all() else CHAINED_UNROLLED
    chained = compact and len(columns) <= most
    with np.errstate(all="ignore"):
        return _Score(graph.one(Quantize), dense, chained).quickest(samples)


def add_up[T](terms: Iterable[T], add: Callable[[T, T], T]) -> T:
    """Always adds the two oldest values, so that no addition waits for the one before."""
    waiting: deque[T] = deque()
    for term in terms:
        waiting.append(term)
        if len(waiting) > _PENDING:
            waiting.append(add(waiting.popleft(), waiting.popleft()))
    while len(waiting) > 1:
        waiting.append(add(waiting.popleft(), waiting.popleft()))
    return waiting[0]


def group_share(features: int) -> float:
    """The power of two by which each group's sum is scaled, so that the total cannot overflow."""
    return 2.0 ** -(-(-features // GROUP)).bit_length() if features > GROUP else 1.0


@dataclass(frozen=True)
class _Score:
    """Sizes are in units of the integer score at exponent 0."""

    inputs: Quantize
    dense: Dense
    chained: bool

    @property
    def loops(self) -> bool:
        return len(self.inputs.step) > (CHAINED_UNROLLED if self.chained else UNROLLED)

    @property
    def share(self) -> float:
        count = len(self.inputs.step)
        return CHAINED_SHARE if self.chained and self.loops else group_share(count)

    @property
    def slopes(self) -> Array:
        return np.asarray(np.ldexp(self.dense.weights[0].astype(np.float64), -self.inputs.step))

    def quickest(self, rows: Array) -> Shortcut | None:
        """Of each choice of offsets to subtract and of exponent to allow; None if none pays."""
        count, slopes = rows.shape[1], self.slopes
        offsets = slopes * self.inputs.offset
        centred = np.ascontiguousarray((rows * slopes - offsets).T)
        scores = np.abs(centred.sum(axis=0) + self.dense.bias[0])
        choices = [np.zeros(count, bool), np.ones(count, bool)]
        peaks_of = _chained_peaks if self.chained else _peaks
        if not self.loops:
            usual = np.median(peaks_of(centred, self.dense.bias[0]))
            choices[1:] = [np.abs(offsets) > size * usual for size in _OFFSET_SIZES]
        # 32-bit inputs are converted by plain C.
        size = (count * (1 if self.inputs.bits == 16 else 3), 1)
        least, fallback = np.dot([_INTEGER_CYCLES, _FALLBACK_CYCLES], size)
        if self.chained:
            least, fallback = np.add((least, fallback), np.dot(_LOOPED_CYCLES, size))
        best = None
        for subtracted in {choice.tobytes(): choice for choice in choices}.values():
            cycles = np.dot(_FLOAT_CYCLES, (count, 1)) + subtracted.sum()
            if cycles >= least:
                continue
            left = offsets * ~subtracted
            peaks = _HEADROOM * peaks_of(centred + left[:, None], self.dense.bias[0] - left.sum())
            for exponent in range(_EXPONENTS):
                if (ceiling := self.ceiling(subtracted, exponent)) <= 0:
                    continue  # an offset alone is out of range
                is_close = scores <= self.margin(ceiling, exponent)
                if cycles + is_close.mean() * fallback >= least:
                    break  # the margin only grows
                is_open = (is_close | (peaks >= ceiling)).mean()
                is_open += _DRIFTING * (_DRIFT * peaks >= ceiling).mean()
                expected = cycles + is_open * fallback
                shortcut = self.shortcut(subtracted, exponent) if expected < least else None
                if shortcut and (expected := expected + (shortcut.gain > 1).sum()) < least:
                    least, best = expected, shortcut
        return best

    def ceiling(self, subtracted: Array, exponent: int) -> float:
        """While all products are below this, every feature fits at that exponent, unclipped."""
        inputs = self.inputs
        offsets = np.ldexp(np.abs(inputs.offset.astype(np.float64)), -inputs.step)
        room = largest(inputs.bits) * 2.0**exponent * (1 - 16 * _ROUNDING) - self._slip()
        room -= offsets * ~subtracted * (1 + 16 * _ROUNDING)
        products = np.abs(self.dense.weights[0].astype(np.float64)) * room
        return float(products.min())

    def _slip(self) -> Array:
        """In steps, how far the offset that the addend takes off is from the documented one."""
        inputs = self.inputs
        if inputs.bits == 32:
            return np.zeros(len(inputs.step))
        taken = inputs.rounder.astype(np.float64) - inputs.addend
        return np.asarray(np.ldexp(np.abs(taken - inputs.offset), -inputs.step))

    def margin(self, ceiling: float, exponent: int) -> float:
        """The most by which the integers and the floats can miss the exact score, together."""
        bits, count = self.inputs.bits, len(self.inputs.step)
        # 16 bits are rounded and 32 truncated, after a float subtraction. The bias is truncated.
        steps = (0.5 if bits == 16 else 1) + 2.0**bits * _ROUNDING + self._slip()
        integers = (np.abs(self.dense.weights[0].astype(np.float64)) @ steps + 1) * 2.0**exponent
        # A feature has four roundings, and the total has one for each group and for the bias.
        roundings = 4 * count + (count / GROUP + 3) / self.share
        return float(integers + roundings * _ROUNDING * ceiling)

    def shortcut(self, subtracted: Array, exponent: int) -> Shortcut | None:
        """With the ceiling scaled to where float32 overflows."""
        ceiling = self.ceiling(subtracted, exponent)
        scale = _OVERFLOW / ceiling
        weights = self.slopes * scale
        too_large = np.abs(weights) >= _OVERFLOW * (1 - 2 * _ROUNDING)
        if self.loops:
            too_large[:] = too_large.any()
        gain = np.where(too_large, 2.0 ** (np.frexp(np.abs(weights).max())[1] - 127), 1)
        offset = np.where(subtracted, self.inputs.offset, np.float32(0))
        bias = self.dense.bias[0] - self.slopes @ (self.inputs.offset - offset)
        share = scale * self.share
        ends = np.array([bias * share, self.margin(ceiling, exponent) * share], np.float32)
        # A normal weight has all its bits, and a denormal feature is worth less than a rounding.
        normal = np.abs(weights / gain).min() >= 1 and gain.max() < 2.0**96
        if not (normal and np.isfinite(ends).all()):
            return None
        margin = np.nextafter(ends[1], np.float32(np.inf))
        gain, weights = np.array([gain, weights / gain], np.float32)
        return Shortcut(offset, gain, weights, float(ends[0]), float(margin), self.chained)


def _chained_peaks(terms: Array, bias: float) -> Array:
    """For each column, the largest product or sum on the way to its total."""
    count, rows = terms.shape
    turns = np.pad(terms, ((_PENDING, -count % _PENDING), (0, 0))).reshape(-1, _PENDING, rows)
    loops = count > CHAINED_UNROLLED
    turns[0, 0] = 0 if loops else bias
    running = turns.cumsum(axis=0)
    totals = running[-1].cumsum(axis=0)
    totals = (totals + bias) * CHAINED_SHARE if loops else totals
    return np.asarray(np.abs(np.vstack([terms, *running, totals])).max(axis=0))


def _peaks(terms: Array, bias: float) -> Array:
    """For each column, the largest product or sum on the way to its total."""
    count, rows = terms.shape
    if count > GROUP:  # all groups side by side
        groups = np.pad(terms, ((0, -count % GROUP), (0, 0))).reshape(-1, GROUP, rows)
        ordered = list(groups.transpose(1, 0, 2))
    else:
        ordered = [np.full((1, rows), float(bias)), *terms[:, None]]
    peaks = np.abs(terms).max(axis=0)

    def add(left: Array, right: Array) -> Array:
        total: Array = left + right
        np.maximum(peaks, np.abs(total).max(axis=0), out=peaks)
        return total

    add_up(ordered, add)
    return np.asarray(peaks)
