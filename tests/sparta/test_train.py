import json
import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import precision_recall_fscore_support
from sklearn.neural_network import MLPClassifier

import tinysec
from tinysec.cli import main
from tinysec.training import sweep, threats
from tinysec.training.leaks import Leak, find_leaks
from tinysec.training.split import split


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def succeed(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.fixture
def wine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = load_wine(as_frame=True)
    return data.data.assign(kind=data.target_names[data.target])


def train(table, *options):
    table.to_csv("table.csv", index=False)
    return run("train", "table.csv", "--label", "kind", "-o", "model.pkl", *options)


def test_rows_split_70_10_20_within_each_class():
    y = np.repeat(["a", "b", "rare"], [900, 100, 1])
    parts = split(y, None, 0)
    assert sorted(np.concatenate(parts)) == list(range(len(y)))
    assert [np.sum(y[rows] == "b") for rows in parts] == [70, 10, 20]
    assert "rare" in y[parts.train]


@pytest.mark.parametrize("sizes", [[50] * 30, [500, 1, 1], list(range(1, 40))])
def test_groups_stay_whole(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    parts = split(np.arange(len(groups)) % 3, groups, 0)
    assert sorted(g for rows in parts for g in set(groups[rows])) == list(range(len(sizes)))
    if len(sizes) > 3:
        assert [len(rows) / len(groups) for rows in parts] == pytest.approx(
            [0.7, 0.1, 0.2], abs=0.02
        )


def test_columns_that_give_the_label_away_are_found():
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(4, size=600))
    honest = [rng.normal(y), rng.integers(3, size=600), np.zeros(600), rng.normal(50.0 * (y == 0))]
    leaky = [np.arange(600), 7 * y % 5, y == 3, np.where(y == 1, np.nan, 1)]
    found = find_leaks(np.column_stack(honest + leaky), y)
    assert found == [Leak(4, ()), Leak(5, ()), Leak(6, (3,)), Leak(7, (1,))]
    assert find_leaks(*load_breast_cancer(return_X_y=True)) == []


@pytest.mark.parametrize(
    ("family", "classifier"),
    {
        "lr": "LogisticRegression",
        "svm": "LinearSVC",
        "rf": "RandomForestClassifier",
        "mlp": "MLPClassifier",
    }.items(),
)
def test_the_printed_scores_are_the_written_pipelines(wine, family, classifier):
    wine.loc[::9, "ash"] = np.nan
    result = json.loads(train(wine, "--model", family, "--json").stdout)
    with open("model.pkl", "rb") as file:  # noqa: PTH123
        pipeline = pickle.load(file)
    assert type(pipeline[-1]).__name__ == classifier and result["accuracy"] > 0.9
    test = wine.iloc[split(wine["kind"].to_numpy(), None, 0).test]
    expected = precision_recall_fscore_support(
        test["kind"], pipeline.predict(test.iloc[:, :-1]), average=None
    )
    for name, values in zip(("precision", "recall", "f1", "support"), expected, strict=True):
        assert list(result[name].values()) == pytest.approx(values)
    assert succeed("export", "model.pkl", "--data", "table.csv")["agreement"] >= 0.995


def test_the_report_names_a_leak_until_it_is_dropped(wine):
    wine["code"] = wine["kind"].str[-1].astype(int)
    assert "'code' alone gives the label away" in train(wine).stderr
    result = train(wine, "--drop", "code")
    assert "label away" not in result.stderr
    assert (
        "13 features" in result.stdout and "class_2" in result.stdout and "Recall" in result.stdout
    )


def test_a_group_column_is_no_feature(wine):
    result = json.loads(train(wine.assign(run=wine.index % 10), "--group", "run", "--json").stdout)
    assert (result["split_by"], result["features"]) == ("group", 13)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(kind="same"), (), "one value only"),
        (lambda t: t.assign(kind=t["ash"]), (), "looks like a measurement"),
        (lambda t: t.assign(ash=np.inf), (), "row 1, column 'ash'"),
        (lambda t: t.iloc[[0, 1, 100, 101]], (), "too few"),
        (lambda t: t.assign(run=t.index % 2), ("--group", "run"), "at least three"),
        (lambda t: t, ("--model", "best"), "needs spectrogram patches"),
        (lambda t: t, ("-o", "table.csv"), "also an input"),
    ],
)
def test_refusals_keep_the_earlier_model(wine, tmp_path, change, options, message):
    (tmp_path / "model.pkl").write_text("earlier")
    result = train(change(wine), *options)
    assert result.exit_code == 1 and message in result.stderr
    assert (tmp_path / "model.pkl").read_text() == "earlier"


