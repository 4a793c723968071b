"""What a leaf adds to the vote: exact shares, and the rounded ones that settle most rows."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tinysec.ir import Array
from tinysec.ir.forest_keys import WHOLE_SHARE
from tinysec.kernels.forest.packer import narrowest
from tinysec.kernels.forest.plan import Plan

# How the tuned walk adds a leaf.
#   rows:   each has a row of 16-bit shares.
#   listed: a pure leaf names its class, and a mixed one lists its shares.
#   queued: each has a row of bytes, rounded up, and then a byte for each share's excess. The walk
#           only queues it, and the rows are added many at a time.
#   sifted: as that, but a pure leaf names its class.
Form = Literal["rows", "listed", "queued", "sifted"]

FINE_STEPS = 0xFF  # of excess, in one unit
_TALLY_MAX, _BYTE_MAX = 0xFFFF, 0xFF
_FREE_BYTES = 8 * 1024  # rows of this size need only be faster than lists
_WORTH_LARGE_ROWS = {False: 1.05, True: 3}  # times as fast, by whether the plan is frugal
_COMPACT_ROW_BYTES, _MOST_ROW_BYTES = 256, 512 * 1024
_PURE_CYCLES, _MIXED_CYCLES, _ENTRY_CYCLES, _ROW_CYCLES_PER_CLASS = 5, 14, 7.5, 0.68
_QUEUE_CYCLES, _SIFT_CYCLES, _BYTE_ROW_CYCLES, _BYTE_CYCLES_PER_CLASS = 1, 4.5, 3, 0.3
_REFINING_CYCLES = 60
_LOOK_CYCLES, _LOOK_CYCLES_PER_CLASS, LOOKS_TO_STOP = 25, 2.6, 1.6
_DOUBT_CYCLES = 0.01  # of exact walks, for each tree and each tree with a rounded share
_QUEUED_CLASSES, _QUEUED_TREES = range(7, 241), range(8, 257)  # the queue is on the stack
_FINEST_UNIT, _MOST_ROWS_AT_ONCE = 120, 25
_MOST_TREES_BY_MAJORITY = 64  # it takes a bit of precision, which more trees would miss
_MOST_TREES_IN_BYTES, _MOST_SIFTED_IN_BYTES = 48, 32
_TOLERABLE_DOUBT = 0.25  # votes
_LEADER = 0.7  # its sum, as a share of the sum of each leaf's highest
_RIVAL = 0.7  # the second class's share of what the leader leaves, for each class beyond two
_SHORT_ROW = 4  # words
_RARELY_MIXED = 3  # leaves in one walk; below this, rounding often plays no part
_RARELY_TIED = 100  # trees


@dataclass(frozen=True)
class Votes:
    """A leaf's *listing* is its class if it is pure, ``blank`` if it has no share, and otherwise
    ``blank + 1`` plus the place of its first entry. An entry is, from the top bit down, the place
    of a share in ``values``, a class, and a bit that marks the leaf's last entry.

    The trees give a leaf's *code*: the place of its row's first word, or else its listing.
    """

    form: Form
    classes: int
    blank: int
    class_bits: int
    codes: Array  # [leaves]
    entries: Array
    values: Array
    rows: Array  # uint32 [rows, words], or twice as wide with the excess
    words: int  # that a row adds to the tallies
    row_stride: int  # 1 if rows are stored word by word, which keeps their codes small
    rows_at_once: int  # from the queue
    in_bytes: bool  # whether the tallies have 8 bits
    listings: Array  # [rows]
    unit: int  # a whole share in a 16-bit tally
    doubt: int | None  # a lead of this much is certain; None if that depends on the leaves
    by_majority: bool  # whether the walk stops at a majority, which is quicker to see than a lead
    certainty: float  # a guess at the lead that each tree adds, in shares
    most_entries: Array  # [lanes]: that one row can read

    @property
    def class_words(self) -> int:
        return self.blank // 2

    @property
    def counts_mixed(self) -> bool:
        """Whether the half after the classes counts the mixed leaves."""
        return self.form == "rows" and self.doubt is None

    @property
    def stored_rows(self) -> Array:
        return np.ascontiguousarray(self.rows.T) if self.row_stride == 1 else self.rows

    @property
    def rounded_values(self) -> Array:
        return _rounded(self.values, 1 << 16)


class _Rows(NamedTuple):
    leaves: Array  # the leaf of each row
    rows: Array
    words: int
    unit: int
    at_once: int = 0
    in_bytes: bool = False


def look_cycles(classes: int) -> float:
    return _LOOK_CYCLES + _LOOK_CYCLES_PER_CLASS * classes


def _rounded(shares: Array, unit: int) -> Array:
    nearest = (shares * unit + WHOLE_SHARE // 2) // WHOLE_SHARE
    return np.asarray(np.minimum(nearest, _TALLY_MAX), np.uint16)


def pack_votes(plan: Plan) -> Votes:
    forest = plan.forest
    shares, classes = forest.shares, forest.shares.shape[1]
    blank, class_bits = classes + classes % 2, max((classes - 1).bit_length(), 1)
    counts = np.count_nonzero(shares, axis=1)
    mixed = (counts > 1) | ((counts == 1) & (shares.max(axis=1) != WHOLE_SHARE))
    lengths = counts * mixed

    row, column = np.nonzero(shares[mixed])
    values, value = np.unique(shares[mixed][row, column], return_inverse=True)
    entries = (value << class_bits | column) << 1 | (np.diff(row, append=-1) != 0)
    listings = np.where(counts, shares.argmax(axis=1), blank)
    listings[mixed] = (blank + 1 + np.cumsum(lengths) - lengths)[mixed]

    leaves = np.flatnonzero(forest.leaf >= 0)
    hits = np.bincount(forest.leaf[leaves], plan.visits[leaves], len(shares))
    longest, mixed_hits = _most_by_tree(plan, lengths), float(hits[mixed].sum())
    certainty = _certainty(plan)
    mixed_trees = int(np.count_nonzero(longest))
    form = _fastest_form(plan, hits, lengths, mixed_trees, certainty)
    doubt = _doubt(plan, form, mixed_trees, mixed_hits)
    by_majority = form == "rows" and _majority_pays(plan, certainty)

    if form == "listed":
        made = _Rows(leaves[:0], np.zeros((0, 1), np.uint32), 1, 1 << 16 - plan.trees.bit_length())
    elif form == "rows":
        made = _wide_rows(plan, mixed if doubt is None else None, by_majority)
    else:
        made = _byte_rows(plan, mixed if form == "sifted" else None, hits)
    by_word = form == "rows" and made.words <= _SHORT_ROW and (plan.as_code or not plan.is_straight)
    stride = 1 if by_word else made.rows.shape[1]
    codes = listings.copy()
    codes[made.leaves] = np.arange(len(made.leaves)) * stride
    return Votes(
        form=form,
        classes=classes,
        blank=blank,
        class_bits=class_bits,
        codes=np.where(mixed | (form != "sifted"), codes, listings),
        entries=entries.astype(narrowest(entries.max(initial=0xFFFF))),
        values=values,
        rows=made.rows,
        words=made.words,
        row_stride=stride,
        rows_at_once=made.at_once,
        in_bytes=made.in_bytes,
        listings=listings[made.leaves],
        unit=made.unit,
        doubt=doubt,
        by_majority=by_majority,
        certainty=certainty,
        most_entries=longest[np.searchsorted(forest.roots, plan.groups)].sum(axis=0),
    )


def _most_by_tree(plan: Plan, by_leaf: Array) -> Array:
    """The highest value among each tree's leaves."""
    leaf = plan.forest.leaf
    leaves = np.flatnonzero(leaf >= 0)
    return np.maximum.reduceat(by_leaf[leaf[leaves]], np.searchsorted(leaves, plan.forest.roots))


