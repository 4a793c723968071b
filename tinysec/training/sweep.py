"""Fit each setting of a family of classifiers, and choose one on the validation rows."""

import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC

from tinysec.ir import Array
from tinysec.support.workers import results

_WIDE = 1024  # features; from here on, the settings are those of the SPARTA study
_MOST_STEPS = 20_000
# A setting that does not converge scores badly, and is not chosen.
_quiet = partial(warnings.catch_warnings, action="ignore", category=ConvergenceWarning)


class Examples(NamedTuple):
    x: Array
    y: Array


@dataclass(frozen=True)
class Grid:
    estimator: Any
    parameter: str
    values: Sequence[Any]
    trees: Sequence[int] = ()  # a forest is also tried at each of these sizes
    patience: int = 0  # a network stops after so many epochs without a lower validation loss


@dataclass(frozen=True)
class SweepPoint:
    settings: Mapping[str, Any]
    macro_f1: float
    loss: float
    seconds: float
    model: Any = field(repr=False)


def grid_for(family: str, shape: tuple[int, ...], seed: int) -> Grid:
    rows, features = shape
    wide = features >= _WIDE
    decades = [10.0**power for power in (range(-4, 2) if wide else range(-2, 4))]
    if family == "lr":
        logistic = LogisticRegression(max_iter=300 if wide else 2000)
        if "alpha" not in logistic.get_params():  # scikit-learn 1.9
            return Grid(logistic, "C", decades)
        return Grid(logistic, "alpha", [1 / decade for decade in decades])
    if family == "svm" and wide:
        # liblinear penalises the intercept like a weight. Beside thousands of features it needs a
        # larger scale, or the solver crawls. The tolerance is liblinear's own for this solver.
        svm = LinearSVC(dual=True, tol=0.1, intercept_scaling=features**0.5 / 2, random_state=seed)
        return Grid(svm.set_params(max_iter=200), "C", decades)
    if family == "svm":
        return Grid(LinearSVC(random_state=seed), "C", decades)
    if family == "rf":
        forest = RandomForestClassifier(random_state=seed)
        return Grid(forest, "max_depth", (6, 8, 12), trees=(25, 50, 100, 200))
    if wide:
        network = MLPClassifier((256, 128), batch_size=64, random_state=seed)
        return Grid(network, "alpha", (1e-4, 1e-3, 1e-2), patience=8)
    # A small table has too few validation rows to tell when to stop.
    epochs = int(np.clip(250_000 // rows, 30, 1000))
    return Grid(small_network((32, 16), epochs, seed), "alpha", (1e-3, 1e-2, 1e-1))


def small_network(hidden: tuple[int, ...], epochs: int, seed: int) -> Any:
    return MLPClassifier(
        hidden, learning_rate_init=3e-3, max_iter=epochs, n_iter_no_change=epochs, random_state=seed
    )


def sweep(grid: Grid, train: Examples, validation: Examples, workers: int = 1) -> list[SweepPoint]:
    jobs = (partial(_try_value, grid, value, train, validation) for value in grid.values)
    with results(jobs, workers) as trials:
        return list(chain.from_iterable(trials))


def choose(trials: Sequence[SweepPoint], validation_rows: int) -> SweepPoint:
    """The highest macro F1. Scores within its sampling error tie, and the lowest loss decides."""
    top = max(trial.macro_f1 for trial in trials)
    tied = [trial for trial in trials if trial.macro_f1 >= top - 0.5 / validation_rows**0.5]
    return min(tied, key=lambda trial: trial.loss)


def refit(trial: SweepPoint, examples: Examples) -> Any:
    with _quiet():
        model = clone(trial.model).fit(*examples)
    return _without_optimiser(model)


def _try_value(grid: Grid, value: Any, train: Examples, validation: Examples) -> list[SweepPoint]:
    model = clone(grid.estimator).set_params(**{grid.parameter: value})
    trials, start = [], time.process_time()
    with _quiet():
        for fitted, settings in _fits(model, grid, train, validation):
            seconds = time.process_time() - start
            f1 = f1_score(validation.y, fitted.predict(validation.x), average="macro")
            settings = {grid.parameter: value, **settings}
            trials.append(
                SweepPoint(settings, float(f1), _loss(fitted, validation), seconds, fitted)
            )
    return trials


def _fits(
    model: Any, grid: Grid, train: Examples, validation: Examples
) -> Iterator[tuple[Any, dict[str, int]]]:
    if grid.patience:
        network = _descend(model, grid, train, validation)
        yield network, {"epochs": network.max_iter}
    elif grid.trees:
        for trees in grid.trees:  # each forest is the one before, with more trees
            model.set_params(n_estimators=trees, warm_start=True).fit(*train)
            yield deepcopy(model).set_params(warm_start=False), {"n_estimators": trees}
    else:
        yield _without_optimiser(model.fit(*train)), {}


def _descend(network: Any, grid: Grid, train: Examples, validation: Examples) -> Any:
    """Early stopping on our validation rows. scikit-learn's own would split the groups."""
    rng, classes = np.random.default_rng(network.random_state), np.unique(train.y)
    network.set_params(batch_size=min(network.batch_size, len(train.y)))
    epochs = max(_MOST_STEPS * network.batch_size // len(train.y), 1)
    lowest, best_epoch, weights = np.inf, 0, None
    for epoch in range(1, epochs + 1):
        order = rng.permutation(len(train.y))  # partial_fit repeats one order otherwise
        network.partial_fit(train.x[order], train.y[order], classes=classes)
        if (loss := _loss(network, validation)) < lowest:
            lowest, best_epoch = loss, epoch
            weights = deepcopy((network.coefs_, network.intercepts_))
        elif epoch - best_epoch >= grid.patience:
            break
    network.coefs_, network.intercepts_ = weights or (network.coefs_, network.intercepts_)
    # With these, a plain fit runs just as long.
    return _without_optimiser(network.set_params(max_iter=best_epoch, n_iter_no_change=best_epoch))


def _without_optimiser(model: Any) -> Any:
    """Drop Adam's state, which is twice the size of the weights."""
    vars(model).pop("_optimizer", None)
    return model


def _loss(model: Any, examples: Examples) -> float:
    """Squared error, which one wild row cannot dominate as it does a log loss."""
    wanted = examples.y[:, None] == model.classes_
    if hasattr(model, "predict_proba"):
        return float(np.mean((model.predict_proba(examples.x) - wanted) ** 2))
    margins = model.decision_function(examples.x).reshape(len(wanted), -1)
    return float(np.mean((np.clip(margins / 2 + 0.5, 0, 1) - wanted[:, -margins.shape[1] :]) ** 2))
