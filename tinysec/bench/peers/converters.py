"""The converters for scikit-learn: emlearn and m2cgen.

Each is given the folded model, rebuilt with the attributes that it reads from an estimator. So it
gets pipelines too, which neither takes by itself, and an export's folder is enough to compare.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
lazy import emlearn
lazy import m2cgen
lazy from sklearn.ensemble import RandomForestClassifier
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.svm import SVC
lazy from sklearn.tree import DecisionTreeClassifier

from tinysec.bench.peers import capped
from tinysec.bench.peers.peer import CannotTake, Peer, PeerCode, Task, narrowest, render
from tinysec.bench.peers.plain import front
from tinysec.bench.peers.port import Port, port_of, radial_form, require_room, tail_of
from tinysec.ir.forest import NO_CHILD, AverageLeaves, Forest, Trees
from tinysec.ir.real import Power
from tinysec.passes.fold import Distances, Linear

_INT16_REACH = 30_000
_IMMEDIATE_REACH = 254  # a threshold up to 255 fits inside the compare instruction
_M2CGEN_TERMS = 20_000  # it writes no loops: each weight and each leaf's share is a term of its own
_EMLEARN_FEATURES = {"inline": 10_000, "loadable": 127}
_LOADABLE_CLASSES = 127
_HINTED = "-O2 -DEXPECT=__builtin_expect -DSTRIDE=8"  # -O1, -O3 and -fno-inline are no faster
_TREE_SETTINGS = (f"gcc {_HINTED}", "gcc -Os", f"clang {_HINTED}")
_LOADABLE_SETTINGS = ("gcc -Os", "gcc -O2 -DSTRIDE=4", "clang -Oz")


def _trees(forest: Trees, leaves: AverageLeaves) -> list[SimpleNamespace]:
    """Each tree with the attributes of scikit-learn's ``tree_``."""
    ends = [*forest.roots[1:], len(forest.left)]
    trees = []
    for start, end in zip(forest.roots, ends, strict=True):
        left, right = (
            np.where(side[start:end] == NO_CHILD, NO_CHILD, side[start:end] - start)
            for side in (forest.left, forest.right)
        )
        tree = SimpleNamespace(
            node_count=end - start,
            children_left=left,
            children_right=right,
            feature=forest.feature[start:end],
            threshold=np.nan_to_num(forest.threshold[start:end], posinf=3e38, neginf=-3e38),
            value=leaves.values[forest.leaf[start:end]][:, None, :],
        )
        trees.append(tree)
    return trees


def _emlearn() -> Any:
    with np.errstate():  # its import makes every numpy warning an error, for the whole process
        return emlearn


def _require_one_ensemble(forest: Forest) -> None:
    if forest.leaves.ensemble.any():
        raise CannotTake("it has no one-versus-rest forests")


def _emlearn_trees(forest: Forest, dtype: str, method: str = "inline") -> tuple[str, float]:
    _require_one_ensemble(forest)
    trees, leaves = forest
    shape = {"n_features_in_": trees.feature.max() + 1, "n_classes_": leaves.values.shape[1]}
    if shape["n_features_in_"] > _EMLEARN_FEATURES[method]:
        raise CannotTake(f"it takes at most {_EMLEARN_FEATURES[method]:,} features")
    if method == "loadable" and shape["n_classes_"] > _LOADABLE_CLASSES:
        raise CannotTake(f"it takes at most {_LOADABLE_CLASSES} classes")
    members = [SimpleNamespace(tree_=tree, **shape) for tree in _trees(*forest)]
    estimator = SimpleNamespace(estimators_=members)
    code, seconds = capped.convert("emlearn", _majority_vote, estimator, dtype, method)
    usual = _usually_left(trees)
    split = re.compile(r"if (\(features\[.*\))")
    return split.sub(lambda found: f"if (EXPECT({found[1]}, {next(usual):d}))", code), seconds


