import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from tinysec import TinysecError, estimate_link
from tinysec.cli import main
from tinysec.data.simulators.geo.experiments import Experiments
from tinysec.data.simulators.geo.link import WAVEFORMS, Uplink, linear
from tinysec.data.simulators.geo.orbits import Fleet, read_tles


def simulate(*arguments):
    return CliRunner().invoke(
        main, ["simulate", "geo", *map(str, arguments)], catch_exceptions=False
    )


def test_link_budget():
    link, ranges = Uplink(jammer_gain_dbi=0), np.array([100, 1000, 5000])
    assert list(link.budget().values()) == pytest.approx(
        [206.44, -116.44, -143.98, 27.53], abs=5e-3
    )
    assert link.loss_db(ranges) == pytest.approx([155.37, 175.37, 189.35], abs=5e-3)
    assert link.jammer_to_noise_db(ranges) == pytest.approx([38.6, 18.6, 4.6], abs=0.05)


@pytest.mark.parametrize("waveform", WAVEFORMS)
@pytest.mark.parametrize("jammed", [False, True])
def test_pilots_measure_the_true_levels(waveform, jammed):
    link = Uplink(waveform=waveform)
    table = link.observe(np.full(1000, 3000.0), np.full(1000, jammed), np.random.default_rng(0))
    truth = link.levels(jammed * linear(link.jammer_to_noise_db(np.array([3000]))))[0]
    assert [table["rss_dbm"].mean(), table["sjnr_db"].mean()] == pytest.approx(truth, abs=0.05)
    if waveform == "noise":
        assert table["sjnr_db"].std() == pytest.approx(0.31, abs=0.025)


def test_pilots_must_match_the_block():
    with pytest.raises(TinysecError, match="one sample for each pilot"):
        estimate_link(np.ones(10), np.ones(5))


def test_positions_fill_the_sphere_evenly():
    table = Experiments().stationary()
    assert np.mean(table["distance_to_target"] < 2500) == pytest.approx(1 / 8, abs=0.015)
    assert table["jammed"].mean() == pytest.approx(0.4524, abs=0.02)


def test_an_attacker_drifts_as_its_semi_major_axis_says():
    fleet = Fleet(attackers=5, max_eccentricity=0, max_inclination_deg=0, longitude_spread_deg=0)
    for trajectory in Experiments(fleet=fleet).trajectories():
        radial, along, _ = trajectory.offset_km.T
        degrees = np.degrees(np.arctan2(along[-1], 42_164 + radial[-1]))
        assert degrees == pytest.approx(-0.01284 * radial[0], rel=0.05, abs=0.05)


@pytest.mark.parametrize("seed", range(5))
def test_every_burn_and_stay_is_flagged(seed):
    table = Experiments(seed).approach().table
    assert table["manoeuvre"].sum() == 8
    assert list(table["nearest"][1:][np.diff(table["hold"]) > 0]) == list("ABCD")
    held = table["distance_to_target"][table["hold"] == 1]
    assert held.min() > 36 and held.max() < 148


def element_set(number, anomaly):
    def checked(line):
        return line + str(sum(int(c) if c.isdigit() else c == "-" for c in line) % 10)

    return [
        checked(f"1 {number}U 25001A   25100.50000000  .00000000  00000-0  00000-0 0  999"),
        checked(f"2 {number}   0.0100  90.0000 0000100  10.0000 {anomaly:8.4f}  1.00270000   10"),
    ]


@pytest.fixture
def tles(tmp_path):
    lines = ["VICTIM", *element_set(90001, 20), "", "0 X/1 ", *element_set(90002, 22)]
    path = tmp_path / "sets.tle"
    path.write_text("\r\n".join([*lines, *element_set(90003, 200)]), encoding="utf-8-sig")
    return path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--target", "victim"], {"000-x-1.csv": 2}),
        (["--target", "90002"], {"000-victim.csv": 2}),
        ([], {"000-victim.csv": 1, "001-x-1.csv": 1}),
        # Sidereal time at the epoch is 18.97 degrees, so the third set is at 281.03 east.
        (["--target-longitude", "-75.97"], {"000-90003.csv": 3}),
    ],
)
def test_attackers_from_tles(tles, tmp_path, options, expected):
    assert simulate("-o", tmp_path / "out", "--tle", tles, *options).exit_code == 0
    tables = {path.name: pd.read_csv(path) for path in (tmp_path / "out/trajectories").iterdir()}
    degrees = {name: table["distance_to_target"].mean() / 736 for name, table in tables.items()}
    assert degrees == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" 22.0", " 23.0", "line 6.*checksum"),
        ("  90.0", " 90.0", "69"),
        ("2 90001", "2 90007", "one"),
    ],
)
def test_a_damaged_tle_is_refused(tles, old, new, message):
    tles.write_bytes(tles.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(TinysecError, match=message):
        read_tles(tles)


def test_the_command_is_seeded(tmp_path):
    def written(name, seed):
        small = ["--attackers", 2, "--positions", 20, "--samples", 50, "--station-w", 10, "--json"]
        result = json.loads(simulate("-o", tmp_path / name, "--seed", seed, *small).stdout)
        assert result["link"]["snr_db"] == pytest.approx(17.53, abs=0.01)
        return [pd.read_csv(file).to_csv() for file in result["files"]]

    first = written("a", 1)
    assert len(first) == 15
    assert first == written("b", 1)
    assert not set(first) & set(written("a", 2))


def test_one_file_takes_one_table(tmp_path):
    assert simulate("-o", tmp_path / "a.csv", "--scenario", "ramp", "--samples", 70).exit_code == 0
    assert pd.read_csv(tmp_path / "a.csv").shape == (70, 3)
    refused = simulate("-o", tmp_path / "a.csv", "--experiment", "scenarios", "--samples", 5)
    assert refused.exit_code == 1 and "Name a folder" in refused.stderr
