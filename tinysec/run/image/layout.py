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
from tinysec.targets.boards import Board, Memory
from tinysec.targets.placement import RESERVED, STACK_BYTES, Piece, Placement, check_flash, place

Machine = Literal["board", "qemu"]
Kind = Literal["code", "constant", "variable", "zeroed"]
# board: as the firmware does. flash: as a project without linker lines does. tcm: all zero-wait.
MODES = ("board", "flash", "tcm")

# QEMU's mps2-an500 has 4 MB of RAM at 0 and at 0x20000000. Flash is too far from ITCM for a
# direct call, as on the board, so that the linker adds the same veneers.
_QEMU_MEMORIES = {
    "itcm": Memory(0x0000_0000, 4 << 20),
    "dtcm": Memory(0x2000_0000, 1 << 20),
    "axi": Memory(0x2010_0000, 1 << 20),
    "flash": Memory(0x2020_0000, 2 << 20),
}
_QEMU_TCM_ONLY = _QEMU_MEMORIES | {
    "dtcm": Memory(0x2000_0000, (4 << 20) - 8192),
    "axi": Memory(0x203F_E000, 4096),
    "flash": Memory(0x203F_F000, 4096),
}
_VECTOR_BYTES = 1024
_BUFFERS = (".bss.tinysec_rows", ".bss.tinysec_answers")
_FORCED = {f".tinysec_{memory}": memory for memory in _QEMU_MEMORIES}
_UNKNOWN_HEAT = 1.0
_HARNESS_ONLY = dict.fromkeys(("tinysec_model", "tinysec_stateful", "tinysec_self_test"), 0.0)


@dataclass(frozen=True)
class Section:
    name: str
    kind: Kind
    size: int
    alignment: int


@dataclass(frozen=True)
class Layout:
    board: Board
    mode: str
    sections: tuple[Section, ...]  # hottest first
    placement: Placement

    @property
    def flash_bytes(self) -> int:
        return sum(section.size for section in self.sections if section.kind != "zeroed")

    @property
    def ram_bytes(self) -> int:
        """The workspace and any variables; neither the row nor the copies of code and weights."""
        return _variable_bytes(self.sections)

    @property
    def model_sections(self) -> list[Section]:
        return [section for section in self.sections if section.name not in _BUFFERS]

    def home(self, section: Section) -> str:
        if section.name in _BUFFERS:
            return self.placement.row
        if section.name in _FORCED:
            return _FORCED[section.name]
        homes = {"code": self.placement.code, "constant": self.placement.constants}
        return homes.get(section.kind, {}).get(section.name, self.placement.workspace)

    def memories(self, machine: Machine) -> Mapping[str, Memory]:
        if machine == "board":
            return self.board.memories
        return _QEMU_TCM_ONLY if self.mode == "tcm" else _QEMU_MEMORIES

    def regions(self, machine: Machine) -> list[tuple[int, int, str]]:
        """The start and end of each range of addresses, and the memory that it stands for."""
        return [(m.origin, m.end, name) for name, m in self.memories(machine).items()]

    def linker_script(self, machine: Machine) -> str:
        patterns = defaultdict(list)
        for section in self.sections:
            kind = "zeroed" if section.kind == "zeroed" else "loaded"
            patterns[self.home(section), kind].append(f"*model.o({section.name})")
        return _render(self.memories(machine), machine, patterns)


def lay_out(
    model_object: Path,
    heat: Mapping[str, float],
    board: Board,
    options: Options,
    mode: str = "board",
) -> Layout:
    """``heat`` is by C symbol. Raises ``placement.DoesNotFit``."""
    known = {**_HARNESS_ONLY, **heat}

    def heat_of(section: Section) -> float:
        # gcc names a section .text.NAME, and adds suffixes such as .constprop.0 to clones.
        parts = section.name.split(".")[2:]
        return next((known[part] for part in parts if part in known), _UNKNOWN_HEAT)

    sections = tuple(sorted(_read_sections(model_object), key=lambda section: -heat_of(section)))
    workspace_bytes = _variable_bytes(sections)
    constants, code = (
        [Piece(s.name, _padded(s), heat_of(s)) for s in sections if s.kind == kind]
        for kind in ("constant", "code")
    )
    if mode == "tcm":
        placement = _uniform(constants, code, workspace_bytes, ("dtcm", "itcm", "dtcm"))
    elif mode == "flash":
        check_flash(constants, code, board)
        placement = _uniform(constants, code, workspace_bytes, ("flash", "flash", "axi"))
    else:
        row_bytes = sum(section.size for section in sections if section.name in _BUFFERS)
        placement = place(
            constants, code, board, options, workspace_bytes=workspace_bytes, row_bytes=row_bytes
        )
    return Layout(board, mode, sections, placement)


def macro_linker_script(board: Board) -> str:
    """The script of a build without Python, where the export's section macros do the placing."""
    patterns = defaultdict(list)
    patterns["itcm", "loaded"] = ["*(.tinysec_itcm)", "*(.text.tinysec_infer* .text.arm_*)"]
    for memory in ("dtcm", "axi"):
        patterns[memory, "loaded"] = [f"*(.tinysec_{memory})"]
        patterns[memory, "zeroed"] = [f"INCLUDE {memory}_variables.ld"]
    return _render(board.memories, "board", patterns)


def _uniform(
    constants: list[Piece], code: list[Piece], workspace_bytes: int, homes: tuple[str, str, str]
) -> Placement:
    """All constants, all code and all variables in one memory each, whatever its size."""
    constant_home, code_home, variable_home = homes
    return Placement.of(
        [(piece, constant_home) for piece in constants],
        [(piece, code_home) for piece in code],
        (workspace_bytes, variable_home),
        variable_home,
    )


def _render(
    memories: Mapping[str, Memory],
    machine: Machine,
    patterns: Mapping[tuple[str, str], list[str]],
) -> str:
    return assets.render(
        "image/link.ld.j2",
        memories=memories,
        on_board=machine == "board",
        patterns=patterns,
        reserved=RESERVED,
        stack_bytes=STACK_BYTES,
        vector_bytes=_VECTOR_BYTES,
    )


def _padded(section: Section) -> int:
    """The size with the most padding that alignments above placement's own 8 bytes can cost."""
    return section.size + max(section.alignment - 8, 0)


def _variable_bytes(sections: tuple[Section, ...]) -> int:
    variables = (s for s in sections if s.kind in ("variable", "zeroed"))
    return sum(_padded(section) for section in variables if section.name not in _BUFFERS)


def _read_sections(model_object: Path) -> list[Section]:
    merged: dict[str, Section] = {}
    with model_object.open("rb") as file:
        for entry in ELFFile(file).iter_sections():
            flags, name = entry["sh_flags"], entry.name
            if not flags & SH_FLAGS.SHF_ALLOC or not entry["sh_size"] or name.startswith(".ARM."):
                continue
            kind: Kind = "code" if flags & SH_FLAGS.SHF_EXECINSTR else "constant"
            if flags & SH_FLAGS.SHF_WRITE:
                kind = "zeroed" if entry["sh_type"] == "SHT_NOBITS" else "variable"
            earlier = _padded(merged[name]) + 8 if name in merged else 0
            merged[name] = Section(name, kind, earlier + entry["sh_size"], entry["sh_addralign"])
    return list(merged.values())
