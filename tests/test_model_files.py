import functools
import os
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse, stats
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_selection import RFECV, SelectFromModel, SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Lasso, LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, StratifiedKFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from tests import pipelines, zoo
from tinysec.frontend.files import models
from tinysec.frontend.files.models import ModelFile
from tinysec.frontend.importers import import_model
from tinysec.ir import store
from tinysec.support.errors import TinysecError

pytestmark = pytest.mark.filterwarnings("ignore")

_rng = np.random.default_rng(0)
CODES = np.arange(60) % 3
X = pd.DataFrame(_rng.normal(CODES[:, None], 1, (60, 4)).astype("f4"), columns=[*"abcd"]).astype(
    float
)
Y = np.array(["low", "mid", "high"], object)[CODES]

SAVERS = {
    **{f"pickle{n}": lambda m, p, n=n: p.write_bytes(pickle.dumps(m, n)) for n in range(6)},
    "joblib": joblib.dump,
    **{
        kind: lambda m, p, kind=kind: joblib.dump(m, p, compress=(kind, 3))
        for kind in ("zlib", "gzip", "bz2", "lzma", "xz")
    },
    "skops": skops.io.dump,
}


def behind(*steps):
    return make_pipeline(*steps, LogisticRegression())


LEFTOVERS = {
    "optimizer": lambda: MLPClassifier((4,), max_iter=5, random_state=0).fit(X, Y),
    "forest": lambda: RandomForestClassifier(2, random_state=np.random.RandomState(0)).fit(X, Y),
    "loss": lambda: SGDClassifier(loss="log_loss").fit(X, Y).sparsify(),
    "sparse": lambda: SVC().fit(sparse.csr_matrix(X), Y),
    "binarizer": lambda: OneVsRestClassifier(SVC()).fit(X, Y),
    "paths": lambda: LogisticRegressionCV(alphas=2, cv=2, scoring="f1_macro").fit(X, Y),
    "scorer": lambda: GridSearchCV(
        Pipeline([("clf", SVC())]),
        {"clf": [SVC(), KNeighborsClassifier(39)]},
        scoring="f1_macro",
        cv=StratifiedKFold(3),
    ).fit(X, Y),
    "distribution": lambda: RandomizedSearchCV(
        SVC(), {"C": stats.loguniform(1, 9), "degree": stats.randint(1, 3)}, n_iter=2, cv=2
    ).fit(X, Y),
    "partial": lambda: behind(
        SelectKBest(functools.partial(mutual_info_classif, random_state=0), k=2)
    ).fit(X, Y),
    "lasso": lambda: behind(SelectFromModel(Lasso(0.01))).fit(X, CODES),
    "boosting": lambda: behind(SelectFromModel(GradientBoostingClassifier(n_estimators=2))).fit(
        X, Y
    ),
    "elimination": lambda: RFECV(LogisticRegression(), cv=2).fit(X, Y),
    "columns": lambda: behind(
        ColumnTransformer(
            [
                ("index", StandardScaler(), X.columns[:2]),
                ("slice", SimpleImputer(missing_values=pd.NA, add_indicator=True), slice(1, 3)),
                ("selector", "passthrough", make_column_selector("a", dtype_include=np.number)),
            ],
            remainder="passthrough",
        )
    ).fit(X, Y),
}


def assert_loads(estimator, saver, path):
    SAVERS[saver](estimator, path)
    model = ModelFile(path).model
    assert list(model.classes[model.evaluate(X.values).index]) == list(estimator.predict(X))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.pkl"


@pytest.fixture(scope="module")
def fitted():
    return behind(StandardScaler()).fit(X, Y)


@pytest.mark.parametrize("saver", SAVERS)
def test_every_format_loads(fitted, saver, path):
    assert_loads(fitted, saver, path)


@pytest.mark.parametrize("saver", ["pickle2", "pickle5", "joblib", "skops"])
@pytest.mark.parametrize("name", LEFTOVERS)
def test_what_training_leaves_behind_is_no_obstacle(name, saver, path):
    estimator = LEFTOVERS[name]()
    if saver == "skops" and name in ("columns", "distribution"):
        pytest.skip("skops cannot store this")
    assert_loads(estimator, saver, path)