def _wide_rows(plan: Plan, counted: Array | None, by_majority: bool) -> _Rows:
    """Between groups, tallies may saturate: one that gets half of all shares has won."""
    shares, trees = plan.forest.shares, plan.trees
    unit = (_TALLY_MAX - trees) // (trees if by_majority else max(plan.lanes, (trees + 1) // 2))
    halves = _rounded(shares, unit)
    if counted is not None:
        halves = np.column_stack([halves, counted]).astype(np.uint16)
    rows = np.pad(halves, ((0, 0), (0, halves.shape[1] % 2))).view(np.uint32)
    return _Rows(np.arange(len(shares)), rows, rows.shape[1], unit)


def _byte_rows(plan: Plan, mixed: Array | None, hits: Array) -> _Rows:
    """With ``mixed``, only those leaves get rows, and no sum of bytes can overflow. Without, the
    unit lets the leader fill its byte, since one that saturates only costs time."""
    shares, size = plan.forest.shares, plan.groups.size
    classes, words = shares.shape[1], -(-shares.shape[1] // 4)
    if mixed is None:
        leaves, in_bytes = np.arange(len(shares)), size <= _MOST_TREES_IN_BYTES
        at_once = -(-size // -(-size // _MOST_ROWS_AT_ONCE))
        highest = float(hits @ shares.max(axis=1)) / WHOLE_SHARE
        leader = _LEADER * highest * (1 if in_bytes else at_once / size)
        unit = min(int(_BYTE_MAX / max(leader, 1)), _FINEST_UNIT)
    else:
        leaves, queued = np.flatnonzero(mixed), float(hits[mixed].sum())
        in_bytes = size <= _MOST_SIFTED_IN_BYTES and queued * size < _BYTE_MAX * _TOLERABLE_DOUBT
        # The last turn is half empty, and each turn has to store its sums.
        at_once = min(round(np.sqrt(4 * queued)) + 1, _MOST_ROWS_AT_ONCE // 2)
        unit = min((_BYTE_MAX - 1) // (plan.trees if in_bytes else at_once), _FINEST_UNIT)
    # Rows that add nothing pad the queue, and keep the codes of the others above the listings.
    padding = 1 if mixed is None else (classes + 1) // (2 * words) + 1
    leaves = np.append([len(shares) - 1] * padding, leaves)
    scaled = np.pad(shares[leaves], ((0, 0), (0, -classes % 4))) * unit
    rounded, excess = (
        -(-scaled // WHOLE_SHARE),
        -((-scaled % WHOLE_SHARE) * -FINE_STEPS // WHOLE_SHARE),
    )
    if not in_bytes:  # bytes 0 and 2 widen to one word of tallies, and 1 and 3 to the next
        rounded = rounded.reshape(len(leaves), words, 2, 2).swapaxes(2, 3).reshape(len(leaves), -1)
    rows = np.hstack([rounded, excess]).astype(np.uint8).view(np.uint32)
    return _Rows(leaves, rows, words, unit, at_once, in_bytes)


def _fastest_form(
    plan: Plan, hits: Array, lengths: Array, mixed_trees: int, certainty: float
) -> Form:
    """``hits`` are by leaf: how often a row reaches it. ``lengths`` are those of its list."""
    trees, shares = plan.groups.size, plan.forest.shares
    classes, mixed_hits = shares.shape[1], hits[lengths > 0].sum()
    if plan.compact:
        return "rows" if 2 * shares.size <= _COMPACT_ROW_BYTES else "listed"
    if 2 * shares.size > _MOST_ROW_BYTES:
        return "listed"
    worth = _WORTH_LARGE_ROWS[plan.frugal] if 2 * shares.size > _FREE_BYTES else 1
    rows = trees * (1 + _ROW_CYCLES_PER_CLASS * classes)
    lists = mixed_hits * _MIXED_CYCLES + hits @ lengths * _ENTRY_CYCLES
    wide_tallies = classes * (3 if trees <= _MOST_SIFTED_IN_BYTES else 1)
    cycles: dict[Form, float] = {
        "rows": (rows + trees * mixed_trees * _DOUBT_CYCLES) * worth,
        "listed": trees * _PURE_CYCLES + lists + wide_tallies,
    }
    if classes in _QUEUED_CLASSES and trees in _QUEUED_TREES and not plan.as_code:
        row = _BYTE_ROW_CYCLES + _BYTE_CYCLES_PER_CLASS * classes
        skipped = certainty / (1 + certainty) * (plan.cycles + rows)
        never_skipped = max(skipped - LOOKS_TO_STOP * look_cycles(classes), 0)
        queueing = trees * (_QUEUE_CYCLES + row) + _REFINING_CYCLES + never_skipped
        cycles["queued"] = queueing * worth
        if not plan.is_straight:
            sifting = trees * _SIFT_CYCLES + (mixed_hits + 2 * np.sqrt(mixed_hits)) * row * 1.2
            cycles["sifted"] = (sifting + _REFINING_CYCLES * min(mixed_hits / 8, 1)) * worth
    return min(cycles, key=lambda form: cycles[form])


def _majority_pays(plan: Plan, lead: float) -> bool:
    """With more than two classes, a majority comes later than a safe lead, or never."""
    classes = plan.forest.shares.shape[1]
    if classes > 4 or plan.relay or not (plan.is_straight or plan.trees <= _MOST_TREES_BY_MAJORITY):
        return False
    rival = _RIVAL ** max(classes - 2, 0)
    leader = (lead + rival) / (1 + rival)
    later = 1 / max(2 * leader, 1) - 1 / (1 + lead)
    return bool(plan.is_straight or later * plan.cycles < LOOKS_TO_STOP * look_cycles(classes))


def _doubt(plan: Plan, form: Form, mixed_trees: int, mixed_hits: float) -> int | None:
    """Rounding moves a lead by less than one unit for each mixed leaf."""
    classes = plan.forest.shares.shape[1]
    ties_matter = mixed_hits < _RARELY_MIXED and plan.groups.size < _RARELY_TIED
    counting_pays = mixed_hits < mixed_trees / 2 and (classes % 2 or classes > 4 * _SHORT_ROW)
    if form in ("queued", "sifted") or (
        mixed_trees and (form == "listed" or ties_matter or counting_pays)
    ):
        return None
    return mixed_trees + bool(mixed_trees)


def _certainty(plan: Plan) -> float:
    """A leaf that few rows reached says less about new ones, the more so with more classes and
    more features to split on. The form is a fit to 36 forests, with an RMS error of 0.06."""
    forest = plan.forest
    leaves = np.flatnonzero(forest.leaf >= 0)
    best = np.sort(np.pad(forest.shares, ((0, 0), (1, 0))), axis=1)[:, -2:] / WHOLE_SHARE
    visits = plan.visits[leaves]
    rows = visits * len(leaves) / plan.trees / forest.leaves_per_row
    by_chance = np.log(len(forest.columns) + 2) * np.sqrt(forest.shares.shape[1]) / 2
    leads = (best[:, 1] - best[:, 0])[forest.leaf[leaves]] * rows / (rows + by_chance)
    return float(visits @ leads / plan.trees) ** 2
