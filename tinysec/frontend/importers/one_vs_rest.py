"""One binary classifier for each class, and the highest score wins."""

from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.frontend.importers.merge import merge
from tinysec.frontend.importers.step import Part, StepContext, release
from tinysec.frontend.importers.steps import clip, rescale
from tinysec.frontend.importers.trees import one_against_rest
from tinysec.ir import Graph, Op
from tinysec.ir.decide import Argmax, Coupling, Link, Vote
from tinysec.ir.forest import TIE, Forest, Plurality, Trees
from tinysec.ir.real import Select
from tinysec.ir.types import Format

# Beyond these, the logistic function of a float64 is exactly 0 or 1.
_SATURATED = (-np.log(np.finfo(np.float64).max), 53 * np.log(2))


def import_one_vs_rest(model: Any, step: StepContext) -> Part:
    parts = [
        step.inner(estimator, f"the estimator of {step.name}", step.width, last=True)
        for estimator in model.estimators_
    ]
    first = parts[0]
    if len(parts) == 1:
        ops, width, link = first.ops, first.width, first.link
    elif all(Graph(part.ops).find(Plurality) for part in parts):
        ops, width, link = _forests(parts, last_wins(model), step), len(parts), first.link
    else:
        ops, width, link = _highest_score(model, parts, step), len(parts), _link(parts)
    return replace(first, ops=ops, width=width, link=link, detail=first.description, description="")


def _highest_score(model: Any, parts: list[Part], step: StepContext) -> tuple[Op, ...]:
    ops, scores = merge([_score(Graph(part.ops), step) for part in parts], step)
    compares_probabilities = not hasattr(model.estimators_[0], "decision_function")
    saturate = [clip(len(parts), *_SATURATED)] if compares_probabilities else []
    return (*ops, scores, *saturate, Argmax(last_wins=last_wins(model)))


def _forests(parts: list[Part], favour_last: bool, step: StepContext) -> tuple[Op, ...]:
    graphs = [Graph(part.ops) for part in parts]
    forests = [Forest.of(graph) for graph in graphs]
    if favour_last:  # a tie goes to the lowest class, so each gets a little more than the last
        nudge = 2 * TIE
        scale = 1 - nudge * len(forests)
        forests = [
            Forest(trees, replace(leaves, values=scale * leaves.values + nudge * k))
            for k, (trees, leaves) in enumerate(forests)
        ]
    # Each chain ends by picking the feature of every node, so the merge says where those went.
    chains = [(*g.split(Format.LEAVES)[0].ops, Select(g.one(Trees).feature)) for g in graphs]
    front, picked = merge(chains, step)
    trees, leaves = one_against_rest(forests, step)
    feature = np.where(trees.leaf < 0, picked.columns, 0).astype(np.int32)
    return (*front, replace(trees, feature=feature), leaves, Plurality())


def _score(graph: Graph, step: StepContext) -> tuple[Op, ...]:
    """The ops that give a binary classifier's score for its second class."""
    ops, decision = graph.scoring.ops, graph.last
    if isinstance(decision, Vote):
        return (*ops, rescale(1, multiply=-1))
    if isinstance(decision, Argmax) and decision.baseline:
        return ops
    raise step.refusal("it mixes trees with other classifiers. Use one kind.")


def _link(parts: list[Part]) -> Op | None:
    links = [part.link for part in parts]
    if all(isinstance(link, Link) and link.function == "huber" for link in links):
        return Link("huber")
    if all(isinstance(link, Link) and link.function != "huber" for link in links):
        return Link("logistic")
    if len(platt := [link for link in links if isinstance(link, Coupling)]) == len(links):
        slope = np.concatenate([-link.slope for link in platt])
        return Link("logistic", slope, np.concatenate([link.intercept for link in platt]))
    return None


def last_wins(model: Any) -> bool:
    """Whether a tie goes to the last class, rather than the first."""
    return release(model) < (1, 8)
