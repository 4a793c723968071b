import os
import warnings

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import make_classification
from sklearn.neural_network import MLPClassifier

import tinysec
from tinysec.cli import main
from tinysec.run import renode as renode_driver
from tinysec.run.image.firmware import build
from tinysec.support.errors import TinysecError


@pytest.fixture(scope="session")
def cross_compiler(require):
    require("arm-none-eabi-gcc", "cmake")


@pytest.fixture(scope="session")
def renode_installed(cross_compiler):
    try:
        renode_driver.find()
    except TinysecError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="package")
def renode(renode_installed):
    """One Renode for all tests, since it starts slowly. Each boots a new board in it."""
    with renode_driver.started() as running:
        yield running


@pytest.fixture(scope="session")
def table():
    x, y = make_classification(200, 12, n_informative=6, n_classes=3, random_state=0)
    return x.astype(np.float32), y


@pytest.fixture(scope="session")
def fit():
    def fitted(estimator, x, y):
        with warnings.catch_warnings(action="ignore"):  # a few iterations are enough here
            return estimator.fit(x, y)

    return fitted


@pytest.fixture(scope="session")
def mlp(table, fit):
    estimator = fit(MLPClassifier((16, 8), max_iter=100, random_state=0), *table)
    return tinysec.compile(estimator, table[0], name="mlp", placement="board")


@pytest.fixture(scope="session")
def large_mlp(table, fit):
    """1.1 MB of weights: they fill DTCM and AXI SRAM, and reach into the second flash bank."""
    estimator = fit(MLPClassifier((1024, 528), max_iter=2, random_state=0), *table)
    return tinysec.compile(
        estimator, table[0][:50], name="large", recipe="int16", min_agreement=0.9, placement="board"
    )


@pytest.fixture(scope="session")
def mlp_firmware(mlp, cross_compiler):
    return build(mlp.bundle, mlp.options)


@pytest.fixture(scope="session")
def export(mlp, table, tmp_path_factory):
    """The export's folder. Beside it, rows.npz holds labelled rows."""
    folder = tmp_path_factory.mktemp("board") / "an export"
    mlp.export(folder)
    np.savez(folder.parent / "rows.npz", X=table[0][:40], y=table[1][:40])
    return folder


@pytest.fixture
def cli():
    return lambda *arguments: CliRunner().invoke(main, map(str, arguments), catch_exceptions=False)
