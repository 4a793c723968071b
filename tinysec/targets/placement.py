"""Decide which of a board's memories holds each part of a model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets.boards import Board

STACK_BYTES = 4096
# Kept for the firmware: its timing code, its stack and variables, its code.
RESERVED = {"itcm": 1024, "dtcm": STACK_BYTES + 1024, "axi": 0, "flash": 16384}
TITLES = {"itcm": "ITCM", "dtcm": "DTCM", "axi": "AXI SRAM", "flash": "flash"}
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
class Piece:
    """A constant or a function. Its heat is the expected reads of each byte per inference."""

    symbol: str
    bytes: int
    heat: float = 1.0


@dataclass(frozen=True)
class Placement:
    """Every value is the name of a memory: itcm, dtcm, axi or flash."""

    constants: Mapping[str, str]
    code: Mapping[str, str]
    workspace: str
    row: str  # the caller's buffers for a row and its answer
    used: Mapping[str, int]  # bytes of the model in each memory; flash holds a copy of everything

    @classmethod
    def of(
        cls,
        constants: list[tuple[Placeable, str]],
        code: list[tuple[Placeable, str]],
        workspace: tuple[int, str],
        row: str,
    ) -> Placement:
        """From each piece with its memory, and the workspace's size with its memory."""
        used = dict.fromkeys(TITLES, 0) | {workspace[1]: workspace[0]}
        for piece, home in (*constants, *code):
            for memory in {home, "flash"}:
                used[memory] += piece.bytes
        homes = [{piece.symbol: home for piece, home in pairs} for pairs in (constants, code)]
        return cls(homes[0], homes[1], workspace[1], row, used)


def place(
    constants: Iterable[Placeable],
    code: Iterable[Placeable],
    board: Board,
    options: Options,
    *,
    workspace_bytes: int,
    row_bytes: int,
) -> Placement:
    """Give the fastest memory to the workspace, then to the hottest pieces, within the caps."""
    constants, code = list(constants), list(code)
    check_flash(constants, code, board)
    workspace, row, free = _place_buffers(board, options, workspace_bytes, row_bytes)
    return Placement.of(
        _fill(constants, ("dtcm", "axi"), free),
        _fill(code, ("itcm", "axi"), free),
        (workspace_bytes, workspace),
        row,
    )


def room(
    board: Board,
    options: Options,
    *,
    code_bytes: int = 0,
    workspace_bytes: int = 0,
    row_bytes: int = 0,
) -> dict[str, int]:
    """The bytes of constants that fit in dtcm, in axi, and in flash (which is to say, at all)."""
    free = _place_buffers(board, options, workspace_bytes, row_bytes)[2]
    flash = board.memories["flash"].size - RESERVED["flash"] - code_bytes
    return {"dtcm": free["dtcm"], "axi": free["axi"], "flash": max(flash, 0)}


def _padded(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def check_flash(constants: Iterable[Placeable], code: Iterable[Placeable], board: Board) -> None:
    data, text = (sum(_padded(piece.bytes) for piece in pieces) for pieces in (constants, code))
    needed, size = data + text + RESERVED["flash"], board.memories["flash"].size
    if needed > size:
        raise DoesNotFit(
            f"The model does not fit {board.name}: it needs {needed:,} bytes of flash "
            f"({data:,} of constants, {text:,} of code, {RESERVED['flash']:,} for the firmware) "
            f"and the board has {size:,}. Use a smaller model, or a lower --min-agreement, "
            "which allows narrower weights."
        )


def _place_buffers(
    board: Board, options: Options, workspace_bytes: int, row_bytes: int
) -> tuple[str, str, dict[str, int]]:
    """The homes of the workspace and the row, and what the model may still take of each RAM."""
    caps = {"itcm": options.itcm, "dtcm": options.dtcm, "axi": options.axi}
    physical = {name: board.memories[name].size - RESERVED[name] for name in caps}
    allowed = {name: physical[name] if cap is None else cap for name, cap in caps.items()}

    def free() -> dict[str, int]:
        return {name: min(physical[name], allowed[name]) for name in caps}

    def take(what: str, size: int, left: dict[str, int]) -> str:
        for memory in ("dtcm", "axi"):
            if _padded(size) <= left[memory]:
                physical[memory] -= _padded(size)
                return memory
        remedy = "Use a smaller model" if left == physical else "Raise --dtcm or --axi"
        raise DoesNotFit(
            f"The model does not fit {board.name}: its {what} needs {_padded(size):,} bytes, but "
            f"only {left['dtcm']:,} of DTCM and {left['axi']:,} of AXI SRAM are left. {remedy}."
        )

    workspace = take("workspace", workspace_bytes, free())
    allowed[workspace] -= _padded(workspace_bytes)
    # This buffer is the application's, so no cap applies.
    row = take("input", max(row_bytes, _BATCH_BYTES), physical)
    return workspace, row, free()


def _fill(
    pieces: list[Placeable], memories: tuple[str, ...], free: dict[str, int]
) -> list[tuple[Placeable, str]]:
    placed = []
    for piece in sorted(pieces, key=lambda piece: -piece.heat):
        size = _padded(piece.bytes)
        home = next((name for name in memories if piece.heat > 0 and size <= free[name]), "flash")
        if home in free:
            free[home] -= size
        placed.append((piece, home))
    return placed
