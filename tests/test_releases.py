"""Files that each release of scikit-learn wrote, against that release's own answers."""

import io
import pickle
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.svm import SVC

import tinysec
from tinysec.frontend.files.models import ModelFile
from tinysec.support.errors import TinysecError

pytestmark = pytest.mark.filterwarnings("ignore")

FOLDER = Path(__file__).with_name("releases")
RELEASES = sorted(path.name.removesuffix(".tar.xz") for path in FOLDER.glob("*.tar.xz"))


@cache
def files(version):
    with tarfile.open(FOLDER / f"{version}.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def unpack(version, name, folder):
    (folder / name).write_bytes(files(version)[name])
    return folder / name, np.load(io.BytesIO(files(version)[f"{Path(name).stem}.npz"]))


def number(version):
    return tuple(map(int, version.split(".")[:2]))


def answer_otherwise_now(version):
    names = {"categorical"} if number(sklearn.__version__) < (1, 10) else set()
    if number(version) < (1, 8):
        names |= {"liblinear", "logistic_ovr", "multinomial", "ovr_ties"}
    return names | ({"cholesky"} if number(version) < (1, 6) else set())


def check(version, name, folder):
    path, theirs = unpack(version, name, folder)
    file = ModelFile(path)
    model, rows, live = file.model, theirs["rows"], file.estimator
    assert file.saved_with == (None if version == sklearn.__version__ else version)
    assert (live is None) == (path.stem in answer_otherwise_now(version))
    framed = pd.DataFrame(rows, columns=model.feature_names) if model.feature_names else rows
    ours = model.evaluate(rows)
    np.testing.assert_array_equal(model.classes[ours.index], theirs["predict"])
    if live is not None:
        np.testing.assert_array_equal(live.predict(framed), theirs["predict"])
    assert (model.link is not None) == ("predict_proba" in theirs)
    if model.link:
        defined = theirs["predict_proba"].sum(axis=1) > 0.5  # some class has to claim the row
        expected = theirs["predict_proba"][defined]
        np.testing.assert_allclose(model.link.evaluate(ours.scores)[defined], expected, atol=1e-5)
        if live is not None:
            np.testing.assert_allclose(live.predict_proba(framed)[defined], expected, atol=1e-5)


def test_there_is_an_archive_for_every_release():
    assert sorted(map(number, RELEASES)) == [(1, minor) for minor in range(2, 11)]


@pytest.mark.parametrize("form", ["pickle", "joblib", "skops"])
@pytest.mark.parametrize("version", RELEASES)
def test_a_file_gives_its_own_releases_answers(version, form, tmp_path, subtests):
    names = [name for name in files(version) if name.endswith(form)]
    assert len(names) > 40
    for name in names:
        with subtests.test(name):
            check(version, name, tmp_path)


@pytest.mark.parametrize("name", ["forest.joblib", "ovr_ties.pickle", "liblinear.skops"])
def test_an_old_file_compiles(name, tmp_path):
    path, theirs = unpack("1.2.2", name, tmp_path)
    assert list(tinysec.compile(path).predict(theirs["rows"])) == list(theirs["predict"])


@pytest.fixture
def saved_as(tmp_path, monkeypatch):
    def save(version, **attributes):
        estimator = SVC().fit([[0], [1]], [0, 1])
        vars(estimator).update(attributes)
        with monkeypatch.context() as patch:
            patch.setattr("sklearn.base.__version__", version)
            (tmp_path / "m.pkl").write_bytes(pickle.dumps(estimator))
        return tmp_path / "m.pkl"

    return save


@pytest.mark.parametrize("version", ["0.24.2", "1.1.3", "9.0.0"])
def test_a_distant_release_is_refused_by_name(version, saved_as):
    with pytest.raises(TinysecError, match=f"{version}.*1.2"):
        ModelFile(saved_as(version))


def test_a_newer_release_works_where_its_parameters_are_known(saved_as):
    assert ModelFile(saved_as("1.99.0", margin=None)).saved_with == "1.99.0"
    with pytest.raises(TinysecError, match="margin=2"):
        ModelFile(saved_as("1.99.0", margin=2))


def test_a_users_own_attribute_is_no_parameter(saved_as):
    assert ModelFile(saved_as(sklearn.__version__, author="me")).saved_with is None
