import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinysec
from tests.host import STRICT, assert_bit_exact
from tests.stream.signals import (
    STEPS,
    extreme_rows,
    fitted,
    host_stream,
    scipy_patches,
    training_rows,
)
from tinysec.data.recordings import read_whole
from tinysec.ir.spectral_fixed import cells_of


def hard_rows(name):
    rows = fitted(name)[2][:12].copy()
    rows[5:, :16640] = extreme_rows()
    rows[3:5, 16640:16641] = [[np.nan], [3e38]]
    return rows


def assert_matches(ran, bundle, rows):
    patches = bundle.program.graph.ops[0].evaluate(rows)
    np.testing.assert_array_equal(ran["cells"], cells_of(patches[:, :4096]))
    index, scores = bundle.run(rows)
    np.testing.assert_array_equal(ran["index"], index)
    np.testing.assert_array_equal(ran["scores"][index >= 0], scores[index >= 0])


@pytest.fixture(scope="module")
def linear_stream(tmp_path_factory, require):
    require("gcc")
    return host_stream(fitted("linear")[1].bundle, tmp_path_factory.mktemp("linear"))


@pytest.mark.parametrize("name", STEPS)
def test_the_c_gives_the_references_bits_and_scikit_learns_answers(name, tmp_path, require):
    require("gcc")
    pipeline, compiled, rows = fitted(name)
    # Rounding may move one row across a threshold of so small a forest.
    assert (compiled.predict(rows) != pipeline.predict(rows)).sum() <= ("forest" in name)
    rows = hard_rows(name)
    assert_matches(
        host_stream(compiled.bundle, tmp_path)(rows, [777, 20000]), compiled.bundle, rows
    )


def test_fused_multiply_adds_change_nothing(tmp_path, require):
    require("clang")
    bundle, rows = fitted("fused")[1].bundle, hard_rows("fused")
    flags = (*STRICT, "-O2", "-march=native", "-ffp-contract=fast")
    assert_matches(host_stream(bundle, tmp_path, flags, "clang")(rows, [8320]), bundle, rows)


SIZES = st.sampled_from([0, 1, 127, 128, 129, 255, 256, 257, 384, 8319, 8320, 8321])


@settings(max_examples=25)
@given(st.lists(SIZES | st.integers(1, 3000), min_size=1, max_size=6).filter(any))
def test_block_sizes_do_not_matter(linear_stream, sizes):
    _, compiled, rows = fitted("linear")
    assert_matches(linear_stream(rows[:3], sizes), compiled.bundle, rows[:3])


def test_a_real_downlink_gives_scipys_spectrogram(linear_stream, shared_data):
    from scipy.io import wavfile

    path = shared_data / "recordings" / "ao73.wav"
    rows, _ = read_whole(path, fitted("linear")[1].bundle.model)
    np.testing.assert_array_equal(rows[:, ::2].ravel(), wavfile.read(path)[1][: 32 * 8320])
    cells = np.vstack([linear_stream(half, [1024])["cells"] for half in np.split(rows, 2)])
    expected = scipy_patches(rows).reshape(cells.shape)
    assert abs(cells / 64 - 120 - expected)[expected > expected.max() - 50].max() < 0.05


@pytest.mark.parametrize("name", ["linear", "forest", "fused"])
def test_the_tuned_code_gives_the_references_bits(name, emulator):
    result = fitted(name)[1].bench(hard_rows(name))
    assert result.bit_exact
    layers = {layer.name: layer.cycles for layer in result.layers}
    assert layers["spectrogram"] == pytest.approx(
        result.speed.cycles.mean - result.speed.cycles_fixed_input.mean, rel=0.01
    )
    assert result.cycles_worst_case >= result.speed.cycles.max


def test_a_dense_model_reads_the_patch_in_place():
    assert "features0" not in fitted("linear")[1].bundle.sources["uplink.h"]


@pytest.mark.parametrize(
    "classifier", [LogisticRegression(alpha=10), RandomForestClassifier(5, random_state=0)]
)
def test_a_pipeline_that_starts_at_the_summaries_is_a_classifier(classifier, require):
    require("gcc")
    rows, y = training_rows(2)
    patches = tinysec.Spectrogram(2).transform(rows)
    summary = tinysec.SpectralSummary(profile=0, side=2)
    pipeline = make_pipeline(summary, StandardScaler(), classifier).fit(patches, y)
    bundle = tinysec.compile(pipeline, patches).bundle
    patches[:4, 100] = np.nan, np.inf, -500, 30
    ran = assert_bit_exact(bundle, patches)
    assert ran.index[:2].tolist() == [-1, -1]
    np.testing.assert_array_equal(pipeline.classes_[ran.index[2:]], pipeline.predict(patches[2:]))
