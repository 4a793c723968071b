import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import tinysec
from tinysec.bench import footprint, harness, run, run_bench
from tinysec.bench.linking import link_export
from tinysec.bench.suite.workloads import fit
from tinysec.run.image.model import pack_rows
from tinysec.support.errors import TinysecError
from tinysec.support.options import BACKENDS

pytestmark = pytest.mark.usefixtures("emulator")


def with_scores_ending_in(bundle, statement):
    """The export, with a statement run after NAME_scores."""
    name = bundle.manifest.name
    source = re.sub(rf"\bvoid {name}_scores\(", f"void {name}_plain(", bundle.sources[f"{name}.c"])
    source += f"""
        void {name}_scores(const {name}_workspace_t *ws, int64_t *scores)
        {{ {name}_plain(ws, scores); {statement}; }}
    """
    return replace(bundle, sources={**bundle.sources, f"{name}.c": source})


def test_json_of_a_model_and_of_its_export(cli, files, mlp):
    result, from_folder = (
        json.loads(cli("bench", *source, "--data", "rows.npz", "--json").stdout)
        for source in (("mlp.pkl", "--placement", "board"), ("mlp",))
    )
    assert result == from_folder
    assert (result["source"], result["emulator"], result["rows"]) == ("modelled", "qemu", 240)
    assert (result["board"], result["clock_hz"]) == ("nucleo-h743zi2", 480_000_000)
    assert result["bit_exact"] is True
    assert result["agreement"] == mlp.agreement
    cycles = result["cycles"]
    for key in ("instructions", "cycles", "cycles_fixed_input"):
        assert list(result[key]) == ["min", "mean", "max"]
        assert 0 < result[key]["min"] <= result[key]["mean"] <= result[key]["max"]
    assert result["instructions"]["mean"] / 2 <= cycles["mean"]
    assert result["cycles_fixed_input"]["mean"] < cycles["mean"] <= result["cycles_cold"]["mean"]
    assert result["cycles_range"]["low"] <= cycles["mean"] <= result["cycles_range"]["high"]
    assert result["latency_us"] == pytest.approx(cycles["mean"] / 480)
    assert result["cycles_cold"]["max"] <= result["cycles_worst_case"]
    assert 0 < result["stack_bytes"] <= result["stack_bound_bytes"]
    weights = sum(c.bytes for c in mlp.bundle.manifest.constants if c.heat)
    assert weights < result["flash_bytes"] < result["flash_bytes_with_self_test"]
    assert 0 < result["ram_bytes"] <= mlp.bundle.manifest.workspace_bytes
    assert sum(layer["cycles"] for layer in result["layers"]) == pytest.approx(
        cycles["mean"], abs=1
    )
    assert "peers" not in result
    sized = footprint(mlp.bundle, mlp.options, True, mlp.rows.x)
    assert sized == (result["flash_bytes"], result["cycles_worst_case"])


def test_flash_is_slower_from_cold_caches(mlp):
    placed, flash = (mlp.bench(placement=name).speed for name in ("board", "flash"))
    assert flash.cycles_cold.mean > 1.5 * placed.cycles_cold.mean
    assert flash.instructions.mean == pytest.approx(placed.instructions.mean, rel=0.01)


def test_without_data_the_rows_are_called_synthetic(cli, files):
    printed = cli("bench", "mlp").stdout
    assert "synthetic rows" in printed
    assert "modelled" in printed


def test_the_result_shows_as_a_table(linear):
    result = linear.bench()
    mean = f"{result.speed.cycles.mean:,.0f}"
    assert re.search(rf"linear_predict +{mean} ", str(result))
    assert f">{mean}</td>" in result._repr_html_()


def test_invalid_and_extreme_rows(linear, table):
    rows = table[0][:6].copy()
    rows[0, 0], rows[2, 3], rows[3], rows[4] = np.nan, np.inf, 3e38, 1e-40
    assert (linear.bundle.run(rows).index[[0, 2]] == -1).all()
    assert run_bench(linear.bundle, rows).bit_exact


@pytest.mark.parametrize("most_sent", [10**9, 0], ids=["in full", "by digest"])
def test_one_wrong_score_stops_the_bench(linear, table, monkeypatch, most_sent):
    monkeypatch.setattr(harness, "_MOST_SENT", most_sent)
    edited = with_scores_ending_in(linear.bundle, "static int n; scores[1] ^= ++n == 200")
    with pytest.raises(TinysecError, match=r"not bit-exact.*row 200 \(and 0 more\)"):
        run_bench(edited, table[0])


def test_the_digest_is_the_harness_own(linear, table, monkeypatch):
    rows = np.vstack([table[0], np.full((1, 13), np.nan)])
    expected = linear.bundle.run(rows)
    monkeypatch.setattr(harness, "_MOST_SENT", 0)
    program = link_export(linear.bundle, linear.options)
    packed = pack_rows(linear.bundle.manifest, rows)
    assert program.answer(packed, False, expected).answers is expected


def test_rows_go_in_batches(linear, table, monkeypatch):
    monkeypatch.setattr(run, "JOB_BYTES", 100 * 13 * 4)
    assert run_bench(linear.bundle, table[0], timed_rows=2).agreement == linear.agreement


def test_a_crash_is_a_clear_error(linear, table):
    with pytest.raises(TinysecError, match="faulted"):
        run_bench(with_scores_ending_in(linear.bundle, "__builtin_trap()"), table[0])


def test_a_missing_tool_is_named(cli, files, monkeypatch):
    monkeypatch.setenv("PATH", str(files))
    result = cli("bench", "mlp")
    assert result.exit_code == 1
    assert "arm-none-eabi-gcc" in result.stderr
    assert "Install it with" in result.stderr


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("estimator", "least"),
    [
        (LogisticRegression(max_iter=300), 0.995),
        (LinearSVC(C=0.1), 0.995),
        (RandomForestClassifier(30, max_depth=12, random_state=0), 1),
        (MLPClassifier((32, 16), max_iter=40, random_state=0), 0.995),
    ],
    ids=["lr", "svm", "rf", "mlp"],
)
def test_real_jamming_scans(shared_data, estimator, least, backend):
    train, test = (
        pd.read_csv(shared_data / "spectral_scan" / name).drop(columns="bin_label")
        for name in ("train.csv", "test.csv")
    )
    labels, _ = train.pop("label"), test.pop("label")
    pipeline = fit(make_pipeline(StandardScaler(), estimator), train, labels)
    compiled = tinysec.compile(pipeline, train, backend=backend)
    result = run_bench(compiled.bundle, test.to_numpy(), timed_rows=4)
    answers = pipeline.predict(test.astype(np.float32).astype(np.float64))
    assert result.agreement == np.mean(compiled.predict(test) == answers) >= least
