"""Lay out the leaf values: exact ones for the exact walk, and rounded ones for the assembly."""

from dataclasses import dataclass

import numpy as np

from tinysec.codegen.kernels.forest.leaf_forms import FINE_STEPS, Form, choose_form, queued_unit
from tinysec.codegen.kernels.forest.packer import narrowest
from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.codegen.kernels.forest.statistics import vote_statistics
from tinysec.ir import Array
from tinysec.ir.forest_keys import ONE_VOTE

_HALF_MAX = 0xFFFF


@dataclass(frozen=True)
class LeafTables:
    """The exact values are always sparse. A leaf's *sparse code* is its class if it is pure,
    ``empty`` if it has no value, and otherwise ``empty + 1`` plus the index of its first entry.
    An *entry* is, from the top bit down, an index into ``values``, a class, and a bit that marks
    the leaf's last entry.

    The nodes hold each leaf's *code*: the offset of its row, if the form has rows, or else its
    sparse code. Offsets count words, or pairs of words in the queued form.
    """

    form: Form
    codes: Array  # [leaves]
    empty: int  # the number of classes, made even
    class_bits: int
    entries: Array
    values: Array
    rows: Array  # uint32; a queued row's bytes are followed by as many of rounding errors
    words: int  # that a row adds to the sums
    sparse_codes: Array  # [rows]
    unit: int  # one vote, in the rounded sums
    error_bound: int | None  # on a margin, in those sums; None if it is found at run time
    mean_margin: float  # an estimate, in votes for each tree
    most_entries: Array  # [lanes]: that one row can read

    @property
    def rounded_values(self) -> Array:
        return _rounded(self.values, 1 << 16)


def pack_leaves(plan: WalkPlan) -> LeafTables:
    exact, classes, votes = plan.values, plan.classes, vote_statistics(plan)
    empty, class_bits = classes + classes % 2, max((classes - 1).bit_length(), 1)
    lengths, mixed = votes.lengths, votes.lengths > 0

    row, column = np.nonzero(exact[mixed])
    values, value = np.unique(exact[mixed][row, column], return_inverse=True)
    entries = (value << class_bits | column) << 1 | (np.diff(row, append=-1) != 0)
    sparse_codes = np.where(exact.any(axis=1), exact.argmax(axis=1), empty)
    sparse_codes[mixed] = (empty + 1 + np.cumsum(lengths) - lengths)[mixed]

    form, error_bound = choose_form(plan, votes), None
    if form == "dense":
        # Between groups a sum may saturate, since a class with half of all votes has won.
        unit = (_HALF_MAX - plan.trees) // max(plan.lanes, (plan.trees + 1) // 2)
        order = np.arange(len(exact))
        rows = np.pad(_rounded(exact, unit), ((0, 0), (0, classes % 2))).view(np.uint32)
        # Rounding moves a margin by less than 1 for each mixed leaf.
        words, error_bound = rows.shape[1], votes.mixed_trees + 1 if votes.mixed_trees else 0
    elif form == "queued":
        # The empty leaf's row pads the queue. Likely rows follow it, and so share cache lines.
        order = np.append(len(exact) - 1, np.argsort(-votes.hits[:-1], kind="stable"))
        unit = queued_unit(plan, votes)
        rows = _rounded_up(exact[order], unit)
        words = rows.shape[1] // 2
    else:
        unit, order = 1 << 16 - plan.trees.bit_length(), np.zeros(0, int)
        rows, words, error_bound = np.zeros((0, 1), np.uint32), 1, None if mixed.any() else 0
    return LeafTables(
        form=form,
        codes=sparse_codes if form == "sparse" else np.argsort(order) * words,
        empty=empty,
        class_bits=class_bits,
        entries=entries.astype(narrowest(entries.max(initial=0xFFFF))),
        values=values,
        rows=rows,
        words=words,
        sparse_codes=sparse_codes[order],
        unit=unit,
        error_bound=error_bound,
        mean_margin=votes.margin,
        most_entries=votes.longest[np.searchsorted(plan.forest.roots, plan.groups)].sum(axis=0),
    )


def _rounded(exact: Array, unit: int) -> Array:
    nearest = (exact * unit + ONE_VOTE // 2) // ONE_VOTE
    return np.asarray(np.minimum(nearest, _HALF_MAX), np.uint16)


def _rounded_up(exact: Array, unit: int) -> Array:
    """A byte for each class, and then what rounding added to each, in fine steps."""
    scaled = np.pad(exact, ((0, 0), (0, -exact.shape[1] % 4))) * unit
    ceiling = -(-scaled // ONE_VOTE)
    excess = -((-scaled % ONE_VOTE) * -FINE_STEPS // ONE_VOTE)
    return np.hstack([ceiling, excess]).astype(np.uint8).view(np.uint32)
