"""The models of the suite. Every one is seeded."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import load_digits, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from tinysec.data.tables import read_labelled
from tinysec.ir import Array
from tinysec.support.errors import TinysecError

FAMILIES = ("LR", "linear SVM", "RBF SVM", "forest", "MLP")

# Each family draws one width from each band. An RBF SVM stores whole rows, so its are narrower.
_BANDS = ((4, 24), (25, 300), (301, 4096))
_RBF_BANDS = ((4, 12), (13, 60), (61, 300))
_MOST_CLASSES = 40


class Split(NamedTuple):
    train: Array
    labels: Array
    test: Array


@dataclass(frozen=True)
class Workload:
    family: str
    data: str
    shape: str
    load: Callable[[], Split]
    estimator: Any

    @property
    def name(self) -> str:
        return f"{self.family}, {self.data}"


def fit(estimator: Any, rows: Array, labels: Array) -> Any:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return estimator.fit(rows, labels)


def workloads(tables: Path | None, *seeds: int) -> list[Workload]:
    """``tables`` is the folder that holds spectral_scan/ and opssat_ad/."""
    found = list(_usual("digits", "64 x 10", _digits, (100, 10), (64, 32)))
    if tables:
        for name in ("spectral_scan/train.csv", "spectral_scan/test.csv", "opssat_ad/dataset.csv"):
            if not (tables / name).is_file():
                raise TinysecError(f"{tables} has no {name}. See docs/internals/benchmarks.md.")
        found += _usual("jamming", "56 x 4", partial(_jamming, tables), (200, 12), (32, 16))
        found += _usual("OPS-SAT", "18 x 2", partial(_opssat, tables), (200, 12), (32, 16))
    wide = _usual("4096", "4096 x 6", _wide, (200, 12), (256, 128), scaled=False)  # as in SPARTA
    found += (workload for workload in wide if workload.family != "RBF SVM")
    for seed in seeds:
        found += _random_shapes(
            np.random.default_rng(seed), f" of seed {seed}" if seeds[1:] else ""
        )
    return sorted(found, key=lambda workload: FAMILIES.index(workload.family))


def _usual(
    data: str,
    shape: str,
    load: Callable[[], Split],
    forest: tuple[int, int],
    hidden: tuple[int, ...],
    scaled: bool = True,
) -> Iterator[Workload]:
    for family in FAMILIES:
        yield _workload(family, data, shape, load, forest, hidden, scaled)


def _workload(
    family: str,
    data: str,
    shape: str,
    load: Callable[[], Split],
    forest: tuple[int, int],
    hidden: tuple[int, ...],
    scaled: bool,
) -> Workload:
    trees, depth = forest
    estimator, detail = {
        "LR": (LogisticRegression(max_iter=500), ""),
        "linear SVM": (LinearSVC(random_state=0), ""),
        "RBF SVM": (SVC(), ""),
        "forest": (
            RandomForestClassifier(trees, max_depth=depth, random_state=0),
            f", {trees} trees of depth {depth}",
        ),
        "MLP": (MLPClassifier(hidden, random_state=0), f", hidden {'-'.join(map(str, hidden))}"),
    }[family]
    if scaled and family != "forest":
        estimator = make_pipeline(StandardScaler(), estimator)
    return Workload(family, data, shape + detail, load, estimator)


def _random_shapes(random: np.random.Generator, suffix: str) -> Iterator[Workload]:
    def between(low: int, high: int) -> int:
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    for family in FAMILIES:
        for number, band in enumerate(_RBF_BANDS if family == "RBF SVM" else _BANDS, 1):
            features = between(*band)
            classes = min(between(2, _MOST_CLASSES), 2 ** min(features, 12))
            forest = between(10, 150), between(*((3, 6), (7, 20))[number % 2])
            hidden = tuple(between(7, 100) | 1 for _ in range(random.integers(1, 4)))
            load = partial(_synthetic, features, classes, int(random.integers(2**31)))
            shape = f"{features} x {classes}"
            data = f"random {number}{suffix}"
            yield _workload(family, data, shape, load, forest, hidden, scaled=True)


def _digits() -> Split:
    rows, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(rows))
    train, test = order[:1347], order[1347:]
    return Split(rows[train], labels[train], rows[test])


def _wide() -> Split:
    rows, labels = make_classification(
        1300,
        4096,
        n_informative=12,
        n_redundant=200,
        n_classes=6,
        n_clusters_per_class=1,
        class_sep=1.5,
        random_state=0,
    )
    rows = StandardScaler().fit_transform(rows)
    return Split(rows[:1000], labels[:1000], rows[1000:])


def _synthetic(features: int, classes: int, seed: int) -> Split:
    informative = min(features, 12)
    rows, labels = make_classification(
        1000,
        features,
        n_informative=informative,
        n_redundant=(features - informative) // 10,
        n_classes=classes,
        n_clusters_per_class=1,
        class_sep=1.5,
        shift=None,
        scale=None,
        random_state=seed,
    )
    return Split(rows[:800], labels[:800], rows[800:])


def _jamming(tables: Path) -> Split:
    train, test = (
        read_labelled(tables / "spectral_scan" / name, "label", ["bin_label"])
        for name in ("train.csv", "test.csv")
    )
    return Split(train.x, train.y, test.x)


def _opssat(tables: Path) -> Split:
    file = tables / "opssat_ad" / "dataset.csv"
    table = read_labelled(file, "anomaly", ["segment", "channel", "sampling"], group="train")
    is_train = np.asarray(table.groups).astype(int) == 1
    return Split(table.x[is_train], table.y[is_train], table.x[~is_train])
