"""--optimize size: plain C, the same answers, and few bytes."""

import re

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import tinysec
from tests.export.families import FAMILIES, family
from tests.forest.forests import awkward_rows, clouds, sklearn_index, sklearn_proba
from tests.host import assert_bit_exact
from tinysec.bench import footprint
from tinysec.codegen.emit.portable import without_assembly
from tinysec.ir.activations import Lookup
from tinysec.ir.inputs import Block
from tinysec.passes.tables import decay_curve, tanh_curve
from tinysec.support.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = clouds(9, 4)


def smallest(model, rows=None, **options):
    return tinysec.compile(model, rows, optimize="size", **options).bundle


@pytest.mark.parametrize("name", [name for name in FAMILIES if name.startswith("small_")])
def test_there_is_no_assembly(name):
    sources = family(name)[0].sources
    assert not re.search(r"asm\b|__asm|TINYSEC_(DSP|FPU)", sources[f"{name}.c"])
    assert "-Os" in sources["CMakeLists.txt"]


def test_only_the_tuned_branches_go():
    source = "#if A\n#if TINYSEC_FPU\n1\n#if B\n2\n#else\n3\n#endif\n#elif TINYSEC_DSP && C\n4\n"
    source += "#elif D\n5\n#else\n6\n#endif\n#else\n#if TINYSEC_DSP\n7\n#else\n8\n#endif\n#endif\n"
    assert without_assembly(source) == "#if A\n#if D\n5\n#else\n6\n#endif\n#else\n8\n#endif\n"


@pytest.mark.parametrize(
    ("estimator", "recipe"),
    [
        (LogisticRegression(), "int8"),
        (MLPClassifier((7, 5), max_iter=30, random_state=0), "int10"),
        (MLPClassifier((7, 5), "tanh", max_iter=30, random_state=0), "int12"),
        (SVC(break_ties=True), "int14"),
        (SVC(kernel="linear"), "int16"),
        (SVC(kernel="poly"), "int32"),
    ],
)
def test_any_floats_give_the_graphs_bits(estimator, recipe, require):
    require("gcc")
    rng, x = np.random.default_rng(0), X * np.logspace(-6, 6, 9) + np.logspace(-4, 6, 9)
    model = make_pipeline(StandardScaler(), estimator).fit(x, Y)
    bundle = smallest(model, x, recipe=recipe, min_agreement=0.5)
    raised = (x * 2.0 ** rng.integers(-160, 90, (len(x), 1))).astype(np.float32)
    any_bits = rng.integers(2**32, size=x.shape, dtype=np.uint32).view(np.float32)
    with np.errstate(invalid="ignore"):
        assert_bit_exact(bundle, np.vstack([x.astype(np.float32), raised, any_bits]))


def _with_sentinel():
    """A sentinel between ordinary values gives nodes several parents."""
    x = np.rint(2 * X)
    imputer = SimpleImputer(missing_values=1, strategy="constant", fill_value=-3)
    return make_pipeline(imputer, RandomForestClassifier(4, random_state=0)).fit(x, Y), x


def _forest(wrap=lambda forest: forest):
    forest = wrap(RandomForestClassifier(7, max_depth=4, random_state=0))
    return forest.fit(X, Y), X


TREES = {
    "counted leaves": _forest,
    "pure leaves": lambda: (DecisionTreeClassifier(random_state=0).fit(X, Y), X),
    "best first": lambda: (DecisionTreeClassifier(max_leaf_nodes=12, random_state=0).fit(X, Y), X),
    "no split": lambda: (DecisionTreeClassifier().fit(0 * X, Y), X),
    "weighted leaves": lambda: (
        DecisionTreeClassifier(max_depth=4).fit(X, Y, np.sqrt(np.arange(1, 301))),
        X,
    ),
    "one versus rest": lambda: _forest(wrap=OneVsRestClassifier),
    "sentinel": _with_sentinel,
}


@pytest.mark.parametrize("name", TREES)
def test_trees_stay_exact(name, require):
    require("gcc")
    model, x = TREES[name]()
    bundle = smallest(model)
    rows = awkward_rows(bundle, x)
    ran = assert_bit_exact(bundle, rows)
    known = ~np.isnan(rows).any(axis=1) | (name not in ("sentinel", "one versus rest"))
    np.testing.assert_array_equal(ran.index[known], sklearn_index(model, rows[known]))
    np.testing.assert_allclose(ran.proba[known], sklearn_proba(model, rows[known]), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "function"), [(tanh_curve, np.tanh), (decay_curve, lambda t: np.exp2(-t))]
)
def test_a_short_curve_is_close_and_fits_16_bits(make, function):
    curve = make(16, short=True)
    lookup = Lookup(curve.table, curve.fraction_bits, 0, 16, curve.odd)
    sums = np.arange(0, 2**24 + 99, 37)[None]
    values = lookup.evaluate(Block(sums, np.zeros(1, int), np.ones(1, bool))).values
    assert np.abs(values).max() < 2**15
    assert np.abs(values * curve.output_step - function(sums * curve.input_step)).max() < 1e-4


def test_small_models_take_few_bytes(emulator):
    """At most 512 above emlearn's 134 bytes and a float loop's 976."""
    x, y = clouds(30, 7)
    tree = smallest(DecisionTreeClassifier(max_leaf_nodes=5).fit(X, Y))
    linear = smallest(make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y), x)
    assert footprint(tree, Options(), worst_case=False)[0] <= 134 + 512
    assert footprint(linear, Options(), worst_case=False)[0] <= 976 + 512
