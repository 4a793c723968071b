"""Whole exports against scikit-learn: the zoo's known traps, and random pipelines."""

import functools

import numpy as np
import pytest

import tinysec
from tests import pipelines, zoo
from tests.host import assert_bit_exact, has_proba
from tinysec.bench import run_bench
from tinysec.ir.forest import TIE, Trees
from tinysec.ir.real import Affine

pytestmark = pytest.mark.filterwarnings("ignore")

# One of each kernel and rare path. `pytest -m slow` runs the other cases on the emulator too.
ON_EMULATOR = {
    "lr_jammer_30db",
    "nusvc_break_ties",
    "forest_missing_values",
    "pca1_forest",
}
with_and_without_data = pytest.mark.parametrize("with_data", [True, False], ids=["data", "no data"])


@functools.cache
def zoo_case(name):
    return zoo.CASES[name]()


def export(case, with_data, **options):
    return tinysec.compile(case.model, case.calibration if with_data else None, **options).bundle


def assert_right_on_host(case, with_data, **options):
    bundle = export(case, with_data, **options)
    rows, expected = np.asarray(case.test), case.model.predict(case.test)
    ran = assert_bit_exact(bundle, rows)
    wrong = (bundle.model.classes[ran.index] != expected) | (ran.index < 0)
    kinds = set(map(type, bundle.model.graph.ops))
    if Trees in kinds and Affine not in kinds:
        shares = np.sort(case.model.predict_proba(case.test), axis=1)
        assert not wrong[shares[:, -1] - shares[:, -2] >= TIE].any()
    else:
        assert wrong.sum() <= max(1, 0.005 * len(rows))
    assert has_proba(bundle) == hasattr(case.model, "predict_proba")
    if has_proba(bundle):
        theirs = case.model.predict_proba(case.test)
        off = (np.abs(ran.proba - theirs).max(axis=1) > 0.01) & (theirs.sum(axis=1) > 0.5)
        # After a projection, a value may cross a threshold and take a whole tree's share with it.
        assert off.sum() <= (0.005 * len(rows) if {Trees, Affine} <= kinds else 0)


@with_and_without_data
@pytest.mark.parametrize("name", zoo.CASES)
def test_zoo_on_the_host(name, with_data):
    assert_right_on_host(zoo_case(name), with_data)


@pytest.mark.parametrize(
    "with_data", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["data", "no data"]
)
@pytest.mark.parametrize("name", zoo.CASES)
def test_zoo_in_the_least_flash(name, with_data):
    assert_right_on_host(zoo_case(name), with_data, optimize="size")


@with_and_without_data
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ON_EMULATOR else pytest.mark.slow)
        for name in zoo.CASES
    ],
)
def test_zoo_on_the_emulator(name, with_data, emulator):
    """The bench ties the M7 to the reference, which the host's test ties to scikit-learn."""
    case = zoo_case(name)
    result = run_bench(export(case, with_data), np.asarray(case.test), timed_rows=1)
    assert result.bit_exact
    assert result.agreement >= min(0.995, 1 - 1 / len(case.test))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))]
)
@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_random_pipelines(family, seed):
    assert_right_on_host(pipelines.draw(family, seed), with_data=seed % 2 == 0)


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 30))]
)
@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_random_pipelines_in_the_least_flash(family, seed):
    assert_right_on_host(pipelines.draw(family, seed), with_data=seed % 3 != 1, optimize="size")


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(6, 60))]
)
@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_random_pipelines_with_mismatched_data(family, seed):
    case = pipelines.draw(family, seed)
    data = pipelines.mismatched(case.calibration, seed)
    try:
        compiled = tinysec.compile(case.model, data)
    except tinysec.TinysecError as error:
        # Beside a value that is 1e9 deviations out, no format keeps a projection fine enough.
        assert "PCA" in repr(case.model) and "Tree" in repr(case.model).replace("Forest", "Tree")
        assert "accurately enough" in str(error)
        return
    for rows in case.calibration, case.test[len(case.test) // 5 :], data:
        assert np.mean(compiled.predict(rows) == case.model.predict(rows)) >= 0.995
