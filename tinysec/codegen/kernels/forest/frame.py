"""The tuned walk's stack."""

from dataclasses import dataclass

from tinysec.codegen.asm import Assembler
from tinysec.targets.cores import Core

_SLOTS = 13
# Those that an asm statement may clobber without saving come first.
_REGISTERS = ("r2", "r3", "r12", "r4", "r5", "r6", "r7", "r8", "r10", "r11", "lr", "r0", "r9")


def walk_assembler(core: Core, **given: str) -> Assembler:
    """``$x``, the row, stays in r1 throughout."""
    return Assembler(core, _REGISTERS, aligned=False, x="r1", **given)


def move_next(asm: Assembler) -> None:
    """A loop starts with nothing but the row, and ``$next`` as its ``$block``."""
    if asm.homes["$next"] != "r2":
        asm.add("mov r2, $next")
    asm.homes = {"$x": "r1", "$block": "r2"}


@dataclass(frozen=True)
class Frame:
    """The tallies, then these slots, then the queue of mixed leaves, then the relay's line."""

    tally_words: int = 0
    queue_words: int = 0
    line_words: int = 0

    def _slot(self, number: int) -> str:
        return f"[sp, #{4 * (self.tally_words + number)}]"

    best = property(lambda self: self._slot(0))
    second = property(lambda self: self._slot(1))
    votes = property(lambda self: self._slot(2))
    group = property(lambda self: self._slot(3))
    stop = property(lambda self: self._slot(4))
    end = property(lambda self: self._slot(5))
    queue_added = property(lambda self: self._slot(6))
    queue_end = property(lambda self: self._slot(7))
    line_end = property(lambda self: self._slot(8))

    def side(self, lane: int) -> str:
        return self._slot(9 + lane)

    @property
    def queue_start(self) -> int:
        return 4 * (self.tally_words + _SLOTS)

    @property
    def line_start(self) -> int:
        return self.queue_start + 4 * self.queue_words

    def around(self, asm: Assembler) -> list[str]:
        """The walk saves its own registers, so that none needs to be free of the compiler.
        It jumps to label 8 with an answer in r2, or to label 9 without one."""
        saved = [register for register in _REGISTERS[3:] if register in asm.touched]
        saved.sort(key=lambda register: 14 if register == "lr" else int(register[1:]))
        enter, leave = (
            [f"{verb} {{{', '.join(saved)}}}"] * bool(saved) for verb in ("push", "pop")
        )
        if any("[sp" in line for line in asm.lines):
            size = self.line_start + 4 * self.line_words
            size += (size + 4 * len(saved)) % 8
            enter, leave = [*enter, f"subw sp, sp, #{size}"], [f"addw sp, sp, #{size}", *leave]
        aside = list(asm.out_of_line)
        if any(line.endswith(" 9f") for line in [*asm.lines, *aside]):
            aside += ["9:", "mov r2, #-1"]
        return [*enter, *asm.lines, *["b 8f"] * bool(aside), *aside, "8:", *leave]
