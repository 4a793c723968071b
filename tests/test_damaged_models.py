"""Model files that lack a part, contradict themselves, or ask for far more than they hold."""

import copy
import gzip
import pickle
import resource

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tinysec.frontend.files.models import ModelFile
from tinysec.frontend.importers import import_model
from tinysec.ir import store
from tinysec.support.errors import TinysecError

pytestmark = pytest.mark.filterwarnings("ignore")

Y = np.arange(60) % 3
X = np.random.default_rng(0).normal(Y[:, None], 1, (60, 4))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pkl"


def test_a_missing_part_is_named(path):
    estimator = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y)
    del estimator[1].intercept_
    joblib.dump(estimator, path)
    with pytest.raises(TinysecError, match=r"LogisticRegression \(step 2.*lacks intercept_"):
        ModelFile(path)


@pytest.mark.parametrize(
    "steps",
    [
        (SimpleImputer(), StandardScaler(), PCA(3), LogisticRegression()),
        (SelectKBest(k=3), SVC()),
        (ColumnTransformer([("a", PCA(), [0, 1])]), RandomForestClassifier(2, max_depth=2)),
        (MLPClassifier(2, max_iter=1),),
        (OneVsRestClassifier(DecisionTreeClassifier(max_depth=2)),),
        (DecisionTreeClassifier(max_depth=2),),
    ],
    ids=lambda steps: type(steps[-1]).__name__,
)
def test_any_missing_part_is_refused_or_not_needed(steps, path):
    whole = make_pipeline(*steps).fit(X, Y)
    for number, step in enumerate(whole):
        for name in vars(step):
            estimator = copy.deepcopy(whole)
            delattr(estimator[number], name)
            path.write_bytes(pickle.dumps(estimator))
            try:
                model = ModelFile(path).model
            except TinysecError:
                continue
            assert store.dump(model) == store.dump(import_model(whole)), name


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def changed(estimator, **attributes):
    vars(estimator.fit(X, Y)).update(attributes)
    return estimator


def doubled(wrap, value):
    for _ in range(30):
        value = wrap(value, value)
    return value


def array_of(shape, dtype, data):
    return Call(*np.zeros(0).__reduce__()[:2], (1, shape, np.dtype(dtype), False, data))


def joblib_array(shape):
    about = joblib.numpy_pickle.NumpyArrayWrapper(np.ndarray, shape, "C", np.dtype(float))
    return pickle.dumps(about, 2)


HUGE = 1 << 33
SHARED_TUPLE = b"\x80\x04}N" + b"2\x86" * 40
GREEDY = {
    "bytearray opcode": b"\x80\x05\x96" + HUGE.to_bytes(8, "little") + b".",
    "bytes opcode": b"\x80\x05\x8e" + HUGE.to_bytes(8, "little") + b".",
    "frame": b"\x80\x05\x95" + HUGE.to_bytes(8, "little") + b".",
    "memo": b"\x80\x04Nr\xff\xff\xff\x7f.",
    "old call": b"\x80\x02(I8000000000\nibuiltins\nbytearray\n.",
    "new object": b"\x80\x02cbuiltins\nbytes\nI8000000000\n\x85\x81.",
    "shared key": SHARED_TUPLE + b"Ns.",
    "deep key": b"\x80\x04}N" + b"\x85" * 200_000 + b"Ns.",
    "joblib shape": joblib_array((HUGE,)),
    "joblib empty shape": joblib_array((HUGE, 0)),
    "compressed": gzip.compress(b"\x80\x04" + b"N0" * 500_000),
    "bytearray": Call(bytearray, (HUGE,)),
    "list of a range": Call(list, (range(HUGE),)),
    "set of a range": Call(set, (range(HUGE),)),
    "scalar": Call(np.float64(0).__reduce__()[0], (np.dtype("V2000000000"),)),
    "array": array_of((HUGE,), float, b""),
    "object array": array_of((1000,), object, []),
    "empty array": changed(LogisticRegression(), coef_=np.zeros((HUGE, 0))),
    "sparse": changed(LogisticRegression(), coef_=sparse.csr_array((3, HUGE))),
    "range": changed(LogisticRegression(), classes_=range(HUGE)),
    "shared lists": changed(LogisticRegression(), coef_=doubled(lambda *two: [*two], 0.0)),
    "shared steps": doubled(lambda a, b: Pipeline([("a", a), ("b", b)]), "passthrough"),
    "features": changed(StandardScaler(), n_features_in_=HUGE),
    "tree features": changed(DecisionTreeClassifier(), n_features_in_=HUGE),
    "fewer weights": changed(LogisticRegression(), coef_=np.ones((3, 2))),
    "fewer classes": changed(LogisticRegression(), classes_=np.arange(2)),
    "support vectors": changed(SVC(), _n_support=np.int32([1 << 29] * 3)),
}


@pytest.mark.parametrize("name", GREEDY)
def test_a_small_file_is_refused_in_little_memory(name, path):
    held = GREEDY[name]
    path.write_bytes(held if isinstance(held, bytes) else pickle.dumps(held))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with pytest.raises(TinysecError):
        ModelFile(path)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 256 << 10  # KiB


class StoredTree:
    def __init__(self, tree, damage):
        self.make, self.arguments, state = tree.__reduce__()
        self.state = state | damage(state["nodes"].copy(), state["values"].copy())

    def __reduce__(self):
        return self.make, self.arguments, self.state


def with_field(nodes, name, value):
    nodes[name][0] = value
    return {"nodes": nodes}


TREE_DAMAGE = {
    "loop": lambda nodes, _: with_field(nodes, "left_child", 0),
    "child outside": lambda nodes, _: with_field(nodes, "right_child", 10**6),
    "feature outside": lambda nodes, _: with_field(nodes, "feature", 4),
    "fewer nodes": lambda nodes, _: {"nodes": nodes[:-1]},
    "lower count": lambda nodes, _: {"node_count": len(nodes) - 1},
    "no nodes": lambda nodes, values: {"nodes": nodes[:0], "values": values[:0], "node_count": 0},
    "no fields": lambda nodes, _: {"nodes": nodes["threshold"]},
    "fewer values": lambda _, values: {"values": values[:-1]},
    "fewer classes": lambda _, values: {"values": values[:, :, :2]},
    "more classes": lambda _, values: {"values": np.tile(values, 2)},
    "more outputs": lambda _, values: {"values": np.tile(values, (2, 1))},
    "whole values": lambda _, values: {"values": values.astype(int)},
}


@pytest.mark.parametrize("damage", TREE_DAMAGE)
def test_a_damaged_tree_is_refused(damage, path):
    estimator = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X, Y)
    estimator.tree_ = StoredTree(estimator.tree_, TREE_DAMAGE[damage])
    path.write_bytes(pickle.dumps(estimator))
    with pytest.raises(TinysecError, match="damaged"):
        ModelFile(path)
