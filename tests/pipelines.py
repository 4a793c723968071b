"""Seeded random pipelines, with rows that are awkward for fixed point."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.tree import DecisionTreeClassifier

FAMILIES = ("linear", "svm", "mlp", "trees", "one_vs_rest")
TRAINING_ROWS = 200


class Drawn(NamedTuple):
    model: object
    calibration: np.ndarray
    test: np.ndarray
    exact: bool  # trees, fed through per-feature steps alone


def draw(family, seed, test_rows=600):
    rng = np.random.default_rng([FAMILIES.index(family), seed])
    x, y = _data(rng, TRAINING_ROWS + test_rows)
    x[TRAINING_ROWS:] = _disturb(rng, x[TRAINING_ROWS:])
    steps = []
    if rng.random() < 0.25:
        sentinel = _one_of(rng, np.nan, -999.0)
        x[rng.random(x.shape) < 0.1] = sentinel
        strategy = _one_of(rng, "mean", "median", "constant")
        flags = _one_of(rng, False, True)
        steps.append(SimpleImputer(missing_values=sentinel, strategy=strategy, add_indicator=flags))
    x = x.astype(np.float32).astype(np.float64)
    # Only linear models and trees learn anything from unscaled features.
    if family not in ("linear", "trees") or rng.random() < 0.7:
        steps.append(_scaler(rng))
    mixes = rng.random() < 0.35
    steps += _middle(rng, x.shape[1], mixes)
    model = make_pipeline(*steps, _classifier(rng, family, seed))
    with warnings.catch_warnings(action="ignore"):
        model.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])
    return Drawn(model, x[:TRAINING_ROWS], x[TRAINING_ROWS:], family == "trees" and not mixes)


def mismatched(x, seed):
    """The rows as a mistake, a jammer or a drifted receiver would change them."""
    rng = np.random.default_rng(seed)
    x, (a, b) = x.copy(), rng.choice(x.shape[1], 2, replace=False)
    middle, spread = np.nanmedian(x, axis=0), np.nanstd(x, axis=0)
    match rng.integers(7):
        case 0:
            x[:, [a, b]] = x[:, [b, a]]
        case 1:
            x[:, a] *= _one_of(rng, 1e-6, 1e-3, 3, 30, 1e3, 1e6)
        case 2:
            x = (x - middle) / np.where(spread > 0, spread, 1)
        case 3:
            x = np.column_stack([1.7e9 + np.arange(len(x)), x[:, :-1]])
        case 4:
            x *= _one_of(rng, 1e-3, 1e3)
        case 5:
            x += _one_of(rng, 2, 10, 1000) * spread
        case 6:
            x = middle + (x - middle) / 1000
    return x.astype(np.float32).astype(np.float64)


def _one_of(rng, *choices):
    return choices[rng.integers(len(choices))]


def _data(rng, rows):
    features, classes = rng.integers(3, 20), _one_of(rng, 2, 2, 3, 4, 7)
    y = np.arange(rows) % classes
    x = rng.normal(size=(classes, features))[y] + rng.normal(size=(rows, features))
    if rng.random() < 0.3:  # heavy tails
        x[:, 0] = np.exp(1.5 * x[:, 0])
    if rng.random() < 0.3:  # counts
        x[:, 1] = np.rint(3 * x[:, 1])
    if rng.random() < 0.2:  # a common mode
        x += 100 * rng.normal(size=(rows, 1))
    if rng.random() < 0.4:  # offsets
        x += rng.choice([0, 30, -3000], features)
    if rng.random() < 0.3:  # constant in training only
        x[:TRAINING_ROWS, 2] = x[0, 2]
    if rng.random() < 0.5:  # units
        x *= 10.0 ** rng.integers(-12, 9, features)
    return x, y


def _disturb(rng, x):
    """A tenth of the rows gain 30 dB, a tenth get one spike, and a few are zero."""
    rows = len(x) // 10
    middle = np.median(x, axis=0)
    x[:rows] *= 1000
    spiked = np.arange(rows, 2 * rows), rng.integers(x.shape[1], size=rows)
    x[spiked] += (x - middle)[spiked] * 10.0 ** rng.integers(1, 5, rows)
    x[-1], x[-2, 0] = 0.0, -0.0
    return x


def _scaler(rng):
    return _one_of(
        rng,
        StandardScaler(),
        StandardScaler(),
        RobustScaler(),
        MinMaxScaler(),
        MinMaxScaler((-1, 2), clip=True),
        StandardScaler(with_mean=False),
        MaxAbsScaler(),
    )


def _middle(rng, features, mixes):
    if not mixes:
        columns = [("a", MinMaxScaler(clip=True), [1, 0]), ("b", "drop", [2])]
        weighted = ColumnTransformer(columns, remainder="passthrough", transformer_weights={"a": 2})
        selectors = [SelectKBest(k=rng.integers(2, features))], [VarianceThreshold()]
        return _one_of(rng, [], [], [weighted], *selectors)
    pca = PCA(2, whiten=_one_of(rng, False, True), svd_solver="full")
    return _one_of(
        rng,
        [pca.set_params(n_components=rng.integers(1, features))],
        [PCA(2, svd_solver="full"), _scaler(rng)],
        [ColumnTransformer([("a", PCA(2, svd_solver="full"), [0, 1, 2])], remainder="passthrough")],
        [FeatureUnion([("a", PCA(2, svd_solver="full")), ("b", SelectKBest(k=2))])],
    )


def _classifier(rng, family, seed):
    if family == "one_vs_rest":
        inner = _classifier(rng, _one_of(rng, *FAMILIES[:-1]), seed)
        return OneVsRestClassifier(inner.set_params(nu=0.2) if isinstance(inner, NuSVC) else inner)
    if family == "linear":
        loss = _one_of(rng, "hinge", "log_loss", "modified_huber")
        sgd = SGDClassifier(loss, random_state=seed)
        return _one_of(rng, LogisticRegression(), LinearSVC(dual=False), RidgeClassifier(), sgd)
    if family == "svm":
        return _one_of(rng, SVC, SVC, NuSVC)(
            kernel=_one_of(rng, "linear", "poly", "rbf", "rbf", "sigmoid"),
            degree=rng.integers(1, 5),
            coef0=_one_of(rng, 0.0, 1.0, -0.5),
            break_ties=_one_of(rng, False, True),
            max_iter=20_000,
            random_state=seed,
            **_one_of(rng, {}, {}, {"probability": True}),
        )
    if family == "mlp":
        widths = tuple(rng.integers(2, 24, rng.integers(1, 4)))
        activation = _one_of(rng, "relu", "relu", "tanh", "logistic", "identity")
        return MLPClassifier(
            widths, activation, learning_rate_init=0.03, max_iter=40, random_state=seed
        )
    trees = _one_of(
        rng, RandomForestClassifier(6), ExtraTreesClassifier(5), DecisionTreeClassifier()
    )
    return trees.set_params(max_depth=_one_of(rng, 3, 8, None), random_state=seed)
