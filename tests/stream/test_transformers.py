import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinysec
from tests.stream.signals import extreme_rows, fitted, rows_of, scipy_patches, tone, training_rows
from tinysec import Context, SpectralSummary, Spectrogram, TinysecError
from tinysec.ir.graph import Running
from tinysec.ir.spectral import as_patches, example_rows
from tinysec.ir.spectral_fixed import FixedStft, FixedSummaries


def test_the_spectrogram_is_scipys():
    rows = example_rows(3)
    patches = as_patches(Spectrogram().transform(rows))
    np.testing.assert_allclose(patches, np.maximum(scipy_patches(rows), -120), atol=1e-3)
    as_complex = rows[:, ::2] + 1j * rows[:, 1::2]
    np.testing.assert_array_equal(as_patches(Spectrogram().transform(as_complex)), patches)


def test_fixed_point_follows_scipy_from_full_scale_to_the_floor():
    rows = np.vstack([example_rows(6), extreme_rows()])
    error = as_patches(FixedStft(0).evaluate(rows)) - np.maximum(scipy_patches(rows), -120)
    assert abs(error).max() < 0.1


def test_a_signal_90_db_below_a_jammer_survives():
    jammer, weak = tone(0.1234, 32000), tone(-0.3, 1)
    without, both = as_patches(FixedStft(0).evaluate(rows_of(jammer, jammer + weak)))
    alone = as_patches(Spectrogram().transform(weak[None]))[0]
    row = alone.mean(axis=1).argmax()
    assert abs(both[row] - alone[row]).max() < 1  # the samples' own rounding is in this too
    assert both[row].min() > without[row].max() + 15


def test_ranked_features_do_not_depend_on_where_a_tone_is():
    noise = np.random.default_rng(0).normal(0, 30, (2, 16640)).view(complex)
    patches = Spectrogram().transform(noise + np.array([tone(k / 256, 3000) for k in (-86, 42)]))
    here, there = SpectralSummary(bands=()).transform(patches)
    assert abs(here - there)[:15].max() < 1
    assert here[14] > 40  # the highest level above the median


def test_a_band_reports_a_burst_at_each_scale():
    patch = np.full((64, 64), -80.0)
    patch[10:12, 16:20] = -48
    summary = SpectralSummary((), [range(10, 14)], [range(10, 14)], scales=(4, 16), profile=16)
    found = dict(
        zip(summary.get_feature_names_out(), summary.transform([patch.ravel()])[0], strict=True)
    )
    wanted = {
        "level": -79,
        "high4": 15,
        "low4": -1,
        "step4": 32 / 15,
        "high16": 3,
        "at16": 3,
        "at0": -1,
    }
    assert {name: found[f"band0_{name}"] for name in wanted} == pytest.approx(wanted)
    assert found["band1_high4"] == pytest.approx(30)


def test_fixed_summaries_are_within_two_steps_of_the_floats():
    pipeline, _, rows = fitted("fused")
    patches, op = pipeline[0].transform(rows[:8]), pipeline[1].op()
    error = FixedSummaries(op.parts).evaluate(patches.astype(np.float32)) - op.evaluate(patches)
    assert abs(error).max() < 2 / 64


def test_context_is_an_exponential_average_of_each_pass():
    values = np.random.default_rng(0).normal(size=30)
    values[7] = np.nan
    x = np.column_stack([values, np.arange(30) % 12 == 0])
    context = Context((4,), [0], restart=1).fit(x)
    passes = pd.Series(values).groupby(np.arange(30) // 12)
    expected = passes.transform(lambda v: v.ewm(alpha=1 / 4, adjust=False, ignore_na=True).mean())
    np.testing.assert_allclose(context.transform(x)[:, 2], expected)
    resumed = Running([context.op()])
    np.testing.assert_allclose(np.vstack([resumed(x[:5]), resumed(x[5:])])[:, 2], expected)


@pytest.mark.parametrize(
    ("step", "data", "message"),
    [
        (Spectrogram(), np.zeros((2, 4096)), "rows of 8320 samples"),
        (Spectrogram(), np.full((2, 16640), 0.5), "int16 counts"),
        (Spectrogram(), np.full((2, 16640), 1e5), "int16 counts"),
        (Spectrogram(-1), np.zeros((2, 16640)), "side takes"),
        (SpectralSummary(), np.full((2, 4096), 30.0), "before any scaler"),
        (SpectralSummary(), np.zeros((2, 4099)), "rows of 4096 values"),
        (SpectralSummary(ranks=[64]), np.zeros((2, 4096)), "ranks takes"),
        (SpectralSummary(bands=[[]]), np.zeros((2, 4096)), "bands takes"),
        (SpectralSummary(bands=range(4)), np.zeros((2, 4096)), "bands takes"),
        (SpectralSummary(scales=[3]), np.zeros((2, 4096)), "scales takes"),
        (Context(columns=[5]), np.zeros((2, 3)), "columns takes"),
    ],
)
def test_bad_settings_and_data_are_refused_when_fitting(step, data, message):
    with pytest.raises(TinysecError, match=message):
        step.fit(data)


def test_steps_out_of_order_are_refused():
    rows, y = training_rows()
    patches = Spectrogram().transform(rows)
    late = make_pipeline(
        SpectralSummary(), StandardScaler(), Context(), LogisticRegression(alpha=100)
    )
    with pytest.raises(TinysecError, match="the order has to be"):
        tinysec.compile(late.fit(patches, y))
    late.steps.pop(1)
    with pytest.raises(TinysecError, match="Put Spectrogram in front"):
        tinysec.compile(late)


def test_a_saved_pipeline_compiles_to_the_same_c(tmp_path):
    pipeline, compiled, rows = fitted("fused")
    (tmp_path / "uplink.pkl").write_bytes(pickle.dumps(pipeline))
    assert tinysec.compile(tmp_path / "uplink.pkl", rows).bundle.sources == compiled.bundle.sources
