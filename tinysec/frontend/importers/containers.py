"""Estimators in a tuple, a list or a dict, as one estimator."""

import re
from collections.abc import Iterator
from inspect import isroutine
from itertools import pairwise
from typing import Any

import numpy as np
lazy from sklearn.pipeline import Pipeline

from tinysec.frontend.importers.step import (
    MAX_NESTING,
    VERSION,
    StepContext,
    Unloaded,
    supported_base,
)
from tinysec.support.errors import TinysecError

_STATISTICS = re.compile(
    r"mean|std|scal|norm|cent(er|re)|offset|(?<![a-z])(mu|sigma|min|max)s?(?![a-z])", re.IGNORECASE
)
_JOIN = "Save the steps in a Pipeline, or in a tuple in the order that a row passes them."


def one_estimator(held: Any, *, in_order: bool = False) -> Any:
    """The one classifier behind its steps. What is not an estimator is left out.

    With ``in_order``, every item has to be a step, and the classifier the last.
    """
    if not isinstance(held, dict | list | tuple):
        return held
    entries = list(_entries(held, ()))
    steps = list(held) if in_order else [value for _, value in entries if _is_step(value)]
    parts = {id(part) for step in steps for part in _parts(step)}
    keyed = any(isinstance(key, str) for keys, value in entries if _is_step(value) for key in keys)
    steps = [step for step in steps if id(step) not in parts]
    if keyed:  # one estimator may be there under two names
        steps = list({id(step): step for step in steps}.values())
    for step in steps:
        supported_base(step, StepContext(getattr(step, "__name__", type(step).__name__), 0))
    names = ", ".join(type(step).__name__ for step in steps[:8])
    final = [step for step in steps if hasattr(step, "predict")]
    if len(final) > 1:  # RFE predicts too, but beside a classifier it is a selector
        final = [step for step in final if not hasattr(step, "transform")] or final
    if not final:
        has = f" It has only {names}." if steps else ""
        raise TinysecError(f"The {type(held).__name__} holds no classifier.{has} {_JOIN}")
    if len(final) > 1:
        raise TinysecError(
            f"There is more than one model: {names}. Save each in a file of its own."
        )
    (classifier,) = final
    front = [step for step in steps if step is not classifier]
    if not front:
        _refuse_statistics(entries, classifier)
        return classifier
    if in_order and steps[-1] is not classifier:
        raise TinysecError(f"The steps are given as {names}. Name the classifier last.")
    ordered = steps[-1] is classifier and not keyed
    if not ordered and (len(front) > 1 or _has_steps(classifier)):
        raise TinysecError(f"It is unclear in which order {names} apply. {_JOIN}")
    _check_columns([*front, classifier])
    return Pipeline([(f"step{n}", step) for n, step in enumerate([*front, classifier], 1)])


def _entries(held: Any, keys: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Each value with the keys that lead to it: text for a dict, a number for a sequence."""
    if len(keys) > MAX_NESTING:
        raise TinysecError(f"The model is nested more than {MAX_NESTING} levels deep. Flatten it.")
    yield keys, held
    if isinstance(held, dict):
        for key, value in held.items():
            yield from _entries(value, (*keys, str(key)))
    elif isinstance(held, list | tuple):
        for number, value in enumerate(held):
            yield from _entries(value, (*keys, number))


def _is_step(value: Any) -> bool:
    """A label encoder only names the classes, and the model answers with its codes."""
    if type(value).__name__ in ("LabelEncoder", "LabelBinarizer"):
        return False
    acts = hasattr(value, "fit") or hasattr(value, "predict") or isroutine(value)
    return isinstance(value, Unloaded) or hasattr(value, VERSION) or acts


def _parts(estimator: Any, depth: int = 0) -> Iterator[Any]:
    """What a pipeline or a search holds, which may be stored beside it as well."""
    inner = [step for _, step in getattr(estimator, "steps", ())]
    inner += [estimator.best_estimator_] if hasattr(estimator, "best_estimator_") else []
    for part in inner if depth < MAX_NESTING else ():
        yield part
        yield from _parts(part, depth + 1)


def _has_steps(classifier: Any) -> bool:
    return any(hasattr(part, "transform") for part in _parts(classifier))


def _refuse_statistics(entries: list[tuple[tuple[Any, ...], Any]], classifier: Any) -> None:
    """Means and spreads beside a bare classifier are a scaler that was applied by hand."""
    if _has_steps(classifier):
        return
    for keys, value in entries:
        named = [key for key in keys if isinstance(key, str)]
        floats = isinstance(value, list) and all(isinstance(item, float) for item in value)
        numbers = floats or (isinstance(value, np.ndarray) and value.dtype.kind == "f")
        per_feature = numbers and np.size(value) == getattr(classifier, "n_features_in_", None)
        is_series = type(value).__name__ == "Series"
        if (per_feature or is_series) and (not named or any(map(_STATISTICS.search, named))):
            place = "".join(f"[{key!r}]" for key in keys)
            raise TinysecError(
                f"{place} beside the {type(classifier).__name__} looks like a scaler's statistics, "
                "and tinysec cannot tell how they apply. Save a scaler such as StandardScaler "
                "with the model, or the model alone if it takes raw features."
            )


def _check_columns(steps: list[Any]) -> None:
    """Steps that were fitted apart may have had the same columns in different orders."""
    for first, second in pairwise(steps):
        if hasattr(first, "feature_names_in_") and hasattr(second, "feature_names_in_"):
            try:
                given, taken = list(first.get_feature_names_out()), list(second.feature_names_in_)
            except AttributeError, ValueError:  # it does not name its columns
                continue
            if given != taken and set(given) == set(taken):
                raise TinysecError(
                    f"{type(first).__name__} and {type(second).__name__} were fitted on the same "
                    "columns in different orders. Fit them as one Pipeline."
                )
