"""build, validate and bench as users run them, and the two ways to build without Python."""

import io
import json
import re
import socket
import subprocess
import threading
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tinysec
from tinysec.bench import validate as validation
from tinysec.bench.run import run_bench
from tinysec.run import link
from tinysec.run import renode as renode_driver
from tinysec.run.elf import Elf
from tinysec.run.image.firmware import build
from tinysec.run.toolchain import TOOLCHAIN_FILE
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import load_board

ROOT = Path(__file__).parents[2]
BOARD = load_board()


@pytest.fixture
def shared_renode(renode, emulator, monkeypatch):
    """Commands get the Renode that already runs."""
    monkeypatch.setattr(renode_driver, "started", lambda: nullcontext(renode))


def cmake(source, folder, *definitions):
    for arguments in (["-S", source, "-B", folder, *definitions], ["--build", folder]):
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "warning" not in done.stderr


def homes(elf, symbols):
    addresses = [elf.symbol(symbol).address for symbol in symbols]
    return {n for n, m in BOARD.memories.items() for a in addresses if m.origin <= a < m.end}


def test_build_writes_three_forms_of_one_image(cli, export, tmp_path, cross_compiler):
    intelhex = pytest.importorskip("intelhex")  # comes with pyOCD
    result = cli("build", export, "-o", tmp_path, "--dtcm", "600", "--itcm", "0", "--json")
    memory = json.loads(result.stdout)["memory"]
    assert 0 < memory["dtcm"]["model"] <= 600 and memory["itcm"]["model"] == 0
    image = (tmp_path / "firmware.bin").read_bytes()
    hexed = intelhex.IntelHex(io.StringIO((tmp_path / "firmware.hex").read_text()))
    hexed.padding = 0
    assert (hexed.minaddr(), hexed.tobinstr()) == (0x0800_0000, image)
    assert memory["flash"]["used"] == len(image)
    for section in Elf.load(tmp_path / "firmware.elf").sections:
        if section.data:
            assert image[section.load_address - 0x0800_0000 :].startswith(section.data)
    assert re.search(r"AXI SRAM +0x24000000", cli("build", export, "-o", tmp_path).stdout)


def test_a_model_that_does_not_fit_is_refused_before_the_linker(
    large_mlp, tmp_path, cross_compiler
):
    small = tmp_path / "small.toml"
    small.write_text(
        'version = 1\nname = "a"\nbase = "nucleo-h753zi"\nmemories.flash.size = "1MiB"'
    )
    with pytest.raises(TinysecError, match=r"needs 1,[\d,]+ bytes of flash.*has 1,048,576"):
        build(large_mlp.bundle, replace(large_mlp.options, board=str(small)))


def test_validate_on_renode(cli, export, mlp, table, shared_renode):
    arguments = ("validate", export, "--data", export.parent / "rows.npz", "--emulator", "renode")
    report = json.loads(cli(*arguments, "--json").stdout)
    assert (report["rows"], report["bit_exact"], report["source"]) == (40, True, "modelled")
    x, y = (part[:40] for part in table)
    assert report["agreement"] == np.mean(mlp.predict(x) == mlp.estimator.predict(x.astype(float)))
    assert np.trace(report["confusion"]) == np.sum(mlp.predict(x) == y)
    assert report["cycles"] == report["cycles_modelled"] and report["cycles"]["min"] > 100
    text = cli(*arguments, "--rows", 3).stdout
    assert "3 of 3 rows" in text and "Nothing was measured" in text
    assert not re.search(r"^ *measured", text, re.MULTILINE)


