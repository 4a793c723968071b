"""Straight-line code that reads float features, and its constants in the order of their use."""

from collections import defaultdict

import numpy as np

from tinysec.codegen.asm import Assembler, Builder
from tinysec.codegen.asm.thumb import MOST_FLOAT_OFFSET, MOST_OFFSET
from tinysec.codegen.kernels.assembly import IN_FLASH, LINE_BYTES, prefetching
from tinysec.ir import Array

ROW, TABLE = "$row", "$table"


class Writer(Builder):
    """Addresses are in bytes from where a pointer started. It moves when they are out of reach."""

    def __init__(self, asm: Assembler, prefetch: str = "") -> None:
        super().__init__()
        self.asm, self.prefetch = asm, prefetch
        self.moved: dict[str, int] = defaultdict(int)
        self.words: list[int] = []

    @property
    def constants(self) -> Array:
        return np.array(self.words, np.int64).astype(np.uint32)

    def schedule(self, *keep: str, table_lines: int = 1) -> None:
        """End a basic block. The table is prefetched so many cache lines at a time."""
        asm, start, span = self.asm, len(self.asm.lines), table_lines * LINE_BYTES
        asm.schedule(self.take(), list(filter(None, keep)))
        lines = prefetching(asm.lines[start:], asm.homes[TABLE], span, self.prefetch)
        in_flash = self.prefetch and IN_FLASH
        asm.lines[start:] = prefetching(lines, asm.homes[ROW], LINE_BYTES, in_flash)

    def move(self, pointer: str, to: int) -> None:
        if to != self.moved[pointer]:
            self.advance(pointer, to - self.moved[pointer])
            self.moved[pointer] = to

    def read(self, pointer: str, byte: int, mnemonic: str = "ldr.w") -> str:
        reach = MOST_FLOAT_OFFSET if mnemonic == "vldr" else MOST_OFFSET
        if not -0xFF <= byte - self.moved[pointer] <= reach:
            self.move(pointer, byte // 8 * 8)
        return self.load(pointer, byte - self.moved[pointer], mnemonic)

    def word(self, value: int, mnemonic: str = "ldr.w") -> str:
        self.words.append(value)
        return self.read(TABLE, 4 * len(self.words) - 4, mnemonic)

    def number(self, value: float) -> str:
        return self.word(int(np.float32(value).view(np.uint32)), "vldr")

    def feature(self, column: int) -> str:
        return self.read(ROW, 4 * column, "vldr")
