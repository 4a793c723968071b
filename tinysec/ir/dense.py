"""Integer matrix products. Each takes activations and gives 64-bit sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinysec.ir.fixed import dot, largest, shift_capped, shift_right
from tinysec.ir.graph import Array, Op
from tinysec.ir.inputs import Block
from tinysec.ir.types import Format

SUM_LIMIT = 2**61  # no sum may reach this, so that two of them can be added or compared
LANE_GROUP = 8  # narrow weights cover whole groups of this many columns; the rest have 16 bits
SPAN_GROUP = 8
RESIDUAL_SHIFT = 8
_SHORT_PAIRS, _SHORT_FEATURES = 384, 128


def lane_weights(target: Array, weight_bits: int) -> Array:
    """The nearest 16-bit weights that can be stored in ``weight_bits`` (8 or 4) each.

    The kernel multiplies by the two halves of a stored word, shifts it left by ``weight_bits``
    and multiplies again, with no sign extension. A weight is thus its own digit, followed by the
    digits of its neighbours. Choosing the digits from the lowest up keeps each error within half
    a digit.
    """
    uses = 16 // weight_bits
    groups = target.reshape(len(target), -1, uses, 2)  # row, word, shift, half
    lanes = np.empty(groups.shape, np.int16)
    unit, top = 1 << (16 - weight_bits), largest(weight_bits)
    below = np.zeros(groups.shape[:2], np.int32)
    for half in range(2):
        for shift in reversed(range(uses)):
            digit = np.clip(np.rint((groups[:, :, shift, half] - below) / unit), -top - 1, top)
            lanes[:, :, shift, half] = lane = digit.astype(np.int32) * unit + below
            below = (lane & 0xFFFF) >> weight_bits
    return lanes.reshape(target.shape)


def occupied(weights: Array) -> Array:
    """Which groups of ``SPAN_GROUP`` columns hold a weight, for each row."""
    starts = np.arange(0, weights.shape[1], SPAN_GROUP)
    return np.asarray(np.logical_or.reduceat(weights != 0, starts, axis=1))


def mostly_empty(weights: Array) -> bool:
    """Whether skipping the empty groups pays, at 7 cycles a group and 24 a run, against 5."""
    groups = occupied(weights)
    runs = np.diff(groups, axis=1, prepend=False, append=False).sum() // 2
    return bool(0 < 7 * groups.sum() + 24 * runs < 5 * groups.size)


def has_short_sums(shapes: Sequence[tuple[int, ...]]) -> bool:
    """Whether layers of those shapes are so small that they are scaled for sums of 32 bits."""
    pairs = sum(rows * -(-columns // 2) for rows, columns in shapes)
    return pairs <= _SHORT_PAIRS and shapes[0][1] <= _SHORT_FEATURES


def _gain(weights: Array) -> int:
    return int(np.abs(weights.astype(np.int64)).sum(axis=1).max())


@dataclass(frozen=True, eq=False)
class Dense(Op):
    weights: Array  # [outputs, inputs]; int16 also where weight_bits is 8
    bias: Array
    bits: int  # of the inputs
    weight_bits: int
    residual: Array | None = None  # 4-bit lanes that correct the 8-bit ones, on fine rows

    @property
    def formats(self) -> tuple[Format, Format]:
        return Format.of_bits(self.bits), Format.SUMS

    def widths(self, given: int) -> tuple[int, int]:
        return self.weights.shape[1], len(self.bias)

    def evaluate(self, x: Block) -> Block:
        sums = dot(x.values, self.weights) + shift_right(self.bias, x.exponent[:, None])
        if x.fine and self.residual is not None:
            sums += dot(x.values[:, : self.residual.shape[1]], self.residual) >> RESIDUAL_SHIFT
        return x._replace(values=sums)

    @property
    def bound(self) -> int:
        """No partial sum is larger than this, whatever the input."""
        gain = _gain(self.weights) + (0 if self.residual is None else _gain(self.residual))
        return (gain << (self.bits - 1)) + int(np.abs(self.bias).max())

    @property
    def stored_bytes(self) -> int:
        count = (
            SPAN_GROUP * int(occupied(self.weights).sum()) if self.is_sparse else self.weights.size
        )
        residual = 0 if self.residual is None else self.residual.size // 2
        return count * self.weight_bits // 8 + residual + self.bias.nbytes

    @property
    def is_sparse(self) -> bool:
        numbered = len(self.weights) <= 2**16  # a run names its row in 16 bits
        return numbered and self.weight_bits == self.bits and mostly_empty(self.weights)


@dataclass(frozen=True, eq=False)
class Plane(Op):
    """A call of CMSIS-NN's ``arm_fully_connected_s8`` or ``_s16``, with a multiplier of one half.

    If an output saturates, the call is repeated at ``last_shift``.
    """

    weights: Array  # int8
    bits: int  # of the inputs and the outputs
    shift: int  # right, from Arm's accumulator to its output
    place: int  # left, from Arm's accumulator to the layer's sum

    @property
    def bound(self) -> int:
        return _gain(self.weights) << (self.bits - 1)

    @property
    def last_shift(self) -> int:
        """Nothing saturates at this shift."""
        return max(self.bound.bit_length() - self.bits + 2, self.shift)

    def evaluate(self, x: Array) -> Array:
        sums = dot(x, self.weights)
        first = np.abs(self._requantize(sums, np.array(self.shift))).max(axis=1, keepdims=True)
        shift = np.where(first < largest(self.bits), self.shift, self.last_shift)
        return np.asarray(self._requantize(sums, shift) << (shift + self.place))

    def _requantize(self, sums: Array, shift: Array) -> Array:
        if self.bits == 16:
            return np.asarray(((sums >> (shift - 1)) + 1) >> 1)
        halved = (sums + 1) >> 1  # s8 rounds twice: half up, then half away from zero
        return np.asarray(np.sign(halved) * ((np.abs(halved) + (1 << shift >> 2)) >> (shift - 1)))


@dataclass(frozen=True, eq=False)
class CmsisDense(Op):
    planes: tuple[Plane, ...]
    bias: Array

    @property
    def formats(self) -> tuple[Format, Format]:
        return Format.of_bits(self.planes[0].bits), Format.SUMS

    def widths(self, given: int) -> tuple[int, int]:
        return self.planes[0].weights.shape[1], len(self.bias)

    def evaluate(self, x: Block) -> Block:
        sums = shift_right(self.bias, x.exponent[:, None])
        return x._replace(values=sum((plane.evaluate(x.values) for plane in self.planes), sums))

    @property
    def bound(self) -> int:
        # Rounding an output at most doubles it.
        return sum(2 * p.bound << p.place for p in self.planes) + int(np.abs(self.bias).max())

    @property
    def stored_bytes(self) -> int:
        return sum(plane.weights.size for plane in self.planes) + self.bias.nbytes


@dataclass(frozen=True, eq=False)
class Distance(Op):
    """Squared distances: ``dense`` gives ``|s|^2 - 2 x.s``, and this adds ``|x|^2``."""

    dense: Dense | CmsisDense
    metric: Array  # int32: the length of one step of each input
    bits: int  # of the inputs
    shift: int  # from the squared length to the sums

    @property
    def formats(self) -> tuple[Format, Format]:
        return self.dense.formats

    def widths(self, given: int) -> tuple[int, int]:
        return self.dense.widths(given)

    def evaluate(self, x: Block) -> Block:
        lengths = (x.values * self.metric) >> self.bits
        norm = shift_capped((lengths**2).sum(axis=1), self.shift - x.exponent, 2 * SUM_LIMIT - 1)
        return x._replace(values=self.dense.evaluate(x).values + norm[:, None])

    @property
    def bound(self) -> int:
        return max(self.dense.bound, sum((m // 2 + 1) ** 2 for m in self.metric.tolist()))

    @property
    def stored_bytes(self) -> int:
        return self.dense.stored_bytes + self.metric.nbytes
