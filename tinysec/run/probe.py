"""Program a board's flash through pyOCD, once sure that it is the right board."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tinysec.support.errors import TinysecError
from tinysec.targets.boards import FLASH, Board
lazy from tinysec.run.flash_memory import SECTOR_BYTES, SECTORS_PER_BANK, Rewrite

try:
    from pyocd.board.board_ids import BOARD_ID_TO_INFO
    from pyocd.core import exceptions
    from pyocd.core.helpers import ConnectHelper
    from pyocd.core.session import Session
    from pyocd.probe.stlink.usb import STLinkUSBInterface
except ImportError as error:
    raise TinysecError("Flashing needs pyOCD. Run: pip install pyocd") from error

# pyOCD logs its troubles with tracebacks; each one that matters becomes an error here.
logging.getLogger("pyocd").addHandler(logging.NullHandler())

USB_DEVICES = Path("/sys/bus/usb/devices")
USB_NODES = Path("/dev/bus/usb")

# The ST-LINK board IDs of STM32H745, H747 and H755 boards, as pyOCD lists them.
_SMPS_BOARD_IDS = ("0814", "0843", "0844", "0847")
_UNTOUCHED = "Nothing was erased."

# From ST's stm32h743xx.h.
_DBGMCU_IDCODE = 0x5C00_1000
_FLASH_SIZE_KIB = 0x1FF1_E880
_FLASH_OPTSR_CUR = 0x5200_201C
_FLASH_WPSN_CUR = (0x5200_2038, 0x5200_2138)  # a bank each; a clear bit protects a sector
_SWAP_BANK = 1 << 31
_UNPROTECTED = 0xAA

_OPTIONS = {
    "connect_mode": "under-reset",  # works whatever the old firmware does with pins and clocks
    "frequency": 4_000_000,
    "auto_unlock": False,  # unlocking erases the whole chip
    # A pyocd.yaml or pyocd_user.py in the working folder must not change any of this.
    "no_config": True,
    "user_script": os.devnull,
}


def choose(wanted: str | None = None) -> Any:
    """The one connected probe, or the one whose ID contains ``wanted``."""
    probes = ConnectHelper.get_all_connected_probes(blocking=False)
    matching = [p for p in probes if (wanted or "").lower() in p.unique_id.lower()]
    if len(matching) == 1:
        return matching[0]
    listing = "".join(f"\n  {probe.unique_id}  {_board_name(probe)}" for probe in probes)
    if matching:
        raise TinysecError(f"Several probes are connected. Choose one with --probe ID:{listing}")
    if forbidden := _forbidden_stlinks():
        raise TinysecError(
            f"An ST-LINK is plugged in, but you have no permission to use {forbidden[0]}. Install "
            "its udev rules (`sudo apt-get install stlink-tools` has them), then plug it in again."
        )
    if probes:
        raise TinysecError(f"No probe has the ID {wanted!r}. These are connected:{listing}")
    raise TinysecError(
        "No debug probe was found. Plug the board's ST-LINK USB port (CN1) into this computer with "
        "a data cable; on Windows, install ST's ST-LINK driver too. Without a board, "
        "`tinysec validate --emulator renode` runs the same image."
    )


def program(probe: Any, image: bytes, board: Board) -> None:
    """Write ``image``, read it back, and reset. The rest of the flash keeps its contents."""
    with _connected(probe, board) as session:
        target = session.target
        _check_chip(target, board, len(image))
        target.reset_and_halt()
        rewrite = Rewrite(target, image)
        try:
            rewrite.run()
            target.reset()
        except (exceptions.Error, OSError) as error:
            raise TinysecError(
                f"Programming stopped part way ({error}), so the board has no usable firmware. "
                f"Check the cable, and run the command again.{rewrite.rescue_note}"
            ) from error


def _forbidden_stlinks() -> list[Path]:
    """pyOCD leaves out the probes that Linux does not let us open."""
    nodes = []
    for vendor in USB_DEVICES.glob("*/idVendor") if sys.platform == "linux" else ():
        numbers = [(vendor.parent / name).read_text() for name in ("idProduct", "busnum", "devnum")]
        if (
            int(vendor.read_text(), 16) == STLinkUSBInterface.USB_VID
            and int(numbers[0], 16) in STLinkUSBInterface.USB_PID_EP_MAP
        ):
            nodes.append(USB_NODES / f"{int(numbers[1]):03}" / f"{int(numbers[2]):03}")
    return [node for node in nodes if not os.access(node, os.R_OK | os.W_OK)]


def _board_name(probe: Any) -> str:
    board_id = getattr(probe, "board_id", None)
    if board_id in BOARD_ID_TO_INFO:
        return str(BOARD_ID_TO_INFO[board_id].name)
    return f"board with the ID {board_id}" if board_id else str(probe.description)


def _check_board_id(probe: Any, board: Board) -> None:
    board_id, name = getattr(probe, "board_id", None), _board_name(probe)
    if board_id in _SMPS_BOARD_IDS or name.endswith("-Q"):
        raise TinysecError(_wrong_supply(f"This is a {name}"))
    if not board.chip.stlink_board_ids or board_id in board.chip.stlink_board_ids:
        return
    if board_id is None:
        raise TinysecError(
            f"The probe does not say which board it is on, so this may not be a {board.name}. "
            f"{_UNTOUCHED} Close other debuggers and update the ST-LINK's firmware. For a probe "
            "on a cable, use a board file with `stlink_board_ids = []` (docs/board-files.md)."
        )
    raise TinysecError(
        f"This is a {name}, not a {board.name}. {_UNTOUCHED} Connect that board, or describe "
        "this one in a file for --board (docs/board-files.md)."
    )


def _wrong_supply(finding: str) -> str:
    return (
        f"{finding}, whose core is supplied by a switching regulator (SMPS). This firmware selects "
        f"the LDO, which would lock the board out. {_UNTOUCHED} Use a NUCLEO-H743ZI2 or H753ZI, or "
        "link the export into a project made for this board."
    )


def _wrong_chip(finding: str, board: Board) -> str:
    return (
        f"The chip is not the one that {board.name} has: {finding}. {_UNTOUCHED} "
        "Check --board, and --probe if several boards are connected."
    )


@contextmanager
def _connected(probe: Any, board: Board) -> Iterator[Any]:
    session = None
    try:
        _check_board_id(probe, board)
        try:
            session = Session(
                probe, options={**_OPTIONS, "target_override": board.chip.pyocd_target}
            )
            session.open()
        except AssertionError as error:  # pyOCD's own check of the device ID
            found = re.search(r"DEV_ID (\w+)", str(error))
            finding = f"its device ID is {found[1]}" if found else f"pyOCD rejects it ({error})"
            raise TinysecError(_wrong_chip(finding, board)) from error
        yield session
    except exceptions.TargetSupportError as error:
        raise TinysecError(f"Check pyocd_target in the board file. {error}") from error
    except exceptions.TransferFaultError as error:
        raise TinysecError(_wrong_chip(f"it lacks a register ({error})", board)) from error
    except (exceptions.Error, OSError) as error:
        raise TinysecError(
            f"The probe cannot reach the chip ({error}). {_UNTOUCHED} Close other debuggers, and "
            "check the board's power and jumpers. If it is locked out, see Recovery in "
            "docs/boards.md."
        ) from error
    finally:
        if session:
            session.close()


def _check_chip(target: Any, board: Board, image_bytes: int) -> None:
    device_id = target.read32(_DBGMCU_IDCODE) & 0xFFF
    if device_id != board.chip.device_id:
        raise TinysecError(_wrong_chip(f"its device ID is {device_id:#x}", board))
    if len(target.cores) > 1:
        raise TinysecError(_wrong_supply("This is a dual-core STM32H7"))
    option_bytes = target.read32(_FLASH_OPTSR_CUR)
    change = f"{_UNTOUCHED} tinysec never changes option bytes; STM32CubeProgrammer can"
    if option_bytes >> 8 & 0xFF != _UNPROTECTED:
        raise TinysecError(
            f"The chip is locked by readout protection. {change} set RDP to 0xAA, which erases "
            "all of its flash."
        )
    flash_kib = target.read32(_FLASH_SIZE_KIB) & 0xFFFF
    if flash_kib << 10 < board.memories[FLASH].size:
        raise TinysecError(_wrong_chip(f"it has only {flash_kib} KiB of flash", board))
    if option_bytes & _SWAP_BANK:
        raise TinysecError(f"The chip's flash banks are swapped. {change} clear SWAP_BANK.")
    for sector in range(-(-image_bytes // SECTOR_BYTES)):
        bank, bit = divmod(sector, SECTORS_PER_BANK)
        if not target.read32(_FLASH_WPSN_CUR[bank]) >> bit & 1:
            raise TinysecError(
                f"Sector {bit} of flash bank {bank + 1} is write-protected. {change} lift that."
            )
