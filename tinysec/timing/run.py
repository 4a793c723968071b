"""Run anyone's program on an emulator, and profile one of its functions."""

import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tinysec.run import qemu
from tinysec.run.elf import Elf
from tinysec.run.trace import ACCESS, Chunk, Listener
from tinysec.support import progress
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import FLASH, Board
from tinysec.timing import memory_map
from tinysec.timing.decode import decode
from tinysec.timing.profile import Profile
from tinysec.timing.profiler import Profiler
from tinysec.timing.program import handlers
lazy from tinysec.run import renode

_FIRMWARE_CALLS = 10  # a board's firmware never ends by itself
_SLICE_SECONDS = 0.01  # of the emulated board's time
_FAULTS = slice(1, 5)  # HardFault to UsageFault, among the handlers


@dataclass(frozen=True)
class ProgramProfile:
    function: str
    board: Board
    memory: str
    emulator: str
    profile: Profile


class _EnoughCalls(Exception):
    pass


def profile_program(
    path: Path,
    function: str,
    board: Board,
    *,
    memory: str | None = None,
    calls: int | None = None,
    timeout: float = 60,
    listing: bool = False,
) -> ProgramProfile:
    """``memory`` is "tcm" or "board". With ``calls``, the run is stopped after that many.

    A program linked for the board's flash runs on Renode, and any other on QEMU.
    """
    elf = Elf.load(path)
    image = _flash_image(elf, board)
    memory = memory or ("board" if image else "tcm")
    if memory == "tcm":
        places = memory_map.zero_wait(board)
    else:
        places = memory_map.on_board(board) if image else memory_map.as_if_on_board(board)
    calls = calls or (_FIRMWARE_CALLS if image else None)
    profiler = Profiler(elf, [function], places, most_calls=calls)

    def listen(events: Chunk) -> None:
        profiler.feed(events)
        if profiler.has_enough:
            raise _EnoughCalls

    with progress.working(f"Running {path.name}"), suppress(_EnoughCalls):
        if not image:
            _on_qemu(elf, board, listen, timeout)
        elif not _on_renode(elf, image, board, listen, timeout) and not profiler.calls_ended:
            raise TinysecError(
                f"No call of {function} ended within {timeout:g} s. The firmware may be waiting "
                "for hardware that Renode lacks; if it is only slow, raise --timeout."
            )
    profile = profiler.finish(listing)[function]
    if not profile.returned:
        progress.note(f"The run ended inside {function}, so its last call is counted to there.")
    return ProgramProfile(function, board, memory, "renode" if image else "qemu", profile)


def _flash_image(elf: Elf, board: Board) -> bytes:
    """Empty unless the program starts in the board's flash."""
    flash = board.memories[FLASH]
    stored = [section for section in elf.sections if section.data]
    if all(section.load_address != flash.origin for section in stored):
        return b""
    image = bytearray()
    for section in sorted(stored, key=lambda section: section.load_address):
        if not flash.origin <= section.load_address <= flash.end - section.size:
            raise TinysecError(
                f"{elf.path} stores {section.name} outside the flash of {board.name}. "
                "Give it a load address there."
            )
        image = image.ljust(section.load_address - flash.origin, b"\xff") + section.data
    return bytes(image)


def _on_qemu(elf: Elf, board: Board, listen: Listener, timeout: float) -> None:
    try:
        result = qemu.run(elf, listen, core=board.core.name, timeout=timeout)
    except qemu.EndlessError as error:
        raise TinysecError(
            f"{error} Or stop it early with --calls, or give it longer with --timeout."
        ) from error
    if printed := (result.console + result.uart).decode(errors="replace").rstrip():
        progress.note(printed)
    if result.status:
        progress.note(f"Warning: the program ended with exit status {result.status}.")


def _on_renode(elf: Elf, image: bytes, board: Board, listen: Listener, timeout: float) -> bool:
    """Returns whether the firmware came to rest in an empty loop, rather than ran out of time."""
    faults = np.array([address for address in handlers(elf)[_FAULTS] if address], np.uint64)
    latest, has_moved = 0, True

    def watch(events: Chunk) -> None:
        nonlocal latest, has_moved
        run = np.append(np.uint64(latest), events[events < ACCESS])
        if len(entries := np.flatnonzero(np.isin(run[1:], faults))):
            raise TinysecError(
                f"The program faulted near {elf.describe(int(run[entries[0]]))}. "
                "Check its pointers and stack, and that it enables the FPU before it uses one."
            )
        latest, has_moved = int(run[-1]), has_moved or bool((run != latest).any())
        listen(events)

    with renode.started() as emulator:
        emulator.boot(image, board, start=False)
        deadline = time.monotonic() + timeout
        while has_moved or decode(elf, latest).target != latest:
            if time.monotonic() > deadline:
                return False
            has_moved = False
            emulator.trace_for(_SLICE_SECONDS, watch)
    return True
