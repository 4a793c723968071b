"""pyOCD's probe driver, target, flash map and loader are real; only the USB device is not."""

import json
import random
import time
from types import SimpleNamespace

import pytest
from capstone import CS_ARCH_ARM, CS_MODE_THUMB, Cs

pytest.importorskip("pyocd")

from pyocd.probe import aggregator, stlink_probe

from tests.board import stlink
from tinysec.run import flash_memory, link, probe
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import load_board

BOARD = load_board()


@pytest.fixture(autouse=True)
def usb(monkeypatch, tmp_path):
    """The list of plugged-in ST-LINKs. No real probe or port can be reached."""
    devices = []
    monkeypatch.setattr(aggregator, "PROBE_CLASSES", {"stlink": stlink_probe.StlinkProbe})
    monkeypatch.setattr(stlink_probe, "STLink", stlink.FakeLink)
    monkeypatch.setattr(stlink_probe, "create_mbed_detector", lambda: None)
    monkeypatch.setattr(probe.STLinkUSBInterface, "get_all_connected_devices", lambda: devices)
    monkeypatch.setattr(probe, "USB_DEVICES", tmp_path / "devices")
    monkeypatch.setattr(probe, "USB_NODES", tmp_path / "nodes")
    monkeypatch.setattr(link, "serial_ports", list)
    monkeypatch.setattr(flash_memory.platformdirs, "user_state_path", lambda name: tmp_path / name)
    return devices


@pytest.fixture
def chip(usb):
    usb.append(stlink.device())
    return usb[0].chip


