"""The compiler takes the fastest arithmetic that is right, and refuses when none is."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC

import tinysec
from tests.zoo import CASES
from tinysec.frontend.importers import import_model
from tinysec.ir import Graph
from tinysec.passes.gate import shortfall
from tinysec.passes.lower import lower
from tinysec.passes.request import Request
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options


@pytest.fixture(scope="module")
def overfitted():
    """Sure of each training row, and often unsure of a new one."""
    x, y = make_classification(4200, 1000, n_informative=8, n_classes=7, random_state=0)
    x = x.astype(np.float32)
    return import_model(LinearSVC(C=0.01, random_state=0).fit(x[:200], y[:200])), x[:200], x[200:]


def lowered(model, rows, fast_bytes=2**17, room_bytes=2**21, **options):
    return lower(
        model, rows, Request(Options(placement="board", **options), fast_bytes, room_bytes)
    )


def agreement(model, program, rows):
    return np.mean(program.evaluate(rows).index == model.evaluate(rows).index)


def test_training_rows_do_not_fool_it(overfitted):
    model, seen, unseen = overfitted
    coarse = lowered(model, seen, recipe="int8")
    assert agreement(model, coarse, seen) == 1
    assert agreement(model, coarse, unseen) < 0.995
    chosen = lowered(model, seen, fast_bytes=1000)
    assert chosen.format == "int8+4"
    assert agreement(model, chosen, unseen) >= 0.998


def test_few_rows_need_the_residual_weights(overfitted):
    model, seen, unseen = overfitted
    *front, refine = lowered(model, seen, fast_bytes=1000).graph.ops
    answers = refine.decide.evaluate(Graph((*front, refine.layers)).evaluate(unseen))
    assert 0 < np.mean(refine.decide.lead(answers) < refine.lead) < 0.1


def test_a_looser_gate_allows_narrower_weights(overfitted):
    model, seen, _ = overfitted
    assert lowered(model, seen).format == "int16"
    assert lowered(model, seen, fast_bytes=1000, min_agreement=0.8).format == "int8"
    assert lowered(model, seen, backend="cmsis-nn").format == "s16x2"
    assert lowered(model, seen, backend="cmsis-nn", min_agreement=0.5).format == "s8"


def test_ordinary_rows_stay_on_the_fast_path(overfitted):
    model, seen, unseen = overfitted
    exponents = Graph(lowered(model, seen).graph.ops[:2]).evaluate(unseen).exponent
    assert np.mean(exponents > 0) < 0.001


@pytest.mark.parametrize(
    ("room_bytes", "cause"),
    [(32_000, "wider weights do not fit.*dense 1 0.00"), (20_000, "does not fit the board")],
)
def test_a_small_board_is_refused_with_the_cause(overfitted, room_bytes, cause):
    model, seen, _ = overfitted
    with pytest.raises(TinysecError, match=cause):
        lowered(model, seen, fast_bytes=1000, room_bytes=room_bytes, min_agreement=0.999)


def test_a_backend_that_is_too_narrow_is_refused_with_the_step():
    model, calibration, _ = CASES["pca_whiten_svc"]()
    with pytest.raises(TinysecError, match=r"dense 1 0\.\d.*--backend tinysec"):
        tinysec.compile(model, data=calibration, backend="cmsis-nn")


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_a_tiny_bias_or_a_short_file_sets_no_range(rows):
    rng = np.random.default_rng(0)
    y = np.arange(600) % 3
    x = (rng.normal(size=(3, 4))[y] + rng.normal(size=(600, 4)) + 30) * [1e7, 1e4, 1e-12, 1]
    x = x.astype(np.float32).astype(np.float64)
    model = make_pipeline(PCA(2), MaxAbsScaler(), RidgeClassifier(fit_intercept=False)).fit(x, y)
    compiled = tinysec.compile(model, data=x[:rows] if rows else None)
    np.testing.assert_array_equal(compiled.predict(x), model.predict(x))


def test_unused_features_are_not_read():
    x, y = make_classification(100, 6, random_state=0)
    model = LogisticRegression().fit(x, y)
    model.coef_[:, 2] = 0
    compiled = tinysec.compile(model, data=x)
    expected = model.predict(x)
    x[:, 2] = np.nan
    np.testing.assert_array_equal(compiled.predict(x), expected)


@pytest.mark.parametrize(
    ("wrong", "least", "cause"),
    [
        ([100, 101, 102, 103, 104], 0.995, None),
        ([100, 101, 102, 103, 104, 105], 0.995, "99.40% of 1,000"),
        ([0], 0.995, None),
        ([0, 1], 0.995, "'rare' loses 2 of its 40"),
        ([0, 1], 0.99, None),
        ([100], 1, "99.90%"),
    ],
)
def test_the_gate(wrong, least, cause):
    expected = (np.arange(1000) < 40).astype(int)
    actual = expected.copy()
    actual[wrong] ^= 1
    reason = shortfall(expected, actual, ["common", "rare"], least)
    assert reason is None if cause is None else cause in reason
