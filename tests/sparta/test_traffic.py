import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tinysec
from tests.stream.signals import host_stream
from tinysec.bench import run_bench
from tinysec.data.simulators.sparta.dataset import join, pass_rows
from tinysec.data.simulators.sparta.uplink import Scenario
from tinysec.ir.traffic import COLUMN, FEATURES, RECORD
from tinysec.training import threats

READINGS = [1000 + (7 * i) % 11 - 5 for i in range(32)]


def record(slot, readings=READINGS, **given):
    usual = {"arrival": 1280, "codeblocks": 2, "sequence": slot, "predicted": 1000}
    opcodes = {"opcode0": 16, "opcode1": -1, "opcode2": -1}
    words = {f"word{i}": value for i, value in enumerate(readings)}
    fields = {"slot": slot, "words": len(readings), **usual, **opcodes, **words, **given}
    return [fields.get(name, 0) for name in RECORD]


def features(*records):
    step = tinysec.TrafficFeatures().fit([record(slot) for slot in range(20)])
    return dict(zip(FEATURES, step.transform(np.array(records)).T.tolist(), strict=True))


def test_command_features():
    found = features(
        record(0, sequence=254),
        record(1, sequence=255, arrival=1180, opcode1=0xE0),
        record(2, sequence=-1, codeblocks=0, opcode0=-1, arrival=0),
        record(3, sequence=0),  # the counter wraps
        record(4, sequence=255),  # a replay, which must not move the counter
        record(5, sequence=4, auth_failed=1),  # nor must a forgery
        record(6, sequence=1),
        record(0, sequence=90),
    )
    assert found["timing_error"] == [0, 100, 0, 0, 0, 0, 0, 0]
    assert found["gap"] == [0, 0, 0, 1, 0, 0, 0, 0]
    assert found["counter_behind"] == [0, 0, 0, 0, 2, 0, 0, 0]
    assert found["counter_ahead"] == [0, 0, 0, 0, 0, 3, 0, 0]
    assert found["hazardous"] == [0, 1, 0, 0, 0, 0, 0, 0]
    assert found["new_pass"] == [1, 0, 0, 0, 0, 0, 0, 1]
    assert found["opcode_rarity"][1] > found["opcode_rarity"][0] + 2


def test_telemetry_features():
    biased, frozen = [value + 10 for value in READINGS], READINGS[:23] + [1000] * 9
    packets = [READINGS, biased, biased, frozen, READINGS[:20], [*READINGS, 60000], []]
    found = features(*(record(slot, packet) for slot, packet in enumerate(packets)))
    counts = np.bincount(np.array(READINGS, ">u2").view(np.uint8))
    assert found["entropy"][0] == pytest.approx(entropy(counts, base=2), abs=0.08)
    assert found["residual_bias"][:3] == pytest.approx([0, 10, 10], abs=0.2)
    assert found["residual_step"][:3] == pytest.approx([0, 10, 0], abs=0.2)
    assert found["residual_shift"][2] > 9
    assert found["residual_spread"][1] == pytest.approx(found["residual_spread"][0], abs=0.1)
    assert found["run_length"] == [1, 1, 1, 9, 1, 1, 0]
    assert found["words_missing"] == [0, 0, 0, 0, 1, 0, 1]
    assert found["words_extra"] == [0, 0, 0, 0, 0, 1, 0]


@pytest.fixture(scope="module")
def fused():
    data = join(pass_rows(Scenario(), n, iq=True, traffic=True) for n in range(2))
    layout = threats.RowFormat(iq=True, traffic=True)
    steps = layout.spectrogram(), layout.summary(), *threats.traffic_steps(), StandardScaler()
    pipeline = make_pipeline(*steps, LogisticRegression()).fit(data.x, data.y)
    rng, rows = np.random.default_rng(0), data.x.copy()
    # The second pass gets values that no spacecraft should send.
    wild = rng.choice([np.nan, np.inf, -np.inf, -0.9, 0, 1, 7.5, 255, 256, 3e9, -3e9], (50, 50))
    records = rows[50:, -len(RECORD) + 1 :]
    records[:] = np.where(rng.random((50, 50)) < 0.2, wild, records)
    rows[56:59, -len(RECORD) + COLUMN["slot"]] = [np.nan, 1e12, -4]
    return pipeline, tinysec.compile(pipeline, data=data.x, name="uplink"), rows


def test_a_stream_gives_the_same_features_however_it_is_cut(fused):
    pipeline, _, rows = fused
    op, state, parts = pipeline["trafficfeatures"].op(), None, []
    for chunk in np.array_split(rows[:, -len(RECORD) :], 13):
        part, state = op.resume(chunk, state)
        parts.append(part)
    np.testing.assert_array_equal(np.vstack(parts), op.evaluate(rows[:, -len(RECORD) :]))


def test_the_c_gives_the_references_bits_on_the_host(fused, tmp_path, require):
    require("gcc")
    pipeline, compiled, rows = fused
    rows = rows[46:62]  # as many as the driver takes
    ran, reference = host_stream(compiled.bundle, tmp_path)(rows, [8320]), compiled.bundle.run(rows)
    np.testing.assert_array_equal(ran["scores"], reference.scores)
    np.testing.assert_array_equal(pipeline.classes_[ran["index"]], pipeline.predict(rows))


def test_the_c_gives_the_references_bits_on_the_emulator(fused, emulator):
    _, compiled, rows = fused
    result = run_bench(compiled.bundle, rows, timed_rows=2)
    assert result.bit_exact and "traffic" in [layer.name for layer in result.layers]


def test_refusals():
    with pytest.raises(tinysec.TinysecError, match="No slot holds a frame"):
        tinysec.TrafficFeatures().fit([record(0, codeblocks=0)])
    with pytest.raises(tinysec.TinysecError, match="opcodes from 0 to 255"):
        tinysec.TrafficFeatures(hazardous=[256]).fit([record(0)])
