"""Writes the archive of the installed scikit-learn: small models, and its own answers.

Run it in an environment with that release, pandas and skops. It keeps to Python 3.11.
"""

import io
import pickle
import tarfile
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import sklearn
import skops.io
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn import feature_selection as selection
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler

RELEASE = tuple(map(int, sklearn.__version__.split(".")[:2]))
CODES = np.arange(160) % 3
NOISE = np.random.RandomState(0).normal(size=(160, 5))
ROWS = pd.DataFrame(np.round(8 * (NOISE + np.outer(CODES, [1, -1, 0.5, 0, 0.2]))) / 8)
ROWS.columns = [*"abcde"]
HOLES = ROWS.mask(np.random.RandomState(1).rand(160, 5) < [0.2, 0, 0.2, 1, 0])
LABELS = np.array(["low", "mid", "high"])[CODES]
FITTED_ON = 60


def behind(*steps):
    return make_pipeline(*steps, LogisticRegression())


def forest(kind=ensemble.RandomForestClassifier, **options):
    return kind(3, max_depth=3, random_state=0, **options)


def logistic(penalty, solver):
    if RELEASE < (1, 8):
        ratio = 1 if penalty == "elasticnet" else None
        return LogisticRegression(penalty=penalty, l1_ratio=ratio, solver=solver, random_state=0)
    return LogisticRegression(l1_ratio=1, solver=solver, random_state=0)


def cases():
    """Each is a name, an estimator, and optionally its rows and labels."""
    two = CODES == 1
    yield "logistic", behind(StandardScaler())
    yield "binary", LogisticRegression(solver="liblinear"), ROWS, two
    yield "cholesky", LogisticRegression(solver="newton-cholesky")
    yield "logistic_cv", linear_model.LogisticRegressionCV(cv=2)
    if RELEASE < (1, 8):
        yield "liblinear", LogisticRegression(solver="liblinear")
        yield "logistic_ovr", LogisticRegression(multi_class="ovr")
        yield "multinomial", LogisticRegression(multi_class="multinomial"), ROWS, two
    yield "ridge", linear_model.RidgeClassifier()
    yield "ridge_cv", linear_model.RidgeClassifierCV(), ROWS, two
    loss = "log" if RELEASE < (1, 3) else "log_loss"
    yield "sgd", linear_model.SGDClassifier(loss=loss, alpha=0.1, random_state=0)
    yield "huber", linear_model.SGDClassifier(loss="modified_huber", alpha=1, random_state=0)
    yield "linear_svc", svm.LinearSVC(random_state=0)
    yield "svc", make_pipeline(preprocessing.RobustScaler(), svm.SVC())
    yield "platt", svm.SVC(probability=True, random_state=0)
    yield "nu_svc", make_pipeline(preprocessing.MaxAbsScaler(), svm.NuSVC(kernel="poly"))
    yield "tree", tree.DecisionTreeClassifier(max_depth=4, class_weight="balanced", random_state=0)
    yield "extra_tree", tree.ExtraTreeClassifier(max_depth=3, random_state=0)
    yield "forest", forest()
    yield "extra_trees", forest(ensemble.ExtraTreesClassifier)
    if RELEASE >= (1, 4):
        yield "forest_nan", forest(), HOLES.drop(columns="d")
    if RELEASE >= (1, 10):
        yield "categorical", forest(categorical_features=[0, 1]), ROWS.round(), two
    mlp = MLPClassifier((4,), max_iter=20, random_state=0)
    yield "mlp", make_pipeline(preprocessing.MinMaxScaler(clip=True), mlp)
    yield "ovr_svc", OneVsRestClassifier(svm.SVC())
    yield "ovr_ties", OneVsRestClassifier(tree.DecisionTreeClassifier(random_state=0))
    yield "pca", behind(PCA(3, whiten=True))
    yield "pca_float32", behind(PCA(3)), (ROWS + 4096).astype("f4")
    yield "imputer", behind(SimpleImputer(add_indicator=True)), HOLES
    yield "constant", behind(SimpleImputer(strategy="constant", fill_value=2)), HOLES
    yield "best", behind(selection.SelectKBest(k=3), selection.SelectPercentile(percentile=70))
    yield "rates", behind(selection.SelectFpr(), selection.SelectFdr(), selection.SelectFwe())
    generic = selection.GenericUnivariateSelect(param=60)
    yield "generic", behind(selection.VarianceThreshold(1), generic)
    sources = {
        "l1": logistic("l1", "saga"),
        "elastic": logistic("elasticnet", "saga"),
        "lasso": linear_model.Lasso(0.05),
        "forest": forest(),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=1, random_state=0),
    }
    for name, source in sources.items():
        yield f"from_{name}", behind(selection.SelectFromModel(source)), ROWS, CODES
    yield "rfe", selection.RFE(LogisticRegression())
    yield "rfe_cv", behind(selection.RFECV(forest(), cv=2))
    stepwise = selection.SequentialFeatureSelector(svm.SVC(), n_features_to_select=2, cv=2)
    yield "sequential", behind(stepwise)
    named = [("s", StandardScaler(), ["c", "a"]), ("p", "passthrough", ["e"]), ("d", "drop", ["d"])]
    yield "columns", behind(ColumnTransformer(named, remainder="passthrough"))
    numbered = ColumnTransformer([("s", PCA(1), slice(0, 2))], remainder=StandardScaler())
    yield "remainder", behind(numbered), ROWS.to_numpy()
    chosen = [("i", StandardScaler(), ROWS.columns[:2]), ("m", PCA(1), make_column_selector("c|d"))]
    yield "index", behind(ColumnTransformer(chosen))
    framed = behind(StandardScaler(), ColumnTransformer(named, remainder="passthrough"))
    yield "framed", framed.set_output(transform="pandas")
    yield "union", behind(FeatureUnion([("a", PCA(2)), ("b", "passthrough")]))
    yield "grid", GridSearchCV(svm.SVC(), {"C": [1, 9]}, cv=2, scoring="f1_macro")
    yield "random", RandomizedSearchCV(forest(), {"max_depth": range(2, 4)}, n_iter=2, cv=2)
    yield "halving", HalvingGridSearchCV(svm.SVC(), {"C": [1, 9]}, cv=2, random_state=0)


def written(write, *values, **named):
    buffer = io.BytesIO()
    write(buffer, *values, **named)
    return buffer.getvalue()


def files():
    for name, estimator, *given in cases():
        rows, labels = [*given, *[ROWS, LABELS][len(given) :]]
        estimator.fit(rows[:FITTED_ON], labels[:FITTED_ON])
        rows = rows.astype(float)
        answers = {"rows": np.asarray(rows), "predict": estimator.predict(rows)}
        if hasattr(estimator, "predict_proba"):
            answers["predict_proba"] = estimator.predict_proba(rows).astype("f4")
        yield f"{name}.npz", written(np.savez, **answers)
        yield f"{name}.pickle", pickle.dumps(estimator)
        yield f"{name}.joblib", written(lambda file, model: joblib.dump(model, file), estimator)
        try:
            yield f"{name}.skops", skops.io.dumps(estimator)
        except Exception as error:
            print(f"skops cannot store {name}: {error!r}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tarfile.open(Path(__file__).with_name(f"{sklearn.__version__}.tar.xz"), "w:xz") as archive:
        for name, data in sorted(files(), key=lambda file: file[0].split(".")[::-1]):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
