"""Size a smaller model, fit it, and judge it on rows that were kept out of the fitting."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
lazy from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

from tinysec.budget import jobs, offsets, refits
from tinysec.budget.cost import Footprint, measure
from tinysec.budget.distillation_set import DistillationSet, Method
from tinysec.budget.quality import Quality, judge, macro_f1
from tinysec.compiler import translate
from tinysec.ir import INVALID, Array, Model
from tinysec.ir.bundle import Bundle
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options

_FOLDS = 4
_ENOUGH_JUDGED = 3000  # rows; with more data, two of the folds will do
_SKETCH_ROWS = 128
_SIZING_STEPS = 6
_AIM, _CLOSE_ENOUGH = 0.97, 0.92  # shares of the budget

Plan = tuple[Method, float]  # and a size


@dataclass(frozen=True)
class Fold:
    teacher: Model  # the original, or its refit
    fitted: Array  # row numbers
    judged: Array


@dataclass
class Candidate:
    """A model fitted on all rows, with the quality of the same steps on each fold."""

    method: Method
    size: float
    bundle: Bundle
    cost: Footprint
    quality: Quality


class CrossValidation:
    def __init__(
        self, whole: DistillationSet, groups: Array | None, estimator: Any, options: Options
    ):
        self.whole, self.options = whole, options
        x, model = whole.x, whole.teacher
        answers = model.evaluate(x).index
        classes = answers if whole.truth is None else whole.truth
        self.folds = [Fold(model, *parts) for parts in _split(classes, groups)]
        self.judged = np.concatenate([fold.judged for fold in self.folds])
        self.truth = None if whole.truth is None else whole.truth[self.judged]
        self.reference = answers[self.judged]
        self.sketch = DistillationSet(model, x[:: -(-len(x) // _SKETCH_ROWS)], None, sketch=True)
        self._shapes: set[tuple[str, str | None, str]] = set()
        self.uses_refits = False
        if estimator is not None and refits.is_fair(estimator, len(x)):
            self._use_refits(estimator, classes)

    def _use_refits(self, estimator: Any, classes: Array) -> None:
        x, fit = self.whole.x, partial(refits.fit_refit, estimator, self.whole.teacher)
        work = [partial(fit, x[fold.fitted], classes[fold.fitted]) for fold in self.folds]
        fitted = jobs.run("Fitting the model anew on parts of the data", work)
        pairs = zip(self.folds, fitted, strict=True)
        folds = [replace(fold, teacher=refit) for fold, refit in pairs if refit]
        if len(folds) < len(self.folds):
            return
        reference = np.concatenate([fold.teacher.evaluate(x[fold.judged]).index for fold in folds])
        right = classes[self.judged]
        # An original that does no better than its refits is not flattered by these rows.
        if (reference != INVALID).all() and macro_f1(right, reference) < macro_f1(
            right, self.reference
        ):
            self.folds, self.reference, self.uses_refits = folds, reference, True

    def quality(self, answers: Array) -> Quality:
        return judge(answers, self.reference, self.truth, self.whole.teacher.labels, self.options)

    def size(self, methods: Sequence[Method], guess: float) -> list[tuple[float, float]]:
        """For each, the largest size that fits or else the smallest, and its load."""
        work = [partial(_largest, each, self.sketch, guess, self.options) for each in methods]
        return jobs.run("Sizing smaller models", work)

    def run(self, plans: Sequence[Plan], purpose: str) -> list[Candidate]:
        """Leaves out plans that repeat an earlier one's shape, or whose models do not compile."""
        plans = [plan for plan in plans if self._is_new(*plan)]
        if not plans:
            return []
        datasets = [*(self._dataset(fold) for fold in self.folds), self.whole]
        work = [partial(method.shrink, each, size) for method, size in plans for each in datasets]
        shrunk = iter(jobs.run(f"Fitting {purpose}", work))
        rows = [dataset.x for dataset in datasets]
        held_out = [self.whole.x[fold.judged] for fold in self.folds]
        checks = []
        for method, _ in plans:
            models = [next(shrunk) for _ in datasets]
            if method.learns_labels and self.whole.truth is not None:
                models = self._balanced(models, self.whole.truth)
            checks.append(partial(_check, models, rows, held_out, method, self.options))
        return [
            Candidate(*plan, result[0], result[1], self.quality(result[2]))
            for plan, result in zip(plans, jobs.run(f"Judging {purpose}", checks), strict=True)
            if result
        ]

    def _is_new(self, method: Method, size: float) -> bool:
        description = jobs.quietly(partial(method.shrink, self.sketch, size)).description
        shape = description, method.recipe, method.optimize
        is_new = shape not in self._shapes
        self._shapes.add(shape)
        return is_new

    def _dataset(self, fold: Fold) -> DistillationSet:
        x, truth = self.whole.x, self.whole.truth
        return DistillationSet(
            fold.teacher, x[fold.fitted], None if truth is None else truth[fold.fitted]
        )

    def _balanced(self, models: list[Model], truth: Array) -> list[Model]:
        """A fold's offsets come from the other folds, so that its own rows stay unused."""
        pairs = zip(models, self.folds, strict=False)
        scores = np.vstack([m.evaluate(self.whole.x[fold.judged]).scores for m, fold in pairs])
        owner = np.repeat(range(len(self.folds)), [len(fold.judged) for fold in self.folds])
        columns = scores, truth[self.judged], self.reference
        return [
            offsets.applied(model, offsets.tune(*(column[owner != number] for column in columns)))
            for number, model in enumerate(models)
        ]


