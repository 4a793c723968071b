"""Estimators that hold others in a row or side by side."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import dropwhile
from typing import Any

import numpy as np

from tinysec.frontend.importers.merge import merge
from tinysec.frontend.importers.step import (
    MAX_FEATURES,
    Part,
    StepContext,
    check_fitted,
    check_width,
    skipped,
)
from tinysec.frontend.importers.steps import rescale
from tinysec.ir import Array, Op
from tinysec.ir.fitted import Fitted
from tinysec.ir.graph import SignalOp
from tinysec.ir.real import Clip, Impute, Rescale, Select


def import_pipeline(pipeline: Any, step: StepContext) -> Part:
    count = len(pipeline.steps)
    if step.last and (not count or skipped(pipeline.steps[-1][1])):
        raise step.refusal("a model has to end in a classifier. Add one to the pipeline.")
    parts: list[Part] = []
    width = step.width
    for number, (name, estimator) in enumerate(pipeline.steps, 1):
        if skipped(estimator):
            continue
        place = f"step {number} of {count}, {name!r}"
        parts.append(step.inner(estimator, place, width, step.last and number == count))
        width = parts[-1].width
        if not width:
            raise step.refusal(f"{place}, leaves no columns. Keep at least one.")
    return Part(
        tuple(op for part in parts for op in part.ops),
        width,
        parts[-1].link if parts else None,
        description=" > ".join(part.description for part in parts),
        categorical=_categorical(parts, step) if parts else (),
        fitted=_fitted(parts, step.width),
    )


def _fitted(parts: list[Part], width: int) -> Fitted:
    """The steps' training statistics, mapped back to the input or to the signal features."""
    views: list[Fitted | None] = []
    ops: list[Op] = []
    for part in parts:
        if any(isinstance(op, SignalOp) for op in part.ops):
            # An inner pipeline has already carried its own back to the signal features.
            ops = list(dropwhile(lambda op: isinstance(op, SignalOp), part.ops))
            views, width = [part.fitted], len(part.fitted.centre) if part.fitted else part.width
            continue
        views.append(part.fitted.before(ops, width) if part.fitted and ops else part.fitted)
        ops += part.ops
    return Fitted.joined(views, width)


def _categorical(parts: list[Part], step: StepContext) -> tuple[int, ...]:
    """scikit-learn matches a category as float64, and only a raw feature is surely a float32."""
    columns = np.array(parts[-1].categorical, np.intp)
    for op in reversed([op for part in parts[:-1] for op in part.ops]) if len(columns) else ():
        if isinstance(op, Select):
            columns = op.columns[columns]
        elif not isinstance(op, Impute | Clip) and not _leaves_alone(op, columns):
            raise step.refusal(
                "a step computes the values of a categorical feature. Pass that feature through "
                "unchanged, with a ColumnTransformer."
            )
    return tuple(columns.tolist())


def _leaves_alone(op: Op, columns: Array) -> bool:
    neutral = (value for _, value in rescale(1).items())
    pairs = zip(op.items(), neutral, strict=True)
    return isinstance(op, Rescale) and all((v[columns] == n).all() for (_, v), n in pairs)


def import_search(search: Any, step: StepContext) -> Part:
    check_fitted(search, step)
    if not hasattr(search, "best_estimator_"):
        raise step.refusal("with refit=False it holds no fitted model. Search with refit=True.")
    place = f"the best estimator of {step.name}"
    return step.inner(search.best_estimator_, place, step.width, step.last)


def import_columns(transformer: Any, step: StepContext) -> Part:
    check_fitted(transformer, step)
    check_width(transformer.n_features_in_, step)
    inputs = transformer._transformer_to_input_indices
    branches = [
        (name, estimator, np.array(inputs[name], np.intp))
        for name, estimator, _ in transformer.transformers_
    ]
    return _side_by_side(branches, transformer.transformer_weights or {}, step)


def import_union(union: Any, step: StepContext) -> Part:
    branches = [(name, inner, np.arange(step.width)) for name, inner in union.transformer_list]
    return _side_by_side(branches, union.transformer_weights or {}, step)


def _side_by_side(
    branches: Iterable[tuple[str, Any, Array]], weights: dict[str, float], step: StepContext
) -> Part:
    if step.last:
        raise step.refusal("a model has to end in a classifier. Add one to the pipeline.")
    parts = []
    for name, estimator, columns in branches:
        if not len(columns) or (isinstance(estimator, str) and estimator == "drop"):
            continue
        part = Part((), len(columns), description="passthrough")
        if not skipped(estimator):
            part = step.inner(estimator, f"branch {name!r} of {step.name}", len(columns), False)
        if weights.get(name) is not None:
            part = replace(part, ops=(*part.ops, rescale(part.width, multiply=weights[name])))
        if part.width:
            parts.append(part.on_columns(columns, step.width))
        if sum(part.width for part in parts) > MAX_FEATURES:
            raise step.refusal(f"it gives more than {MAX_FEATURES:,} columns, the limit.")
    if not parts:
        return Part((), 0)
    ops, outputs = merge([part.ops for part in parts], step)
    return Part(
        (*ops, outputs),
        sum(part.width for part in parts),
        detail=", ".join(dict.fromkeys(part.description for part in parts)),
        fitted=Fitted.joined((part.fitted for part in parts), step.width),
    )
