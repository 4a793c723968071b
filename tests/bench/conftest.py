import pickle

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinysec
from tinysec.bench.suite.workloads import fit
from tinysec.cli import main


@pytest.fixture(scope="session")
def table():
    x, y = make_classification(
        240, 13, n_informative=6, n_classes=3, shift=None, scale=None, random_state=0
    )
    return x.astype(np.float32), y


@pytest.fixture(scope="session")
def linear(table):
    estimator = make_pipeline(StandardScaler(), LogisticRegression()).fit(*table)
    return tinysec.compile(estimator, table[0], name="linear")


@pytest.fixture(scope="session")
def mlp(table):
    estimator = make_pipeline(StandardScaler(), MLPClassifier((15,), max_iter=60, random_state=0))
    return tinysec.compile(fit(estimator, *table), table[0], name="mlp", placement="board")


@pytest.fixture
def files(mlp, table, tmp_path, monkeypatch):
    """A working folder with mlp.pkl, rows.npz and the export mlp/."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mlp.pkl").write_bytes(pickle.dumps(mlp.estimator))
    np.savez("rows.npz", X=table[0], y=table[1])
    mlp.export("mlp")
    return tmp_path


@pytest.fixture(scope="session")
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
