"""An export gives the answers of the user's own estimator, or is refused for a named cause."""

import json
from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import tinysec
from tests.host import assert_bit_exact
from tinysec import TinysecError
from tinysec.cli import main
from tinysec.frontend.importers import linear, steps
from tinysec.ir.decide import Link

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
with_and_without_data = pytest.mark.parametrize("with_data", [True, False], ids=["data", "no data"])
SCALERS = [StandardScaler, RobustScaler, MinMaxScaler, MaxAbsScaler]
UNLIKE = {
    "columns swapped": (lambda x: x[:, [*range(23), 24, 23, *range(25, 30)]], "column 25"),
    "larger units": (lambda x: x * np.where(np.arange(30) == 21, 1000, 1), "column 22"),
    "smaller units": (lambda x: x / np.where(np.arange(30) == 3, 1000, 1), "column 4"),
    "already scaled": (lambda x: (x - x.mean(0)) / x.std(0), "more"),
    "time in, last out": (lambda x: np.c_[1.7e9 + np.arange(len(x)) / 2, x[:, :-1]], "column 1,"),
}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def fitted(load, *steps):
    x, y = load(return_X_y=True)
    model = make_pipeline(*steps or (StandardScaler(), SVC())).fit(x, y)
    joblib.dump(model, "m.pkl")
    return model, x, y


def agreement(compiled, model, x):
    return np.mean(compiled.predict(x) == model.predict(x))


@with_and_without_data
def test_a_wrong_import_is_refused(with_data, monkeypatch):
    model, x, _ = fitted(load_wine)
    monkeypatch.setattr(steps, "import_standard", lambda scaler, step: steps.Part((), step.width))
    with pytest.raises(TinysecError, match=r"does not read .* as scikit-learn"):
        tinysec.compile(model, x if with_data else None)


def test_wrong_probabilities_are_refused(monkeypatch):
    model, _, _ = fitted(load_wine, StandardScaler(), LogisticRegression())
    wrong = lambda *given: replace(linear.import_linear(*given), link=Link("logistic"))  # noqa: E731
    monkeypatch.setattr(linear, "import_logistic", wrong)
    with pytest.raises(TinysecError, match=r"does not read .* probabilities"):
        tinysec.compile(model)


def test_the_bench_reports_a_wrong_import(monkeypatch, emulator):
    _, x, _ = fitted(load_wine)
    np.save("rows.npy", x)
    monkeypatch.setattr(steps, "import_standard", lambda scaler, step: steps.Part((), step.width))
    result = run("bench m.pkl --data rows.npy --json")
    assert json.loads(result.stdout)["agreement"] < 0.5
    assert "does not read" in result.stderr


def test_the_estimator_runs_quietly_on_a_copy():
    forest = RandomForestClassifier(3, verbose=9, n_jobs=2)
    x, y = load_wine(return_X_y=True)
    joblib.dump(make_pipeline(StandardScaler(copy=False), forest).fit(x.copy(), y), "m.pkl")
    np.save("rows.npy", x)
    result = json.loads(run("export m.pkl --data rows.npy --json").stdout)
    assert result["agreement"] == 1 and result["confirmed_by"].startswith("scikit-learn")


def test_a_library_that_cannot_run_the_model_is_named():
    model, _, _ = fitted(load_wine)
    model[1].cache_size = "lost"
    notes = tinysec.compile(model).bundle.program.notes
    assert any("could not confirm" in note for note in notes)


@pytest.mark.parametrize("change", UNLIKE)
@pytest.mark.parametrize(
    "last", [SVC(), LogisticRegression(), MLPClassifier(8, max_iter=50, random_state=0)], ids=str
)
def test_data_unlike_the_training_rows(change, last):
    model, x, _ = fitted(load_breast_cancer, StandardScaler(), last)
    spoil, column = UNLIKE[change]
    compiled = tinysec.compile(model, spoil(x))
    assert agreement(compiled, model, x) >= 0.995
    assert column in compiled.bundle.program.notes[0]


@pytest.mark.parametrize("change", UNLIKE)
@pytest.mark.parametrize("model", [SVC(), LogisticRegression(solver="newton-cholesky")], ids=str)
def test_unlike_data_and_no_scaler(change, model):
    model, x, _ = fitted(load_breast_cancer, model)
    assert agreement(tinysec.compile(model, UNLIKE[change][0](x)), model, x) >= 0.995