@pytest.mark.parametrize("name", zoo.CASES)
def test_a_file_gives_the_model_of_the_live_estimator(name, path):
    estimator = zoo.CASES[name]().model
    joblib.dump(estimator, path, compress=3)
    assert store.dump(ModelFile(path).model) == store.dump(import_model(estimator))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_random_pipelines_are_restored(family, seed, path):
    drawn = pipelines.draw(family, seed, test_rows=10)
    path.write_bytes(pickle.dumps(drawn.model, protocol=seed % 6))
    file = ModelFile(path)
    assert store.dump(file.model) == store.dump(import_model(drawn.model))
    assert list(file.estimator.predict(drawn.test)) == list(drawn.model.predict(drawn.test))


def test_a_model_that_compresses_very_well(path):
    forest = RandomForestClassifier(600, max_depth=1, bootstrap=False).fit(X, Y)
    assert_loads(forest, "xz", path)


class Custom(LogisticRegression):
    pass


@pytest.mark.parametrize("saver", ["pickle5", "joblib", "skops"])
@pytest.mark.parametrize(
    "estimator", [KNeighborsClassifier(), HistGradientBoostingClassifier(max_iter=1), Custom()]
)
def test_an_unsupported_model_is_told_so(estimator, saver, path):
    SAVERS[saver](estimator.fit(X, Y), path)
    with pytest.raises(TinysecError, match=f"{type(estimator).__name__}: it is not supported") as e:
        ModelFile(path)
    assert "without" not in str(e.value)


class WritesMarker:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.mark.parametrize("saver", ["pickle0", "pickle5", "joblib", "zlib"])
@pytest.mark.parametrize("where", ["alone", "attribute", "object array"])
def test_code_in_a_file_is_refused_and_not_run(where, saver, path):
    marker = path.with_name("marker")
    saved = WritesMarker(marker)
    if where != "alone":
        payload, saved = saved, LogisticRegression().fit(X, Y)
        saved.extra_ = payload if where == "attribute" else np.array([payload], object)
    SAVERS[saver](saved, path)
    with pytest.raises(TinysecError, match="mkdir"):
        ModelFile(path)
    assert not marker.exists()


def test_a_file_cannot_change_a_class(path):
    path.write_bytes(b"\x80\x02csklearn.pipeline\nPipeline\n(N(Vmark\nI1\ndtb.")
    with pytest.raises(TinysecError, match="change a class"):
        ModelFile(path)
    assert not hasattr(Pipeline, "mark")


@pytest.mark.parametrize("saver", ["pickle5", "skops"])
def test_a_foreign_step_is_named(saver, path):
    SAVERS[saver](
        make_pipeline(StandardScaler(), KNeighborsClassifier(algorithm="brute")).fit(X, Y), path
    )
    with pytest.raises(TinysecError, match=r"KNeighborsClassifier \(step 2 of 2"):
        ModelFile(path)
    SAVERS[saver](behind(FunctionTransformer(np.tanh)).fit(X, Y), path)
    with pytest.raises(TinysecError, match=r"(?s)step 1 of 2.*tanh"):
        ModelFile(path)


@pytest.mark.parametrize("saver", SAVERS)
def test_a_truncated_file_says_so(fitted, saver, path):
    SAVERS[saver](fitted, path)
    data = path.read_bytes()
    for size in (20, len(data) // 3, len(data) // 2, len(data) - 40):
        path.write_bytes(data[:size])
        with pytest.raises(TinysecError, match="truncated"):
            ModelFile(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"class,x\n1,2.\n", "CSV"),
        (b"0.5,1.5\n1,2\n", "CSV"),
        (b"\x93NUMPY\x01\x00", "NumPy array"),
        (b"\x08\x07\x12\x00", "another format"),
        (b'{"weights": []}', "not a tinysec detector"),
        (pickle.dumps({"score": 1}), "dict holds no classifier"),
        (pickle.dumps(SVC()), "not fitted"),
    ],
)
def test_other_files_name_the_cause(content, cause, path):
    path.write_bytes(content)
    with pytest.raises(TinysecError, match=cause):
        ModelFile(path)


def test_the_size_limit_counts_unpacked_bytes(monkeypatch, path):
    monkeypatch.setattr(models, "MAX_BYTES", 10_000)
    joblib.dump(np.zeros(10_000), path, compress=3)
    with pytest.raises(TinysecError, match="limit"):
        ModelFile(path)
