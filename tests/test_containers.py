"""Models that are not one estimator in one file."""

import datetime
import pickle
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from click.testing import CliRunner
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, Normalizer, StandardScaler

import tinysec
from tinysec.cli import main
from tinysec.cli.common import open_model
from tinysec.frontend.files.models import ModelFile
from tinysec.frontend.importers import import_model, one_estimator
from tinysec.ir import store
from tinysec.support.errors import TinysecError

X, Y = load_wine(return_X_y=True)
MODEL = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y)
SCALER, CLASSIFIER = MODEL
AXES = PCA().fit(X)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def from_file(held):
    joblib.dump(held, "m.pkl")
    return ModelFile(Path("m.pkl")).model


def from_skops(held):
    skops.io.dump(held, "m.skops")
    return ModelFile(Path("m.skops")).model


def live(held):
    return import_model(one_estimator(held))


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def assert_exported(folder):
    assert list(tinysec.load(folder).predict(X)) == list(MODEL.predict(X))


WHOLE = {
    "tuple": (SCALER, CLASSIFIER),
    "scaler last": [CLASSIFIER, SCALER],
    "pairs": [("scale", SCALER), ("classify", CLASSIFIER)],
    "dict": {"model": MODEL, "rate": 50, "columns": ["a"], "means": X.mean(axis=0)},
    "dict of steps": {"model": CLASSIFIER, "scaler": SCALER, "weights": X[0]},
    "nested": {"model": CLASSIFIER, "preparation": {"steps": [SCALER]}},
    "label encoder": {"model": CLASSIFIER, "scaler": SCALER, "le": LabelEncoder().fit([*"abc"])},
    "a step twice": {"pipeline": MODEL, "scaler": SCALER},
}


@pytest.mark.parametrize("read", [from_file, from_skops, live])
@pytest.mark.parametrize("name", WHOLE)
def test_a_container_gives_the_whole_pipeline(name, read):
    assert store.dump(read(WHOLE[name])) == store.dump(import_model(MODEL))


def test_notes_beside_a_model_are_no_obstacle():
    notes = [datetime.datetime.now(datetime.UTC), Path("a"), pd.DataFrame({"a": ["b"], "c": [1]})]
    assert from_file({"model": MODEL, "notes": notes}).n_features == X.shape[1]


@pytest.mark.parametrize("read", [from_file, live])
@pytest.mark.parametrize(
    ("held", "cause"),
    [
        ({"a": CLASSIFIER, "b": LogisticRegression().fit(X[:, :1], Y)}, "more than one model"),
        ({"scaler": SCALER, "pca": AXES, "model": CLASSIFIER}, "in which order"),
        ({"other": AXES, "model": MODEL}, "in which order"),
        ({"model": CLASSIFIER, "scaler": Normalizer()}, "Normalizer: it is not supported"),
        ({"model": CLASSIFIER, "scaler": StandardScaler()}, "not fitted"),
        ({"model": CLASSIFIER, "prepare": np.nan_to_num}, "nan_to_num"),
        ({"model": CLASSIFIER, "x_mean": SCALER.mean_}, r"\['x_mean'\].*scaler"),
        ((CLASSIFIER, SCALER.mean_, SCALER.scale_), "scaler's statistics"),
        ({"scaler": SCALER}, "no classifier"),
        ([], "no classifier"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_step_is_dropped_or_guessed(held, cause, read):
    with pytest.raises(TinysecError, match=cause):
        read(held)


def test_steps_that_order_their_columns_differently():
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    steps = StandardScaler().fit(frame), LogisticRegression().fit(frame[["b", "a"]], Y)
    with pytest.raises(TinysecError, match="different orders"):
        live(steps)


def test_a_scaler_in_a_file_of_its_own():
    joblib.dump(SCALER, "scaler.pkl")
    joblib.dump(CLASSIFIER, "wine.pkl")
    assert run("export scaler.pkl wine.pkl").exit_code == 0
    assert_exported("wine")
    assert "classifier last" in run("export wine.pkl scaler.pkl").stderr
    joblib.dump(X, "rows.pkl")
    assert "ndarray: it is not supported" in run("export rows.pkl wine.pkl").stderr
    file = ModelFile(Path("scaler.pkl"), Path("wine.pkl"))
    assert list(file.estimator.predict(X)) == list(MODEL.predict(X))
    with pytest.raises(TinysecError, match="files and estimators"):
        tinysec.compile(["scaler.pkl", CLASSIFIER])


def test_a_tuple_in_python():
    assert list(tinysec.compile((SCALER, CLASSIFIER)).predict(X)) == list(MODEL.predict(X))


@pytest.mark.parametrize("dump", [pickle.dump, joblib.dump, lambda m, f: joblib.dump(m, f, 3)])
def test_two_dumps_in_one_file(dump):
    with Path("m.pkl").open("wb") as file:
        dump(CLASSIFIER, file)
        dump(SCALER, file)
    assert store.dump(ModelFile(Path("m.pkl")).model) == store.dump(import_model(MODEL))


def mlflow_folder(file, data, flavor="sklearn"):
    """The part of mlflow.sklearn.save_model's folder that says where the model is."""
    Path("wine.v2").mkdir()
    Path("wine.v2", file).write_bytes(data)
    Path("wine.v2/MLmodel").write_text(f"flavors:\n  {flavor}:\n    pickled_model: {file}\n")


@pytest.mark.parametrize(
    ("file", "dumps"),
    [
        ("model.pkl", cloudpickle.dumps),
        ("model.pkl", pickle.dumps),
        ("model.skops", skops.io.dumps),
    ],
)
def test_an_mlflow_folder(file, dumps):
    mlflow_folder(file, dumps(MODEL))
    assert run("export wine.v2").exit_code == 0
    assert_exported("wine_v2")


def test_commands_tell_an_mlflow_folder_from_an_export():
    mlflow_folder("model.pkl", pickle.dumps(MODEL))
    compiled = open_model((Path("wine.v2"),))
    assert compiled.estimator is not None
    compiled.export("wine.v2")
    assert open_model((Path("wine.v2"),)).estimator is None
    assert run("export wine.v2 -o again").exit_code == 0


@pytest.mark.parametrize(
    ("file", "flavor", "cause"),
    [("model.pkl", "keras", "no scikit-learn model"), ("../model.pkl", "sklearn", "outside")],
)
def test_other_mlflow_folders(file, flavor, cause):
    mlflow_folder(file, pickle.dumps(MODEL), flavor)
    assert cause in run("export wine.v2").stderr
