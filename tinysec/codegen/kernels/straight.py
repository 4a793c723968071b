"""Straight-line code that reads float features, and its constants in the order of their use."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from tinysec.codegen.kernels.schedule import Block, Search, Unit, Value
from tinysec.ir import Array

FLOAT_REGISTERS = tuple(f"s{i}" for i in range(16))  # those that a function need not save
_VLDR_REACH, _LDR_REACH = 1020, 4095
_SEARCH, _WIDEST, _WINDOW = 400, 16, 20  # short code gets a wider search, since each cycle shows


@dataclass
class Pointer:
    register: str
    at: int = 0  # the byte that it has moved to


class Writer:
    """Each float register holds a value that is used once, and is then free again."""

    def __init__(self, registers: list[str], features: str, table: str) -> None:
        self._registers = registers
        self.block = Block(registers)
        self.features, self.table = Pointer(features), Pointer(table)
        # The compiler has only just loaded the table's address, from a bank that is not known.
        self.block.add("load", "; ", (table,), "")
        self.words: list[int] = []
        self.floats = deque(FLOAT_REGISTERS)

    @property
    def constants(self) -> Array:
        return np.array(self.words, np.int64).astype(np.uint32)

    def lines(self) -> list[str]:
        """Of what has been added since the last call."""
        block, self.block = self.block, Block(self._registers)
        width = min(_SEARCH // (len(block) + 1) + 1, _WIDEST)
        return list(filter(None, block.assembly(Search(width, _WINDOW, keeps_order=True))))

    def move(self, pointer: Pointer, to: int) -> None:
        if to != pointer.at:
            self.block.advance(pointer.register, to - pointer.at)
            pointer.at = to

    def _offset(self, pointer: Pointer, byte: int, reach: int) -> int:
        if byte - pointer.at > reach:
            self.move(pointer, byte // 8 * 8)
        return byte - pointer.at

    def _store(self, word: int, reach: int) -> int:
        self.words.append(word)
        return self._offset(self.table, 4 * len(self.words) - 4, reach)

    def word(self, value: int) -> int:
        return self.block.load(self.table.register, self._store(value, _LDR_REACH))

    def number(self, value: float) -> str:
        bits = int(np.float32(value).view(np.uint32))
        return self.load_float(self.table.register, self._store(bits, _VLDR_REACH))

    def feature(self, column: int) -> str:
        offset = self._offset(self.features, 4 * column, _VLDR_REACH)
        return self.load_float(self.features.register, offset)

    def load_float(self, base: Value, offset: int) -> str:
        result, text = self.floats.popleft(), f"vldr {{0}}, [{{1}}, #{offset}]"
        self.block.add("load", text, (result,), "a", base, address=(base, offset))
        return result

    def calculate(self, operation: str, left: str, right: str, keep: bool = False) -> str:
        """The result replaces ``left``. ``right`` is used up, unless it is kept."""
        self.block.add("float", f"{operation}.f32 {{0}}, {{1}}, {{2}}", (left,), "ff", left, right)
        if not keep:
            self.floats.append(right)
        return left

    def bits(self, number: str) -> int:
        self.floats.append(number)
        return self.block.compute("alu", "vmov {0}, {1}", "m", number)

    def update(self, unit: Unit, text: str, uses: str, value: Value, *others: Value) -> None:
        """An instruction that changes ``value``, which is {0}. The others are {2} and on."""
        self.block.add(unit, text, (value,), uses, value, *others)
