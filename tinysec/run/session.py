"""Open a link to running firmware."""

from collections.abc import Iterator
from contextlib import contextmanager

from tinysec.ir.bundle import Bundle
from tinysec.run import link, renode
from tinysec.run.image.firmware import build
from tinysec.run.protocol import Identity
from tinysec.run.stm32h7 import require_firmware
from tinysec.support import progress
from tinysec.support.options import Options
from tinysec.targets.boards import Board, load_board


@contextmanager
def connected(port: str, board: Board) -> Iterator[link.SerialLink]:
    with link.opened(port, require_firmware(board).serial.baud) as opened:
        connection = link.SerialLink(opened)
        identity = connection.identity
        for problem in identity.problems:
            progress.note(
                f"At start-up {problem}; the core runs at {identity.clock_hz / 1e6:g} MHz."
            )
        yield connection


@contextmanager
def reached(port: str | None, bundle: Bundle, options: Options) -> Iterator[link.SerialLink]:
    """The board on ``port``, or without one, the bundle's firmware on Renode."""
    if port is not None:
        with connected(port, load_board(options.board)) as connection:
            yield connection
        return
    renode.find()
    firmware = build(bundle, options)
    with renode.emulated(firmware.binary, firmware.board) as (connection, _):
        yield connection


def is_silicon(identity: Identity, board: Board) -> bool:
    """Whether the firmware's counts are real cycles of that board's chip."""
    return identity.counts_cycles and identity.chip_id & 0xFFF == board.chip.device_id
