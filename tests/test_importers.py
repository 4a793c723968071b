"""The float graph against scikit-learn: rounding error only."""

from inspect import signature
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, Normalizer, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeClassifier

import tinysec
from tests import pipelines
from tinysec.frontend.importers import categories, import_model, parameters
from tinysec.frontend.importers.registry import IMPORTERS
from tinysec.ir.real import Radial
from tinysec.support.errors import TinysecError

pytestmark = pytest.mark.filterwarnings("ignore")

Y = np.arange(90) % 3
X = np.random.default_rng(0).normal(Y[:, None], 1, (90, 5)).astype(np.float32).astype(float)
FRAME = pd.DataFrame(X, columns=[*"abcde"])
HOLES = np.where(np.random.default_rng(1).random(X.shape) < [0.2, 1, 0, 0.2, 0], np.nan, X)


def assert_same(estimator, rows, ties=0):
    model = import_model(estimator)
    answers = model.evaluate(np.asarray(rows))
    assert np.sum(model.classes[answers.index] != estimator.predict(rows)) <= ties
    assert (model.link is not None) == hasattr(estimator, "predict_proba")
    if model.link:
        theirs = estimator.predict_proba(rows)
        # Where every class is ruled out, scikit-learn's one-versus-rest shares are noise.
        defined = np.isclose(theirs.sum(axis=1), 1) & (answers.scores.max(axis=1) > -700)
        tolerance = 0.008 if "OneVsRest" in model.description else 1e-6
        ours = model.link.evaluate(answers.scores)
        np.testing.assert_allclose(ours[defined], theirs[defined], atol=tolerance)
    return model


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_random_pipelines(family, seed):
    drawn = pipelines.draw(family, seed, test_rows=200)
    assert_same(drawn.model, drawn.test, ties=1)


def behind(*steps):
    return make_pipeline(*steps, LogisticRegression())


class Logged(LogisticRegression):
    def fit(self, x, y):
        self.rows_ = len(x)
        return super().fit(x, y)


class RenamedScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("estimator", "training", "rows"),
    [
        (SVC(), sparse.csr_matrix(X), X),
        (SVC(kernel="poly", degree=0), X, X),
        (behind(StandardScaler(with_mean=False, with_std=False)), X, X),
        (behind(FunctionTransformer(), "passthrough", None), X, X),
        (behind(PCA(3, whiten=True)), (X + 1e4).astype(np.float32), (X + 1e4).round()),
        (behind(SimpleImputer(add_indicator=True)), HOLES, HOLES),
        (behind(SimpleImputer(keep_empty_features=True)), HOLES, HOLES),
        (behind(SimpleImputer(missing_values=0)), X.astype(int), X.round()),
        (behind(ColumnTransformer([("a", PCA(1), [2, 4]), ("none", PCA(), [])])), HOLES, HOLES),
        (behind(SelectFromModel(LogisticRegression())), X, X),
        (RFE(LogisticRegression()), X, X),
        (make_pipeline(RenamedScaler(), Logged()), X, X),
        (
            OneVsRestClassifier(
                make_pipeline(MinMaxScaler(), SelectKBest(k=2), SVC(kernel="poly"))
            ),
            X,
            X,
        ),
        (OneVsRestClassifier(RandomForestClassifier(3, max_depth=3, random_state=0)), X, X),
        (make_pipeline(StandardScaler(), GridSearchCV(SVC(), {"C": [1, 9]}, cv=2)), FRAME, FRAME),
        (
            behind(
                StandardScaler(), ColumnTransformer([("a", MinMaxScaler(), ["e", "b"])])
            ).set_output(transform="pandas"),
            FRAME,
            FRAME,
        ),
    ],
    ids=lambda value: " ".join(str(value).split())[:70] if hasattr(value, "fit") else "",
)
def test_options(estimator, training, rows):
    assert_same(estimator.fit(training, Y), rows)


def test_one_vs_rest_shares_support_vectors():
    estimator = OneVsRestClassifier(SVC()).fit(X, Y)
    (radial,) = (op for op in assert_same(estimator, X).graph.ops if isinstance(op, Radial))
    assert len(radial.centres) == len({i for e in estimator.estimators_ for i in e.support_})


@pytest.mark.parametrize(
    "labels",
    [[True, False], [1.0, 2.0], ["b", "ä"], pd.Categorical(["x", "y"]), np.uint8([3, 200])],
)
def test_labels_print_as_in_scikit_learn(labels):
    estimator = RidgeClassifier().fit(X, pd.Series(labels).take(Y % 2))
    assert assert_same(estimator, X).labels == [str(label) for label in estimator.classes_]


@pytest.mark.parametrize("path", IMPORTERS)
def test_the_importer_has_heard_of_every_parameter(path):
    """When this fails, read what the new parameter does to predict, and then list it."""
    assert set(signature(resolve_name(path)).parameters) <= parameters.known(resolve_name(path))


