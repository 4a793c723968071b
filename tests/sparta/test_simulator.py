import json
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal, special
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinysec.cli import main
from tinysec.data.simulators.sparta import ccsds, schedule, waveforms
from tinysec.data.simulators.sparta.dataset import join, pass_rows
from tinysec.data.simulators.sparta.uplink import PROFILES, Scenario, simulate_pass
from tinysec.ir.traffic import COLUMN
from tinysec.training import threats

FUSED = threats.RowFormat(iq=False, traffic=True)


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", "sparta", *map(str, arguments)])


def passes(count, iq=False, **scenario):
    return join(pass_rows(Scenario(**scenario), n, iq=iq, traffic=True) for n in range(count))


def test_ccsds_vectors():
    assert ccsds.parity(bytes(7)) == 0xFE
    assert ccsds.parity(bytes(range(1, 8))) == 0x70
    assert ccsds.randomise(bytes(5)).hex() == "ff399e5a68"
    burst = ccsds.encode(ccsds.randomise(bytes(7) + bytes(range(1, 8))))
    assert burst.hex() == "aaaa eb90 00000000000000fe 0102030405060770 c5c5c5c5c5c5c579".replace(
        " ", ""
    )


def test_every_flipped_bit_of_a_codeblock_is_caught():
    burst = ccsds.encode(bytes(range(14)))
    assert ccsds.decode(burst) == (bytes(range(14)), 0)
    for bit in range(63):
        damaged = bytearray(burst)
        damaged[4 + bit // 8] ^= 0x80 >> bit % 8
        assert ccsds.decode(bytes(damaged)).failures == 1


def test_a_burst_is_phase_modulation_at_256_ksps_decimated():
    burst, start, length = ccsds.encode(bytes(range(21))), 301, 6000
    symbols = np.repeat(2.0 * np.unpackbits(np.frombuffer(burst, np.uint8)) - 1, 64)
    phase = np.zeros(4 * length)
    phase[4 * start :][: len(symbols)] = symbols * np.sin(2 * np.pi * np.arange(len(symbols)) / 16)
    wave = waveforms.modulate(burst, start, length)
    np.testing.assert_allclose(
        wave, 1 + signal.resample_poly(np.exp(1j * phase) - 1, 1, 4), atol=1e-6
    )
    during = wave[start:][: len(symbols) // 4]
    assert abs(during.mean()) == pytest.approx(special.j0(1), abs=0.01)
    assert waveforms.demodulate(during) == burst


def test_the_class_mix_is_the_papers():
    labels = np.array([s.label for s in islice(schedule.spells(0, 0), 20_000)])
    shares = [np.mean(labels == name) for name in schedule.CLASSES]
    np.testing.assert_allclose(shares, [0.6, 0.1, 0.1, 0.05, 0.05, 0.1], atol=0.006)
    by_place = (labels == "Benign").reshape(-1, schedule.PASS_SLOTS).mean(axis=0)
    assert abs(by_place - 0.6).max() < 0.08


def test_levels_are_within_their_stated_ranges():
    attacked, clean = (passes(4, iq=True, attacks=on) for on in (True, False))
    power = np.mean(clean.x[:, :16640] ** 2, axis=1) / 50**2 - 1
    added = np.mean((attacked.x - clean.x)[:, :16640] ** 2, axis=1) / 50**2
    snr, jam = 10 * np.log10(power), 10 * np.log10((added / power)[attacked.y == "Jam"])
    assert 7.7 < snr.min() < 9 and 19 < snr.max() < 20.2
    assert -0.3 < jam.min() < 5 and 15 < jam.max() < 20.3


@pytest.mark.parametrize("profile", PROFILES)
def test_only_the_attack_term_differs(profile):
    attacked, clean = (passes(2, iq=True, profile=profile, attacks=on) for on in (True, False))
    # Frames are numbered by what was accepted, so compare the bare carrier before each burst.
    before = slice(0, 2 * 640)
    same = (attacked.x[:, before] == clean.x[:, before]).all(axis=1)
    assert same[np.isin(attacked.y, ["Benign", "Payload", "CmdInject"])].all()
    assert not same[attacked.y == "Jam"].any()
    gain = np.mean(attacked.x[:, :16640] ** 2, axis=1) / np.mean(clean.x[:, :16640] ** 2, axis=1)
    rivals = np.isin(attacked.y, ["RogueGS", "CmdInject"])
    assert (np.median(gain[rivals]) > 1.2) == (profile == "literal")


def test_benign_traffic_has_retries_rare_commands_and_glitches():
    record = passes(10, attacks=False).x[:, 4096:]
    sequence, words = record[:, COLUMN["sequence"]], record[:, COLUMN["words"]]
    assert ((np.diff(sequence) == 0) & (sequence[1:] >= 0)).any()
    assert (record[:, COLUMN["opcode0"]] >= 0xE0).any()
    assert 0 < np.mean(record[:, COLUMN["bch_failures"]] > 0) < 0.05
    assert words.min() < 32 < words.max()


def held_out(model, x, data, method="predict"):
    return cross_val_predict(model, x, data.y, groups=data.group, cv=GroupKFold(2), method=method)


def linear():
    classifier = LogisticRegression(alpha=1000, class_weight="balanced", tol=0.01)
    return make_pipeline(StandardScaler(), classifier)


def test_without_attack_terms_no_model_beats_chance():
    def scores(data):
        fused = make_pipeline(FUSED.summary(), *threats.traffic_steps()).fit_transform(data.x)
        trees = ExtraTreesClassifier(
            30, min_samples_leaf=20, class_weight="balanced", random_state=0
        )
        tried = [(linear(), data.x[:, :4096]), (trees, fused)]
        return np.array([balanced_accuracy_score(data.y, held_out(m, x, data)) for m, x in tried])

    np.testing.assert_allclose(scores(passes(60, attacks=False)), 1 / 6, atol=0.04)
    assert scores(passes(16)).min() > 0.4  # the same models do see real attacks


def test_a_spectrogram_cannot_tell_payload_from_benign():
    data = passes(60)
    data = data._make(part[np.isin(data.y, ["Benign", "Payload"])] for part in data)
    score = held_out(linear(), data.x[:, :4096], data, "decision_function")
    assert roc_auc_score(data.y, score) == pytest.approx(0.5, abs=0.1)


def test_corruptions_have_their_stated_extent():
    def change(name, severity):
        stressed = pass_rows(Scenario(attacks=False, corruption=name, severity=severity), 0, 20)
        clean = pass_rows(Scenario(attacks=False), 0, 20)
        return (stressed.x - clean.x).reshape(-1, 64, 64)

    for severity, rows in [(0, 4), (1, 16)]:
        touched = (abs(change("BandErasure", severity)).mean(axis=2) > 1.5).sum(axis=1)
        assert rows <= np.median(touched) <= rows + 1
    loud = (np.median(change("NoiseBurst", 1), axis=1) > 10).sum(axis=1)
    assert loud.min() >= 2 and loud.max() <= 3 * (8 + 2)
    raised = change("FakeNR", 1).mean(axis=(0, 2)) > 1.5
    assert raised[20:29].all() and not raised[:14].any() and not raised[50:].any()


def test_rician_fading_moves_the_level():
    plain, faded = (pass_rows(Scenario(rician=on, attacks=False), 0, iq=True).x for on in (0, 1))
    change = 20 * np.log10(faded.std(axis=1) / plain.std(axis=1))
    assert 1 < change.std() < 3


def test_the_command_writes_seeded_patches(tmp_path):
    files = [tmp_path / name for name in ("a.npz", "b.npz", "c.npz")]
    for path, seed in zip(files, (1, 1, 2), strict=True):
        result = simulate("-o", path, "--patches", 120, "--seed", seed, "--json")
    a, b, c = (np.load(path, allow_pickle=False) for path in files)
    assert a["X"].shape == (120, 4096) and np.bincount(a["group"]).tolist() == [50, 50, 20]
    assert set(a["y"]) == set(schedule.CLASSES)
    assert (a["X"] == b["X"]).all() and (a["X"] != c["X"]).any()
    assert json.loads(result.stdout)["classes"] == Counter(c["y"].tolist())


@pytest.mark.parametrize("name", ["pass.sigmf-meta", "pass.sigmf-data", "pass.sigmf"])
def test_a_pass_is_a_valid_annotated_sigmf_recording(name, tmp_path):
    import sigmf

    assert simulate("-o", tmp_path / name, "--patches", 60).exit_code == 0
    recording = sigmf.fromfile(tmp_path / name.replace("-data", "-meta"), autoscale=False)
    recording.validate()
    slots = list(simulate_pass(Scenario(), 0, 60))
    samples = recording.read_samples().astype(np.complex64).view(np.float32)
    np.testing.assert_array_equal(samples, np.concatenate([slot.iq for slot in slots]))
    assert [a["core:label"] for a in recording.get_annotations()] == [s.spell.label for s in slots]


def test_refusals(tmp_path):
    (capture := tmp_path / "mine.sigmf-data").write_bytes(b"precious")
    result = simulate("-o", tmp_path / "mine.sigmf-meta", "--patches", 1)
    assert result.exit_code == 1 and "would be replaced" in result.stderr
    assert ".npz" in simulate("-o", tmp_path / "a.csv").stderr
    assert simulate("-o", tmp_path / "a.npz", "--severity", 1).exit_code == 2
    assert list(tmp_path.iterdir()) == [capture] and capture.read_bytes() == b"precious"
