"""Pipelines that start with our signal transformers: a front part, then an ordinary classifier."""

from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from tinysec.ir.graph import Array, Graph, Model, Op
from tinysec.ir.spectral import (
    FeatureStage,
    RunningAverages,
    Stft,
    Summaries,
    example_rows,
)
from tinysec.ir.spectral_fixed import FixedStft, FixedSummaries
from tinysec.support.errors import TinysecError

FRONT = (Stft, Summaries, FeatureStage)
_STEP_NAMES = {FixedStft: "spectrogram", FixedSummaries: "summaries", RunningAverages: "context"}


def step_name(op: Op) -> str:
    return _STEP_NAMES.get(type(op), type(op).__name__.lower())


def has_front(model: Model) -> bool:
    return any(isinstance(op, FRONT) for op in model.graph.ops)


def split(model: Model) -> tuple[tuple[Op, ...], Model]:
    """The front ops, and the classifier of the features that they give."""
    front = tuple(takewhile(lambda op: isinstance(op, FRONT), model.graph.ops))
    rest = Graph(model.graph.ops[len(front) :])
    stages = front
    for kind in (Stft, Summaries):
        stages = stages[1:] if stages and isinstance(stages[0], kind) else stages
    if any(isinstance(op, FRONT) for op in rest.ops) or not all(
        isinstance(s, FeatureStage) for s in stages
    ):
        raise TinysecError(
            f"Cannot compile {model.description}: the order has to be Spectrogram, "
            "SpectralSummary, Context or TrafficFeatures, and only then scalers and other steps."
        )
    if stages and not isinstance(front[0], Stft):
        raise TinysecError(
            f"Cannot compile {model.description}: it remembers earlier patches, which only a "
            "stream can do. Put Spectrogram in front of it."
        )
    width = Graph(front).evaluate(np.zeros((1, model.n_features))).shape[1]
    return front, replace(model, graph=rest, n_features=width, feature_names=None)


@dataclass(frozen=True, eq=False)
class ExampleRows(Op):
    """Takes a count, and gives that many seeded rows of IQ."""

    side: int

    def evaluate(self, x: int) -> Array:
        return example_rows(x, self.side)
