import json
import re

import joblib
import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import tinysec
from tinysec.budget import distil, offsets, pruning, refits, trees
from tinysec.budget.candidates import CrossValidation
from tinysec.budget.cost import measure
from tinysec.budget.distillation_set import DistillationSet
from tinysec.budget.quality import judge, macro_f1
from tinysec.cli import main
from tinysec.frontend.importers import import_model
from tinysec.ir.forest import Trees
from tinysec.ir.real import used_features
from tinysec.support.options import Options

pytestmark = pytest.mark.filterwarnings("ignore")


def examples(features, rows=1600, **shape):
    """The first four features carry the class."""
    shape = {"n_informative": 4, "n_redundant": 0, "n_clusters_per_class": 1, "flip_y": 0} | shape
    x, y = make_classification(
        rows, features, n_classes=3, class_sep=2, shuffle=False, random_state=0, **shape
    )
    order = np.random.default_rng(0).permutation(rows)
    x, y = x[order].astype(np.float32), y[order]
    return x[:600], y[:600], x[600:], y[600:]


X, Y, NEW_X, NEW_Y = examples(12)


@pytest.fixture(autouse=True)
def one_process():
    with joblib.parallel_config("sequential"):
        yield


def dataset(estimator, x=X, y=Y):
    return DistillationSet(import_model(estimator.fit(x, y)), x, y)


def agreement(model, taught, rows=NEW_X):
    return np.mean(model.evaluate(rows).index == taught.teacher.evaluate(rows).index)


def test_pruning_finds_the_features_that_matter():
    taught = dataset(make_pipeline(StandardScaler(), LogisticRegression()))
    pruned = pruning.prune(taught, 1 / 3, (1, 0, 0))
    assert list(used_features(pruned)) == [0, 1, 2, 3]
    assert agreement(pruned, taught) > 0.98


@pytest.mark.parametrize(
    ("estimator", "exponents"),
    [
        (SVC(), (0, 1, 0)),
        (SVC(kernel="poly", degree=2, coef0=1), (0, 1, 0)),
        (OneVsRestClassifier(SVC()), (0, 1, 0)),
        (MLPClassifier((64, 32), max_iter=60, random_state=0), (0.5, 0.5, 0)),
        (MLPClassifier((96,), max_iter=60, random_state=0), (0, 0, 2.5)),
    ],
)
def test_pruning_keeps_the_answers_with_fewer_weights(estimator, exponents):
    taught = dataset(estimator)
    pruned = pruning.prune(taught, 0.3, exponents)
    before, after = (
        sum(
            c.bytes
            for c in tinysec.compile(m, X, recipe="int16").bundle.manifest.constants
            if c.heat
        )
        for m in (taught.teacher, pruned)
    )
    assert after < 0.85 * before
    assert agreement(pruned, taught) > 0.97


@pytest.mark.parametrize("wrap", [lambda forest: forest, OneVsRestClassifier])
def test_chosen_trees_are_nearer_than_the_first_ones(wrap):
    taught = dataset(wrap(RandomForestClassifier(40, random_state=0)))
    sketch = DistillationSet(taught.teacher, X, Y, sketch=True)
    whole = taught.teacher.evaluate(NEW_X).scores
    chosen, first = (
        np.mean((trees.shrink(each, 0.1, 1, False).evaluate(NEW_X).scores - whole) ** 2)
        for each in (taught, sketch)
    )
    assert chosen < 0.9 * first


def test_a_retrained_network_sheds_noise_and_is_seeded(monkeypatch):
    monkeypatch.setattr(distil, "_FEWEST_STEPS", 500)
    x, y, new_x, new_y = examples(200)
    taught = dataset(MLPClassifier((32,), max_iter=40, random_state=0), x, y)
    student, again = (distil.distil(taught, 0.02, 2) for _ in range(2))
    assert {0, 1, 2} <= set(used_features(student))
    assert len(used_features(student)) < 20
    before, after = (macro_f1(new_y, m.evaluate(new_x).index) for m in (taught.teacher, student))
    assert after > before
    np.testing.assert_array_equal(student.evaluate(x).scores, again.evaluate(x).scores)


