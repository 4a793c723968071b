"""Which of the board's memories each address of the emulated program stands for."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinysec.targets.boards import Board, load_board
from tinysec.timing.jit import Records, layout, records

TCM, FLASH, AXI = range(3)
CACHED = {"flash": FLASH, "axi": AXI}
REGION = layout(start=np.int64, end=np.int64, shift=np.int64, memory=np.int64)

# The D2 and D3 SRAMs are cached too. They are further from the core, but have no figures.
_OTHER_SRAM = range(0x3000_0000, 0x4000_0000)


@dataclass(frozen=True)
class Window:
    """Emulated addresses from ``start`` that stand for the board's from ``board_address``."""

    start: int
    size: int
    board_address: int


@dataclass(frozen=True)
class MemoryMap:
    board: Board
    windows: tuple[Window, ...] = ()
    has_caches: bool = True

    @cached_property
    def _regions(self) -> list[tuple[int, int, int, int]]:
        """The first region that holds an address decides. One in none has no wait states."""
        if not self.has_caches:
            return []
        spans = [(w.start, w.start + w.size, w.board_address) for w in self.windows]
        spans += [(m.origin, m.end, m.origin) for m in self.board.memories.values()]
        rows = [(start, end, place - start, self._memory(place)) for start, end, place in spans]
        return [*rows, (_OTHER_SRAM.start, _OTHER_SRAM.stop, 0, AXI)]

    def regions(self) -> Records:
        table = records(REGION, len(self._regions))
        for index, region in enumerate(self._regions):
            table[index] = region
        return table

    def place(self, address: int) -> tuple[int, int]:
        """The address on the board, and its memory."""
        for start, end, shift, memory in self._regions:
            if start <= address < end:
                return address + shift, memory
        return address, TCM

    def _memory(self, board_address: int) -> int:
        for name, memory in CACHED.items():
            if self.board.memories[name].origin <= board_address < self.board.memories[name].end:
                return memory
        return TCM


def zero_wait(board: Board | None = None) -> MemoryMap:
    """All code and data as fast as the TCMs."""
    return MemoryMap(board or load_board(), has_caches=False)


def on_board(board: Board, windows: Iterable[Window] = ()) -> MemoryMap:
    """Addresses outside every window are the board's own."""
    return MemoryMap(board, tuple(windows))


def as_if_on_board(board: Board) -> MemoryMap:
    """For a program linked for mps2-an500: its code memory is flash; its RAM is DTCM, then AXI."""
    flash, dtcm, axi = (board.memories[name] for name in ("flash", "dtcm", "axi"))
    return on_board(
        board,
        [
            Window(0, 0x0800_0000, flash.origin),
            Window(dtcm.end, axi.origin - dtcm.end, axi.origin),
            Window(0x6000_0000, 1 << 24, axi.origin),
        ],
    )
