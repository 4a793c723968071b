"""What a forest's training counts predict about the walk and the vote on a new row."""

from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.forest.plan import WalkPlan
from tinysec.ir import Array
from tinysec.ir.forest import levels
from tinysec.ir.forest_keys import ONE_VOTE, KeyedTrees

_DEEPEST = 64  # deeper leaves count as this deep
# Fitted to shallow forests of 10 to 40 classes, whose trees agree less the more classes there are.
_WINNER, _MARGIN = 2.4, 2.6
_LEAST_MARGIN = 1e-6


class WalkStatistics(NamedTuple):
    visits: Array  # [nodes]: the probability that a row passes through
    depths: Array  # [trees]
    finished: Array  # [trees, depth]: the probability that a row is at a leaf by then
    splits_above: Array  # [depth]: in all trees


def walk_statistics(forest: KeyedTrees) -> WalkStatistics:
    trees, nodes = len(forest.roots), len(forest.leaf)
    tree = np.repeat(np.arange(trees), forest.sizes)
    visits, arriving = np.zeros(nodes), np.zeros(nodes)
    arriving[forest.roots] = 1
    depths, ending = np.zeros(trees, int), np.zeros((trees, _DEEPEST + 1))
    splits_above = [0]
    for depth, level in enumerate(levels(forest.roots, forest.left, forest.right)):
        odds, is_split = arriving[level], forest.leaf[level] < 0
        visits[level] += odds
        arriving[level] = 0
        depths[tree[level]] = depth
        np.add.at(ending[:, min(depth, _DEEPEST)], tree[level[~is_split]], odds[~is_split])
        splits, odds = level[is_split], odds[is_split]
        np.add.at(arriving, forest.left[splits], odds * forest.left_odds[splits])
        np.add.at(arriving, forest.right[splits], odds * (1 - forest.left_odds[splits]))
        splits_above.append(splits_above[-1] + len(splits))
    return WalkStatistics(visits, depths, ending.cumsum(axis=1), np.array(splits_above))


class VoteStatistics(NamedTuple):
    """A *pure* leaf gives one whole vote to one class, and a *mixed* one gives fractions.

    ``lengths`` and ``longest`` are exact, and error and loop bounds rest on them. The others are
    estimates, in votes for each tree, which guide choices and change no result.
    """

    lengths: Array  # [leaves]: a mixed leaf's values that are not zero, or 0
    longest: Array  # [trees]: the highest of those
    hits: Array  # [leaves]: how many times a row reaches it
    margin: float  # by which the winner leads the runner-up, on average
    highest: float  # a leaf's highest value, on average
    winner: float  # the winner's sum in a clear vote
    close_margin: float  # one row in n has a margin below 1/n of this

    @property
    def mixed_hits(self) -> float:
        return float(self.hits[self.lengths > 0].sum())

    @property
    def entries(self) -> float:
        """How many values of mixed leaves a row adds."""
        return float(self.hits @ self.lengths)

    @property
    def mixed_trees(self) -> int:
        return int(np.count_nonzero(self.longest))


def vote_statistics(plan: WalkPlan) -> VoteStatistics:
    forest, values = plan.forest, plan.values
    leaves = np.flatnonzero(forest.leaf >= 0)
    hits = np.bincount(forest.leaf[leaves], plan.visits[leaves], len(values))
    second, first = np.sort(np.pad(values, ((0, 0), (1, 0))), axis=1)[:, -2:].T / ONE_VOTE
    counts = np.count_nonzero(values, axis=1)
    lengths = np.where((counts == 1) & (first == 1), 0, counts)
    starts = np.searchsorted(leaves, forest.roots)
    prior = float((hits @ values).max()) / ONE_VOTE / plan.trees
    highest = float(hits @ first) / plan.trees
    return VoteStatistics(
        lengths=lengths,
        longest=np.maximum.reduceat(lengths[forest.leaf[leaves]], starts),
        hits=hits,
        margin=_mean_margin(plan, leaves, first - second),
        highest=highest,
        winner=prior + (highest - prior) * min(_WINNER / plan.classes**0.5, 1),
        close_margin=max((highest - prior) * _MARGIN / plan.classes, _LEAST_MARGIN),
    )


def _mean_margin(plan: WalkPlan, leaves: Array, margins: Array) -> float:
    """A leaf that few rows reached says less about new ones, the more so with more classes and
    more features to split on. The formula is a fit to 36 forests, with an RMS error of 0.06."""
    forest, visits = plan.forest, plan.visits[leaves]
    rows = visits * len(leaves) / plan.trees / forest.leaves_per_row
    by_chance = np.log(len(forest.columns) + 2) * np.sqrt(plan.classes) / 2
    trusted = margins[forest.leaf[leaves]] * rows / (rows + by_chance)
    return float(visits @ trusted / plan.trees) ** 2