@pytest.mark.parametrize(
    "scaler",
    [*(make() for make in SCALERS), MinMaxScaler((0, 255)), StandardScaler(with_mean=False)],
    ids=str,
)
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
def test_other_rows_of_the_same_kind_are_not_called_unlike(load, scaler):
    x, y = load(return_X_y=True)
    for last in LogisticRegression(), RandomForestClassifier(20, random_state=0):
        model = make_pipeline(scaler, last).fit(x[::2], y[::2])
        assert not tinysec.compile(model, x[1::2]).bundle.program.notes


def carrier(last):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 400)
    hertz = 8.4e9 + 200 * y + rng.normal(0, 20, 400)
    x = pd.DataFrame({"gain": rng.normal(size=400), "carrier_hz": hertz})
    return make_pipeline(StandardScaler(), last).fit(x, y), x


@with_and_without_data
@pytest.mark.parametrize("last", [LogisticRegression(), DecisionTreeClassifier()], ids=str)
def test_a_feature_that_float_cannot_hold(last, with_data):
    model, x = carrier(last)
    with pytest.raises(TinysecError, match="cannot hold column 'carrier_hz' finely"):
        tinysec.compile(model, x if with_data else None)


@with_and_without_data
def test_a_large_feature_that_float_holds_well_enough(with_data):
    x, y = load_wine(return_X_y=True)
    x = np.c_[x, 1.7e9 + 86_400.5 * np.arange(len(x))]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
    assert agreement(tinysec.compile(model, x if with_data else None), model, x) == 1


@pytest.mark.parametrize("scaler", SCALERS)
@pytest.mark.parametrize(
    ("given", "with_data"),
    [("decimals", True), ("decimals", False), ("float32", True), ("rounded", False)],
)
def test_readings_that_fall_on_a_threshold(scaler, given, with_data):
    rng = np.random.default_rng(0)
    x = rng.normal(5, 1, (3000, 3)).round(1)
    x = {"decimals": x, "float32": x.astype("f4"), "rounded": x.astype("f4").astype("f8")}[given]
    model = make_pipeline(scaler(), DecisionTreeClassifier(random_state=0))
    model.fit(x[:300], rng.integers(3, size=300))
    assert agreement(tinysec.compile(model, x if with_data else None), model, x) >= 0.995


def test_data_with_no_usable_row():
    model, x, _ = fitted(load_wine)
    x[:, 4] = np.nan
    with pytest.raises(TinysecError, match=r"no usable row .* column 5"):
        tinysec.compile(model, x)


@pytest.mark.parametrize("last", [SVC(), LogisticRegression(), DecisionTreeClassifier()], ids=str)
def test_a_scaler_that_was_left_out(last):
    model, x, y = fitted(load_wine, StandardScaler(), last)
    with pytest.raises(TinysecError, match=r"at chance .* no scaler"):
        tinysec.compile(model[1], x, label=y)
    assert tinysec.compile(model[1], model[0].transform(x), label=y).agreement == 1


@pytest.mark.parametrize(("backend", "recipe"), [("tinysec", "int8"), ("cmsis-nn", "s8")])
def test_probabilities_are_widened(backend, recipe):
    model, x, _ = fitted(load_digits, MinMaxScaler(), LogisticRegression(alpha=0.01))
    compiled = tinysec.compile(model, x, backend=backend, recipe=recipe)
    errors = np.abs(assert_bit_exact(compiled.bundle, x).proba - model.predict_proba(x))
    assert compiled.bundle.program.precise and np.mean(errors.max(axis=1) <= 0.01) >= 0.995


def test_an_export_keeps_no_training_row():
    model, _, _ = fitted(load_wine, SVC(kernel="linear"))
    tinysec.compile(model).export("out")
    assert tinysec.load("out").bundle.model.fitted is None


@pytest.fixture
def three_classes():
    x, y = make_classification(
        2400, 12, n_informative=8, n_classes=3, n_clusters_per_class=1, class_sep=2, random_state=0
    )
    return make_pipeline(StandardScaler(), SVC()).fit(x[:1200], y[:1200]), x[1200:], y[1200:]


def test_a_budget_on_a_recording_of_one_class(three_classes, emulator):
    model, x, y = three_classes
    with pytest.raises(TinysecError, match="at least 20 rows of every class"):
        tinysec.compile(model, x[y == 0], max_flash="5KiB")


def test_a_budget_on_unlike_rows(three_classes, emulator):
    model, x, _ = three_classes
    x[:, 2] *= 1000
    with pytest.raises(TinysecError, match=r"column 3\. A smaller model"):
        tinysec.compile(model, x, max_flash="5KiB")


def test_a_forest_with_no_scaler_tells_unlike_rows():
    model, x, _ = fitted(load_wine, RandomForestClassifier(20, random_state=0))
    x[:, 12] /= 1000
    assert "column 13." in tinysec.compile(model, x).bundle.program.notes[0]
