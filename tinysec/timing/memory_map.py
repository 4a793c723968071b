"""Which of the board's memories each address of the emulated program stands for."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tinysec.run.qemu import emulated_memories
from tinysec.targets.boards import FLASH, Board, load_board
from tinysec.timing.jit import Records, layout, records

TCM = 0  # the number of every zero-wait memory
REGION = layout(start=np.int64, end=np.int64, shift=np.int64, memory=np.int64)

# SRAMs up here are cached too. Those that a board does not list are timed as its main memory.
_OTHER_SRAM = range(0x3000_0000, 0x4000_0000)


def cached_memories(board: Board) -> dict[str, int]:
    """The number of each memory behind the caches."""
    names = [name for name, memory in board.memories.items() if not memory.zero_wait]
    return {name: number for number, name in enumerate(names, TCM + 1)}


class Window(NamedTuple):
    """Emulated addresses that stand for those of a memory, from ``offset`` past its origin."""

    addresses: range
    memory: str
    offset: int = 0


@dataclass(frozen=True)
class MemoryMap:
    """The first window that holds an address decides. One in none has no wait states."""

    board: Board
    windows: tuple[Window, ...] = ()

    @property
    def has_caches(self) -> bool:
        return any(memory != TCM for *_, memory in self._regions)

    @cached_property
    def _regions(self) -> list[tuple[int, int, int, int]]:
        memories, numbers = self.board.memories, cached_memories(self.board)
        return [
            (at.start, at.stop, memories[name].origin + offset - at.start, numbers.get(name, TCM))
            for at, name, offset in self.windows
        ]

    def regions(self) -> Records:
        table = records(REGION, len(self._regions))
        for index, region in enumerate(self._regions):
            table[index] = region
        return table

    def place(self, address: int) -> tuple[int, int]:
        """The address on the board, and its memory's number."""
        for start, end, shift, memory in self._regions:
            if start <= address < end:
                return address + shift, memory
        return address, TCM


def zero_wait(board: Board | None = None) -> MemoryMap:
    return MemoryMap(board or load_board())


def on_board(board: Board) -> MemoryMap:
    """For a program linked for the board."""
    own = [Window(range(m.origin, m.end), name) for name, m in board.memories.items()]
    offset = _OTHER_SRAM.start - board.memories[board.main_memory].origin
    return MemoryMap(board, (*own, Window(_OTHER_SRAM, board.main_memory, offset)))


def as_if_on_board(board: Board) -> MemoryMap:
    """For a program linked for QEMU: code is in flash, and data in the fastest RAM first."""
    code, ram, bulk = emulated_memories(board.core)
    fastest = board.memories[board.stack_memory].size
    return MemoryMap(
        board,
        (
            Window(code, FLASH),
            Window(ram[:fastest], board.stack_memory),
            Window(ram[fastest:], board.main_memory),
            Window(bulk, board.main_memory),
        ),
    )
