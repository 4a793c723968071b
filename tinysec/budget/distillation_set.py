"""The rows that a smaller model learns from, and more rows like them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
lazy from sklearn.utils.extmath import randomized_svd

from tinysec.ir import Array, Graph, Model, Op
from tinysec.ir.forest import Trees
from tinysec.ir.real import PER_FEATURE
from tinysec.passes.fold import Linear, fold

OUT_OF_RANGE_GAIN = 1000  # 30 dB
_SHARED_DIRECTIONS = 48


@dataclass(frozen=True)
class DistillationSet:
    teacher: Model
    x: Array
    truth: Array | None
    sketch: bool = False  # only the result's shape matters, as it is made to be timed

    def split(
        self, leading: tuple[type[Op], ...] = PER_FEATURE
    ) -> tuple[list[Op], list[Op], Array]:
        """The teacher's first ops of those kinds, its other ops, and the rows between the two."""
        front, rest = self.teacher.graph.span(*leading)
        return list(front.ops), list(rest.ops), front.evaluate(self.x.astype(float))

    def out_of_range(self, count: int) -> Array:
        """Rows 30 dB out from zero or from the middle, as ``split`` gives them."""
        rows = self.x[np.random.default_rng(0).integers(len(self.x), size=count)].astype(float)
        origin = np.nan_to_num(np.nanmedian(rows, axis=0)) * (np.arange(count) % 2)[:, None]
        return replace(self, x=origin + OUT_OF_RANGE_GAIN * (rows - origin)).split()[2]

    def model(self, ops: list[Op], changes: str = "", description: str = "") -> Model:
        """Described by its shape and ``changes``, unless it is given a ``description``."""
        model = replace(self.teacher, graph=Graph(tuple(ops)))
        if not description and not model.graph.find(Trees):
            network = fold(model.graph, model.n_features, relative=False)  # without what is unread
            widths = (len(s.bias if isinstance(s, Linear) else s.centres) for s in network.stages)
            shape = "-".join(map(str, (len(network.gather.columns), *widths)))
            description = f"layers of {shape} with {changes}"
        return replace(model, description=description or changes)


@dataclass(frozen=True)
class Method:
    """One way to shrink. ``shrink`` takes a size from ``smallest`` to 1; cost grows with it."""

    shrink: Callable[[DistillationSet, float], Model]
    smallest: float
    recipe: str | None = None
    learns_labels: bool = False
    optimize: str = "speed"


def own_noise(z: Array) -> Array:
    """Each column's deviation apart from what it shares with other columns."""
    spread = z.std(axis=0)
    scaled = ((z - z.mean(axis=0)) / np.where(spread > 0, spread, 1)).astype(np.float32)
    rank = max(1, min(_SHARED_DIRECTIONS, min(z.shape) // 2))
    left, values, right = randomized_svd(scaled, rank, n_iter=2, random_state=0)
    return np.asarray((scaled - (left * values) @ right).std(axis=0) * spread)


def widened(z: Array, count: int) -> Array:
    """``count`` rows: real ones, and blends of two that fill the space towards other classes."""
    rng = np.random.default_rng(0)
    real = z[rng.permutation(len(z))[: count // 2]]
    first, second = z[rng.integers(len(z), size=(2, count - len(real)))]
    share = rng.uniform(0, 0.7, (len(first), 1)) ** 2
    noise = own_noise(np.nan_to_num(z, posinf=0, neginf=0)) * rng.standard_normal(first.shape)
    with np.errstate(invalid="ignore"):  # trees take infinities
        return np.vstack([real, first + share * (second - first) + noise / 2])