@contextmanager
def served(path):
    """A serial port as a socket:// URL on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server, link.opened(path, 921_600) as port:

        def relay():
            with server.accept()[0] as client:
                client.settimeout(0.01)
                while True:
                    try:
                        if not (data := client.recv(4096)):
                            return
                        port.write(data)
                    except TimeoutError:
                        client.sendall(port.read(port.in_waiting))

        threading.Thread(target=relay, daemon=True).start()
        yield f"socket://127.0.0.1:{server.getsockname()[1]}"


def test_validate_over_a_url_shows_a_board_beside_the_model(
    cli, export, mlp_firmware, renode, emulator, monkeypatch
):
    monkeypatch.setattr(validation, "is_silicon", lambda *_: True)
    renode.boot(mlp_firmware.binary, BOARD)
    with served(renode.port) as url:
        result = cli("validate", export, "--data", export.parent / "rows.npz", "--port", url)
    assert result.exit_code == 0, result.output
    assert re.search(r"measured +\d.*\n *modelled +\d", result.stdout)


def test_validate_fails_on_a_wrong_answer(cli, export, mlp_firmware, renode):
    """Weights change in RAM, after the self-test."""
    renode.boot(mlp_firmware.binary, BOARD)
    with renode.connected(BOARD):
        dtcm = next(s for s in Elf.load(mlp_firmware.elf).sections if s.name == ".dtcm")
        words = range(dtcm.address, dtcm.address + dtcm.size, 16)
        renode.command(*(f"sysbus WriteByte {word:#x} 0x7F" for word in words))
    data = export.parent / "rows.npz"
    result = cli("validate", export, "--data", data, "--port", renode.port, "--json")
    assert (result.exit_code, json.loads(result.stdout)["bit_exact"]) == (1, False)
    assert "not bit-exact" in result.stderr


def test_validate_names_what_is_missing(cli, export, tmp_path, monkeypatch):
    command = ("validate", export, "--data", export.parent / "rows.npz")
    assert cli(*command).exit_code == 2
    assert "Cannot open" in cli(*command, "--port", tmp_path / "ttyACM9").stderr
    monkeypatch.setenv("TINYSEC_RENODE", str(tmp_path))
    assert "Renode is not there" in cli(*command, "--emulator", "renode").stderr
    with link.opened("loop://", 921_600) as echo, pytest.raises(TinysecError, match="No tinysec"):
        link.SerialLink(echo, first_wait=0.05, patience=0.2)


def test_a_renode_that_dies_is_reported(tmp_path, monkeypatch):
    launcher = tmp_path / "renode"
    launcher.write_text("#!/bin/sh\necho no runtime found\nexit 3\n")
    launcher.chmod(0o755)
    monkeypatch.setenv("TINYSEC_RENODE", str(launcher))
    with (
        pytest.raises(TinysecError, match=r"exit status 3.:\nno runtime"),
        renode_driver.emulated(b"", BOARD),
    ):
        pass


def test_bench_gives_the_same_on_both_emulators(mlp, table, shared_renode):
    qemu, renode = (
        run_bench(mlp.bundle, table[0][:20], replace(mlp.options, dtcm=512), emulator=emulator)
        for emulator in ("qemu", "renode")
    )
    assert (renode.emulator, renode.agreement) == ("renode", qemu.agreement)
    assert renode.speed.instructions == qemu.speed.instructions
    assert renode.speed.instructions_fixed_input == qemu.speed.instructions_fixed_input
    assert renode.speed.cycles.mean == pytest.approx(qemu.speed.cycles.mean, rel=0.01)


def test_the_root_cmake_project_needs_no_python(export, mlp, table, renode, tmp_path):
    cmake(ROOT, tmp_path, f"-DTINYSEC_EXPORT={export}")
    elf = Elf.load(tmp_path / "firmware.elf")
    hot = [constant.symbol for constant in mlp.bundle.manifest.constants if constant.heat]
    assert homes(elf, ["mlp_predict"]) == {"itcm"}
    assert homes(elf, [*hot, "tinysec_state", "tinysec_rows"]) == {"dtcm"}
    renode.boot((tmp_path / "firmware.bin").read_bytes(), BOARD)
    with renode.connected(BOARD) as board:
        rows = table[0][:5]
        result = validation.validate(board, mlp.bundle, rows, mlp.expected(rows), BOARD)
        assert not len(result.wrong)


CUBE_IDE = {"flash": "0x08000000", "axi": "RAM_D1", "main": "RAM_D1", "heap": "0x200"}
CUBE_MX = CUBE_IDE | {"axi": "RAM", "main": "DTCMRAM"}


def build_project(mlp, table, folder, script):
    compiled = tinysec.compile(mlp.estimator, table[0], name="mlp", placement="board", dtcm=700)
    compiled.export(folder / "mlp")
    for file in Path(__file__).with_name("project").iterdir():
        text = re.sub(r"@(\w+)@", lambda found: script[found[1]], file.read_text())
        (folder / file.name).write_text(text)
    cmake(folder, folder / "build", f"-DCMAKE_TOOLCHAIN_FILE={TOOLCHAIN_FILE}")
    return compiled


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"heap": "62K"}, "smaller --dtcm"), ({"flash": "0x90000000"}, "not the flash of the board")],
)
def test_a_wrong_memory_fails_the_link(change, cause, mlp, table, emulator, tmp_path):
    with pytest.raises(AssertionError, match=cause):
        build_project(mlp, table, tmp_path, CUBE_MX | change)


@pytest.mark.parametrize("script", [CUBE_IDE, CUBE_MX], ids=["CubeIDE", "CubeMX"])
def test_an_export_places_itself_in_a_users_project(script, mlp, table, renode, tmp_path):
    compiled = build_project(mlp, table, tmp_path / "a project", script)
    tmp_path /= "a project"
    elf = Elf.load(tmp_path / "build" / "application")
    hot = [constant.symbol for constant in compiled.bundle.manifest.constants if constant.heat]
    assert (homes(elf, ["mlp_predict"]), homes(elf, ["workspace"])) == ({"itcm"}, {"dtcm"})
    assert homes(elf, hot) == {"dtcm", "axi"}
    renode.boot((tmp_path / "build" / "application.bin").read_bytes(), BOARD)
    result = f"sysbus ReadDoubleWord {elf.symbol('result').address:#x}"
    assert "0x0000600D" in renode.command("pause", 'emulation RunFor "0.05"', result)
