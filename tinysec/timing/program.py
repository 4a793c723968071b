"""The instructions that a run has met, decoded into the table that the model reads."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinysec.run.elf import Elf
from tinysec.run.trace import Chunk
from tinysec.support.errors import TinysecError
from tinysec.timing import steps
from tinysec.timing.decode import DecodedInstruction, decode
from tinysec.timing.isa import INSTRUCTION, MOST_OPERANDS
from tinysec.timing.jit import grown, records

_VECTORS = 16 + 240
_FIRST_WIDE = b"\xe8"  # the second byte of a 32-bit instruction is at least this


class InstructionTable:
    def __init__(self, elf: Elf, roots: Sequence[str], scopes: Mapping[int, int]):
        self.elf = elf
        self._count = 0
        self._alike: dict[bytes, int] = {}  # a row with the same code, to save decoding it again
        self.table = records(INSTRUCTION, 0)
        self._index = steps.new_index()
        self._roots = _entries(elf, roots)
        self._scopes = scopes
        self._handlers = set(handlers(elf))

    def rows(self, events: Chunk) -> Any:
        """The table's row for each event that is an instruction."""
        rows, fresh = np.empty(len(events), np.int32), np.empty(len(events), np.uint32)
        known = self._count
        found = steps.number_rows(events, self._index, known, rows, fresh)
        if known + found > steps.MOST_INSTRUCTIONS:
            raise TinysecError("The program ran through more code than a Cortex-M7 holds.")
        if found:
            self._add(fresh[:found].tolist())
        return rows

    def _add(self, addresses: list[int]) -> None:
        first, self._count = self._count, self._count + len(addresses)
        self.table = grown(self.table, self._count)
        decoded, models = {}, []
        for row, address in enumerate(addresses, first):
            code = self.elf.read(address, 4)
            code = code[:2] if code[1:2] < _FIRST_WIDE else code
            code += bytes([address & 2])  # because a PC-relative address is rounded down
            models.append(self._alike.setdefault(code, row))
            if models[-1] == row:
                decoded[row] = _row(decode(self.elf, address))
        if decoded:
            self.table[list(decoded)] = list(decoded.values())
        new = self.table[models]
        moved = np.array(addresses) - new.address
        new.address = addresses
        new.target += np.where(new.target, moved, 0).astype(np.uint32)
        new.offset += np.where(new.is_relative, moved, 0)
        literals = new.offset[new.has_literal].tolist()
        new.literal[new.has_literal] = [self.elf.word(address) for address in literals]
        new.root = [self._roots.get(address, 0) for address in addresses]
        new.scope = [self._scopes.get(address, 0) for address in addresses]
        new.is_handler = [address in self._handlers for address in addresses]
        self.table[first : self._count] = new


def _row(it: DecodedInstruction) -> tuple[Any, ...]:
    values: dict[str, Any] = vars(it) | {"n_reads": len(it.reads), "n_writes": len(it.writes)}
    for name in ("reads", "uses", "writes"):
        values[name] = np.frombuffer(bytes(values[name]).ljust(MOST_OPERANDS, b"\0"), np.uint8)
    return tuple(values.get(name, 0) for name in INSTRUCTION.names or ())


def _entries(elf: Elf, names: Sequence[str]) -> dict[int, int]:
    """The number of the function at each address, from 1. Clones (f.constprop.0) count as f."""
    numbers = {name: number for number, name in enumerate(names, 1)}
    found = ((s, numbers.get(s.name) or numbers.get(s.name.partition(".")[0])) for s in elf.symbols)
    return {symbol.address & ~1: number for symbol, number in found if number}


def handlers(elf: Elf) -> list[int]:
    """The exception handlers, from NMI on, in the vector table, which comes first in the image."""
    stored = [section for section in elf.sections if section.data]
    table = min(stored, key=lambda section: section.load_address).data if stored else b""
    found = []
    for vector in np.frombuffer(table, "<u4", min(len(table) // 4, _VECTORS))[2:].tolist():
        if vector and not (vector & 1 and elf.function_at(vector).address == vector - 1):
            break
        found.append(vector & ~1)
    return found
