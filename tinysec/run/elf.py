"""The sections and symbols of a linked Cortex-M program."""

import bisect
import difflib
import io
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from tinysec.support.errors import TinysecError


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    is_function: bool


@dataclass(frozen=True)
class ElfSection:
    """A section that occupies the target's memory. ``data`` is empty where none is stored."""

    name: str
    address: int
    load_address: int
    size: int
    writable: bool
    executable: bool
    data: bytes
    file_offset: int = 0


@dataclass(frozen=True)
class Elf:
    path: Path
    sections: tuple[ElfSection, ...]
    symbols: tuple[Symbol, ...]

    @classmethod
    def load(cls, path: Path) -> Elf:
        try:
            file = ELFFile(io.BytesIO(path.read_bytes()))
            _check_target(file, path)
            return cls(path, _sections(file), _symbols(file))
        except (ELFError, ValueError, OverflowError) as error:
            raise TinysecError(
                f"{path} is not a complete ELF file ({error}). "
                "Give the linker's output, not a .bin or .hex."
            ) from error

    def symbol(self, name: str) -> Symbol:
        if not self.symbols:
            raise TinysecError(
                f"{self.path} is stripped of its symbols, so {name} cannot be found. "
                "Link it without -s, and do not run strip."
            )
        for symbol in self.symbols:
            if symbol.name == name:
                return symbol
        names = sorted({symbol.name for symbol in self.symbols})
        similar = [other for other in names if name in other][:3]  # clones and C++ names
        similar = similar or difflib.get_close_matches(name, names)
        raise TinysecError(
            f"{self.path} has no symbol {name}. "
            + (f"Similar names: {', '.join(similar)}. " if similar else "")
            + "If the compiler inlined or dropped it, mark it __attribute__((noinline, used))."
        )

    def section_at(self, address: int) -> ElfSection | None:
        for section in self.sections:
            if 0 <= address - section.address < len(section.data):
                return section
        return None

    def read(self, address: int, size: int) -> bytes:
        """Up to ``size`` stored bytes; fewer at a section's end, and none outside any."""
        section = self.section_at(address)
        if section is None:
            return b""
        offset = address - section.address
        return section.data[offset : offset + size]

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 4), "little")

    def with_bits_flipped(self, bits: Iterable[tuple[int, int]], path: Path) -> Elf:
        """A copy, written to ``path``. Each bit is an address and a position in that byte."""
        image = bytearray(self.path.read_bytes())
        for address, bit in bits:
            section = self.section_at(address)
            assert section
            image[section.file_offset + address - section.address] ^= 1 << bit
        path.write_bytes(image)
        return Elf.load(path)

    @cached_property
    def _routines(self) -> list[Symbol]:
        """Functions, and the labels outside them, since assembly often declares no types."""
        routines: list[Symbol] = []
        for symbol in sorted(self.symbols, key=lambda s: (s.address, not s.is_function, -s.size)):
            if routines:
                last = routines[-1]
                covered = symbol.address < last.address + last.size and not symbol.is_function
                if covered or symbol.address == last.address:
                    continue
            routines.append(symbol)
        return routines

    def function_at(self, address: int) -> Symbol:
        index = bisect.bisect_right(self._routines, address, key=lambda symbol: symbol.address)
        return self._routines[index - 1] if index else Symbol("(no symbol)", 0, 0, False)

    def describe(self, address: int) -> str:
        if not self.symbols or self.section_at(address) is None:
            return f"0x{address:08x}"
        function = self.function_at(address)
        return f"0x{address:08x} ({function.name}+0x{address - function.address:x})"


def _check_target(file: Any, path: Path) -> None:
    remedy = "Build it with arm-none-eabi-gcc -mcpu=cortex-m7 -mthumb."
    if file["e_machine"] != "EM_ARM" or not file.little_endian:
        raise TinysecError(
            f"{path} is built for {file.get_machine_arch()}, not for a Cortex-M7. {remedy}"
        )
    if file["e_type"] != "ET_EXEC":
        raise TinysecError(f"{path} is an object file or library. Link it into a program first.")
    for section in file.iter_sections("SHT_ARM_ATTRIBUTES"):
        for vendor in section.iter_subsections("aeabi"):
            for scope in vendor.iter_subsubsections():
                for attribute in scope.iter_attributes("TAG_CPU_ARCH_PROFILE"):
                    if attribute.value in b"AR":
                        raise TinysecError(
                            f"{path} is built for a Cortex-{attribute.value:c} core, "
                            f"not for a Cortex-M7. {remedy}"
                        )


def _sections(file: Any) -> tuple[ElfSection, ...]:
    segments = list(file.iter_segments("PT_LOAD"))
    sections = []
    for section in file.iter_sections():
        flags, address = section["sh_flags"], section["sh_addr"]
        if not flags & SH_FLAGS.SHF_ALLOC or not section["sh_size"]:
            continue
        moves = [s["p_paddr"] - s["p_vaddr"] for s in segments if s.section_in_segment(section)]
        sections.append(
            ElfSection(
                section.name,
                address,
                address + (moves[0] if moves else 0),
                section["sh_size"],
                bool(flags & SH_FLAGS.SHF_WRITE),
                bool(flags & SH_FLAGS.SHF_EXECINSTR),
                b"" if section["sh_type"] == "SHT_NOBITS" else section.data(),
                section["sh_offset"],
            )
        )
    return tuple(sections)


def _symbols(file: Any) -> tuple[Symbol, ...]:
    symbols = []
    for table in file.iter_sections("SHT_SYMTAB"):
        for entry in table.iter_symbols():
            kind = entry["st_info"]["type"]
            is_marker = entry.name[:1] in ("", "$") or kind in ("STT_FILE", "STT_SECTION")
            if not is_marker and entry["st_shndx"] != "SHN_UNDEF":
                is_function = kind == "STT_FUNC"
                address = entry["st_value"] & ~int(is_function)  # bit 0 marks Thumb code
                symbols.append(Symbol(entry.name, address, entry["st_size"], is_function))
    return tuple(symbols)
