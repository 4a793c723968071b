import json
import pickle
from itertools import repeat

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.base import clone

import tinysec
from tests.detector.streams import hostile, recording, stream
from tinysec import AdaptiveThreshold, TinysecError
from tinysec.cli import main


def cli(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def frame(rows):
    return pd.DataFrame(rows, columns=["rss_dbm", "sjnr_db"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame(recording()).to_csv("clean.csv", index=False)
    frame(stream("bursts", 400)[0]).to_csv("bursts.csv", index=False)
    return tmp_path


@pytest.mark.parametrize("options", ["", "--method paper --window 7 --alpha 1.5 --beta 2"])
def test_command_estimator_and_export_agree(options):
    rows = frame(hostile(2000).astype(float))
    rows.iloc[5] = np.nan
    rows.assign(note="x")[["sjnr_db", "note", "rss_dbm"]].to_csv("stream.csv")
    assert cli(f"detector calibrate clean.csv -o d.json {options}").exit_code == 0
    summary = json.loads(cli("detector run d.json stream.csv -o alarms.csv --json").stdout)
    alarms = pd.read_csv("alarms.csv")["alarm"]
    assert (summary["samples"], summary["flagged"]) == (2000, alarms.sum())
    np.testing.assert_array_equal(alarms, AdaptiveThreshold.load("d.json").predict(rows))
    np.testing.assert_array_equal(alarms, tinysec.compile("d.json").predict(rows))


def test_a_missing_sample_of_one_column_keeps_its_row():
    rows = frame(stream("bursts", 100)[0])[["sjnr_db"]]
    rows.iloc[13:16] = np.nan
    rows.to_csv("stream.csv", index=False)
    frame(recording())[["sjnr_db"]].to_csv("clean.csv")
    cli("detector calibrate clean.csv")
    cli("detector run detector.json stream.csv")
    np.testing.assert_array_equal(pd.read_csv("alarms.csv")["alarm"], np.arange(100) // 10 % 2)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("calibrate bursts.csv", 1, "looks jammed"),
        ("calibrate clean.csv --window 5", 2, "belongs to --method paper"),
        ("calibrate clean.csv --method paper --window 1", 1, "window must be"),
        ("calibrate clean.csv --false-alarm-rate nan", 1, "false-alarm rate must be"),
        ("run clean.csv bursts.csv", 1, "not a detector"),
        ("run rss.json sjnr.csv", 1, "calibrated on rss_dbm"),
        ("calibrate pass.sigmf-meta", 1, "is a recording, not a table"),
    ],
)
def test_a_refusal_leaves_the_output_alone(line, status, message, folder):
    AdaptiveThreshold().fit({"rss_dbm": recording()[:, 0]}).save("rss.json")
    frame(recording())[["sjnr_db"]].to_csv("sjnr.csv")
    (folder / "pass.sigmf-meta").write_text('{\n"global": {}}')
    (folder / "out").write_text("earlier")
    result = cli(f"detector {line} -o out")
    assert (result.exit_code, (folder / "out").read_text()) == (status, "earlier")
    assert message in result.stderr


BLIND = {
    "another name": (lambda s: s.rename(columns={"sjnr_db": "snr"}), "no readings of sjnr_db"),
    "an empty column": (lambda s: s.assign(rss_dbm=np.nan), "no readings of rss_dbm"),
    "a code throughout": (lambda s: s.assign(sjnr_db=-999), "no readings of sjnr_db"),
    "hundredths": (lambda s: (s * 100).round(), "hundredths"),
    "one column in hundredths": (lambda s: s.assign(sjnr_db=(s.sjnr_db - 7) * 100), "hundredths"),
    "no reading at all": (lambda s: s * np.nan, "no usable reading"),
}


@pytest.mark.parametrize(("change", "cause"), BLIND.values(), ids=BLIND)
def test_a_blind_detector_gives_no_all_clear(change, cause, folder):
    rows = change(frame(stream("bursts", 400)[0]))
    rows.to_csv("stream.csv", index=False)
    cli("detector calibrate clean.csv")
    result = cli("detector run detector.json stream.csv")
    assert (result.exit_code, (folder / "alarms.csv").exists()) == (1, False)
    assert cause in result.stderr
    with pytest.raises(TinysecError, match=cause):
        AdaptiveThreshold.load("detector.json").predict(rows)


def test_an_endless_stream_without_a_column_is_refused_at_once():
    pieces = AdaptiveThreshold().fit(recording()).predict_chunks(repeat({"rss_dbm": [-86.0]}))
    with pytest.raises(TinysecError, match="no readings of sjnr_db"):
        next(pieces)


@pytest.mark.parametrize("method", ["robust", "paper"])
def test_long_outages_are_no_fault(method):
    rows = stream("bursts", 400)[0]
    detector = AdaptiveThreshold(method).fit(recording())
    outage = np.full((4000, 2), -999.0)
    assert detector.predict(np.vstack([outage, rows]))[4000:].any()
    with pytest.raises(TinysecError, match="no usable reading"):
        detector.predict(outage)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade tinysec"),
        ({"method": "other"}, "unknown method"),
        ({"drift": 1}, "unknown entry"),
        ({"drift_db": "0.4"}, "drift must be"),
        ({"baselines": {}}, "Baselines are for"),
    ],
)
def test_an_edited_file_is_checked(change, message, folder):
    stored = AdaptiveThreshold().fit(recording()).calibration_ | change
    (folder / "d.json").write_text(json.dumps(stored))
    with pytest.raises(TinysecError, match=message):
        AdaptiveThreshold.load("d.json")


def test_behaves_like_a_scikit_learn_estimator(folder):
    rows, jammed = stream("bursts")
    detector = clone(AdaptiveThreshold(false_alarm_rate=1e-6)).fit(frame(rows), jammed)
    assert detector.get_params()["false_alarm_rate"] == 1e-6
    assert detector.score(rows, jammed) > 0.999
    (folder / "d.pkl").write_bytes(pickle.dumps(detector))
    np.testing.assert_array_equal(tinysec.compile("d.pkl").predict(rows), detector.predict(rows))
    with pytest.raises(TinysecError, match="Name a single column"):
        detector.predict(rows[:, 1])


def test_meets_its_cycle_targets_on_the_emulator(emulator):
    frame(hostile()).to_csv("hostile.csv", index=False)
    cli("detector calibrate clean.csv")
    assert json.loads(cli("bench detector.json --data hostile.csv --json").stdout)["bit_exact"]
    result = json.loads(cli("bench detector.json --compare --json").stdout)
    assert result["cycles"]["mean"] <= min(100, result["peers"][0]["cycles"]["mean"] / 2)


def test_the_worst_case_holds_whatever_the_branch_predictor_has_learned(emulator):
    detector = AdaptiveThreshold(method="paper").fit(recording())
    result = tinysec.compile(detector, placement="board").bench(frame(stream("bursts", 2000)[0]))
    assert result.speed.cycles_cold.max < result.speed.cycles.max <= result.cycles_worst_case
