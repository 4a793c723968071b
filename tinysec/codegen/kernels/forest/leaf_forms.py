"""Choose how the assembly stores and adds leaf values. The cycles here only rank the forms."""

from typing import Literal

from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.codegen.kernels.forest.statistics import VoteStatistics
from tinysec.ir.forest_keys import ONE_VOTE

#   dense:  each leaf has a row of 16-bit values, one for each class.
#   sparse: a pure leaf names its class, and a mixed one lists the values that are not zero.
#   queued: each leaf has a row of bytes. The walk queues the rows, and they are added at its end.
Form = Literal["dense", "sparse", "queued"]

TESTS_TO_EXIT = 1.6  # how many times a row is tested for an early exit, on average
BYTE_MAX = 0xFF
FINE_STEPS = 0xFF  # in one unit of a queued value; its rounding error is stored in these
MOST_QUEUED_SUM = 0x7FFF  # so that a sum in fine steps and its class fit one word
_QUEUED_CLASSES, _QUEUED_TREES, _MOST_ROWS_AT_ONCE = range(7, 241), range(8, 513), 25
_COMPACT_ROW_BYTES, _FREE_ROW_BYTES, _MOST_ROW_BYTES = 256, 8 * 1024, 512 * 1024
# How many times as fast as the sparse form larger rows must be.
_WORTH_ROWS, _WORTH_ROWS_IF_FRUGAL = 1.05, 3
_DENSE_UNITS = 2 << 16  # in the whole vote, since a 16-bit sum need only hold half
_PEAK = 2.5  # what one rare leaf adds to a sum of bytes, in average highest values
# Cycles, fitted to the timing model.
_PURE, _MIXED, _ENTRY, _DENSE_PER_CLASS = 5, 14, 7.5, 0.68
_QUEUED, _QUEUED_PER_CLASS, _REFINING_PER_ROW = 2, 0.28, 1.8
_ARGMAX, _ARGMAX_PER_CLASS, _ARGMAX_OF_BYTES = 25, 2.6, 0.6
_EXACT_TREE, _EXACT_ENTRY = 50, 11


def argmax_cycles(classes: int) -> float:
    return _ARGMAX + _ARGMAX_PER_CLASS * classes


def choose_form(plan: WalkPlan, votes: VoteStatistics) -> Form:
    trees, classes, row_bytes = plan.padded_trees, plan.classes, 2 * plan.values.size
    if plan.as_branches or row_bytes > (_COMPACT_ROW_BYTES if plan.compact else _MOST_ROW_BYTES):
        return "sparse"
    if plan.compact:
        return "dense"
    sparse = trees * _PURE + votes.mixed_hits * _MIXED + votes.entries * _ENTRY
    sparse += classes * (3 if trees <= 32 else 1)  # its 32-bit sums take longer to clear and scan
    if row_bytes > _FREE_ROW_BYTES:
        sparse /= _WORTH_ROWS_IF_FRUGAL if plan.frugal else _WORTH_ROWS
    dense = trees * (1 + _DENSE_PER_CLASS * classes)
    cycles: dict[Form, float] = {
        "sparse": sparse,
        "dense": dense + _exact_walk_cycles(plan, votes, votes.mixed_trees / _DENSE_UNITS),
    }
    if trees in _QUEUED_TREES and classes in _QUEUED_CLASSES:
        # It has no early exit, so it pays for the trees that the others skip.
        skipped = votes.margin / (1 + votes.margin) * (plan.cycles + dense)
        saving = max(skipped - TESTS_TO_EXIT * argmax_cycles(classes), 0)
        cycles["queued"] = _queued_cycles(plan, votes) + saving
    return min(cycles, key=lambda form: cycles[form])


def queued_unit(plan: WalkPlan, votes: VoteStatistics) -> int:
    """One vote, such that the winner's sum about fills a byte. Saturation costs only time."""
    expected_sum = plan.trees * votes.winner + _PEAK * votes.highest
    unit = max(int(BYTE_MAX / max(expected_sum, 1)), 1)
    fills_a_byte = BYTE_MAX * ONE_VOTE // max(int(plan.values.max()), 1)
    return min(unit, fills_a_byte, MOST_QUEUED_SUM // plan.trees - 1)


def rows_at_once(plan: WalkPlan) -> int:
    """The queued rows that one iteration of the summing loop adds."""
    iterations = -(-plan.padded_trees // _MOST_ROWS_AT_ONCE)
    return -(-plan.padded_trees // iterations)


def _queued_cycles(plan: WalkPlan, votes: VoteStatistics) -> float:
    trees, classes = plan.padded_trees, plan.classes
    error, argmax = trees / (plan.trees * queued_unit(plan, votes)), argmax_cycles(classes)
    refined = min(error / votes.close_margin, classes)
    cycles = trees * (_QUEUED + _QUEUED_PER_CLASS * classes) - (1 - _ARGMAX_OF_BYTES) * argmax
    cycles += refined * (trees * _REFINING_PER_ROW + _ARGMAX_OF_BYTES * argmax)
    return cycles + _exact_walk_cycles(plan, votes, error / FINE_STEPS)


def _exact_walk_cycles(plan: WalkPlan, votes: VoteStatistics, error: float) -> float:
    """Averaged over all rows. Those with a margin below ``error`` votes a tree take that walk."""
    walk = plan.trees * _EXACT_TREE + votes.entries * _EXACT_ENTRY
    return walk * min(error / votes.close_margin, 1)
