"""Decide which of a board's memories holds each part of a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.boards import FLASH, Board, Content, memory_title

STACK_BYTES = 4096
_FIRMWARE_FLASH_BYTES = 16384
_ALIGNMENT = 8
_BATCH_BYTES = 1024  # the firmware's buffers hold several small rows, up to this size


class DoesNotFit(TinysecError):
    """The model is too large for the board, or for the caps."""


class Placeable(Protocol):
    @property
    def symbol(self) -> str: ...
    @property
    def bytes(self) -> int: ...
    @property
    def heat(self) -> float: ...


@dataclass(frozen=True)
class Item:
    """A constant or a function. Its heat is the expected reads of each byte per inference."""

    symbol: str
    bytes: int
    heat: float = 1.0


@dataclass(frozen=True)
class Placement:
    """Memories are given by name."""

    constants: Mapping[str, str]
    code: Mapping[str, str]
    workspace: str
    row: str  # the caller's buffers for a row and its answer
    used: Mapping[str, int]  # bytes of the model in each memory; flash holds a copy of everything

    @classmethod
    def of(
        cls,
        board: Board,
        constants: Sequence[tuple[Placeable, str]],
        code: Sequence[tuple[Placeable, str]],
        workspace: tuple[int, str],
        row: str,
    ) -> Placement:
        """From each item with its memory, and the workspace's size with its memory."""
        used = dict.fromkeys(board.memories, 0) | {workspace[1]: workspace[0]}
        for item, home in (*constants, *code):
            for memory in {home, FLASH}:
                used[memory] += item.bytes
        homes = [{item.symbol: home for item, home in pairs} for pairs in (constants, code)]
        return cls(homes[0], homes[1], workspace[1], row, used)


class Room(NamedTuple):
    """The bytes of constants that fit in zero-wait memory, and that fit at all."""

    zero_wait: int
    flash: int


def reserved(board: Board) -> dict[str, int]:
    """What the firmware keeps of each memory: for its timing code, and its stack and variables."""
    kept = {board.code_memory: 1024, board.stack_memory: STACK_BYTES + 1024}
    return {name: kept.get(name, 0) for name in board.memories if name != FLASH}


class _Allocator:
    """The free bytes of each RAM, and what is left of the cap on each tier."""

    def __init__(self, board: Board, options: Options) -> None:
        self._board = board
        self._free = {n: board.memories[n].size - kept for n, kept in reserved(board).items()}
        self._caps = {tier: cap for tier, cap in options.caps.items() if cap is not None}

    def left(self, name: str, *, capped: bool = True) -> int:
        free = self._free[name]
        return min(free, self._caps.get(self._board.memories[name].tier, free)) if capped else free

    def take(self, content: Content, size: int, *, capped: bool = True) -> str | None:
        """The first RAM that had room."""
        for name in self._board.rams(content):
            if _padded(size) <= self.left(name, capped=capped):
                self._free[name] -= _padded(size)
                if capped and (tier := self._board.memories[name].tier) in self._caps:
                    self._caps[tier] -= _padded(size)
                return name
        return None

    def take_buffers(self, workspace_bytes: int, row_bytes: int) -> tuple[str, str]:
        """The row's buffer is the application's, so no cap applies to it."""
        workspace = self._take_buffer("workspace", workspace_bytes, capped=True)
        return workspace, self._take_buffer("input", max(row_bytes, _BATCH_BYTES), capped=False)

    def _take_buffer(self, what: str, size: int, *, capped: bool) -> str:
        if home := self.take("data", size, capped=capped):
            return home
        left = {name: self.left(name, capped=capped) for name in self._board.rams("data")}
        caps = {f"--{self._board.memories[n].tier}" for n in left if left[n] < self._free[n]}
        remedy = f"Raise {' or '.join(sorted(caps))}" if caps else "Use a smaller model"
        listed = " and ".join(f"{free:,} of {memory_title(name)}" for name, free in left.items())
        raise DoesNotFit(
            f"The model does not fit {self._board.name}: its {what} needs {_padded(size):,} "
            f"bytes, but only {listed} are left. {remedy}."
        )

    def fill(self, content: Content, items: list[Placeable]) -> list[tuple[Placeable, str]]:
        return [
            (item, (item.heat > 0 and self.take(content, item.bytes)) or FLASH)
            for item in sorted(items, key=lambda item: -item.heat)
        ]


def place(
    constants: Iterable[Placeable],
    code: Iterable[Placeable],
    board: Board,
    options: Options,
    *,
    workspace_bytes: int,
    row_bytes: int,
) -> Placement:
    """Give the fastest memory to the workspace, then to the hottest items, within the caps."""
    constants, code = list(constants), list(code)
    check_flash(constants, code, board)
    rams = _Allocator(board, options)
    workspace, row = rams.take_buffers(workspace_bytes, row_bytes)
    placed = rams.fill("data", constants), rams.fill("code", code)
    return Placement.of(board, *placed, (workspace_bytes, workspace), row)


def room(board: Board, options: Options, *, row_bytes: int = 0) -> Room:
    rams = _Allocator(board, options)
    rams.take_buffers(0, row_bytes)
    zero_wait = 0
    for name in board.rams("data"):
        if board.memories[name].zero_wait:
            zero_wait += (size := rams.left(name))
            rams.take("data", size - size % _ALIGNMENT)  # so that RAMs of one tier share its cap
    return Room(zero_wait, max(board.memories[FLASH].size - _FIRMWARE_FLASH_BYTES, 0))


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def check_flash(constants: Iterable[Placeable], code: Iterable[Placeable], board: Board) -> None:
    data, text = (sum(_padded(item.bytes) for item in items) for items in (constants, code))
    needed, size = data + text + _FIRMWARE_FLASH_BYTES, board.memories[FLASH].size
    if needed > size:
        raise DoesNotFit(
            f"The model does not fit {board.name}: it needs {needed:,} bytes of flash "
            f"({data:,} of constants, {text:,} of code, {_FIRMWARE_FLASH_BYTES:,} for the "
            f"firmware) and the board has {size:,}. Use a smaller model, or a lower "
            "--min-agreement, which allows narrower weights."
        )
