"""Round shares to the rows that the tuned walk adds."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.forest.forms import (
    BYTE_MAX,
    FINE_STEPS,
    MOST_ROWS_AT_ONCE,
    MOST_SIFTED_IN_BYTES,
    Turns,
)
from tinysec.codegen.kernels.forest.plan import HALF_MAX, Plan
from tinysec.ir import Array
from tinysec.ir.forest_keys import ONE_VOTE

PART_BITS = 11  # the rows of bytes in a part have the same code above these
MARK = 0x8000  # in a 16-bit tally of bytes, that one of them saturated
_PART_BYTES = 8 << PART_BITS
_TOLERABLE_DOUBT = 0.25  # votes


class Ballots(NamedTuple):
    """What a voter can add: a leaf, or a combination of leaves. The last one is blank."""

    shares: Array
    mixed: Array
    hits: Array  # how often a row reaches it


class Rows(NamedTuple):
    ballots: Array  # of each row
    values: Array  # uint32 [rows, words], or twice as wide with the excess
    words: int  # that a row adds to the tallies
    unit: int  # a whole share in a tally
    at_once: int = 0  # from the queue
    in_bytes: bool = False  # whether the tallies have 8 bits
    parts: tuple[slice, ...] = (slice(None),)  # each is an array, with a memory of its own

    @property
    def in_parts(self) -> bool:
        return len(self.parts) > 1


def rounded(shares: Array, unit: int) -> Array:
    nearest = (shares * unit + ONE_VOTE // 2) // ONE_VOTE
    return np.asarray(np.minimum(nearest, HALF_MAX), np.uint16)


def no_rows(plan: Plan) -> Rows:
    return Rows(np.zeros(0, int), np.zeros((0, 1), np.uint32), 1, 1 << 16 - plan.trees.bit_length())


def wide_rows(plan: Plan, ballots: Ballots, counts_mixed: bool, by_majority: bool) -> Rows:
    """Between groups, tallies may saturate: one that gets half of all shares has won."""
    trees = plan.trees
    unit = (HALF_MAX - trees) // (trees if by_majority else max(plan.lanes, (trees + 1) // 2))
    halves = rounded(ballots.shares, unit)
    if counts_mixed:
        halves = np.column_stack([halves, ballots.mixed]).astype(np.uint16)
    values = np.pad(halves, ((0, 0), (0, halves.shape[1] % 2))).view(np.uint32)
    return Rows(np.arange(len(values)), values, values.shape[1], unit)


def queued_rows(plan: Plan, ballots: Ballots, turns: Turns) -> Rows:
    """If they outgrow the fast memory, the likeliest rows get it."""
    chosen = np.append(-1, np.argsort(-ballots.hits[:-1], kind="stable"))
    rows = _byte_rows(plan, ballots, chosen, turns.unit, turns.at_once, turns.in_bytes)
    if rows.values.nbytes <= max(plan.room, 2 * _PART_BYTES):
        return rows
    parts = np.arange(len(chosen)) * rows.words >> PART_BITS
    firsts = np.unique(parts, return_index=True)[1].tolist()
    return rows._replace(parts=tuple(slice(*ends) for ends in pairwise([*firsts, len(chosen)])))


def sifted_rows(plan: Plan, ballots: Ballots) -> Rows:
    """Only mixed leaves get rows, and no sum of bytes can overflow."""
    voters, classes = plan.voters, plan.classes
    queued = float(ballots.hits[ballots.mixed].sum())
    in_bytes = voters <= MOST_SIFTED_IN_BYTES and queued * voters < BYTE_MAX * _TOLERABLE_DOUBT
    # The last turn is half empty, and each turn has to store its sums.
    at_once = min(round(np.sqrt(4 * queued)) + 1, MOST_ROWS_AT_ONCE // 2)
    # Blank rows keep the codes of the others above the listings.
    chosen = np.append(
        [-1] * ((classes + 1) // -(-classes // 4) + 1), np.flatnonzero(ballots.mixed)
    )
    unit = (BYTE_MAX - 1) // (plan.trees if in_bytes else at_once)
    return _byte_rows(plan, ballots, chosen, unit, at_once, in_bytes)


def _byte_rows(
    plan: Plan, ballots: Ballots, chosen: Array, most_unit: int, at_once: int, in_bytes: bool
) -> Rows:
    """``chosen`` start with a blank, which pads the queue."""
    shares = ballots.shares[chosen]
    fills_a_byte = BYTE_MAX * ONE_VOTE // max(int(shares.max()), 1)
    unit = min(most_unit, fills_a_byte, (MARK - 1) // plan.trees - 1)
    scaled = np.pad(shares, ((0, 0), (0, -shares.shape[1] % 4))) * unit
    whole = -(-scaled // ONE_VOTE)
    excess = -((-scaled % ONE_VOTE) * -FINE_STEPS // ONE_VOTE)
    count, words = len(chosen), scaled.shape[1] // 4
    if not in_bytes:  # bytes 0 and 2 widen to one word of tallies, and 1 and 3 to the next
        whole = whole.reshape(count, words, 2, 2).swapaxes(2, 3).reshape(count, -1)
    values = np.hstack([whole, excess]).astype(np.uint8).view(np.uint32)
    return Rows(chosen, values, words, unit, at_once, in_bytes)
