"""A whole estimator to a ``Model``."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinysec.frontend.importers.step import DAMAGE, MAX_FEATURES, StepContext, convert, damage
from tinysec.ir import Array, Format, Graph, Model, Record
from tinysec.ir.graph import SignalOp
from tinysec.ir.real import Affine, Impute, Radial, Rescale
from tinysec.ir.spectral import FeatureStage, Stft, Summaries
from tinysec.support.errors import TinysecError


def import_model(estimator: Any) -> Model:
    """The estimator's arithmetic as a float graph, or a refusal that names the step at fault."""
    try:
        return _import(estimator)
    except DAMAGE as error:
        raise StepContext(type(estimator).__name__, 0).refusal(damage(error)) from error


def _import(estimator: Any) -> Model:
    leaves = list(_leaves(estimator))
    first = next((leaf for leaf in leaves if hasattr(leaf, "n_features_in_")), None)
    # A linear model whose coefficients were set by hand has no n_features_in_.
    width = first.n_features_in_ if first is not None else _coefficients(leaves)
    if width > MAX_FEATURES:
        raise TinysecError(f"The model has {width:,} features, and the limit is {MAX_FEATURES:,}.")
    part = convert(estimator, StepContext(type(estimator).__name__, int(width)))
    if isinstance(part, Model):
        return part
    names = getattr(first, "feature_names_in_", None)
    model = Model(
        Graph(part.ops),
        int(width),
        _plain(leaves[-1].classes_),
        part.description,
        None if names is None else tuple(map(str, names)),
        part.link,
        part.fitted,
    )
    _check(model)
    return model


def _leaves(estimator: Any) -> Iterator[Any]:
    """The estimators that a row passes, looking through pipelines and searches."""
    pending, seen = [estimator], set()
    while pending:
        item = pending.pop()
        if hasattr(item, "best_estimator_") or hasattr(item, "steps"):
            if id(item) not in seen:
                seen.add(id(item))
                steps = getattr(item, "steps", None)
                inner = [item.best_estimator_] if steps is None else [step for _, step in steps]
                pending += reversed(inner)
        else:
            yield item


def _coefficients(leaves: list[Any]) -> int:
    return next((int(np.shape(leaf.coef_)[-1]) for leaf in leaves if hasattr(leaf, "coef_")), 0)


def _plain(classes: Any) -> Array:
    """The classes in a type that needs no pickle, and prints as the originals do."""
    classes = np.asarray(classes)
    if classes.dtype.kind not in "OT":
        return classes  # type: ignore[no-any-return]
    typed, text = np.array(classes.tolist()), [str(label) for label in classes]
    return typed if typed.dtype != object and list(map(str, typed)) == text else np.array(text)


def _check(model: Model) -> None:
    if model.feature_names is not None and len(model.feature_names) != model.n_features:
        raise ValueError(f"{len(model.feature_names)} names for {model.n_features} features")
    scores, classes = model.result.width, len(model.classes)
    if scores not in (classes, classes * (classes - 1) // 2) and classes > 1:
        raise ValueError(f"{scores} scores for {classes} classes")
    _check_signal_order(model)
    mixed = False
    for op in model.graph.ops:
        if isinstance(op, Impute) and mixed:
            raise TinysecError(
                "Cannot compile a SimpleImputer that comes after a PCA. Move it in front."
            )
        mixed |= isinstance(op, Affine)
        if isinstance(op, Affine | Radial) and not _finite(op):
            raise TinysecError(
                f"{model.description} holds NaN or infinite weights: its training diverged. "
                "Scale the features or lower the learning rate, and fit it again."
            )
        if isinstance(op, Rescale) and not _finite(op):
            raise TinysecError(
                f"A scaler of {model.description} was fitted on a column with no values. "
                "Drop that column, or put a SimpleImputer in front."
            )


def _check_signal_order(model: Model) -> None:
    rest = model.graph
    for kind in (Stft, Summaries, FeatureStage):
        rest = rest.span(kind)[1]
    if rest.find(SignalOp):
        raise TinysecError(
            f"Cannot compile {model.description}: the order has to be Spectrogram, "
            "SpectralSummary, Context or TrafficFeatures, and only then scalers and other steps."
        )
    if model.stateful and model.input.format != Format.IQ:
        raise TinysecError(
            f"Cannot compile {model.description}: it remembers earlier patches, which only a "
            "stream can do. Put Spectrogram in front of it."
        )


def _finite(op: Record) -> bool:
    return all(np.isfinite(value).all() for _, value in op.items())