def image_of(size):
    return (bytes(range(251)) * (size // 251 + 1))[:size]


def with_data(chip):
    """Fill the flash with words that all differ, and give a copy."""
    chip.flash[:] = random.Random(0).randbytes(stlink.FLASH_BYTES)
    return bytes(chip.flash)


def flash(size):
    probe.program(probe.choose(), image_of(size), BOARD)


def assert_flashed(chip, size, before):
    assert chip.flash[:size] == image_of(size)
    assert chip.flash[size:] == before[size:]


def test_the_algorithm_erases_one_sector_too_many():
    """The simulated chip follows this listing of pyOCD's machine code."""
    algorithm = stlink.FLASH_ALGO
    code = b"".join(word.to_bytes(4, "little") for word in algorithm["instructions"])
    start, end = (algorithm[f"pc_{name}"] % 2**16 - 1 for name in ("erase_sector", "program_page"))
    decoded = Cs(CS_ARCH_ARM, CS_MODE_THUMB).disasm(code[start:end], start)
    listing = "; ".join(f"{line.mnemonic} {line.op_str}".strip() for line in decoded)
    assert "mov r3, r0; mov r2, r3; add.w r6, r3, #0x20000" in listing
    assert "add.w r2, r2, #0x20000; nop; cmp r2, r6; bls.w" in listing
    assert "ubfx r5, r2, #0x11, #4" in listing and "sub.w r0, r5, #8" in listing


@pytest.mark.parametrize(
    ("size", "last"),
    [(5001, 1), (stlink.SECTOR, 1), (7 * stlink.SECTOR + 37, 8), (15 * stlink.SECTOR + 64, 15)],
)
def test_all_that_lies_beyond_the_image_is_kept(chip, size, last, tmp_path):
    before = with_data(chip)
    flash(size)
    assert_flashed(chip, size, before)
    assert set(chip.erased) == set(range(last + 1))
    assert not chip.controller_writes  # so no option byte changed
    assert not chip.halted
    assert not list(tmp_path.rglob("*.bin"))


def test_blank_words_stay_programmable(chip):
    chip.flash[:] = b"\xff" * stlink.FLASH_BYTES
    chip.flash[stlink.SECTOR + 70] = 1
    flash(64)
    assert chip.programmed == {0, 32, stlink.SECTOR + 64}


def test_a_write_protected_neighbour_is_not_programmed(chip):
    before, chip.words[stlink.WRITE_PROTECTION] = with_data(chip), 0xFD
    flash(5000)
    assert_flashed(chip, 5000, before)
    assert chip.erased == [0]


def interrupted(chip):
    before, chip.unplug_after = with_data(chip), 20_000
    with pytest.raises(TinysecError, match=r"stopped part way.*saved in .*\.bin"):
        flash(5000)
    chip.answers, chip.unplug_after = True, None
    return before


@pytest.mark.parametrize("size", [5000, stlink.SECTOR + 5])
def test_the_next_run_puts_back_what_an_interrupted_one_erased(chip, size):
    before = interrupted(chip)
    chip.torn = set(range(20_480, 21_504, stlink.WORD))
    flash(size)
    assert_flashed(chip, size, before)


def test_saved_flash_never_replaces_newer_data(chip):
    interrupted(chip)
    chip.flash[stlink.SECTOR : stlink.SECTOR + 32] = bytes(32)
    chip.erased.clear()
    with pytest.raises(TinysecError, match=r"written since\. Nothing was erased"):
        flash(5000)
    assert chip.erased == []


def test_a_torn_word_is_passed_over_but_an_unreadable_area_stops_it(chip):
    before, chip.torn = with_data(chip), set(range(stlink.SECTOR, stlink.SECTOR + 1024, 32))
    with pytest.raises(TinysecError, match=r"cannot be read.*Nothing was erased"):
        flash(5000)
    assert chip.erased == []
    chip.torn = {6400}
    flash(5000)
    assert_flashed(chip, 5000, before[:6400] + b"\xff" * 32 + before[6432:])


def test_pyocd_files_in_the_working_folder_have_no_say(chip, tmp_path, monkeypatch):
    (tmp_path / "pyocd.yaml").write_text("chip_erase: chip\nconnect_mode: attach\n")
    (tmp_path / "pyocd_user.py").write_text("raise SystemExit('the script ran')\n")
    monkeypatch.chdir(tmp_path)
    probe.program(probe.choose(), image_of(100), BOARD)
    assert chip.erased == [0, 1]


def test_flash_programs_what_then_boots_and_passes(cli, export, chip, renode, monkeypatch):
    def ports():
        renode.boot(bytes(chip.flash), BOARD)
        return [SimpleNamespace(device=renode.port, serial_number="0034003a")]

    monkeypatch.setattr(link, "serial_ports", ports)
    result = cli("flash", export, "--json")
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert (report["self_test"], report["port"]) == ("passed", renode.port)
    assert report["firmware"]["clock_hz"] == 480_000_000


def test_a_missing_serial_port_is_not_success(cli, export, chip, cross_compiler):
    result = cli("flash", export)
    assert result.exit_code == 1
    assert "was programmed" in result.stderr and "--port" in result.stderr


def test_no_probe_fails_at_once(cli, export):
    start = time.process_time()
    result = cli("flash", export)
    assert time.process_time() - start < 3
    assert result.exit_code == 1
    assert "No debug probe was found. Plug" in result.stderr


def test_several_probes_need_a_choice(usb):
    usb += [stlink.device("AAA1"), stlink.device("BBB2", "0842")]
    with pytest.raises(TinysecError, match=r"(?s)--probe ID.*AAA1.*BBB2.*NUCLEO-H753ZI"):
        probe.choose()
    with pytest.raises(TinysecError, match="No probe has the ID 'CCC'"):
        probe.choose("CCC")
    probe.program(probe.choose("bbb"), image_of(100), BOARD)
    assert [device.chip.erased for device in usb] == [[], [0, 1]]


def test_missing_usb_permission(monkeypatch):
    monkeypatch.setattr(probe.sys, "platform", "linux")
    folder = probe.USB_DEVICES / "1-2"
    folder.mkdir(parents=True)
    for name, text in {
        "idVendor": "0483",
        "idProduct": "374e",
        "busnum": "1",
        "devnum": "7",
    }.items():
        (folder / name).write_text(text + "\n")
    with pytest.raises(TinysecError, match=r"no permission to use .*001.007.*udev"):
        probe.choose()


@pytest.mark.parametrize(
    ("board_id", "message"),
    [
        ("0843", "NUCLEO-H745ZI-Q.*SMPS"),
        ("0844", "NUCLEO-H755ZI-Q.*SMPS"),
        ("0814", "H747I.*SMPS"),
        ("0871", "NUCLEO-H723ZG, not a nucleo-h743zi2"),
        (None, "does not say which board"),
    ],
)
def test_other_boards_are_refused(usb, board_id, message):
    usb.append(stlink.device(board_id=board_id))
    with pytest.raises(TinysecError, match=message):
        probe.program(probe.choose(), image_of(100), BOARD)
    assert usb[0].chip.erased == []


def test_a_board_file_may_allow_any_probe_but_never_an_smps_board(usb, tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('version = 1\nname = "a"\nbase = "nucleo-h753zi"\nchip.stlink_board_ids = []')
    usb += [stlink.device("A", None), stlink.device("B", "0844")]
    probe.program(probe.choose("A"), image_of(100), load_board(path))
    with pytest.raises(TinysecError, match="SMPS"):
        probe.program(probe.choose("B"), image_of(100), load_board(path))
    assert [device.chip.erased for device in usb] == [[0, 1], []]


@pytest.mark.parametrize(
    ("register", "value", "message"),
    [
        (stlink.IDCODE, 0x1001_6483, "device ID is 0x483"),
        (stlink.IDCODE, None, "not the one.*lacks a register"),
        (stlink.FLASH_SIZE, 128, "only 128 KiB"),
        (stlink.OPTION_BYTES, 0x03C6_BBF0, "locked by readout protection"),
        (stlink.OPTION_BYTES, 0x83C6_AAF0, "banks are swapped"),
        (stlink.WRITE_PROTECTION, 0xFD, "Sector 1 of flash bank 1 is write-protected"),
    ],
)
def test_a_wrong_or_locked_chip_is_left_alone(chip, register, value, message):
    chip.words[register] = value
    with pytest.raises(TinysecError, match=f"{message}.*Nothing was erased"):
        probe.program(probe.choose(), image_of(stlink.SECTOR + 1), BOARD)
    assert (chip.erased, chip.controller_writes) == ([], [])


@pytest.mark.parametrize(
    ("fault", "value", "message"),
    [
        ("answers", False, "cannot reach the chip.*Recovery"),
        ("stuck_bit_at", 0x1234, "differs from the image at 0x08001234"),
        ("unplug_after", 2048, "stopped part way"),
    ],
)
def test_hardware_faults(chip, fault, value, message):
    setattr(chip, fault, value)
    with pytest.raises(TinysecError, match=message):
        probe.program(probe.choose(), image_of(9000), BOARD)
