"""The stationary experiment, and its forests on attackers that move."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinysec.bench import BenchResult
from tinysec.compiler import compile_model
from tinysec.data.simulators.geo.experiments import Experiments
from tinysec.data.simulators.geo.link import FEATURES, Columns, rows_of
from tinysec.ir import Array, Graph
from tinysec.ir.activations import Project
from tinysec.ir.bundle import Bundle
from tinysec.studies.geo.scores import Confusion, StreamScores, cost
from tinysec.support.options import Options

VARIANTS = {
    "rf": "Raw features",
    "pca_rf": "Standardised, PCA to 1",
    "scaled_rf": "Standardised, no PCA",
}


@dataclass(frozen=True)
class ForestResult:
    test: Confusion
    agreement: float  # with scikit-learn, on the test rows
    roc: Array  # [2, points]: false and true positive rates
    auc: float
    moving: StreamScores
    cost: BenchResult | None


def _fit(table: Columns, variant: str, trees: int, seed: int) -> tuple[Bundle, Array, Array]:
    """The compiled forest, and the rows and labels that it has not seen."""
    train, test, train_labels, test_labels = train_test_split(
        rows_of(table, FEATURES),
        table["jammed"],
        test_size=0.2,
        stratify=table["jammed"],
        random_state=seed,
    )
    steps = {"rf": [], "pca_rf": [StandardScaler(), PCA(1)], "scaled_rf": [StandardScaler()]}
    pipeline = make_pipeline(*steps[variant], RandomForestClassifier(trees, random_state=seed))
    pipeline.fit(train, train_labels)
    return (
        compile_model(pipeline, train, Options(name=variant, placement="board")),
        test,
        test_labels,
    )


def _votes(graph: Graph, rows: Array) -> Array:
    """The integer trees' sum for "jammed", which the graph's last op turns into a class."""
    scores = graph.scoring.evaluate(rows)
    if project := graph.find(Project):
        return _votes(project.then, project.features(scores))
    return np.asarray(scores[:, 1])


def evaluate(run: Experiments, variant: str, trees: int, moving: list[Columns]) -> ForestResult:
    bundle, test, labels = _fit(run.stationary(), variant, trees, run.seed)
    answers = bundle.run(test).index
    votes = _votes(bundle.program.graph, test.astype(np.float32))
    runs = ((table["jammed"], bundle.run(rows_of(table, FEATURES)).index) for table in moving)
    return ForestResult(
        test=Confusion.of(labels, answers),
        agreement=float(np.mean(answers == bundle.expected(test).index)),
        roc=np.array(roc_curve(labels, votes)[:2]),
        auc=float(roc_auc_score(labels, votes)),
        moving=StreamScores.of(runs),
        cost=cost(bundle, test),
    )


def at_gain(run: Experiments, gain_dbi: float, trees: int) -> dict[str, float]:
    """Each variant's accuracy, with another antenna on the jammer."""
    table = replace(run, link=replace(run.link, jammer_gain_dbi=gain_dbi)).stationary()
    fitted = {variant: _fit(table, variant, trees, run.seed) for variant in VARIANTS}
    return {
        variant: Confusion.of(labels, bundle.run(test).index).accuracy
        for variant, (bundle, test, labels) in fitted.items()
    }