def test_a_shrunk_svm_keeps_its_answer_far_out(monkeypatch):
    monkeypatch.setattr(distil, "_MOST_STEPS", 1000)
    taught = dataset(SVC())
    for shrunk in (pruning.prune(taught, 0.1, (0, 1, 0)), distil.distil(taught, 1, 1)):
        assert agreement(shrunk, taught, 1000 * NEW_X) > 0.9


def test_a_pruned_network_is_described_by_its_real_shape():
    teacher = dataset(MLPClassifier(16, max_iter=20, random_state=0))
    description = pruning.pruning_methods(teacher.teacher)[0].shrink(teacher, 0.3).description
    units = re.search(r"(\d+) of 16 units", description)
    assert units and re.match(rf"layers of \d+-{units[1]}-\d+ ", description)


def test_offsets_win_back_a_class():
    truth = np.arange(900) % 3
    scores = 3 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(900, 3))
    reference, tilted = scores.argmax(axis=1), scores - [0, 3, 0]
    answers = (tilted + offsets.tune(tilted, truth, reference)).argmax(axis=1)
    assert np.mean(tilted.argmax(axis=1) == reference) < 0.9
    assert np.mean(answers == reference) > 0.98


@pytest.mark.parametrize(
    ("lost", "labelled", "fault"),
    [
        ({0: 10}, True, None),
        ({0: 40}, True, "points of macro F1"),
        ({9: 1}, True, None),
        ({8: 6}, True, "class '8' loses 6.0 points of recall"),
        ({0: 10}, False, None),
        ({8: 4}, False, "class '8' loses 4 of its 100 rows"),
    ],
)
def test_what_may_be_lost(lost, labelled, fault):
    truth = np.repeat(range(10), [400] + [1000] * 7 + [100, 15])
    answers = truth.copy()
    for index, rows in lost.items():
        answers[np.flatnonzero(truth == index)[: rows * (3 if rows == 40 else 1)]] = 1
    quality = judge(answers, truth, truth if labelled else None, [*"0123456789"], Options())
    assert quality.fault is None if fault is None else fault in quality.fault


def test_a_model_that_knows_its_rows_by_heart_is_judged_through_refits():
    noise = np.random.default_rng(0).permutation(Y)
    forest = make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0))
    groups = np.arange(len(X)) // 20
    validation = CrossValidation(dataset(forest, X, noise), groups, forest, Options())
    assert forest.score(X, noise) > 0.9
    assert validation.quality(validation.reference).score < 0.45
    assert not any(set(groups[fold.fitted]) & set(groups[fold.judged]) for fold in validation.folds)
    assert not refits.is_fair(forest, rows=len(X) // 2)


@pytest.fixture
def export(tmp_path, emulator):
    np.savez(tmp_path / "data.npz", X=X, y=Y)

    def run(estimator, *options, data=("--data", tmp_path / "data.npz")):
        joblib.dump(estimator, tmp_path / "m.pkl")
        arguments = ["export", tmp_path / "m.pkl", "-o", tmp_path / "out", *data, *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


def test_a_model_that_fits_is_left_alone(export, tmp_path):
    estimator = LogisticRegression().fit(X, Y)
    assert "fits as it is" in export(estimator, "--max-latency", "1ms").stderr
    plain = tinysec.compile(estimator, X, name="m").bundle.sources
    assert tinysec.load(tmp_path / "out").bundle.sources == plain


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), RandomForestClassifier(5, max_depth=4, random_state=0)]
)
def test_smaller_code_is_tried_before_a_smaller_model(estimator, export, tmp_path):
    smallest = tinysec.compile(estimator.fit(X, Y), X, name="m", optimize="size").bundle
    budget = measure(smallest, Options(max_flash=1)).flash_bytes
    assert "fits as it is, with --optimize size" in export(estimator, "--max-flash", budget).stderr
    assert tinysec.load(tmp_path / "out").bundle.sources == smallest.sources


