"""Models read from their stored attributes, against the same models with their real classes."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import tinysec
from tests import pipelines, zoo
from tinysec.errors import TinysecError
from tinysec.importers import import_model
from tinysec.ir import store
from tinysec.readers.attributes import model_from_attributes
from tinysec.readers.models import load_model

pytestmark = pytest.mark.filterwarnings("ignore")

Y = np.arange(60) % 3
X = np.random.default_rng(0).normal(Y[:, None], 1, (60, 4))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pkl"


@pytest.mark.parametrize("name", zoo.CASES)
def test_a_file_gives_the_export_of_the_live_estimator(name, path):
    case = zoo.CASES[name]()
    joblib.dump(case.model, path)
    from_file, live = (tinysec.compile(model, case.calibration) for model in (path, case.model))
    assert from_file.bundle.files() == live.bundle.files()
    needs_methods = any(word in live.bundle.model.description for word in ("Select", "OneVsRest"))
    assert (model_from_attributes(path.read_bytes()) is None) == needs_methods


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_random_pipelines_give_the_same_model(family, seed, path):
    estimator = pipelines.draw(family, seed, test_rows=10).model
    path.write_bytes(pickle.dumps(estimator, protocol=seed % 6))
    assert store.dump(load_model(path)) == store.dump(import_model(estimator))


def test_a_width_that_only_a_property_knows(path):
    union = FeatureUnion([("scaled", StandardScaler()), ("axes", PCA(2))])
    joblib.dump(make_pipeline(union, LogisticRegression()).fit(X, Y), path)
    assert load_model(path).n_features == X.shape[1]


def test_the_estimator_is_the_one_that_was_compiled(path):
    estimator = LogisticRegression().fit(X, Y)
    joblib.dump(estimator, path)
    compiled = tinysec.compile(path)
    path.unlink()
    assert list(compiled.estimator.predict(X)) == list(estimator.predict(X))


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
        load_model(path)


@pytest.mark.parametrize(
    ("classifier", "data"),
    [
        (LogisticRegression(), "rows.csv"),
        (SVC(), "rows.npy"),
        (MLPClassifier((3,), max_iter=5, random_state=0), "rows.npy"),
        (RandomForestClassifier(3, random_state=0), "rows.npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_an_ordinary_export_imports_no_large_library(classifier, data, path):
    joblib.dump(make_pipeline(StandardScaler(), classifier).fit(X, Y), path)
    np.save(path.with_name("rows.npy"), X)
    np.savetxt(path.with_name("rows.csv"), np.c_[X, Y], "%g", ",", header="a,b,c,d,label")
    command = ["-X", "importtime", "-m", "tinysec", "export", path.name, "--data", data]
    ran = subprocess.run(
        [sys.executable, *command], cwd=path.parent, capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"sklearn", "pandas", "joblib", "numba", "matplotlib", "rich"}
