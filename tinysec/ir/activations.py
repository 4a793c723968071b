"""Integer ops on 64-bit sums: the next layer's inputs, or the answer."""

from dataclasses import dataclass

import numpy as np

from tinysec.ir.decide import Argmax, Vote, class_pairs, with_baseline
from tinysec.ir.fixed import bit_length, magnitude_bits, shift_capped, shift_right
from tinysec.ir.graph import INVALID, Answers, Array, Graph, Op
from tinysec.ir.inputs import Block
from tinysec.ir.types import Format

POWER_BITS = 30


@dataclass(frozen=True, eq=False)
class Narrow(Op):
    """Sums to ``bits``-wide activations. A row that would overflow raises its exponent."""

    shift: int
    bits: int
    relu: bool

    @property
    def formats(self) -> tuple[Format, Format]:
        return Format.SUMS, Format.of_bits(self.bits)

    def evaluate(self, x: Block) -> Block:
        sums = np.maximum(x.values, 0) if self.relu else x.values
        needed = np.maximum(magnitude_bits(sums) - (self.bits - 1), 0)
        shift = np.maximum(needed, self.shift - x.exponent)
        values = shift_right(sums, shift[:, None])
        return x._replace(values=values, exponent=x.exponent + shift - self.shift)


@dataclass(frozen=True, eq=False)
class Lookup(Op):
    """A piecewise polynomial of ``sum >> shift``, flat beyond its table.

    An odd function mirrors negative sums; any other reads them as zero.
    """

    table: Array  # [segments, coefficients], lowest power first
    fraction_bits: int
    shift: int
    bits: int
    odd: bool

    @property
    def formats(self) -> tuple[Format, Format]:
        return Format.SUMS, Format.of_bits(self.bits)

    def evaluate(self, x: Block) -> Block:
        magnitude = np.abs(x.values) if self.odd else np.maximum(x.values, 0)
        end = (len(self.table) << self.fraction_bits) - 1
        position = shift_capped(magnitude, (self.shift - x.exponent)[:, None], end)
        half = 1 << (self.fraction_bits - 1)
        segment, fraction = position >> self.fraction_bits, position & 2 * half - 1
        highest, *lower = self.table.T[::-1].astype(np.int64)
        values = highest.take(segment)
        for coefficients in lower:
            values = coefficients.take(segment) + ((values * fraction + half) >> self.fraction_bits)
        values = np.where(x.values < 0, -values, values) if self.odd else values
        return x._replace(values=values, exponent=np.zeros_like(x.exponent))


@dataclass(frozen=True, eq=False)
class Raise(Op):
    """Sums to a power, after scaling each row to ``POWER_BITS``. The exponent may be negative."""

    degree: int

    formats = Format.SUMS, Format.SUMS

    def evaluate(self, x: Block) -> Block:
        length = magnitude_bits(x.values)
        power = base = shift_right(x.values, (length - POWER_BITS)[:, None])
        for _ in range(self.degree - 1):
            power = (power * base) >> POWER_BITS
        return x._replace(values=power, exponent=self.degree * (length + x.exponent) - POWER_BITS)


@dataclass(frozen=True, eq=False)
class Clamp(Op):
    low: Array
    high: Array

    formats = Format.SUMS, Format.SUMS

    def evaluate(self, x: Block) -> Block:
        low, high = (
            np.where(
                np.abs(bound) == np.iinfo(np.int64).max,
                bound,
                shift_right(bound, x.exponent[:, None]),
            )
            for bound in (self.low, self.high)
        )
        return x._replace(values=np.clip(x.values, low, high))


@dataclass(frozen=True, eq=False)
class Decide(Op):
    rule: Argmax | Vote
    scale: float  # what one unit of a score is worth in the float model

    formats = Format.SUMS, Format.CLASS

    def evaluate(self, x: Block) -> Answers:
        index, scores = self.rule.evaluate(x.values)
        return Answers(np.where(x.valid, index, INVALID), scores)

    def lead(self, answers: Answers) -> Array:
        """The least by which the winner beats a rival; negative if it lost a pair."""
        winner, scores = answers.index[:, None], answers.scores
        if isinstance(self.rule, Vote):
            first, second = class_pairs(self.rule.classes)
            leads = np.where(first == winner, scores, -scores)
            rivals = (first == winner) | (second == winner)
        else:
            scores = with_baseline(scores) if self.rule.baseline else scores
            leads = scores.max(axis=1, keepdims=True) - scores
            rivals = np.arange(scores.shape[1]) != winner
        return np.asarray(leads.min(axis=1, where=rivals, initial=np.iinfo(np.int64).max))


@dataclass(frozen=True, eq=False)
class Refine(Op):
    """Reruns the layers with their residual weights for a row out of range or a close call."""

    layers: Graph
    decide: Decide
    lead: int  # a call is close below this

    @property
    def formats(self) -> tuple[Format, Format]:
        return self.layers.formats[0], Format.CLASS

    def widths(self, given: int) -> tuple[int, int]:
        return self.layers.widths(given)

    def evaluate(self, x: Block) -> Answers:
        answers = self.decide.evaluate(self.layers.evaluate(x))
        again = (x.exponent > 0) | (self.decide.lead(answers) < self.lead)
        chosen = Block(x.values[again], x.exponent[again], x.valid[again], fine=True)
        answers.index[again], answers.scores[again] = self.decide.evaluate(
            self.layers.evaluate(chosen)
        )
        return answers


@dataclass(frozen=True, eq=False)
class Project(Op):
    """Sums to float32 features, rounded to nearest, which ``then`` classifies."""

    scale: Array  # the power of two that each sum is worth
    then: Graph

    @property
    def formats(self) -> tuple[Format, Format]:
        return Format.SUMS, self.then.formats[1]

    def widths(self, given: int) -> tuple[int, int]:
        return self.then.widths(len(self.scale))

    def evaluate(self, x: Block) -> Answers:
        index, scores = self.then.evaluate(self.features(x))
        return Answers(np.where(x.valid, index, INVALID), scores)

    def features(self, x: Block) -> Array:
        magnitude = np.abs(x.values)
        length = bit_length(magnitude)
        mantissa = (shift_right(magnitude, length - 25) + 1) >> 1
        field = length + self.scale + x.exponent[:, None] + 125
        bits = np.minimum((field << 23) + mantissa, 0x7F7FFFFF)
        bits = np.where((magnitude == 0) | (field < 0), 0, bits | (x.values < 0) << 31)
        return bits.astype(np.uint32).view(np.float32)