@pytest.mark.slow
def test_a_pruned_network_gets_the_smaller_code_too(export, tmp_path, monkeypatch):
    monkeypatch.setattr(distil, "_MOST_STEPS", 400)
    network = MLPClassifier((64,), max_iter=60, random_state=0).fit(X, Y)
    assert "Shrunk, with --optimize size" in export(network, "--max-flash", "1600").stderr
    shrunk = tinysec.load(tmp_path / "out")
    assert measure(shrunk.bundle, shrunk.options).flash_bytes <= 1600
    assert macro_f1(NEW_Y, shrunk.predict(NEW_X)) > macro_f1(NEW_Y, network.predict(NEW_X)) - 0.01


@pytest.mark.slow
def test_a_forest_fits_a_flash_budget(export, tmp_path):
    forest = RandomForestClassifier(60, random_state=0).fit(X, Y)
    result = export(forest, "--max-flash", "6KiB", "--json")
    assert result.exit_code == 0, result.stderr
    assert "Recall by class" in result.stderr
    shrunk = tinysec.load(tmp_path / "out")
    assert measure(shrunk.bundle, shrunk.options).flash_bytes <= 6144
    assert macro_f1(NEW_Y, shrunk.predict(NEW_X)) > macro_f1(NEW_Y, forest.predict(NEW_X)) - 0.01
    # Agreement is still with the forest as it was.
    np.testing.assert_allclose(shrunk.bundle.expected(NEW_X).scores, forest.predict_proba(NEW_X))
    assert json.loads(result.stdout)["agreement"] == np.mean(shrunk.predict(X) == forest.predict(X))
    search = shrunk.bundle.manifest.details["search"]
    assert search["points"][search["chosen"]]["fits"]


def test_a_changed_model_is_announced_and_goes_to_the_peers(export, tmp_path):
    forest = RandomForestClassifier(40, max_depth=4, random_state=0).fit(X, Y)
    result = export(forest, "--max-flash", "2KiB", "--max-f1-loss", "20")
    change = r"A budget changed the model: .* (\d+) of 40 trees, .* Accuracy .*% before, .*% after"
    header = (tmp_path / "out" / "m.h").read_text().replace("\n * ", " ")
    for text in result.stdout, header:
        assert re.search(change, text.splitlines()[0])
    shrunk = tinysec.load(tmp_path / "out", X[:40])
    trees = int(re.search(change, result.stdout)[1])
    assert len(shrunk.bundle.shrunk.graph.one(Trees).roots) == trees < 40
    ours = shrunk.bench(compare=True)
    assert re.search(change, ours.shrunk)
    whole = tinysec.compile(forest, X[:40]).bench(compare=True)
    for small, large in zip(ours.peers, whole.peers, strict=True):
        assert not small.speed or small.speed.cycles.mean < 0.8 * large.speed.cycles.mean


def test_a_wide_model_fits_a_latency_budget(emulator, monkeypatch):
    monkeypatch.setattr(distil, "_MOST_STEPS", 400)
    x, y, new_x, new_y = examples(100)
    estimator = LogisticRegression(alpha=50).fit(x, y)
    plain = tinysec.compile(estimator, x)
    budget = measure(plain.bundle, Options(max_latency_us=1)).latency_us / 2
    shrunk = tinysec.compile(estimator, np.column_stack([x, y]), max_latency=budget)
    assert shrunk.agreement == np.mean(shrunk.predict(x) == estimator.predict(x.astype(float)))
    result = shrunk.bench()
    assert result.cycles_worst_case / result.clock_hz * 1e6 <= budget
    assert macro_f1(new_y, shrunk.predict(new_x)) > macro_f1(new_y, estimator.predict(new_x)) - 0.01


def test_an_impossible_budget_shows_the_nearest_and_writes_nothing(export, tmp_path):
    forest = RandomForestClassifier(8, max_depth=5, random_state=0).fit(X, Y)
    result = export(forest, "--max-flash", "16")
    assert result.exit_code == 1
    assert "nearest trade-offs" in result.stderr
    assert "over budget; good enough" in result.stderr
    assert "--data" in export(forest, "--max-flash", "16", data=()).stderr
    assert not (tmp_path / "out").exists()
