"""The best model that fits a budget."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tinysec.bench.run import require_tools
from tinysec.budget import jobs, messages
from tinysec.budget.candidates import Candidate, CrossValidation
from tinysec.budget.cost import Footprint, confirm, measure
from tinysec.budget.distil import distilling_methods
from tinysec.budget.distillation_set import DistillationSet, Method
from tinysec.budget.pruning import pruning_methods
from tinysec.budget.trees import tree_methods
from tinysec.codegen.emit import check_name
from tinysec.compiler import translate
from tinysec.data.tables import Rows
from tinysec.ir import INVALID, Model
from tinysec.ir.bundle import Bundle
from tinysec.ir.forest import Trees
from tinysec.ir.graph import as_float32
from tinysec.passes.checks.export import Check
from tinysec.passes.recipes import is_for_size
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.support.progress import working
from tinysec.targets.boards import load_board

FEWEST_ROWS, FEWEST_OF_A_CLASS = 100, 20
MOST_ROWS, _MOST_CELLS = 20_000, 1 << 26  # beyond these, the search takes a sample
_RETRIES = 2
_DRASTIC = 0.1  # with less than this share of its cost, little of the original can stay
# The narrowest number format, and one that serves most models, for each backend.
_FORMATS = {"tinysec": ("int8", "int16"), "cmsis-nn": ("s16", "s16x2")}
_USUAL_FOR_SIZE = "int12"


def fit_budget(check: Check, rows: Rows | None) -> Bundle:
    """The plain export if it fits, or a smaller one. Either keeps the model as its reference."""
    model, options = check.model, check.options
    can_shrink = not (model.reads_signals or model.stateful)
    _check_request(options)
    check.examine_data()
    try:
        plain = translate(model, check.rows, options)
    except TinysecError:
        if rows is None or not can_shrink:
            raise
        plain = None  # too large for the board, which shrinking may cure
    with working("Measuring the model as it is"):
        cost = None if plain is None else jobs.quietly(partial(measure, plain, options))
    if plain and cost and cost.load(options) <= 1:
        plain, cost = _quickest(check, plain, cost)
        return messages.left_alone(check.verified(plain), cost)
    least, smallest = cost, plain
    if options.max_flash and options.optimize != "size":
        with working("Measuring the model in the least flash"), suppress(TinysecError):
            smallest = translate(model, check.rows, replace(options, optimize="size"))
            if (least := jobs.quietly(partial(measure, smallest, options))).load(options) <= 1:
                return messages.left_alone(check.verified(smallest), least)
    if not can_shrink or rows is None:
        remedy = "Give typical rows with --data, best with their labels, to shrink it."
        if not can_shrink:
            remedy = "Only a classifier of features can be shrunk. Raise the budget."
        raise TinysecError(f"{messages.over_budget(cost, options)} {remedy}")

    check.fail(
        check.unlike
        and f"{check.unlike} A smaller model would be fitted and judged on the wrong rows. Give "
        "rows like those of training, with every class and the same order and units."
    )
    if plain:
        check.verify_import(plain)
    validation = CrossValidation(
        *_usable(model, rows), check.library.estimator, replace(options, enforce=True)
    )
    guess = max((1 / each.load(options) for each in (cost, least) if each), default=_DRASTIC)
    whole = {"speed": plain, "size": smallest}
    by_goal = (_stages(validation, whole[goal], guess, goal) for goal in _goals(options, cost))
    stages = [list(chain(*methods)) for methods in zip(*by_goal, strict=True)]
    tried = _explore(validation, stages, guess)
    for candidate in sorted(tried, key=_merit, reverse=True):
        if candidate.cost.load(options) <= 1 and not candidate.quality.fault:
            with working("Confirming the fit on the bench"):
                candidate.cost = jobs.quietly(partial(confirm, candidate.bundle, rows.x, options))
            if candidate.cost.load(options) <= 1:
                if not plain:
                    check.verify_import(candidate.bundle)
                shrunk = messages.shrunk(validation, tried, candidate, cost)
                return check.noted(shrunk, shrunk.run(rows.x).index)
    raise messages.refusal(validation, tried, cost)


def _quickest(check: Check, lean: Bundle, cost: Footprint) -> tuple[Bundle, Footprint]:
    """A budget leaves out the quick paths. They come back if they fit too."""
    options = check.options
    quick = translate(
        check.model, check.rows, replace(options, max_latency_us=None, max_flash=None)
    )
    if quick.sources != lean.sources:
        with working("Measuring the model with its quick paths"):
            quick_cost = jobs.quietly(partial(measure, quick, options))
        if quick_cost.load(options) <= 1:
            return quick, quick_cost
    return lean, cost


def _check_request(options: Options) -> None:
    check_name(options.name)
    load_board(options.board)
    require_tools()


def _usable(model: Model, rows: Rows) -> tuple[DistillationSet, Any]:
    """The rows that have an answer and a known label, and their groups."""
    answers = model.evaluate(as_float32(rows.x)).index
    classes = answers if rows.truth is None else rows.truth
    shuffled = np.random.default_rng(0).permutation(len(rows.x))
    shuffled = shuffled[((answers != INVALID) & (classes >= 0))[shuffled]]
    # A sample keeps enough rows of the rare classes.
    by_class = [shuffled[classes[shuffled] == k] for k in range(len(model.classes))]
    sample = shuffled[: min(MOST_ROWS, _MOST_CELLS // model.n_features)]
    kept = np.unique(np.concatenate([sample, *(each[:FEWEST_OF_A_CLASS] for each in by_class)]))
    truth = None if rows.truth is None else rows.truth[kept]
    if len(kept) < FEWEST_ROWS:
        raise TinysecError(
            f"The data has {len(kept)} usable rows, too few to judge a smaller model on. "
            f"Give at least {FEWEST_ROWS}."
        )
    if len(by_class[rarest := int(np.argmin(list(map(len, by_class))))]) < FEWEST_OF_A_CLASS:
        counted = "the model puts in" if truth is None else "are labelled as"
        raise TinysecError(
            f"The data has {len(by_class[rarest])} rows that {counted} class "
            f"{model.labels[rarest]!r}, so a smaller model could lose that class unnoticed. "
            f"Give at least {FEWEST_OF_A_CLASS} rows of every class, best with their labels."
        )
    dataset = DistillationSet(model, rows.x[kept].astype(np.float32), truth)
    return dataset, None if rows.groups is None else rows.groups[kept]


def _unchanged(dataset: DistillationSet, _size: float) -> Model:
    return dataset.model(list(dataset.teacher.graph.ops), "every weight")


def _goals(options: Options, cost: Footprint | None) -> list[str]:
    """Smaller code leaves more of a flash budget to the model, but takes more of a time budget."""
    lacks_flash = options.max_flash and not (cost and cost.flash_bytes <= options.max_flash)
    if options.optimize == "size" or not lacks_flash or options.recipe:
        return [options.optimize]
    return ["speed", "size"] if options.max_latency_us else ["size"]


def _stages(
    validation: CrossValidation, plain: Bundle | None, guess: float, goal: str
) -> Iterator[list[Method]]:
    """The methods, those first that stay nearest to the original."""
    model, options = validation.whole.teacher, replace(validation.options, optimize=goal)

    def each_of(methods: list[Method], recipes: Sequence[str | None]) -> list[Method]:
        return [replace(each, recipe=r, optimize=goal) for each in methods for r in recipes]

    unchanged = [Method(_unchanged, 1.0)]
    if trees := model.graph.find(Trees):
        recipe = options.recipe or ("compact" if options.max_flash and goal != "size" else None)
        yield each_of(unchanged, [recipe] if recipe != options.recipe else [])
        yield each_of(tree_methods(trees), [recipe])
        return
    narrow, usual = _FORMATS[options.backend]
    needed = plain.program.format if plain else usual
    if needed.startswith(usual):  # the same width, or with its range trimmed
        usual = needed
    elif is_for_size(options):
        usual = _USUAL_FOR_SIZE
    formats = [narrow, usual] if options.max_flash or options.backend != "tinysec" else [usual]
    if needed.startswith("int32"):
        formats.append(needed)
    if options.recipe:
        formats = [options.recipe]
    narrower = dict.fromkeys([options.recipe or narrow, *formats])
    if guess >= _DRASTIC:
        yield each_of(unchanged, [r for r in narrower if not plain or r != needed])
    kinds = [pruning_methods(model), distilling_methods(model)]
    for methods in reversed(kinds) if guess < _DRASTIC and validation.truth is not None else kinds:
        yield each_of(methods, formats)


def _merit(candidate: Candidate) -> tuple[bool, float]:
    """Macro F1 is noisy on rare classes, so nearness to the original counts as well."""
    return not candidate.quality.fault, candidate.quality.score + candidate.quality.agreement / 2


def _explore(
    validation: CrossValidation, stages: list[list[Method]], guess: float
) -> list[Candidate]:
    options = validation.options
    tried: list[Candidate] = []
    nearest: list[tuple[float, Method, float]] = []
    for methods in filter(None, stages):
        sized = list(zip(methods, validation.size(methods, guess), strict=True))
        nearest += [(load, each, size) for each, (size, load) in sized if load < math.inf]
        plans = [(each, size) for each, (size, load) in sized if load <= 1]
        for _ in range(1 + _RETRIES):  # a fitted model may cost a little more than its sketch
            latest = validation.run(plans, "smaller models")
            tried += latest
            plans = [
                (t.method, max(t.method.smallest, t.size * (0.97 / load) ** 1.5))
                for t in latest
                if (load := t.cost.load(options)) > 1 and t.size > t.method.smallest
            ]
        # Where pruning only just passes, retraining may still do better.
        passing = [t for t in tried if t.cost.load(options) <= 1 and not t.quality.fault]
        if any(t.quality.comfortable or t.method.learns_labels for t in passing):
            break
    if not tried and nearest:
        _, each, size = min(nearest, key=lambda item: item[0])
        tried = validation.run([(each, size)], "the smallest model")
    return tried + _neighbours(validation, tried) if tried else []


def _neighbours(validation: CrossValidation, tried: list[Candidate]) -> list[Candidate]:
    """Other sizes of the best model, to show what more or less of a budget would give."""
    best = max(tried, key=lambda t: (t.cost.load(validation.options) <= 1, _merit(t)))
    purpose = "the same at other sizes"
    if not best.quality.fault:
        sizes = max(best.size / 2, best.method.smallest), min(2 * best.size, 1.0)
        return validation.run([(best.method, size) for size in sizes], purpose)
    larger: list[Candidate] = []
    for powers in [(0.8, 0.6), (0.4, 0.15)]:
        if all(candidate.quality.fault for candidate in larger):
            larger += validation.run([(best.method, best.size**power) for power in powers], purpose)
    return larger
