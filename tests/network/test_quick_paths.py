"""The quick paths take nearly all ordinary rows, and never change an answer."""

import functools

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tinysec
from tinysec.bench.run import run_bench
from tinysec.codegen.kernels.shortcut_bound import (
    CHAINED_SHARE,
    CHAINED_UNROLLED,
    GROUP,
    add_up,
    find_shortcut,
    group_share,
)
from tinysec.compiler import compile_model
from tinysec.frontend.importers import import_model
from tinysec.ir import store
from tinysec.ir.inputs import Gather
from tinysec.support.options import Options

pytestmark = pytest.mark.filterwarnings("ignore")

# Features, the powers of ten that their scales span, and their offsets in deviations.
CASES = {
    "few": (4, (0, 1), 1),
    "tiny and offset": (19, (-9, 3), 40),
    "groups": (70, (-3, 3), 3),
    "loop": (300, (0, 2), 1),
    "loop, offset": (256, (0, 2), 300),
    "loop, scattered": (420, (-6, 2), 1),
    "scattered": (14, (-2, 2), 1),
    "short loop, offset": (40, (-3, 2), 300),
    "no data": (9, (-2, 2), 1),
    "votes": (6, (0, 1), 1),
}


def table(features, powers, offset, classes=2):
    rng = np.random.default_rng(features)
    x, y = make_classification(400, features, n_informative=4, n_redundant=0, n_classes=classes,
                               random_state=0)  # fmt: skip
    x = (x + offset * rng.uniform(-1, 1, features)) * 10 ** rng.uniform(*powers, features)
    return x.astype(np.float32), y


@functools.cache
def exported(case, placement="flash"):
    x, y = table(*CASES[case])
    last = SVC(kernel="linear") if case == "votes" else LogisticRegression(alpha=10)
    model = make_pipeline(*[SimpleImputer()] * (case == "few"), StandardScaler(), last)
    model.fit(x[:300], y[:300])
    if "scattered" in case:
        last.coef_[:, ::4] = 0
    data = None if case == "no data" else x[:300]
    return tinysec.compile(model, data=data, placement=placement).bundle, x[300:]


def close_calls(bundle, rows, count):
    """Rows at every distance from the boundary, some with huge features that cancel."""
    gather, inputs, dense, _ = bundle.program.graph.ops
    rng = np.random.default_rng(0)
    weights = dense.weights[0].astype(np.float64)
    rows = rows[rng.integers(len(rows), size=count)]
    steps = np.ldexp(rows[:, gather.columns].astype(np.float64) - inputs.offset, -inputs.step)
    size = np.abs(steps * weights).max()
    each, (up, down) = np.arange(count), rng.integers(len(weights), size=(2, count))
    steps[each, up] += size * 2 ** rng.uniform(-6, 12, count) / weights[up]
    # Every rounding pushes the integer score the same way.
    steps = np.rint(steps) + 0.49 * np.sign(weights) * rng.choice([-1, 1], (count, 1))
    wanted = size * 2 ** rng.uniform(-22, 0, count) * rng.choice([-1, 1], count)
    steps[each, down] += (wanted - steps @ weights - dense.bias[0]) / weights[down]
    rows[:, gather.columns] = np.ldexp(steps, inputs.step) + inputs.offset
    return rows


def signs(bundle, rows):
    """The sign of the shortcut's float32 sum, or 0 where it leaves the row to the integers."""
    graph = bundle.program.graph
    op = find_shortcut(graph, bundle.program.samples, bundle.manifest.compiled_for == "flash")
    x = rows[:, graph.one(Gather).columns]
    with np.errstate(all="ignore"):
        terms = ((x - op.offset) * op.gain * op.weights).T
        total = np.full(len(x), op.bias, np.float32)
        if op.chained and len(terms) > CHAINED_UNROLLED:
            for first in range(3):
                total += functools.reduce(np.add, terms[first::3]) * np.float32(CHAINED_SHARE)
        elif op.chained:
            sums = [total, 0 * total, 0 * total]
            for i, term in enumerate(terms):
                sums[i % 3] = sums[i % 3] + term
            total = sums[0] + sums[1] + sums[2]
        elif len(terms) <= GROUP:
            total = add_up([total, *terms], np.add)
        else:
            share = np.float32(group_share(len(terms)))
            for first in range(0, len(terms), GROUP):
                total += add_up(terms[first : first + GROUP], np.add) * share
        return np.where(np.isfinite(total) & (np.abs(total) > op.margin), np.sign(total), 0)


@pytest.mark.parametrize("placement", ["flash", "board"])
@pytest.mark.parametrize("case", CASES)
def test_the_shortcut_answers_only_where_the_integers_agree(case, placement):
    bundle, rows = exported(case, placement)
    assert np.mean(signs(bundle, rows) == 0) < 0.06
    rows = close_calls(bundle, rows, 4000)
    sign = signs(bundle, rows)
    assert 0.02 < np.mean(sign != 0) < 0.9
    np.testing.assert_array_equal(sign[sign != 0], np.sign(bundle.run(rows).scores[sign != 0, 0]))


@pytest.mark.parametrize("placement", ["flash", "board"])
@pytest.mark.parametrize("case", CASES)
def test_the_shortcut_on_the_emulator(case, placement, emulator):
    bundle, rows = exported(case, placement)
    rows = np.vstack([rows, close_calls(bundle, rows, 200)])
    rows[[-1, -2, -3, -4], [1, -1, 2, 1]] = [np.nan, np.inf, -np.inf, 3e38]
    result = run_bench(bundle, rows, timed_rows=1)
    assert result.bit_exact
    assert [layer.name for layer in result.layers] == ["shortcut"]


@pytest.mark.parametrize("hidden", [(), (7, 9)])
def test_ordinary_rows_fit_short_sums(hidden, emulator):
    x, y = table(11, (-3, 3), 5, classes=5)
    model = make_pipeline(StandardScaler(), MLPClassifier(hidden, max_iter=40, random_state=0))
    bundle = tinysec.compile(model.fit(x[:300], y[:300]), data=x[:300], placement="board").bundle
    result = run_bench(bundle, x[300:], timed_rows=30)
    assert [layer.name for layer in result.layers] == ["short_floats"]


def test_a_budget_leaves_them_out():
    x, y = table(*CASES["few"])
    model = import_model(LogisticRegression().fit(x, y))
    quick, plain = (
        {layer.name for layer in compile_model(model, x, options).manifest.layers}
        for options in (Options(placement="board"), Options(placement="board", max_flash=2**16))
    )
    assert quick - plain == {"short", "shortcut"}


def test_the_rows_that_choose_kernels_are_not_stored():
    program = exported("few")[0].program
    assert len(program.samples) and store.load(store.dump(program)).samples is None
