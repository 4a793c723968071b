"""What a forest's leaves and training counts say about the vote on a new row.

``lengths`` and ``longest`` are exact, and the rounding bounds rest on them. The rest are guesses,
which guide choices alone.
"""

from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.ir import Array
from tinysec.ir.forest_keys import ONE_VOTE

# Fits to shallow forests of 10 to 40 classes, whose trees agree less the more classes there are.
_LEADER, _LEAD = 2.4, 2.6
_LEAST_LEAD = 1e-6


class Outlook(NamedTuple):
    hits: Array  # [leaves]: how often a row reaches it
    lengths: Array  # [leaves]: its shares that are not zero, or 0 if it is pure
    longest: Array  # [trees]: the highest of those
    certainty: float  # the lead that each tree adds, in shares
    highest: float  # a leaf's highest share, on average
    leader: float  # the winner's share of a clear vote
    lead: float  # one row in n has a lead below 1/n of this share

    @property
    def mixed_hits(self) -> float:
        return float(self.hits[self.lengths > 0].sum())

    @property
    def entries(self) -> float:
        return float(self.hits @ self.lengths)

    @property
    def mixed_trees(self) -> int:
        return int(np.count_nonzero(self.longest))


def outlook_of(plan: Plan) -> Outlook:
    forest, shares = plan.forest, plan.values
    leaves = np.flatnonzero(forest.leaf >= 0)
    hits = np.bincount(forest.leaf[leaves], plan.visits[leaves], len(shares))
    best = np.sort(np.pad(shares, ((0, 0), (1, 0))), axis=1)[:, -2:] / ONE_VOTE
    counts = np.count_nonzero(shares, axis=1)
    lengths = counts * ((counts > 1) | (best[:, 1] != 1))
    starts = np.searchsorted(leaves, forest.roots)
    prior = float((hits @ shares).max()) / ONE_VOTE / plan.trees
    highest = float(hits @ best[:, 1]) / plan.trees
    return Outlook(
        hits=hits,
        lengths=lengths,
        longest=np.maximum.reduceat(lengths[forest.leaf[leaves]], starts),
        certainty=_certainty(plan, leaves, best[:, 1] - best[:, 0]),
        highest=highest,
        leader=prior + (highest - prior) * min(_LEADER / plan.classes**0.5, 1),
        lead=max((highest - prior) * _LEAD / plan.classes, _LEAST_LEAD),
    )


def _certainty(plan: Plan, leaves: Array, leads: Array) -> float:
    """A leaf that few rows reached says less about new ones, the more so with more classes and
    more features to split on. The form is a fit to 36 forests, with an RMS error of 0.06."""
    forest, visits = plan.forest, plan.visits[leaves]
    rows = visits * len(leaves) / plan.trees / forest.leaves_per_row
    by_chance = np.log(len(forest.columns) + 2) * np.sqrt(plan.classes) / 2
    trusted = leads[forest.leaf[leaves]] * rows / (rows + by_chance)
    return float(visits @ trusted / plan.trees) ** 2
