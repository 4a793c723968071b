from dataclasses import replace

import pytest

from tinysec.run.image.firmware import board_files
from tinysec.run.stm32h7 import pll_for, require_firmware
from tinysec.support.assets import BOARDS
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import builtin_boards, load_board
from tinysec.targets.schema import Estimate

HEAD = 'version = 1\nname = "mine"\nbase = "nucleo-h743zi2"\n'
SPEED = "[[speeds]]\ncore_hz = {}\nmin_revision = {}\nvoltage_scale = {}\nflash_wait_states = {}\n"


def load(tmp_path, text):
    path = tmp_path / "board.toml"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return load_board(path)


def test_the_two_nucleos_share_an_image():
    assert builtin_boards() == ["nucleo-h743zi2", "nucleo-h753zi"]
    assert replace(load_board("NUCLEO-H753ZI"), name="nucleo-h743zi2") == load_board()


def test_the_files_for_cmake_follow_the_description():
    """To renew them, copy the folder `board` that `tinysec build` writes."""
    for name, text in board_files(load_board()).items():
        assert (BOARDS / "nucleo-h743zi2" / name).read_text() == text


def test_timing_follows_the_speed_unless_the_board_sets_it(tmp_path):
    assert load_board().parameters["flash_line_fill"] == Estimate(24, 16, 48)
    assert load_board().at(400_000_000).parameters["flash_line_fill"] == Estimate(20, 12, 40)
    measured = load(tmp_path, HEAD + "[timing]\nflash_line_fill = 27.5")
    assert measured.parameters["flash_line_fill"] == Estimate(27.5, 27.5, 27.5)
    assert measured.parameters["axi_line_fill"] == Estimate(16, 8, 32)


def test_a_base_is_found_beside_the_file_and_a_notepad_file_reads_the_same(tmp_path):
    (tmp_path / "parent.toml").write_text(HEAD + 'memories.dtcm.size = "64 KB"')
    text = '\ufeffversion = 1\r\nname = "child"\r\nbase = "parent.toml"\r\n'
    dtcm = load(tmp_path, text).memories["dtcm"]
    assert (dtcm.origin, dtcm.size) == (0x2000_0000, 65536)


@pytest.mark.parametrize("source", [8, 12, 16, 24, 25, 48, 64])
@pytest.mark.parametrize("core", [100, 400, 480])
def test_the_pll_stays_within_its_ranges(source, core):
    divider, input_range, multiplier = pll_for(source * 10**6, core * 10**6)
    assert source * multiplier == 2 * core * divider
    assert 1 <= input_range <= 3 and 2**input_range <= source / divider < 2 ** (input_range + 1)
    assert 4 <= multiplier <= 512


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "version = 2"),
        (HEAD.replace("= 1", "= 3"), "newer tinysec"),
        ('version = 1\nname = "mine"', "memories is missing"),
        (HEAD + "[serial", "not TOML"),
        (HEAD.encode("utf-16"), "not TOML in UTF-8"),
        (HEAD.replace("nucleo-h743zi2", "board.toml"), "loop"),
        (HEAD.replace("nucleo-h743zi2", "nucleo-f4"), "no board 'nucleo-f4'. Use nucleo-h743zi2"),
        (HEAD + "serial.bauds = 9600", r"serial.bauds is not a known key \(use baud\)"),
        (HEAD + 'serial.baud = "fast"', "serial.baud must be a whole number"),
        (HEAD + 'serial.tx = "PD8\')\\n#error"', "serial.tx must be text like"),
        (HEAD + 'core = "cortex-a9"', "no core 'cortex-a9'. Use cortex-m7"),
        (HEAD + "clock_hz = 480", "in hertz"),
        (HEAD + 'memories.dtcm.size = "128MiB"', "overlap: dtcm and axi"),
        (HEAD + 'memories.axi.zero_wait = "no"', "true or false"),
        (HEAD + 'memories."a b" = {origin = 0x3000_0000, size = 8192}', "names in lower case"),
        (HEAD + "memories.axi.holds = []\nmemories.dtcm.holds = []", "RAM that holds data"),
        (HEAD + "timing.axi_line_fill = nan", "must be a number"),
        (HEAD + "timing.axi_line_fill = {nominal = 1, low = 2, high = 3}", "low <= nominal"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(TinysecError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "chip.device_id = 0x483", "only on the STM32H742"),
        (HEAD + "clock_hz = 550_000_000", "start with the board's clock"),
        (HEAD + "memories.sram1 = {origin = 0x3000_0000, size = 8192}", "exactly the memories"),
        (HEAD.replace("nucleo-h743zi2", "stm32h743"), "chip.supply"),
        (HEAD + 'leds.busy = "PD8"', "different pin"),
        (HEAD + 'leds.busy = "PA13"', "debug probe"),
        (HEAD + 'chip.supply = "smps"', 'chip.supply = "ldo"'),
        (HEAD + 'memories.dtcm.size = "1MiB"', "8 to 128 KiB"),
        (HEAD + SPEED.format(480_000_000, 0x2003, 1, 4), "100 to 400 MHz"),
        (HEAD + SPEED.format(480_000_000, 0, 0, 4), "revision Y"),
        (HEAD + SPEED.format(400_000_000, 0, 1, 1), "2 to 7 flash_wait_states"),
        (HEAD + SPEED.format(399_999_999, 0, 1, 2), "PLL"),
    ],
)
def test_the_firmware_alone_refuses_what_it_cannot_start(tmp_path, text, message):
    board = load(tmp_path, text)
    with pytest.raises(TinysecError, match=f"cannot start mine.*{message}"):
        require_firmware(board)
