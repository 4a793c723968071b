"""Choose how the tuned walk adds leaves, and when it trusts a lead. Cycles here only rank."""

from typing import Literal, NamedTuple

import numpy as np

from tinysec.codegen.kernels.forest.outlook import Outlook
from tinysec.codegen.kernels.forest.plan import Plan

#   rows:   each leaf has a row of 16-bit shares.
#   listed: a pure leaf names its class, and a mixed one lists its shares.
#   queued: each has a row of bytes, rounded up, and then a byte for each share's excess. The walk
#           only queues it, and the rows are added many at a time.
#   sifted: as that, but a pure leaf names its class.
Form = Literal["rows", "listed", "queued", "sifted"]

LOOKS_TO_STOP = 1.6
MOST_SIFTED_IN_BYTES = 32  # trees
MOST_ROWS_AT_ONCE = 25
SHORT_ROW = 4  # words
BYTE_MAX, FINE_STEPS = 0xFF, 0xFF  # the second is of excess, in one unit
_FREE_BYTES = 8 * 1024  # rows of this size need only be faster than lists
_WORTH_LARGE_ROWS = {False: 1.05, True: 3}  # times as fast, by whether the plan is frugal
_COMPACT_ROW_BYTES, _MOST_ROW_BYTES = 256, 512 * 1024
_WIDE_UNITS = 2 << 16  # in the whole vote, since a 16-bit tally need only hold half
_PEAK = 2.5  # what one rare leaf adds to a sum of bytes, in average highest shares
_HOT_ROWS = 0.25  # of a queue's joined rows: the share that nearly all reads go to
_PURE_CYCLES, _MIXED_CYCLES, _ENTRY_CYCLES, _ROW_CYCLES_PER_CLASS = 5, 14, 7.5, 0.68
_QUEUE_CYCLES, _SIFT_CYCLES, _BYTE_ROW_CYCLES, _BYTE_CYCLES_PER_CLASS = 2, 4.5, 3, 0.3
_ADDING_CYCLES_PER_CLASS, _TURN_CYCLES, _TURN_CYCLES_PER_CLASS = 0.28, 4, 1
_REFINING_CYCLES, _REFINING_CYCLES_PER_ROW = 60, 1.8
_LOOK_CYCLES, _LOOK_CYCLES_PER_CLASS, _LOOK_IN_BYTES = 25, 2.6, 0.6
_EXACT_TREE_CYCLES, _EXACT_ENTRY_CYCLES = 50, 11
_QUEUED_CLASSES, _FEWEST_QUEUED_TREES = range(7, 241), 8
_MOST_QUEUED = {False: 512, True: 256}  # voters, by whether a relay shares the stack
_MOST_TREES_BY_MAJORITY = 64  # it takes a bit of precision, which more trees would miss
_RIVAL = 0.7  # the second class's share of what the leader leaves, for each class beyond two
_RARELY_MIXED = 3  # leaves in one walk; below this, rounding often plays no part
_RARELY_TIED = 100  # trees


class Turns(NamedTuple):
    """How a full queue is added."""

    cycles: float
    at_once: int  # rows
    in_bytes: bool  # whether the tallies have 8 bits
    unit: int  # that lets the leader fill its byte, since one that saturates only costs time


def look_cycles(classes: int) -> float:
    return _LOOK_CYCLES + _LOOK_CYCLES_PER_CLASS * classes


def fastest_form(plan: Plan, outlook: Outlook) -> Form:
    if plan.compact:
        return "rows" if plan.row_bytes <= _COMPACT_ROW_BYTES else "listed"
    cycles = voting_cycles(plan, outlook)
    worth = _WORTH_LARGE_ROWS[plan.frugal] if plan.row_bytes > _FREE_BYTES else 1
    return min(cycles, key=lambda form: cycles[form] * (1 if form == "listed" else worth))


