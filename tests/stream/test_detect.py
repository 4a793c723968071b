import json
import tarfile
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sigmf
import soundfile
from click.testing import CliRunner
from scipy.io import wavfile

from tests.stream.signals import fitted
from tinysec import TinysecError
from tinysec.cli import main
from tinysec.data.recordings import Recording, open_source
from tinysec.ir.spectral import counts, example_rows
from tinysec.run.detection import detect

ROWS = counts(example_rows(4)[[0, 2]])
PAIRS = ROWS.reshape(-1, 2)


def read(path, datatype=None, **options):
    recording = Recording(open_source(path, datatype), **options)
    return np.vstack(list(recording.batches(np.zeros((recording.patches, 0)))))


def write_sigmf(folder, data=PAIRS, fields=(), **document):
    (folder / "pass.sigmf-data").write_bytes(bytes(data.data) if hasattr(data, "data") else data)
    document["global"] = {"core:datatype": "ci16_le", "core:version": "1.2.0", **dict(fields)}
    (folder / "pass.sigmf-meta").write_text(json.dumps(document), encoding="utf-8-sig")
    return folder / "pass.sigmf-meta"


@pytest.mark.parametrize(
    ("name", "datatype", "values"),
    [
        ("a.iq", None, PAIRS),
        ("a.CS16", None, PAIRS),
        ("a.cfile", None, (PAIRS / 32768).astype("<f4")),
        ("a.txt", "ci16_be", PAIRS.astype(">i2")),
        ("a.bin", "cf64", PAIRS / 32768),
        ("a.bin", "ci32_le", PAIRS.astype("<i4") << 16),
    ],
)
def test_raw_formats(tmp_path, name, datatype, values):
    (tmp_path / name).write_bytes(values.tobytes() + b"\1")  # stopped within a sample
    np.testing.assert_array_equal(read(tmp_path / name, datatype), ROWS)


def test_unsigned_samples_have_no_offset(tmp_path):
    np.resize(np.uint8([0, 255, 127, 128]), 16640).tofile(tmp_path / "a.cu8")
    assert read(tmp_path / "a.cu8")[0, :4].tolist() == [-32640, 32640, -128, 128]


@pytest.mark.parametrize(
    ("container", "subtype"), [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT")]
)
def test_wav_formats(tmp_path, container, subtype):
    values = PAIRS / 32768 if subtype == "FLOAT" else PAIRS
    soundfile.write(tmp_path / "a.wav", values, 96000, subtype, format=container)
    np.testing.assert_array_equal(read(tmp_path / "a.wav"), ROWS)
    assert open_source(tmp_path / "a.wav").sample_rate == 96000


def test_a_mono_wav_is_a_real_signal_and_may_be_cut_short(tmp_path):
    wavfile.write(tmp_path / "a.wav", 48000, PAIRS[:, 0].copy())
    (tmp_path / "a.wav").write_bytes((tmp_path / "a.wav").read_bytes()[:-1001])
    np.testing.assert_array_equal(
        read(tmp_path / "a.wav", skip=5).reshape(-1, 2), PAIRS[5:8325] * [1, 0]
    )


def test_sigmf_as_its_own_library_writes_it(tmp_path):
    (PAIRS / 32768).astype("<f4").tofile(tmp_path / "a.sigmf-data")
    fields = {"core:datatype": "cf32_le", "core:sample_rate": 1e6}
    recording = sigmf.SigMFFile(data_file=tmp_path / "a.sigmf-data", global_info=fields)
    recording.add_capture(0)
    recording.add_annotation(8000, 8640, {"core:label": "Loud "})
    recording.tofile(tmp_path / "a.sigmf-meta")
    recording.archive(tmp_path / "b.sigmf")
    for name in ("a", "a.sigmf-meta", "a.sigmf-data", "b.sigmf"):
        np.testing.assert_array_equal(read(tmp_path / name), ROWS)
        assert Recording(open_source(tmp_path / name)).truth(["quiet", "loud"]).tolist() == [-1, 1]


def test_sigmf_around_a_file_with_a_header_and_a_footer(tmp_path):
    (tmp_path / "capture.dat").write_bytes(b"header" + PAIRS.tobytes() + bytes(40000))
    fields = {"core:dataset": "capture.dat", "core:trailing_bytes": 40000}
    meta = write_sigmf(tmp_path, b"", fields, captures=[{"core:header_bytes": 6}])
    np.testing.assert_array_equal(read(meta), ROWS)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"core:datatype": "complex"}, "Unknown sample format"),
        ({"core:version": "2.0.0"}, "newer format"),
        ({"core:extensions": [{"name": "tinysec", "version": "2.0.0"}]}, "newer format"),
        ({"core:num_channels": 2}, "2 channels"),
        ({"core:sample_rate": "fast"}, "not SigMF metadata"),
        ({"core:sample_rate": -1}, "sample rate"),
        ({"core:dataset": "other.dat"}, "other.dat is missing"),
        ({"core:dataset": __file__}, "test_detect.py is missing"),
        ({"core:trailing_bytes": -8}, "negative count"),
    ],
)
def test_bad_sigmf_is_refused(tmp_path, fields, message):
    with pytest.raises(TinysecError, match=message):
        read(write_sigmf(tmp_path, fields=fields))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.iq", PAIRS[:100].tobytes(), "100 samples"),
        ("a.iq", b"", "0 samples"),
        ("a.iq", (PAIRS / 32768).astype("f4").tobytes(), "--format"),
        ("a.csv", b"i,q\n" * 9000, "--format"),
        ("a.cf32", PAIRS.astype("f4").tobytes(), "--gain -"),
        ("a.cf32", np.float32([0] * 20 + [np.nan] * 16620).tobytes(), "Sample 10 "),
        ("a.wav", bytes(40000), "as a WAV file"),
        ("a.sigmf", b"text" * 9000, "SigMF archive"),
        ("a.sigmf", bytes(tarfile.RECORDSIZE), "no recording"),
        ("a.sigmf-data", PAIRS.tobytes(), "a.sigmf-meta is missing"),
        ("a.sigmf-meta", b"{}", "lacks 'global'"),
        ("a.sigmf-meta", b"[" * 100000, "not SigMF metadata"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TinysecError, match=message):
        read(tmp_path / name)


