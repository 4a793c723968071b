"""The combinations of leaves that joined trees can reach.

A *joint* names one: the exits of a voter's trees, read as digits of ``top`` bits. An exit counts
from the start of its group's heap, so the digits overflow, which keeps a group's voters apart.
"""

from typing import NamedTuple

import numpy as np

from tinysec.codegen.kernels.forest.plan import Plan
from tinysec.ir import Array


class Joints(NamedTuple):
    leaves: Array  # [combinations, joined] of rows of shares
    hits: Array  # [combinations]: how often a row reaches it, were the trees independent
    table: Array  # [groups, joints from the first one on] of combinations


def first_joint(plan: Plan) -> int:
    return int(_joints(plan).min())


def combine_leaves(plan: Plan) -> Joints:
    """The last combination has only blank leaves."""
    nodes = plan.heaps[1].reshape(len(plan.groups), plan.lanes, -1)
    copies = (nodes[..., None] == nodes[..., None, :]).sum(axis=-1)  # of a padded leaf
    reached = (slice(None), plan.voter_lanes[:, None], _paths(plan))
    hits = (plan.visits[nodes] / copies)[reached].prod(axis=-1)
    every = plan.forest.leaf[nodes[reached]].reshape(-1, plan.joined)
    blank = np.full((1, plan.joined), len(plan.values) - 1)
    leaves, which = np.unique(np.sort(np.vstack([every, blank])), axis=0, return_inverse=True)
    which, places = which.ravel()[:-1], _joints(plan) - first_joint(plan)
    table = np.zeros((len(plan.groups), places.max() + 1), int)
    table[:, places] = which.reshape(hits.shape)
    return Joints(leaves, np.bincount(which, hits.ravel(), len(leaves)), table)


def _paths(plan: Plan) -> Array:
    """[ways through a voter, joined]: each tree's way, as ``top`` bits."""
    return np.indices([1 << plan.top] * plan.joined).reshape(plan.joined, -1).T


def _joints(plan: Plan) -> Array:
    """[voters of a group, ways through one]"""
    exits = (plan.lanes + plan.voter_lanes[:, None] << plan.top) + _paths(plan)
    return np.asarray(exits @ (1 << plan.top * np.arange(plan.joined)[::-1]))
