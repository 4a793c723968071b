import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from tests.detector.streams import hostile, only, recording, stream
from tinysec import AdaptiveThreshold, TinysecError
from tinysec.data.simulators.geo.link import Uplink
from tinysec.estimators.detector_methods import watch

LEAST_ACCURACY = {
    **dict.fromkeys(["clean", "fades"], 0.999),
    **dict.fromkeys(["bursts", "sustained", "ending", "irregular", "jammed-fades"], 0.99),
    **dict.fromkeys(["fly-by", "weak"], 0.97),
    "ramp": 0.85,
}


@pytest.fixture(scope="module")
def detector():
    return AdaptiveThreshold().fit(recording())


@pytest.mark.parametrize("station_w", [0.1, 5, 100, 10_000])
@pytest.mark.parametrize("meter_db", [0, 0.3])
def test_scenarios_at_any_signal_level(station_w, meter_db):
    settings = {"link": Uplink(station_w=station_w), "meter_db": meter_db}
    for seed in range(3):
        detector = AdaptiveThreshold().fit(recording(seed, **settings))
        for name, least in LEAST_ACCURACY.items():
            assert detector.score(*stream(name, 20_000, seed, **settings)) >= least, name


@pytest.mark.parametrize("meter_db", [0.3, 1.5])
def test_the_false_alarm_rate_is_kept_and_spent(meter_db):
    clean = stream("clean", 200_000, meter_db=meter_db)[0]
    for rate in (1e-1, 1e-2, 1e-3):
        detector = AdaptiveThreshold(false_alarm_rate=rate, drift_db=0).fit(clean[:3000])
        assert rate / 10 < detector.predict(clean).mean() < rate


@pytest.mark.parametrize("meter", ["averaging", "whole dB"])
def test_other_meters(meter):
    def measured(name, samples):
        truth, jammed = stream(name, samples, meter_db=0)
        noise = np.random.default_rng(samples).normal(0, 0.3, truth.shape)
        if meter == "averaging":
            return truth + lfilter([0.6], [1, -0.8], noise, axis=0), jammed
        return np.round(truth + noise), jammed

    detector = AdaptiveThreshold().fit(measured("clean", 300)[0])
    assert detector.score(*measured("fades", 30_000)) >= 0.999
    assert detector.score(*measured("irregular", 30_000)) >= 0.99


@pytest.mark.parametrize("calibrated_on_both", [True, False])
@pytest.mark.parametrize(("column", "jammer_db"), [(0, 18), (1, 0)])
def test_one_column_alone(column, jammer_db, calibrated_on_both):
    clean = recording() if calibrated_on_both else only(recording(), column)
    jammed = np.arange(4000) // 100 % 2
    rows = Uplink().levels(jammed * 10.0 * 10 ** (jammer_db / 10))
    rows += np.random.default_rng(0).normal(0, 0.3, rows.shape)
    (alarms,) = watch(AdaptiveThreshold().fit(clean).detector(), [only(rows, column)])
    assert np.mean(alarms == jammed) > 0.995


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, -999])
@pytest.mark.parametrize("columns", [[0], [1], [0, 1]])
def test_bad_samples_neither_clear_nor_raise_an_alarm(detector, bad, columns):
    rows, jammed = stream("ending", 3000)
    for start in (300, 1500, 2500):
        rows[start : start + 100, columns] = bad
    np.testing.assert_array_equal(detector.predict(rows), jammed)


def test_short_outages_in_a_fade_raise_nothing(detector):
    rows = stream("fades", 10_000)[0]
    rows[::3, 0] = np.nan
    assert detector.predict(rows).mean() < 1e-3


def test_a_ramp_slower_than_the_baseline_meets_the_limit(detector):
    rise_db = np.linspace(0, 2, 400_000)
    rows = stream("clean", len(rise_db))[0] - np.outer(rise_db, [0, 1])
    assert detector.predict(rows)[rise_db > 1.2].mean() > 0.9


def test_the_state_does_not_age(detector):
    tail = stream("irregular", 30_000)[0]
    *_, aged = detector.predict_chunks([*[stream("jammed-fades", 500_000)[0]] * 4, tail])
    assert np.mean(aged != detector.predict(tail)) < 1e-3


@pytest.mark.parametrize("method", ["robust", "paper"])
@settings(max_examples=20)
@given(cuts=st.lists(st.integers(0, 700), max_size=6))
def test_chunks_do_not_matter(method, cuts):
    detector, rows = AdaptiveThreshold(method).fit(recording()), hostile(700)
    pieces = detector.predict_chunks(np.split(rows, sorted(cuts)))
    np.testing.assert_array_equal(np.concatenate(list(pieces)), detector.predict(rows))


@pytest.mark.parametrize("method", ["robust", "paper"])
def test_compiled_and_interpreted_loops_agree(method, monkeypatch):
    detector, answers = AdaptiveThreshold(method).fit(recording()), []
    for limit in (0, np.inf):
        monkeypatch.setattr("tinysec.ir.detector._INTERPRETED_ROWS", limit)
        answers.append(np.column_stack(detector.detector().graph().evaluate(hostile())))
    np.testing.assert_array_equal(*answers)


K = np.arange(300)


@pytest.mark.parametrize(
    "jammer",
    [K // 10 % 2, K % 2 * 10, (K > 150) * 0.5, (K > 15) * 10, (abs(K - 99) < 3) * 10, K / 200],
    ids=["bursts", "alternating", "weak step", "mostly on", "one spell", "ramp"],
)
@pytest.mark.parametrize("meter_db", [0, 0.3])
def test_refuses_a_jammed_recording(jammer, meter_db):
    rows = Uplink().levels(jammer) + np.random.default_rng(0).normal(0, meter_db, (300, 2))
    with pytest.raises(TinysecError, match="looks jammed"):
        AdaptiveThreshold().fit(rows)


def test_accepts_fades_drift_gaps_and_a_glitch():
    rows = stream("fades", 20_000)[0]
    rows[50, 1], rows[90:95] = 0, np.nan
    assert AdaptiveThreshold().fit(rows).score(*stream("bursts")) > 0.99


@pytest.mark.parametrize("rows", [recording()[:99], recording() * np.nan, np.empty((0, 2))])
def test_refuses_a_short_recording(rows):
    with pytest.raises(TinysecError, match="too short"):
        AdaptiveThreshold().fit(rows)