def voting_cycles(plan: Plan, outlook: Outlook) -> dict[Form, float]:
    """Of each form that the plan can take. Joined trees may have none."""
    voters, classes, mixed_hits = plan.voters, plan.classes, outlook.mixed_hits
    is_joined, cycles = plan.joined > 1, dict[Form, float]()
    if not is_joined:
        lists = mixed_hits * _MIXED_CYCLES + outlook.entries * _ENTRY_CYCLES
        wide_tallies = classes * (3 if voters <= MOST_SIFTED_IN_BYTES else 1)
        cycles["listed"] = voters * _PURE_CYCLES + lists + wide_tallies
    if plan.row_bytes > _MOST_ROW_BYTES or (is_joined and plan.row_bytes * _HOT_ROWS > plan.room):
        return cycles
    rows = voters * (1 + _ROW_CYCLES_PER_CLASS * classes)
    if not is_joined or plan.row_bytes <= plan.room:
        doubt = min(outlook.mixed_trees, voters) / _WIDE_UNITS
        cycles["rows"] = rows + _exact_cycles(plan, outlook, doubt)
    fits = plan.groups.size >= _FEWEST_QUEUED_TREES and voters <= _MOST_QUEUED[plan.relay]
    if fits and classes in _QUEUED_CLASSES and not plan.as_code:
        skipped = outlook.certainty / (1 + outlook.certainty) * (plan.cycles + rows)
        never_skipped = max(skipped - LOOKS_TO_STOP * look_cycles(classes), 0)
        cycles["queued"] = quickest_turns(plan, outlook).cycles + never_skipped
        if not plan.is_straight and not is_joined:
            row = _BYTE_ROW_CYCLES + _BYTE_CYCLES_PER_CLASS * classes
            sifting = voters * _SIFT_CYCLES + (mixed_hits + 2 * np.sqrt(mixed_hits)) * row * 1.2
            cycles["sifted"] = sifting + _REFINING_CYCLES * min(mixed_hits / 8, 1)
    return cycles


def _exact_cycles(plan: Plan, outlook: Outlook, doubt: float) -> float:
    """For the rows whose lead is below ``doubt``, which is a share of the whole vote."""
    walk = plan.trees * _EXACT_TREE_CYCLES + outlook.entries * _EXACT_ENTRY_CYCLES
    return walk * min(doubt / outlook.lead, 1)


def quickest_turns(plan: Plan, outlook: Outlook) -> Turns:
    """Fewer rows at once allow a finer unit, so that fewer classes need refining."""
    voters, classes, look = plan.voters, plan.classes, look_cycles(plan.classes)

    def turns(count: int, in_bytes: bool) -> Turns:
        at_once = -(-voters // count)
        trees_in_a_sum = plan.trees if in_bytes else at_once * plan.joined
        fullest = trees_in_a_sum * outlook.leader + _PEAK * outlook.highest
        unit = max(int(BYTE_MAX / max(fullest, 1)), 1)
        doubt = voters / (plan.trees * unit)
        own_look = look * (_LOOK_IN_BYTES if in_bytes else 1)
        refining = voters * _REFINING_CYCLES_PER_ROW + own_look
        cycles = count * at_once * (_QUEUE_CYCLES + _ADDING_CYCLES_PER_CLASS * classes)
        cycles += count * (_TURN_CYCLES + _TURN_CYCLES_PER_CLASS * classes * (not in_bytes))
        cycles += refining * min(doubt / outlook.lead, classes) + own_look - look
        cycles += _exact_cycles(plan, outlook, doubt / FINE_STEPS)
        return Turns(cycles, at_once, in_bytes, unit)

    fewest = -(-voters // MOST_ROWS_AT_ONCE)
    wide = (turns(count, False) for count in range(max(fewest, 2), 3 * fewest + 1))
    return min(turns(fewest, True), *wide)


def majority_pays(plan: Plan, lead: float) -> bool:
    """With more than two classes, a majority comes later than a safe lead, or never."""
    classes = plan.classes
    if classes > 4 or plan.relay or not (plan.is_straight or plan.trees <= _MOST_TREES_BY_MAJORITY):
        return False
    rival = _RIVAL ** max(classes - 2, 0)
    leader = (lead + rival) / (1 + rival)
    later = 1 / max(2 * leader, 1) - 1 / (1 + lead)
    return bool(plan.is_short or later * plan.cycles < LOOKS_TO_STOP * look_cycles(classes))


def doubt_of(plan: Plan, form: Form, outlook: Outlook) -> int | None:
    """Rounding moves a lead by less than one unit for each voter with a mixed leaf."""
    classes, mixed, hits = plan.classes, min(outlook.mixed_trees, plan.voters), outlook.mixed_hits
    ties_matter = hits < _RARELY_MIXED and plan.groups.size < _RARELY_TIED
    counting_pays = hits < mixed / 2 and (classes % 2 or classes > 4 * SHORT_ROW)
    if form in ("queued", "sifted") or (
        mixed and (form == "listed" or ties_matter or counting_pays)
    ):
        return None
    return mixed + bool(mixed)