def _majority_vote(estimator: Any, dtype: str, method: str) -> str:
    """That is emlearn's default and its fastest, but not scikit-learn's rule."""
    converted = _emlearn().convert(estimator, "RandomForestClassifier", method, dtype)
    return str(converted.save(name="model", include_proba=False))


def _usually_left(forest: Trees) -> Iterator[bool]:
    """Whether most training rows went left at each split, in the order of the nested ifs."""
    for root in forest.roots:
        pending = [root]
        if forest.left[root] == NO_CHILD:
            yield True  # emlearn gives a lone leaf a split
        while pending:
            node = pending.pop()
            left, right = forest.left[node], forest.right[node]
            if left != NO_CHILD:
                yield bool(forest.samples[left] >= forest.samples[right])
                pending += right, left


def _emlearn_float(task: Task) -> PeerCode:
    port = port_of(task.model)
    if port.forest:
        before, settings = port.stages, _TREE_SETTINGS
        code, seconds = _emlearn_trees(port.forest, "float")
    else:
        before, settings = (), None
        code, seconds = _emlearn_network(task, port)
    source = render("emlearn_float.c.j2", front=front(task, port, before), port=port, code=code)
    includes = (Path(_emlearn().includedir),)
    return PeerCode(source, includes=includes, settings=settings or (), seconds=seconds)


def _emlearn_network(task: Task, port: Port) -> tuple[str, float]:
    layers = [stage for stage in port.stages if isinstance(stage, Linear)]
    tails = [tail_of(stage) for stage in port.stages]
    if port.rule == "vote" or len(layers) < len(tails) or {"power", "clip"} & set(tails):
        raise CannotTake("it has no kernel machines or one-versus-one voting")
    if not any(tails):
        raise CannotTake("it has no linear classifiers")
    require_room(task, port.weights * 4)
    # No softmax, which a class does not need. It compares a single output with one half.
    biases = [layer.bias for layer in layers]
    biases[-1] = biases[-1] + 0.5 * (port.rule == "sign")
    network = [tail or "identity" for tail in tails], [layer.weights.T for layer in layers], biases
    # Its other form, "inline", has the same loops, and in 0.23 fails to convert.
    return capped.convert("emlearn", _emlearn().net.c_generate_net_loadable, *network, "model")


def _emlearn_int16(method: str, task: Task) -> PeerCode:
    port = port_of(task.model)
    if port.forest is None:
        raise CannotTake("it has int16 for trees only")
    forest, leaves = port.forest
    splits = (forest.leaf < 0) & np.isfinite(forest.threshold)
    used = np.unique(np.append(forest.feature[forest.leaf < 0], 0))
    feature = np.searchsorted(used, forest.feature).clip(max=len(used) - 1)
    low, high = np.full(len(used), np.inf), np.full(len(used), -np.inf)
    np.minimum.at(low, feature[splits], forest.threshold[splits])
    np.maximum.at(high, feature[splits], forest.threshold[splits])
    low, high = np.where(low <= high, [low, high], 0)
    span = np.where(high > low, high - low, np.maximum(np.abs(low), 1e-30))
    # A feature gets the narrow range if that keeps its thresholds apart.
    owner, value = np.unique([feature[splits], forest.threshold[splits]], axis=1)
    owner = owner.astype(np.intp)
    crowded = (np.diff(owner) == 0) & (np.diff(value) * _IMMEDIATE_REACH < span[owner[1:]])
    is_wide = np.isin(np.arange(len(used)), owner[1:][crowded])
    gain = np.where(is_wide, _INT16_REACH, _IMMEDIATE_REACH) / span
    rescaled = np.clip((forest.threshold - low[feature]) * gain[feature], -1, _INT16_REACH + 1)
    forest = replace(forest, feature=feature, threshold=np.rint(np.nan_to_num(rescaled)) + 1)
    code, seconds = _emlearn_trees(Forest(forest, leaves), "int16_t", method)
    source = render(
        "emlearn_int16.c.j2",
        front=front(task, port, port.stages),
        code=code,
        used=narrowest(used),
        in_order=used[-1] + 1 == len(used),
        gain=gain,
        shift=-low * gain,
    )
    types = render("fixed_input.h.j2", type="int16_t", count=len(used))
    includes = (Path(_emlearn().includedir),)
    return PeerCode(source, types, fixed_input=True, includes=includes, seconds=seconds)


