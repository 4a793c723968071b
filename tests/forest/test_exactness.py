"""Thresholds folded through per-feature steps, the tie rule, and unused features."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from tests.forest.forests import awkward_rows, clouds, compiled, sklearn_index
from tests.host import assert_bit_exact
from tinysec import TinysecError
from tinysec.frontend.importers import import_model
from tinysec.ir.forest import Forest

SCALERS = {
    "standard": StandardScaler,
    "robust": RobustScaler,
    "max abs": MaxAbsScaler,
    "clipped": lambda: MinMaxScaler((-2, 3), clip=True),
    "none": lambda: "passthrough",
}


def ordinary(rows):
    return np.clip(rows, -1e20, 1e20)


@settings(max_examples=25)
@given(
    scaler=st.sampled_from(sorted(SCALERS)),
    sentinel=st.sampled_from([np.nan, -999.0, 0.0, 0.5]),
    indicator=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_thresholds_fold_exactly(scaler, sentinel, indicator, seed):
    x, y = clouds(4, 3, 150, seed=seed)
    x = (x * [1e-9, 1, 1, 30] + [0, 0, -1, 1e6]).astype(np.float32).astype(np.float64)
    x[np.random.default_rng(seed).random(x.shape) < 0.1 + 0.1 * y[:, None]] = sentinel
    imputer = SimpleImputer(missing_values=sentinel, add_indicator=indicator)
    forest = RandomForestClassifier(5, random_state=seed)
    model = make_pipeline(imputer, SCALERS[scaler](), forest).fit(x, y)
    bundle = compiled(model)
    with np.errstate(invalid="ignore"):
        rows = ordinary(awkward_rows(bundle, x, 300, seed).astype(np.float64))
    rows[np.isnan(rows)] = sentinel
    rows = rows.astype(np.float32)
    np.testing.assert_array_equal(bundle.run(rows).index, sklearn_index(model, rows))


def test_a_sentinel_between_ordinary_values_in_c(require):
    require("gcc")
    x, y = clouds(3, 3)
    x[::4, :2], y[::4] = 0.25, 0
    imputer = SimpleImputer(missing_values=0.25, strategy="constant", fill_value=-40)
    model = make_pipeline(imputer, RandomForestClassifier(12, random_state=0)).fit(x, y)
    bundle = compiled(model)
    rows = np.nan_to_num(ordinary(awkward_rows(bundle, x)), nan=0.25)
    np.testing.assert_array_equal(assert_bit_exact(bundle, rows).index, sklearn_index(model, rows))


@pytest.mark.parametrize(("lead", "winner"), [(0, 0), (0.9e-9, 0), (1.1e-9, 1)])
def test_votes_within_a_billionth_go_to_the_lower_class(lead, winner, require):
    require("gcc")
    forest = RandomForestClassifier(3, bootstrap=False)
    forest.fit([[0], [0], [1]], [0, 1, 1], sample_weight=[1 - lead, 1 + lead, 1])
    assert assert_bit_exact(compiled(forest), [[0], [1]]).index.tolist() == [winner, 1]


def test_one_versus_rest_with_forests_of_different_sizes(require):
    require("gcc")
    x, y = clouds(4, 3)
    model = OneVsRestClassifier(RandomForestClassifier(6, max_depth=4, random_state=0)).fit(x, y)
    model.estimators_[1].estimators_ = model.estimators_[1].estimators_[:4]
    ran = assert_bit_exact(compiled(model), x)
    np.testing.assert_array_equal(ran.index, model.predict(x))
    np.testing.assert_allclose(ran.proba, model.predict_proba(x), atol=1e-6)


def test_trees_with_no_split(require):
    require("gcc")
    model = RandomForestClassifier(3, bootstrap=False).fit([[1, 2]] * 3, [0, 1, 1])
    assert assert_bit_exact(compiled(model), [[np.nan, 0]]).index.tolist() == [1]


def test_the_input_holds_only_the_used_features():
    x, y = clouds(500, 2, gap=3)
    model = DecisionTreeClassifier(max_depth=2, random_state=0).fit(x, y)
    used = len(set(model.tree_.feature) - {-2})
    assert f"uint32_t keys[{used}];" in compiled(model).sources["model.h"]


def test_after_a_projection_nan_has_no_answer(require):
    require("gcc")
    x, y = clouds(6, 3)
    model = make_pipeline(PCA(3), RandomForestClassifier(9, random_state=0)).fit(x, y)
    rows = clouds(6, 3, seed=1)[0]
    expected = np.append(-1, model.predict(rows[1:]))
    rows[0, 2] = np.nan
    np.testing.assert_array_equal(assert_bit_exact(compiled(model), rows).index, expected)


def test_pruning_gives_the_values_of_the_nodes_that_were_cut():
    x, y = clouds(5, 3)
    model = RandomForestClassifier(4, class_weight="balanced", random_state=0).fit(x, y)
    forest = Forest.of(import_model(model).graph).pruned(np.array([1, 3]), max_depth=2)
    expected = 0
    for tree in model.estimators_[1::2]:
        shallow = tree.decision_path(x).toarray() * (tree.tree_.compute_node_depths() <= 3)
        deepest = (shallow * np.arange(shallow.shape[1])).max(axis=1)
        expected += tree.tree_.value[deepest, 0] / 2
    np.testing.assert_allclose(forest.evaluate(x), expected, atol=1e-12)


def test_a_tree_that_loops_is_refused():
    model = DecisionTreeClassifier().fit(*clouds(2, 2))
    model.tree_.children_left[0] = 0
    with pytest.raises(TinysecError, match="damaged"):
        import_model(model)
