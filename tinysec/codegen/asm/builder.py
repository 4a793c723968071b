"""Write a basic block as expressions, each of which gets a new virtual register."""

from collections.abc import Iterator
from itertools import count

from tinysec.codegen.asm.instructions import FLOAT_PREFIX
from tinysec.codegen.asm.thumb import offset


class Builder:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers: Iterator[int] = count()

    def emit(self, mnemonic: str, *operands: str) -> None:
        self.lines.append(f"{mnemonic} {', '.join(operands)}")

    def value(self, prefix: str = "$v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def compute(self, mnemonic: str, *operands: str) -> str:
        is_float = mnemonic.startswith("v") and mnemonic != "vmov"
        result = self.value(FLOAT_PREFIX) if is_float else self.value()
        self.emit(mnemonic, result, *operands)
        return result

    def load(self, base: str, distance: int, mnemonic: str = "ldr.w") -> str:
        return self.compute(mnemonic, f"[{base}, #{distance}]")

    def store(self, value: str, base: str, distance: int, mnemonic: str = "str.w") -> None:
        self.emit(mnemonic, value, f"[{base}, #{distance}]")

    def advance(self, pointer: str, distance: int) -> None:
        self.lines += offset(pointer, pointer, distance)

    def take(self) -> list[str]:
        """The lines so far. Later ones start a new block."""
        lines, self.lines = self.lines, []
        return lines
