"""A leaf's shares of a vote as what they usually are: a few training rows, counted by class."""

import math
from fractions import Fraction

import numpy as np

from tinysec.ir.forest_keys import ONE_VOTE
from tinysec.ir.graph import Array

_MOST_ROWS = 2**17 - 1  # the C divides 15 bits at a time, in 32


def shares_of(counts: Array) -> Array:
    """Each count's share of its row, rounded half up."""
    return np.asarray((2 * ONE_VOTE * counts // counts.sum(axis=1, keepdims=True) + 1) >> 1)


def counts_of(shares: Array) -> Array | None:
    """The least counts that give these shares to within one unit, if every leaf has any."""
    distinct, index = np.unique(shares, return_inverse=True)
    denominators = []
    for share in distinct.tolist():
        fraction = Fraction(share, ONE_VOTE).limit_denominator(_MOST_ROWS)
        if abs(fraction * ONE_VOTE - share) > 1:
            return None
        denominators.append(fraction.denominator)
    totals = [math.lcm(*row) for row in np.array(denominators)[index].tolist()]
    if max(totals) > _MOST_ROWS:
        return None
    counts = np.rint(shares / ONE_VOTE * np.array(totals)[:, None]).astype(np.int64)
    return counts if np.array_equal(counts.sum(axis=1), totals) else None