def test_gain_brings_floats_in_counts_back_in_range(tmp_path):
    PAIRS.astype("f4").tofile(tmp_path / "a.cf32")
    np.testing.assert_array_equal(read(tmp_path / "a.cf32", gain_db=-20 * np.log10(32768)), ROWS)


def test_memory_does_not_grow_with_the_recording(tmp_path):
    bundle, peaks = fitted("summary forest")[1].bundle, []
    for patches in (130, 390):
        np.resize(ROWS, (patches, 16640)).tofile(tmp_path / "a.cs16")
        recording = Recording(open_source(tmp_path / "a.cs16"))
        tracemalloc.start()
        detect(bundle, recording, recording.side(bundle.model), 64000)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 260 * 1000  # a patch is 33,280 bytes


def run(*arguments):
    return CliRunner().invoke(main, ["detect", *map(str, arguments)])


def test_detect_gives_the_verdicts_of_one_whole_stream(tmp_path):
    _, compiled, rows = fitted("fused")
    rows = np.vstack([rows, rows[::-1]])  # more than one batch
    rows[:, -1] = 0  # and never a restart
    expected = compiled.predict(rows).tolist()
    compiled.export(tmp_path / "export")
    spans = [{"core:sample_start": 8320 * i, "core:sample_count": 8320} for i in range(len(rows))]
    annotations = [
        span | {"core:label": "loud", "tinysec:side": row[-3:].tolist()}
        for span, row in zip(spans, rows, strict=True)
    ]
    samples = counts(rows[:, :16640])
    meta = write_sigmf(tmp_path, samples, {"core:sample_rate": 8320}, annotations=annotations)
    found = json.loads(run(tmp_path / "export", meta, "-o", tmp_path / "out", "--json").stdout)
    assert found["verdicts"] == expected
    assert found["accuracy"] == pytest.approx(expected.count("loud") / len(rows))
    assert found["spells"][-1]["end_s"] == len(rows)
    assert pd.read_csv(tmp_path / "out" / "verdicts.csv").verdict.tolist() == expected
    assert (tmp_path / "out" / "spectrogram.png").read_bytes().startswith(b"\x89PNG")

    samples.tofile(tmp_path / "a.cs16")
    arguments = tmp_path / "export", tmp_path / "a.cs16", "-o", tmp_path / "out"
    refused = run(*arguments)
    assert refused.exit_code == 1
    assert "--side FILE" in refused.stderr
    pd.DataFrame(rows[:, -3:], columns=list("abc")).to_csv(tmp_path / "side.csv", index=False)
    assert "96 patches at 64,000" in run(*arguments, "--side", tmp_path / "side.csv").stdout
    assert pd.read_csv(tmp_path / "out" / "verdicts.csv").verdict.tolist() == expected
