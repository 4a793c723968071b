"""Stream unseen passes through the compiled models, and resample their verdicts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tinysec.data.simulators.sparta.dataset import join, pass_rows
from tinysec.data.simulators.sparta.schedule import CLASSES, PASS_SLOTS
from tinysec.data.simulators.sparta.uplink import Scenario
from tinysec.ir import Array, Graph
from tinysec.ir.bundle import Bundle
from tinysec.ir.spectral import PATCH_SIZE, PATCH_VALUES, Stft
from tinysec.ir.spectral_fixed import FixedStft
from tinysec.ir.traffic import RECORD
from tinysec.training.scores import confusion

_BATCH_PASSES = 8
_RESAMPLES = 1000


class Predictions(NamedTuple):
    """Indices into CLASSES, one for each slot."""

    truth: Array
    tactic: Array
    compiled: dict[str, Array]
    agreement: dict[str, float]  # with the float pipelines, on the first batch

    def matrices(self, model: str) -> Array:
        """[pass, true class, predicted class]"""
        passes = zip(
            *(v.reshape(-1, PASS_SLOTS) for v in (self.truth, self.compiled[model])), strict=True
        )
        return np.array([confusion(truth, said, len(CLASSES)) for truth, said in passes])

    @classmethod
    def joined(cls, parts: Sequence[Predictions]) -> Predictions:
        models = parts[0].compiled
        checked = [part.agreement for part in parts if part.agreement]
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.tactic for part in parts]),
            {name: np.concatenate([part.compiled[name] for part in parts]) for name in models},
            {name: float(np.mean([c[name] for c in checked])) for name in models if checked},
        )


def _indices(labels: Array) -> Array:
    return np.array([CLASSES.index(label) for label in labels.tolist()])


def score(scenario: Scenario, numbers: range, bundles: Mapping[str, Bundle]) -> Predictions:
    """Each answer is the integer reference's, which the C matches bit for bit."""
    parts: list[Predictions] = []
    for first in range(0, len(numbers), _BATCH_PASSES):
        batch = numbers[first : first + _BATCH_PASSES]
        data = join(pass_rows(scenario, number, iq=True, traffic=True) for number in batch)
        patches = FixedStft(len(RECORD)).evaluate(data.x)  # the first op of every program
        compiled = {n: _answers(b, b.program.graph, patches) for n, b in bundles.items()}
        agreement = {}
        if first == 0 and not scenario.corruption:
            exact = Stft(len(RECORD)).evaluate(data.x)
            for name, bundle in bundles.items():
                agreement[name] = np.mean(
                    _answers(bundle, bundle.model.graph, exact) == compiled[name]
                )
        parts.append(Predictions(_indices(data.y), data.tactic, compiled, agreement))
    return Predictions.joined(parts)


def _answers(bundle: Bundle, graph: Graph, patches: Array) -> Array:
    width = bundle.model.n_features - PATCH_VALUES + PATCH_SIZE
    index = graph.span(Stft, FixedStft)[1].evaluate(patches[:, :width]).index
    return np.asarray(_indices(bundle.model.classes)[index])


def resampled(matrices: Array) -> Array:
    """Bootstrap totals of [seed, pass, ...] matrices: seeds are drawn, then passes within each.

    Whole passes are drawn, because the slots of one attack are not independent.
    """
    rng = np.random.default_rng(0)
    seeds, passes = matrices.shape[:2]
    draws = rng.multinomial(seeds, np.full(seeds, 1 / seeds), _RESAMPLES)
    weights = rng.multinomial(draws * passes, np.full(passes, 1 / passes))
    return np.asarray(np.tensordot(weights, matrices, 2))
