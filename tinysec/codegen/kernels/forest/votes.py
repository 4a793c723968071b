"""What a leaf adds to the vote: exact shares, and the rounded ones that settle most rows."""

from dataclasses import dataclass

import numpy as np

from tinysec.codegen.kernels.forest.forms import (
    SHORT_ROW,
    Form,
    doubt_of,
    fastest_form,
    majority_pays,
    quickest_turns,
)
from tinysec.codegen.kernels.forest.joints import combine_leaves
from tinysec.codegen.kernels.forest.outlook import outlook_of
from tinysec.codegen.kernels.forest.packer import narrowest
from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.codegen.kernels.forest.rows import (
    Ballots,
    Rows,
    no_rows,
    queued_rows,
    rounded,
    sifted_rows,
    wide_rows,
)
from tinysec.ir import Array


@dataclass(frozen=True)
class Votes:
    """A leaf's *listing* is its class if it is pure, ``blank`` if it has no share, and otherwise
    ``blank + 1`` plus the place of its first entry. An entry is, from the top bit down, the place
    of a share in ``values``, a class, and a bit that marks the leaf's last entry.

    The trees give a leaf's *code*: the place of its row, or else its listing. Places count in
    words, or in pairs of words for rows of bytes.
    """

    form: Form
    classes: int
    blank: int
    class_bits: int
    codes: Array  # [leaves]
    joint_codes: Array | None  # [groups, joints], if trees are joined
    entries: Array
    values: Array
    rows: Rows
    row_stride: int  # 1 if rows are stored word by word, which keeps their codes small
    row_hits: Array
    listings: Array  # [rows], if leaves have rows of their own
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
        values = self.rows.values
        return np.ascontiguousarray(values.T) if self.row_stride == 1 else values

    @property
    def rounded_values(self) -> Array:
        return rounded(self.values, 1 << 16)


def pack_votes(plan: Plan) -> Votes:
    shares, classes, outlook = plan.values, plan.classes, outlook_of(plan)
    blank, class_bits = classes + classes % 2, max((classes - 1).bit_length(), 1)
    lengths, mixed = outlook.lengths, outlook.lengths > 0

    row, column = np.nonzero(shares[mixed])
    values, value = np.unique(shares[mixed][row, column], return_inverse=True)
    entries = (value << class_bits | column) << 1 | (np.diff(row, append=-1) != 0)
    listings = np.where(shares.any(axis=1), shares.argmax(axis=1), blank)
    listings[mixed] = (blank + 1 + np.cumsum(lengths) - lengths)[mixed]

    form = fastest_form(plan, outlook)
    doubt = doubt_of(plan, form, outlook)
    by_majority = form == "rows" and majority_pays(plan, outlook.certainty)

    ballots, joints = Ballots(shares, mixed, outlook.hits), None
    if plan.joined > 1:
        joints = combine_leaves(plan)
        any_mixed = mixed[joints.leaves].max(axis=1)
        ballots = Ballots(shares[joints.leaves].sum(axis=1), any_mixed, joints.hits)
    if form == "rows":
        rows = wide_rows(plan, ballots, doubt is None, by_majority)
    elif form == "listed":
        rows = no_rows(plan)
    elif form == "queued":
        rows = queued_rows(plan, ballots, quickest_turns(plan, outlook))
    else:
        rows = sifted_rows(plan, ballots)
    by_word = form == "rows" and rows.words <= SHORT_ROW and (plan.as_code or not plan.is_straight)
    stride = 1 if by_word else rows.words
    places = np.zeros(len(ballots.hits), int)
    places[rows.ballots] = np.arange(len(rows.ballots)) * stride
    has_rows = joints is None and form != "listed"
    return Votes(
        form=form,
        classes=classes,
        blank=blank,
        class_bits=class_bits,
        codes=np.where(mixed | (form != "sifted"), places, listings) if has_rows else listings,
        joint_codes=None if joints is None else places[joints.table],
        entries=entries.astype(narrowest(entries.max(initial=0xFFFF))),
        values=values,
        rows=rows,
        row_stride=stride,
        row_hits=ballots.hits[rows.ballots],
        listings=listings[rows.ballots] if has_rows else listings[:0],
        doubt=doubt,
        by_majority=by_majority,
        certainty=outlook.certainty,
        most_entries=outlook.longest[np.searchsorted(plan.forest.roots, plan.groups)].sum(axis=0),
    )