def test_early_stopping_keeps_the_best_epoch():
    rng = np.random.default_rng(0)
    noise = [sweep.Examples(rng.normal(size=(80, 30)), rng.integers(2, size=80)) for _ in range(2)]
    network = MLPClassifier((64,), batch_size=16, learning_rate_init=0.01, random_state=0)
    (trial,) = sweep.sweep(sweep.Grid(network, "alpha", [0], patience=20), *noise)
    assert trial.settings["epochs"] < 5 and trial.model.score(*noise[0]) < 0.95


def test_a_table_that_only_has_an_uplinks_width_is_a_plain_table():
    assert threats.RowFormat.of(np.full((3, 16640), 7.0)) == (True, False)
    assert threats.RowFormat.of(np.full((3, 16640), 0.5)) is None
    assert threats.RowFormat.of(np.full((3, 4147), -0.5)) is None


def test_false_alarms_are_limited():
    rng = np.random.default_rng(0)
    y = rng.choice(["Benign", "Jam", "Payload"], 3000)
    examples = sweep.Examples(rng.normal(y[:, None] == ["Jam", "Payload"]), y)
    network = MLPClassifier((4,), tol=1, random_state=0).fit(*examples)
    assert np.mean(network.predict(examples.x[y == "Benign"]) != "Benign") > 0.2
    threats.limit_false_alarms(network, examples)
    assert 0.003 < np.mean(network.predict(examples.x[y == "Benign"]) != "Benign") < 0.01


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (("--traffic",), ("--model", "best")),
        (("--iq",), ("--model", "best")),
        ((), ("--model", "best", "--from-iq")),
    ],
)
def test_simulated_rows_train_a_pipeline_that_streams(rows, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeed("simulate", "sparta", "-o", "rows.npz", "--patches", 600, *rows)
    result = succeed("train", "rows.npz", "-o", "model.pkl", *options)
    assert result["split_by"] == "group" and result["steps"][0] == "Spectrogram"
    unseen = "--seed", 1, "--patches", 100, "--iq", *set(rows) - {"--iq"}
    succeed("simulate", "sparta", "-o", "unseen.npz", *unseen)
    data = np.load("unseen.npz")
    assert np.mean(tinysec.compile("model.pkl").predict(data["X"]) == data["y"]) > 0.8


@pytest.mark.parametrize(
    ("name", "family", "baseline"),
    [("spectral_scan", "lr", 0.941), ("opssat_ad", "mlp", 0.977), ("opssat_ad", "svm", 0.928)],
)
def test_real_tables_reach_their_baselines(shared_data, emulator, tmp_path, name, family, baseline):
    if name == "spectral_scan":
        known, unseen = (shared_data / name / f"{part}.csv" for part in ("train", "test"))
        label, drop = "label", ["--drop=bin_label"]
    else:
        table = pd.read_csv(shared_data / name / "dataset.csv")
        known, unseen = tmp_path / "known.csv", tmp_path / "unseen.csv"
        table[table["train"] == 1].to_csv(known, index=False)
        table[table["train"] == 0].to_csv(unseen, index=False)
        label, drop = "anomaly", ["--drop=segment", "--drop=train", "--drop=sampling"]
    model, export = tmp_path / "model.pkl", tmp_path / "export"
    succeed("train", known, "--label", label, *drop, "--model", family, "-o", model)
    succeed("export", model, "--data", known, "-o", export)
    assert succeed("bench", export, "--data", unseen)["bit_exact"]
    rows = pd.read_csv(unseen)
    assert np.mean(tinysec.load(export).predict(rows) == rows[label]) >= baseline - 0.01
