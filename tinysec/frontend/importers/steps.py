"""Scalers, PCA, selectors and the imputer."""

from typing import Any

import numpy as np

from tinysec.frontend.importers.step import Part, StepContext, dense
from tinysec.ir import Op
from tinysec.ir.real import Affine, Clip, Impute, Rescale, Select


def rescale(
    width: int, subtract: Any = 0, divide: Any = 1, multiply: Any = 1, add: Any = 0
) -> Rescale:
    return Rescale(
        *(np.full(width, term, np.float64) for term in (subtract, divide, multiply, add))
    )


def clip(width: int, low: float, high: float) -> Clip:
    return Clip(np.full(width, low, np.float64), np.full(width, high, np.float64))


def import_standard(scaler: Any, step: StepContext) -> Part:
    centre = scaler.mean_ if scaler.with_mean else 0
    return Part((rescale(step.width, centre, scaler.scale_ if scaler.with_std else 1),), step.width)


def import_robust(scaler: Any, step: StepContext) -> Part:
    centre = scaler.center_ if scaler.with_centering else 0
    scale = scaler.scale_ if scaler.with_scaling else 1
    return Part((rescale(step.width, centre, scale),), step.width)


def import_min_max(scaler: Any, step: StepContext) -> Part:
    ops: list[Op] = [rescale(step.width, multiply=scaler.scale_, add=scaler.min_)]
    if scaler.clip:
        ops.append(clip(step.width, *scaler.feature_range))
    return Part(tuple(ops), step.width)


def import_max_abs(scaler: Any, step: StepContext) -> Part:
    ops: list[Op] = [rescale(step.width, divide=scaler.scale_)]
    if getattr(scaler, "clip", False):  # a parameter since scikit-learn 1.8
        ops.append(clip(step.width, -1, 1))
    return Part(tuple(ops), step.width)


def import_pca(pca: Any, step: StepContext) -> Part:
    axes, mean = dense(pca.components_), dense(pca.mean_)
    # Fitted on float32, scikit-learn projects the mean in float32; that error is part of the model.
    residue = (mean[None] @ axes.T - pca.mean_[None] @ pca.components_.T)[0]
    scale = np.ones(len(axes))
    if pca.whiten:
        spread = np.sqrt(pca.explained_variance_)
        scale = dense(np.maximum(spread, np.finfo(spread.dtype).eps))
    projection = Affine(axes / scale[:, None], residue / scale)
    return Part((rescale(step.width, mean), projection), len(axes), detail=str(len(axes)))


def import_selector(selector: Any, step: StepContext) -> Part:
    try:
        columns = np.flatnonzero(selector.get_support())
    except (AttributeError, ValueError) as error:
        raise step.refusal(
            "tinysec cannot tell which columns it keeps. Select with a linear model or a forest."
        ) from error
    if step.last:  # RFE also predicts, with the estimator that it refitted
        inner = step.inner(selector.estimator_, f"the estimator of {step.name}", len(columns), True)
        part = inner.on_columns(columns, step.width)
        return Part(part.ops, part.width, part.link, detail=part.description, fitted=part.fitted)
    return Part((Select(columns),), len(columns), detail=str(len(columns)))


def import_identity(transformer: Any, step: StepContext) -> Part:
    if transformer.func is not None:
        function = getattr(transformer.func, "__name__", "a function")
        raise step.refusal(
            f"it calls {function}, and tinysec cannot compile Python code. Fit the model on the "
            "transformed values, and apply the function in your firmware."
        )
    return Part((), step.width, description="passthrough")


def import_imputer(imputer: Any, step: StepContext) -> Part:
    try:
        fills = dense(imputer.statistics_)
        kept = np.flatnonzero(~np.isnan(fills) | imputer.keep_empty_features)
        # Fills are cast to the type of the training rows, so integers get a truncated mean.
        fills = dense(fills[kept].astype(getattr(imputer, "_fill_dtype", np.float64)))
        absent = imputer.missing_values
        missing = np.nan if str(absent) in ("<NA>", "None") else float(absent)
    except TypeError, ValueError:
        raise step.refusal("it works on text, and an export takes only numbers.") from None
    if np.isfinite(missing) and float(np.float32(missing)) != missing:
        raise step.refusal(
            f"missing_values={missing} is not a float32 value, so no input would ever equal it. "
            "Mark missing values with NaN or a small whole number."
        )
    flagged = imputer.indicator_.features_ if imputer.add_indicator else np.zeros(0, np.intp)
    width = len(kept) + len(flagged)
    impute = Impute(
        active=np.ones(width, bool),
        missing=np.full(width, missing),
        fill=np.concatenate([fills, np.ones(len(flagged))]),
        indicator=np.arange(width) >= len(kept),
    )
    return Part((Select(np.concatenate([kept, flagged])), impute), width)