def _split(classes: Array, groups: Array | None) -> list[tuple[Array, Array]]:
    grouped = groups is not None and len(np.unique(groups)) >= _FOLDS
    splitter = (StratifiedGroupKFold if grouped else StratifiedKFold)(
        _FOLDS, shuffle=True, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer rows than folds
        parts = list(splitter.split(classes, classes, groups if grouped else None))
    return parts[: max(2, math.ceil(_ENOUGH_JUDGED * _FOLDS / len(classes)))]


def _compile(model: Model, rows: Array, method: Method, options: Options) -> Bundle:
    # Rounding is one more loss, judged with the others, so the usual gate stands aside.
    options = replace(options, recipe=method.recipe, optimize=method.optimize, min_agreement=0.5)
    return translate(model, rows, options)


def _check(
    models: list[Model], rows: list[Array], held_out: list[Array], method: Method, options: Options
) -> tuple[Bundle, Footprint, Array] | None:
    """The last model's export and cost, and the answers of the others' exports on their folds."""
    try:
        *bundles, final = (
            _compile(model, x, method, options) for model, x in zip(models, rows, strict=True)
        )
    except TinysecError:
        return None
    answers = [bundle.run(x).index for bundle, x in zip(bundles, held_out, strict=True)]
    return final, measure(final, options), np.concatenate(answers)


def _largest(
    method: Method, sketch: DistillationSet, guess: float, options: Options
) -> tuple[float, float]:
    """The secant method on logarithms, as cost is about a power of the size."""
    tried: dict[float, float] = {}
    size = guess
    for step in range(_SIZING_STEPS + 1):
        fitting = [s for s, load in tried.items() if load <= 1]
        size = min(max(size, method.smallest), 1.0)
        if step == _SIZING_STEPS and not fitting:
            size = method.smallest
        if size in tried or any(tried[s] > _CLOSE_ENOUGH for s in fitting):
            break
        try:
            bundle = _compile(method.shrink(sketch, size), sketch.x, method, options)
        except TinysecError:  # too large for the board, mostly
            tried[size], size = math.inf, size / 4
            continue
        tried[size] = measure(bundle, options).load(options)
        size = _next_size({s: load for s, load in tried.items() if load < math.inf})
    best = max((s for s, load in tried.items() if load <= 1), default=min(tried))
    return best, tried[best]


def _next_size(loads: dict[float, float]) -> float:
    under = sorted((s for s in loads if loads[s] <= 1), reverse=True)
    over = sorted(s for s in loads if loads[s] > 1)
    near, *others = [under[0], over[0]] if under and over else under + over
    power = 0.8
    if others:
        power = math.log(loads[others[0]] / loads[near]) / math.log(others[0] / near)
    return float(near * (_AIM / loads[near]) ** (1 / max(power, 0.1)))
