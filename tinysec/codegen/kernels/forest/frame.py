"""The calling convention of the assembly walk, and its stack frame.

It takes the row in r1, the groups in r2 and the leaf tables in r3. It leaves in r2 the class, or -1
for a row that needs the exact walk: one with a NaN, or one that rounding could decide.
"""

from dataclasses import dataclass

from tinysec.codegen.asm import Assembler
from tinysec.targets.cores import Core

RESULT = "r2"
DONE, GIVE_UP = ".Ldone%=", ".Lgive_up%="  # labels to leave by: with a class in RESULT, or without
_SIDES = ("side0", "side1", "side2", "side3")  # of each lane's last packed node
_SLOTS = ("best", "second", "leaves", "group", "stop", "end", "queue", *_SIDES)
# Those that the asm statement declares as operands come first, since they need no saving.
_REGISTERS = ("r2", "r3", "r12", "r4", "r5", "r6", "r7", "r8", "r10", "r11", "lr", "r0", "r9")


def walk_assembler(core: Core) -> Assembler:
    """``$x``, the row, stays in its register throughout."""
    return Assembler(core, _REGISTERS, aligned=False, x="r1", block="r2", leaves="r3", keys="r12")


@dataclass(frozen=True)
class WalkFrame:
    """From the stack pointer up: the sums, the named slots, and the queue."""

    sum_words: int = 0
    queue_words: int = 0

    def __getitem__(self, slot: str) -> str:
        return f"[sp, #{4 * (self.sum_words + _SLOTS.index(slot))}]"

    @property
    def queue_start(self) -> int:
        return 4 * (self.sum_words + len(_SLOTS))

    def around(self, asm: Assembler) -> list[str]:
        """The whole statement. It saves its own registers, so the compiler need free none."""
        saved = [register for register in _REGISTERS[3:] if register in asm.touched]
        saved.sort(key=lambda register: 14 if register == "lr" else int(register[1:]))
        lines, aside = list(asm.lines), list(asm.out_of_line)
        if any(line.endswith(GIVE_UP) for line in lines + aside):
            aside += [f"{GIVE_UP}:", f"mov {RESULT}, #-1"]
        if aside:
            lines += [f"b {DONE}", *aside]
        lines.append(f"{DONE}:")
        if self.sum_words:
            size = self.queue_start + 4 * self.queue_words
            size += (size + 4 * len(saved)) % 8
            lines = [f"subw sp, sp, #{size}", *lines, f"addw sp, sp, #{size}"]
        if saved:
            lines = [f"push {{{', '.join(saved)}}}", *lines, f"pop {{{', '.join(saved)}}}"]
        return lines
