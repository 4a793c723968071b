"""Boards that have a description and no firmware."""

import json
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier

import tinysec
from tinysec.cli import main
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.boards import load_board
from tinysec.targets.placement import Item, place

HEAD = 'version = 2\nname = "mine"\ncore = "cortex-m7"\nclock_hz = 600_000_000\n[memories]\n'
# Its RAM and flash lie where the emulator has other things.
TEENSY = """\
itcm = { origin = 0, size = "128KiB" }
dtcm = { origin = 0x2000_0000, size = "384KiB" }
ocram = { origin = 0x2020_0000, size = "512KiB" }
flash = { origin = 0x6000_0000, size = "8MiB", line_fill = 400, line_interval = 300 }
"""
F746 = """\
fast = { origin = 0x2000_0000, size = "64KiB", holds = ["data"], zero_wait = true }
sram1 = { origin = 0x2001_0000, size = "240KiB" }
sram2 = { origin = 0x2004_C000, size = "16KiB" }
flash = { origin = 0x0800_0000, size = "1MiB" }
"""
CACHED_ONLY = """\
data = { origin = 0x2400_0000, size = "8KiB" }
text = { origin = 0x3000_0000, size = "64KiB", holds = ["data"] }
flash = { origin = 0x0800_0000, size = "1MiB" }
"""
X, Y = load_digits(return_X_y=True)
X = np.hstack([X, X**2 / 16, np.sqrt(X)])  # too many weights for the smallest RAM
MODEL = RidgeClassifier().fit(X, Y)


def board(folder, memories):
    (folder / "mine.toml").write_text(HEAD + memories)
    return folder / "mine.toml"


@pytest.mark.parametrize(
    ("memories", "used"),
    [
        (TEENSY, ["itcm", "dtcm", "flash"]),
        (F746, ["fast", "sram1", "flash"]),
        (CACHED_ONLY, ["data", "text", "flash"]),
    ],
    ids=["teensy", "f746", "cached"],
)
def test_a_short_file_is_enough_to_bench(tmp_path, emulator, memories, used):
    compiled = tinysec.compile(MODEL, X, board=board(tmp_path, memories), placement="board")
    result = compiled.bench(X[:8])
    assert (result.clock_hz, result.bit_exact) == (600_000_000, True)
    assert [name for name, size in result.memory.items() if size] == used
    assert result.speed.cycles.max <= result.speed.cycles_cold.max <= result.cycles_worst_case
    assert used[1].upper() in str(result)


def test_cycles_follow_a_memorys_own_timing(tmp_path, emulator):
    def cold(memories):
        compiled = tinysec.compile(MODEL, X, board=board(tmp_path, memories))
        return compiled.bench(X[:8], placement="flash").speed.cycles_cold.mean

    assert cold(TEENSY) > 5 * cold(TEENSY.replace("400", "20").replace("300", "10"))


def test_rams_of_one_tier_share_its_cap(tmp_path):
    items = [Item(name, kib << 10) for name, kib in {"a": 236, "b": 8, "c": 8}.items()]
    described = load_board(board(tmp_path, F746))
    options = Options(dtcm=0, axi=248 << 10)
    placed = place(items, [], described, options, workspace_bytes=0, row_bytes=0)
    assert placed.constants == {"a": "sram1", "b": "sram2", "c": "flash"}


def test_a_second_ram_of_a_tier_has_a_macro_of_its_own(tmp_path):
    tinysec.compile(MODEL, X, board=board(tmp_path, CACHED_ONLY)).export(tmp_path / "out")
    source = tmp_path / "out" / "model.c"
    assert "MODEL_IN_TEXT = {" in source.read_text()
    subprocess.run(["cc", "-std=c99", "-fsyntax-only", source], check=True)


def test_an_export_predicts_without_its_board_file(tmp_path):
    compiled = tinysec.compile(MODEL, X, board=board(tmp_path, F746))
    compiled.export(tmp_path / "out")
    (tmp_path / "mine.toml").unlink()
    loaded = tinysec.load(tmp_path / "out")
    np.testing.assert_array_equal(loaded.predict(X), compiled.predict(X))
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["board"] == "mine"
    with pytest.raises(TinysecError, match="needs that file again"):
        loaded.bench()


@pytest.mark.parametrize("command", ["build", "flash", "validate --emulator renode --data x.npy"])
def test_commands_that_need_firmware_say_so(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    tinysec.compile(MODEL, X, board=board(tmp_path, TEENSY)).export("out")
    result = CliRunner().invoke(main, [*command.split(), "out", "--board", "mine.toml"])
    assert result.exit_code == 1
    assert "cannot start mine: it runs only on the STM32H742" in " ".join(result.output.split())
