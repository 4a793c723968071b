"""What every importer takes and gives, and the checks that they all share."""

import re
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import numpy as np
lazy from sklearn import __version__
lazy from sklearn.exceptions import NotFittedError
lazy from sklearn.utils.validation import check_is_fitted

from tinysec.frontend.importers.fitted import fitted_on
from tinysec.frontend.importers.parameters import AUDITED, unheard_of
from tinysec.frontend.importers.registry import IMPORTERS, SUPPORTED
from tinysec.ir import Array, Model, Op
from tinysec.ir.fitted import Fitted
from tinysec.ir.real import Select
from tinysec.support.errors import TinysecError

MAX_NESTING = 32
MAX_FEATURES = 65_535
MAX_CLASSES = 4_096
VERSION = "_sklearn_version"  # the attribute that says which release saved an estimator
# What an estimator raises, or causes, when a part of it is missing or has the wrong shape.
DAMAGE = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError)

# A subclass may change these and still predict as its base class does.
_TRAINING_ONLY = {"fit", "partial_fit", "fit_transform", "score", "get_params", "set_params"}
_PREDICTING = {"predict", "predict_proba", "decision_function", "transform"}


class Unloaded:
    """In place of an object whose class a model file may not name."""


@dataclass(frozen=True)
class Part:
    """An imported estimator. A classifier's ops end in its decision."""

    ops: tuple[Op, ...]
    width: int  # output columns, or classes
    link: Op | None = None
    detail: str = ""  # shown in brackets after the class name
    description: str = ""  # replaces the class name and the detail
    categorical: tuple[int, ...] = ()  # the input columns that have to equal a category exactly
    fitted: Fitted | None = None  # of its input columns

    def on_columns(self, columns: Array, width: int) -> Part:
        """The same estimator, reading those columns of a wider row."""
        fitted = self.fitted and self.fitted.before([Select(columns)], width)
        return replace(self, ops=(Select(columns), *self.ops), fitted=fitted)


@dataclass(frozen=True)
class StepContext:
    """Where an estimator stands in the user's model, and what it is given."""

    name: str
    width: int  # input columns
    last: bool = True  # it has to classify, not transform
    place: tuple[str, ...] = ()  # outermost first

    def refusal(self, reason: str) -> TinysecError:
        where = f" ({' in '.join(reversed(self.place))})" if self.place else ""
        return TinysecError(f"Cannot compile {self.name}{where}: {reason}")

    def inner(self, estimator: Any, place: str, width: int, last: bool) -> Part:
        """Import an estimator that this one holds."""
        step = StepContext(type(estimator).__name__, width, last, (*self.place, place))
        part = convert(estimator, step)
        if isinstance(part, Model):
            raise step.refusal("it works only on its own. Export it without the wrapper.")
        return part


def class_path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def release(estimator: Any = None) -> tuple[int, ...]:
    """The release of scikit-learn that saved the estimator, or else the installed one."""
    return tuple(map(int, re.findall(r"\d+", str(getattr(estimator, VERSION, __version__)))[:2]))


def damage(error: Exception) -> str:
    lacking = error.name if isinstance(error, AttributeError) else None
    fault = f"it lacks {lacking}" if lacking else f"its parts do not fit together ({error})"
    return f"{fault}, so it is incomplete or damaged. Fit it and save it again."


def dense(values: Any) -> Array:
    return np.array(values.toarray() if hasattr(values, "toarray") else values, np.float64)


def skipped(estimator: Any) -> bool:
    return estimator is None or (isinstance(estimator, str) and estimator == "passthrough")


def convert(estimator: Any, step: StepContext) -> Part | Model:
    if len(step.place) > MAX_NESTING:
        raise TinysecError(f"The model is nested more than {MAX_NESTING} levels deep. Flatten it.")
    base = supported_base(estimator, step)
    target = IMPORTERS[class_path(base)]
    try:
        if not target.startswith("wrappers:"):  # these hand the checks on to what they hold
            _check_usable(estimator, step)
        if unknown := unheard_of(estimator, base, release(estimator) > max(AUDITED, release())):
            raise step.refusal(
                f"tinysec does not know what {', '.join(unknown)} does to its answers. "
                "Fit it without, or upgrade tinysec."
            )
        part: Part | Model = resolve_name(f"{__package__}.{target}")(estimator, step)
        if isinstance(part, Part) and not part.fitted:
            part = replace(part, fitted=fitted_on(estimator, step.width))
    except DAMAGE as error:
        raise step.refusal(damage(error)) from error
    if isinstance(part, Model) or part.description:
        return part
    return replace(part, description=f"{step.name}({part.detail})" if part.detail else step.name)


def supported_base(estimator: Any, step: StepContext) -> type:
    overridden = _PREDICTING & set(getattr(estimator, "__dict__", ()))
    ancestors = type(estimator).__mro__
    base = next((cls for cls in ancestors if class_path(cls) in IMPORTERS), None)
    if base is None:
        raise step.refusal(f"it is not supported.\n{SUPPORTED}")
    for cls in set(ancestors) - set(base.__mro__):
        overridden |= {name for name in vars(cls) if _changes_prediction(cls, base, name)}
    if overridden:
        raise step.refusal(
            f"it overrides {', '.join(sorted(overridden))} of {base.__name__}, and tinysec cannot "
            f"compile Python code. Use a plain {base.__name__}."
        )
    return base


def _changes_prediction(cls: type, base: type, name: str) -> bool:
    value = vars(cls)[name]
    # scikit-learn itself adds these two kinds of wrapper to each subclass.
    generated = name.startswith("set_") and name.endswith("_request")
    inherited = getattr(value, "__wrapped__", value) is getattr(base, name, None)
    is_code = callable(value) or hasattr(value, "__get__")
    harmless = name in _TRAINING_ONLY or name.startswith("__") or generated or inherited
    return is_code and not harmless and (hasattr(base, name) or name.endswith("_"))


def check_fitted(estimator: Any, step: StepContext) -> None:
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise step.refusal("it is not fitted. Call fit, then save it again.") from None


def check_width(expected: int, step: StepContext) -> None:
    if expected != step.width:
        raise step.refusal(
            f"it was fitted on {expected} columns, but is given {step.width}. "
            "Fit the pipeline as a whole."
        )


def _check_usable(estimator: Any, step: StepContext) -> None:
    check_fitted(estimator, step)
    if step.last and not hasattr(estimator, "predict"):
        raise step.refusal("a model has to end in a classifier. Add one to the pipeline.")
    if not step.last and not hasattr(estimator, "transform"):
        raise step.refusal("a classifier can only be the last step.")
    if (classes := len(getattr(estimator, "classes_", ()))) > MAX_CLASSES:
        raise step.refusal(f"it has {classes:,} classes, and the limit is {MAX_CLASSES:,}.")
    check_width(getattr(estimator, "n_features_in_", step.width), step)
    binarizer = getattr(estimator, "_label_binarizer", getattr(estimator, "label_binarizer_", None))
    multilabel = getattr(binarizer, "y_type_", "").startswith("multilabel")
    if multilabel or isinstance(getattr(estimator, "classes_", None), list):
        raise step.refusal(
            "it is a multilabel or multi-output model, and an export gives one class a row. "
            "Fit one model for each label column."
        )