def test_an_unheard_of_parameter_has_to_keep_its_default(monkeypatch):
    known = parameters.known
    monkeypatch.setattr(parameters, "known", lambda cls: known(cls) - {"break_ties"})
    assert_same(SVC().fit(X, Y), X)
    with pytest.raises(TinysecError, match="break_ties=True"):
        import_model(SVC(break_ties=True).fit(X, Y))


def categorical_rows(values, seed):
    rng = np.random.default_rng(seed)
    return np.c_[rng.choice(values, 600), rng.normal(size=600).round(1), rng.choice(values, 600)]


CATEGORIES = [-3, 0, 0.5, 1, 2, 7, 40]
KNOWN = categorical_rows([*CATEGORIES, np.nan], 0).astype("f4").astype(float)
STRANGE = (
    categorical_rows([*CATEGORIES, np.nan, -9, -0.0, 0.25, 3, 99], 1).astype("f4").astype(float)
)
CHOSEN = np.isin(KNOWN[:, 0], [0, 2, 40]) ^ (KNOWN[:, 1] > 1) ^ np.isin(KNOWN[:, 2], [1, -3])


@pytest.mark.parametrize("rows", [KNOWN, np.nan_to_num(KNOWN)], ids=["NaN", "no NaN"])
@pytest.mark.parametrize(
    "estimator",
    [
        DecisionTreeClassifier(),
        ExtraTreeClassifier(),
        RandomForestClassifier(3, max_depth=4),
        ExtraTreesClassifier(3, max_depth=4),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_categorical_splits(estimator, rows):
    estimator.set_params(categorical_features=[0, 2], random_state=0).fit(rows, CHOSEN)
    assert_same(estimator, STRANGE)
    compiled = tinysec.compile(estimator, rows)
    assert list(compiled.predict(STRANGE)) == list(estimator.predict(STRANGE))


def test_categories_that_cannot_be_compiled(monkeypatch):
    tree = DecisionTreeClassifier(categorical_features=[0], max_depth=3)
    beside = ColumnTransformer([("a", "passthrough", [0]), ("b", StandardScaler(), [1])])
    assert_same(make_pipeline(beside, tree).fit(KNOWN, CHOSEN), STRANGE)
    with pytest.raises(TinysecError, match="computes the values of a categorical"):
        import_model(
            make_pipeline(beside.set_params(transformer_weights={"a": 2}), tree).fit(KNOWN, CHOSEN)
        )
    for column in (KNOWN[:, 0] / 10, KNOWN[:, 0].astype(str)):
        with pytest.raises(TinysecError, match="not float32 numbers"):
            import_model(tree.fit(pd.DataFrame({"a": column}), CHOSEN))
    monkeypatch.setattr(categories, "MAX_ADDED_NODES", 5)
    with pytest.raises(TinysecError, match="categorical splits need"):
        import_model(tree.fit(KNOWN, CHOSEN))


class Cautious(LogisticRegression):
    def decision_function(self, x):
        return super().decision_function(x) - 1


class Doubling(StandardScaler):
    def transform(self, x):
        return 2 * super().transform(x)


def nested(step):
    return Pipeline([("front", ColumnTransformer([("odd", step, [0, 1])])), ("clf", SVC())])


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (GaussianNB(), Y, r"GaussianNB: it is not supported.\n.*LogisticRegression"),
        (nested(Normalizer()), Y, r"Normalizer \(branch 'odd' of .* in step 1 of 2, 'front'\)"),
        (nested(FunctionTransformer(np.abs)), Y, "calls absolute"),
        (nested(Doubling()), Y, "overrides transform of StandardScaler"),
        (Cautious(), Y, "overrides decision_function"),
        (SVC(), None, "not fitted"),
        (behind(StandardScaler()), None, r"StandardScaler \(step 1 of 2.*not fitted"),
        (make_pipeline(StandardScaler()), Y, "end in a classifier"),
        (SVC(kernel=lambda a, b: a @ b.T), Y, "callable kernel"),
        (GridSearchCV(SVC(), {"C": [1]}, cv=2, refit=False), Y, "refit=False"),
        (RidgeClassifier(), np.eye(3)[Y], "multilabel"),
        (MLPClassifier(2, max_iter=1), np.eye(3)[Y], "multilabel"),
        (OneVsRestClassifier(SVC()), np.eye(3)[Y], "multilabel"),
        (RandomForestClassifier(1), np.eye(3)[Y], "multi-output"),
        (behind(SimpleImputer(missing_values=-99.9)), Y, "not a float32 value"),
        (behind(PCA(), SimpleImputer()), Y, "after a PCA"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(estimator, y, message):
    with pytest.raises(TinysecError, match=message):
        import_model(estimator if y is None else estimator.fit(X, y))
