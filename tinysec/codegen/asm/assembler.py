"""Collect a routine's lines, and give its virtual registers real ones."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from tinysec.codegen.asm.instructions import FLOAT_PREFIX, VALUE, Instruction, parse
from tinysec.codegen.asm.schedule import Scheduler
from tinysec.targets.cores import Core

FLOAT_REGISTERS = tuple(f"s{i}" for i in range(16))  # those that a function need not save
_CALLEE_SAVED = (*(f"r{i}" for i in range(4, 12)), "lr")
# For a function whose first three arguments stay in place. The cheapest to use come first.
CORE_REGISTERS = ("r3", "r12", "lr", *_CALLEE_SAVED[:-1])


class Assembler:
    """A linear-scan allocator: a value takes the first of ``registers`` that is free.

    ``given`` are the values that arrive in registers. One that arrives outside ``registers`` stays
    there throughout. With ``aligned``, every base address is a multiple of 8.
    """

    def __init__(
        self, core: Core, registers: Sequence[str], /, *, aligned: bool = False, **given: str
    ) -> None:
        self.core, self.registers, self.aligned = core, registers, aligned
        self.lines: list[str] = []
        self.out_of_line: list[str] = []
        self.homes = {f"${name}": register for name, register in given.items()}
        self._pinned = [name for name, home in self.homes.items() if home not in registers]
        self.touched: set[str] = set()

    def function(self, spills_arguments: bool = False) -> list[str]:
        """The lines as a function. It saves what it must, and may put r0 to r3 at ``sp``."""
        saved = [register for register in _CALLEE_SAVED[:-1] if register in self.touched]
        push, pop = (", ".join([*saved, last]) for last in ("lr", "pc"))
        if spills_arguments:
            return [f"push {{r0-r3, {push}}}", *self.lines, "add sp, #16", f"pop {{{pop}}}"]
        return [f"push {{{push}}}", *self.lines, f"pop {{{pop}}}"]

    def resolve(self, text: str) -> str:
        return VALUE.sub(lambda match: self.homes[match[0]], text)

    def add(self, *lines: str) -> None:
        """Lines in their final order. A new value keeps its register as if it were reserved."""
        self.reserve(*VALUE.findall(" ".join(lines)))
        self.lines += map(self.resolve, lines)

    def add_aside(self, *lines: str) -> None:
        self.out_of_line += map(self.resolve, lines)

    def reserve(self, *names: str) -> None:
        """Give those values registers now, until a scheduled block lets them die."""
        for name in names:
            if name not in self.homes:
                file = FLOAT_REGISTERS if name.startswith(FLOAT_PREFIX) else self.registers
                self.homes[name] = self._free(file)[0]
                self.touched.add(self.homes[name])

    def release(self, name: str) -> None:
        del self.homes[name]

    def schedule(self, lines: Iterable[str], keep: Collection[str] = ()) -> None:
        """Add a basic block in its best order. Only the values in ``keep`` outlive it."""
        block, keep = list(parse(lines)), [*keep, *self._pinned]
        uses = Counter([*keep, *(name for it in block for name in it.values)])
        is_live_in = {name: name in dict(it.reads) for it in block[::-1] for name in it.values}
        self.homes = {
            name: home
            for name, home in self.homes.items()
            if name in self._pinned or (uses[name] and is_live_in.get(name, True))
        }
        free = len(self._free(self.registers)), len(self._free(FLOAT_REGISTERS))
        for it in Scheduler(block, self.core, free, self.homes, keep, self.aligned).order():
            self._allocate(it, uses)

    def _free(self, file: Sequence[str]) -> list[str]:
        taken = set(self.homes.values())
        return [register for register in file if register not in taken]

    def _allocate(self, it: Instruction, uses: Counter[str]) -> None:
        values = it.values
        uses.subtract(values)
        self.reserve(*(name for name in values if name not in it.writes))
        dying = {n: self.homes.pop(n) for n in values if not uses[n] and n not in it.writes}
        self.reserve(*(name for name in values if name in it.writes))
        self.homes |= dying
        self.lines.append(self.resolve(it.text))
        self.homes = {name: home for name, home in self.homes.items() if uses[name]}
