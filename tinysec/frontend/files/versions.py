"""Estimators as any release of scikit-learn stored them, made fit for the installed one."""

from inspect import signature
from typing import Any

import numpy as np
lazy from scipy.sparse import issparse
lazy from sklearn import __version__
lazy from sklearn.base import BaseEstimator
lazy from sklearn.preprocessing import FunctionTransformer
lazy from sklearn.tree._tree import NODE_DTYPE, Tree

from tinysec.frontend.files.stored import StandIn
from tinysec.frontend.importers.linear import logistic_scheme
from tinysec.frontend.importers.one_vs_rest import last_wins
from tinysec.frontend.importers.step import MAX_FEATURES, VERSION, release
from tinysec.frontend.importers.trees import is_sound

OLDEST = (1, 2)


def other_version(objects: list[Any]) -> str | None:
    """The oldest version that saved one of them, unless it is the installed one."""
    others = [item for item in objects if getattr(item, VERSION, __version__) != __version__]
    return str(getattr(min(others, key=release), VERSION)) if others else None


def restore(item: Any) -> None:
    """Restore the objects that it holds before calling this on it."""
    if issparse(item) and hasattr(item, "check_format"):
        item.check_format(full_check=True)
    if not isinstance(item, BaseEstimator):
        return
    state = vars(item)
    # A prediction should start no workers, and print nothing.
    state.update({name: off for name, off in (("n_jobs", None), ("verbose", 0)) if state.get(name)})
    if state.get(VERSION, __version__) != __version__:
        _upgrade(item, state)
    if "tree_" in state:
        state["tree_"] = _live_tree(item)
    if "transformers_" in state:
        state["transformers_"] = [_branch(item, *branch) for branch in item.transformers_]


def _upgrade(item: Any, state: dict[str, Any]) -> None:
    for name, parameter in signature(type(item)).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(name, parameter.default)
    saved, kind = release(item), type(item).__name__
    if saved < (1, 10) and "tree_" in state:
        state["is_categorical_"] = None
    if saved < (1, 4) and "tree_" in state and "classes_" in state:  # leaves held counts
        counts = state["tree_"].values
        totals = counts.sum(axis=2, keepdims=True)
        state["tree_"].values = counts / np.where(totals == 0, 1, totals)
    if kind.startswith("RidgeClassifier") and "_label_binarizer" in state:
        state.setdefault("classes_", state["_label_binarizer"].classes_)
    if kind.startswith("LogisticRegression"):  # the ratio has taken the penalty's place
        ratio = float(state.get("penalty") == "l1")
        unset = {"l1_ratio": ratio, "l1_ratios": (ratio,)}
        state.update({name: unset[name] for name in unset if state.get(name, 0) is None})
    if kind == "SGDClassifier" and state["loss"] == "log":
        state["loss"] = "log_loss"
    if kind == "SimpleImputer" and saved < (1, 8) and "statistics_" in state:
        state["_fill_dtype"] = state["statistics_"].dtype
    if kind == "PCA" and saved < (1, 5) and "mean_" in state:  # it centred first, in the rows' type
        state["mean_"] = state["mean_"].astype(np.float64)
    if kind == "SelectFromModel" and saved < (1, 8) and state["threshold"] is None:
        inner = state["estimator"]  # its l1_ratio had no say in the default
        if type(inner).__name__.startswith("LogisticRegression"):
            state["threshold"] = 1e-5 if inner.penalty == "l1" else "mean"


def _branch(owner: Any, name: str, inner: Any, columns: Any) -> tuple[str, Any, Any]:
    """A fitted ColumnTransformer's branch, whose columns may have been a pandas index."""
    places = owner._transformer_to_input_indices[name]
    if isinstance(inner, str) and inner == "passthrough":  # as it was kept until 1.4
        inner = FunctionTransformer(feature_names_out="one-to-one")
        inner.n_features_in_ = len(places)
        if hasattr(owner, "feature_names_in_"):
            inner.feature_names_in_ = owner.feature_names_in_[places]
    return name, inner, places if isinstance(columns, StandIn) else columns


def _live_tree(estimator: Any) -> Any:
    """The stored tree stays as it is if the installed release lacks one of its kinds of split."""
    stored, width = estimator.tree_, estimator.n_features_in_
    if not 0 < width <= MAX_FEATURES:
        raise ValueError(f"a tree claims {width:,} features")
    if not is_sound(stored.__getstate__(), width):  # scikit-learn would walk it unchecked
        raise ValueError("one of its trees is malformed")
    fields = set(stored.nodes.dtype.names)
    splits = stored.nodes[stored.nodes["left_child"] >= 0]
    if any(splits[name].any() for name in fields - set(NODE_DTYPE.names)):
        return stored
    nodes = np.zeros(len(stored.nodes), NODE_DTYPE)
    for name in fields & set(NODE_DTYPE.names):
        nodes[name] = stored.nodes[name]
    _, outputs, classes = stored.values.shape
    shape = [width, np.full(outputs, classes, np.intp), outputs]
    if "split_kind" in NODE_DTYPE.names:
        counts = getattr(estimator, "_categorical_counts", None)
        shape.append(np.full(width, -1 if counts is None else counts, np.intp))
    tree = Tree(*shape)
    tree.__setstate__(
        vars(stored) | {"nodes": nodes, "values": np.ascontiguousarray(stored.values)}
    )
    return tree


def predicts_as_saved(estimator: Any) -> bool:
    """False where the installed release is known to give other classes or probabilities."""
    state, kind = getattr(estimator, "__dict__", {}), type(estimator).__name__
    if isinstance(state.get("tree_"), StandIn):
        return False
    if kind.startswith("LogisticRegression"):
        return logistic_scheme(estimator) == ("ovr" if len(estimator.classes_) == 2 else "softmax")
    inner = [*(step for _, step in state.get("steps", ())), *state.get("estimators_", ())]
    # Trees' vote fractions and saturated probabilities are often equal; scores are not.
    ties = kind == "OneVsRestClassifier" and not hasattr(inner[0], "decision_function")
    if ties and len(inner) > 1 and last_wins(estimator):
        return False
    if "best_estimator_" in state:
        inner.append(estimator.best_estimator_)
    if kind.startswith("RFE") and hasattr(estimator, "predict"):
        inner.append(estimator.estimator_)
    return all(map(predicts_as_saved, inner))
