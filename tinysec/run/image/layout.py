"""Place the sections of a ``model.o``, and write the linker script that puts them there."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tinysec.support import assets
from tinysec.support.options import Options
from tinysec.targets.boards import FLASH, Board
from tinysec.targets.placement import (
    STACK_BYTES,
    DoesNotFit,
    Item,
    Placement,
    check_flash,
    place,
    reserved,
)

Kind = Literal["code", "constant", "variable", "zeroed"]

_VECTOR_BYTES = 1024
_BUFFERS = (".bss.tinysec_rows", ".bss.tinysec_answers")
_SPARE_BYTES = 64 << 10  # between emulated memories, and in each for the harness
_UNKNOWN_HEAT = 1.0
_HARNESS_ONLY = dict.fromkeys(("tinysec_model", "tinysec_stateful", "tinysec_self_test"), 0.0)


@dataclass(frozen=True)
class InputSection:
    name: str
    kind: Kind
    size: int
    alignment: int


@dataclass(frozen=True)
class ImageLayout:
    board: Board
    mode: str
    sections: tuple[InputSection, ...]  # hottest first
    placement: Placement

    @property
    def flash_bytes(self) -> int:
        return sum(section.size for section in self.sections if section.kind != "zeroed")

    @property
    def ram_bytes(self) -> int:
        """The workspace and any variables; neither the row nor the copies of code and weights."""
        return _variable_bytes(self.sections)

    @property
    def model_sections(self) -> list[InputSection]:
        return [section for section in self.sections if section.name not in _BUFFERS]

    def home(self, section: InputSection) -> str:
        if section.name in _BUFFERS:
            return self.placement.row
        if (forced := section.name.removeprefix(".tinysec_")) in self.board.memories:
            return forced
        homes = {"code": self.placement.code, "constant": self.placement.constants}
        return homes.get(section.kind, {}).get(section.name, self.placement.workspace)

    def emulated(self) -> dict[str, range]:
        """The addresses that stand for each memory under QEMU.

        Zero-wait code is out of a direct call's reach of the rest, as on a board, so that the
        linker adds the same veneers. The stack's memory takes all that the others leave.
        """
        board, qemu = self.board, self.board.core["qemu"]
        code, ram = (range(qemu[key], qemu[key] + qemu["ram_bytes"]) for key in ("code", "ram"))
        needed = dict.fromkeys(board.memories, 2 * _SPARE_BYTES)
        for section in self.sections:
            needed[self.home(section)] += section.size + section.alignment
        others = [n for n in board.memories if n not in (board.code_memory, board.stack_memory)]
        # A prefetch may aim past the model, so memories keep their whole size while there is room.
        for most in (len(ram) // 2, len(ram) // 8, 0):
            spans, left = {board.code_memory: code} if board.code_memory else {}, ram
            for name in reversed(others):
                size = max(needed[name], min(board.memories[name].size, most))
                size += -size % _SPARE_BYTES
                spans[name], left = left[-size:], left[: -size - _SPARE_BYTES]
            spans[board.stack_memory] = left
            if all(needed[name] <= len(span) for name, span in spans.items()):
                return spans
        raise DoesNotFit(
            f"The model does not fit the emulator, which has {len(ram) >> 20} MiB for it. "
            "Bench a smaller model."
        )

    def linker_script(self, machine: Literal["board", "qemu"]) -> str:
        patterns = defaultdict(list)
        for section in self.sections:
            kind = "zeroed" if section.kind == "zeroed" else "loaded"
            patterns[self.home(section), kind].append(f"*model.o({section.name})")
        spans = self.emulated() if machine == "qemu" else None
        return _render(machine, self.board, patterns, spans=spans)


def lay_out(
    model_object: Path,
    heat: Mapping[str, float],
    board: Board,
    options: Options,
    mode: str = "board",
) -> ImageLayout:
    """``heat`` is by C symbol. Raises ``placement.DoesNotFit``."""
    known = {**_HARNESS_ONLY, **heat}

    def heat_of(section: InputSection) -> float:
        # gcc names a section .text.NAME, and adds suffixes such as .constprop.0 to clones.
        parts = section.name.split(".")[2:]
        return next((known[part] for part in parts if part in known), _UNKNOWN_HEAT)

    sections = tuple(sorted(_read_sections(model_object), key=lambda section: -heat_of(section)))
    workspace_bytes = _variable_bytes(sections)
    constants, code = (
        [Item(s.name, _padded(s), heat_of(s)) for s in sections if s.kind == kind]
        for kind in ("constant", "code")
    )

    def uniform(constant_home: str, code_home: str, variable_home: str) -> Placement:
        """Each in one memory, whatever its size."""
        placed = [(i, constant_home) for i in constants], [(i, code_home) for i in code]
        return Placement.of(board, *placed, (workspace_bytes, variable_home), variable_home)

    if mode == "tcm":
        placement = uniform(board.stack_memory, board.code_memory or FLASH, board.stack_memory)
    elif mode == "flash":
        check_flash(constants, code, board)
        placement = uniform(FLASH, FLASH, board.main_memory)
    else:
        row_bytes = sum(section.size for section in sections if section.name in _BUFFERS)
        placement = place(
            constants, code, board, options, workspace_bytes=workspace_bytes, row_bytes=row_bytes
        )
    return ImageLayout(board, mode, sections, placement)


def macro_linker_script(board: Board) -> str:
    """The script of a build without Python, where the export's section macros do the placing."""
    patterns = defaultdict(list)
    for name in reserved(board):
        patterns[name, "loaded"] = [f"*(.tinysec_{name})"]
        patterns[name, "zeroed"] = [f"INCLUDE {name}_variables.ld"]
    patterns[board.code_memory or FLASH, "loaded"].append("*(.text.tinysec_infer* .text.arm_*)")
    return _render("board", board, patterns)


def _render(
    machine: str, board: Board, patterns: Mapping[tuple[str, str], list[str]], **more: object
) -> str:
    return assets.render(
        f"image/{machine}.ld.j2",
        board=board,
        patterns=patterns,
        starts=reserved(board) | {FLASH: _VECTOR_BYTES},
        stack_bytes=STACK_BYTES,
        **more,
    )


def _padded(section: InputSection) -> int:
    """The size with the most padding that alignments above placement's own 8 bytes can cost."""
    return section.size + max(section.alignment - 8, 0)


def _variable_bytes(sections: tuple[InputSection, ...]) -> int:
    variables = (s for s in sections if s.kind in ("variable", "zeroed"))
    return sum(_padded(section) for section in variables if section.name not in _BUFFERS)


def _read_sections(model_object: Path) -> list[InputSection]:
    merged: dict[str, InputSection] = {}
    with model_object.open("rb") as file:
        for entry in ELFFile(file).iter_sections():
            flags, name = entry["sh_flags"], entry.name
            if not flags & SH_FLAGS.SHF_ALLOC or not entry["sh_size"] or name.startswith(".ARM."):
                continue
            kind: Kind = "code" if flags & SH_FLAGS.SHF_EXECINSTR else "constant"
            if flags & SH_FLAGS.SHF_WRITE:
                kind = "zeroed" if entry["sh_type"] == "SHT_NOBITS" else "variable"
            earlier = _padded(merged[name]) + 8 if name in merged else 0
            merged[name] = InputSection(
                name, kind, earlier + entry["sh_size"], entry["sh_addralign"]
            )
    return list(merged.values())
