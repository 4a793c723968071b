"""A model with one score, decided in floats wherever the integers are sure to agree.

The weights are so large that a product overflows before its feature can raise the row's exponent
far, and an infinity or a NaN stays in the sum. So a finite sum lies within a known margin of the
integer score, and one beyond that margin has the same sign.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from tinysec.ir.graph import Array, Op

T = TypeVar("T")

GROUP = 32  # products are added in groups of this many, so that their sums stay as small as they do
UNROLLED = 2 * 128 - 1  # more features than this share a loop, and so all take the same steps
_WAITING = 3  # cycles that an addition takes


def add_up[T](terms: Iterable[T], add: Callable[[T, T], T]) -> T:
    """Always adds the two oldest values, so that no addition waits for the one before."""
    waiting: deque[T] = deque()
    for term in terms:
        waiting.append(term)
        if len(waiting) > _WAITING:
            waiting.append(add(waiting.popleft(), waiting.popleft()))
    while len(waiting) > 1:
        waiting.append(add(waiting.popleft(), waiting.popleft()))
    return waiting[0]


def group_share(features: int) -> float:
    """The power of two by which each group's sum is scaled, so that the total cannot overflow."""
    return 2.0 ** -(-(-features // GROUP)).bit_length() if features > GROUP else 1.0


@dataclass(frozen=True, eq=False)
class Shortcut(Op):
    """Adds up ``(x - offset) * gain * weights`` in float32. Most offsets are 0, most gains 1."""

    offset: Array
    gain: Array  # 1, or one power of two, for features too small for any weight to overflow
    weights: Array
    bias: float
    margin: float

    def evaluate(self, x: Array) -> Array:
        """From gathered features: the sign of the integer score, or 0 where it is left open."""
        terms = ((x - self.offset) * self.gain * self.weights).T
        total = np.full(len(x), self.bias, np.float32)
        if len(terms) <= GROUP:
            total = add_up([total, *terms], np.add)
        else:
            share = np.float32(group_share(len(terms)))
            for first in range(0, len(terms), GROUP):
                total += add_up(terms[first : first + GROUP], np.add) * share
        return np.where(np.isfinite(total) & (np.abs(total) > self.margin), np.sign(total), 0)