def _m2cgen(task: Task) -> PeerCode:
    port = port_of(task.model)
    last = port.stages[-1] if port.stages else None
    if port.forest:
        before, (estimator, inputs) = port.stages, _m2cgen_forest(port.forest)
    elif port.duals:
        before, (estimator, inputs) = port.stages[:-1], _m2cgen_kernel_machine(port)
    elif all(isinstance(s, Linear) and not tail_of(s) for s in port.stages):
        assert isinstance(last, Linear)
        before, (estimator, inputs) = port.stages[:-1], _m2cgen_linear(last)
    else:
        raise CannotTake("it has no neural networks, and no one-versus-rest kernel machines")
    terms = port.weights
    if port.forest:
        terms += int(np.count_nonzero(port.forest.trees.leaf >= 0)) * inputs["outputs"]
    if terms > _M2CGEN_TERMS:
        raise CannotTake(
            f"it would write over {_M2CGEN_TERMS:,} terms, too many to compile in time"
        )
    code, seconds = capped.convert("m2cgen", m2cgen.export_to_c, estimator)
    source = render("m2cgen.c.j2", front=front(task, port, before), port=port, code=code, **inputs)
    return PeerCode(source, seconds=seconds)


def _m2cgen_linear(stage: Linear) -> tuple[Any, dict[str, Any]]:
    estimator = LogisticRegression()
    estimator.coef_, estimator.intercept_ = stage.weights, stage.bias
    return estimator, {"width": stage.weights.shape[1], "outputs": len(stage.bias)}


def _m2cgen_forest(forest: Forest) -> tuple[Any, dict[str, Any]]:
    _require_one_ensemble(forest)
    trees, leaves = forest
    estimator = RandomForestClassifier(len(trees.roots))
    estimator.estimators_ = []
    for tree in _trees(*forest):
        member = DecisionTreeClassifier()
        member.tree_, member.n_classes_ = tree, leaves.values.shape[1]
        estimator.estimators_.append(member)
    return estimator, {"width": trees.feature.max() + 1, "outputs": leaves.values.shape[1]}


def _m2cgen_kernel_machine(port: Port) -> tuple[Any, dict[str, Any]]:
    kernel, duals = port.stages[-1], port.duals
    assert duals
    inputs: dict[str, Any]
    if isinstance(kernel, Distances):
        gain, shift, vectors = radial_form(kernel)
        estimator, inputs = SVC(), {"width": len(gain), "gain": gain, "shift": shift}
    else:
        # A scaler gives each vector its own constant term, which a last input of one carries.
        vectors = np.column_stack([kernel.weights, kernel.bias])
        power = kernel.tail if isinstance(kernel.tail, Power) else None
        estimator = SVC(kernel="poly", degree=power.degree) if power else SVC(kernel="sigmoid")
        inputs = {"width": kernel.weights.shape[1]}
    estimator.support_vectors_, estimator._gamma, estimator._n_support = vectors, 1.0, duals.counts
    estimator.dual_coef_, estimator.intercept_ = duals.weights, duals.bias
    return estimator, inputs | {"outputs": len(duals.bias)}


PEERS = (
    Peer("emlearn int16", partial(_emlearn_int16, "inline"), _TREE_SETTINGS, is_converter=True),
    Peer("emlearn loadable", partial(_emlearn_int16, "loadable"), _LOADABLE_SETTINGS),
    Peer("emlearn float", _emlearn_float, is_converter=True),
    Peer("m2cgen", _m2cgen, ("gcc -O2",), is_converter=True),
)
