"""Order straight-line Thumb-2 so that both issue slots stay full, and give it registers.

The rules here only rank orders; reported cycles come from the timing model.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

from tinysec.codegen.kernels.assembly import add_constant

Value = int | str  # a virtual register, or the name of a real one
Unit = Literal[
    "alu", "shift", "alu_shift", "field", "saturate", "multiply", "load", "store", "float", "select"
]

# How an operand is used: i (index), a (address or shifter), l (late ALU), m (multiplier),
# c (accumulator), s (stored), f (by the FPU). Each entry is the least cycles after the unit that
# produced it. A select is an IT block, whose instructions are separated by semicolons.
_USES = "ialmcsf"
_LATENCY = {
    "load": (3, 2, 1, 2, 1, 0, 1),
    "multiply": (4, 3, 2, 2, 1, 1, 1),
    "saturate": (3, 3, 2, 2, 1, 1, 1),
    "float": (3, 3, 3, 3, 3, 1, 3),
    "select": (3, 3, 2, 2, 1, 1, 2),
}
_ALU_LATENCY = (2, 2, 1, 1, 0, 0, 1)
_STORE_TO_LOAD = 4
_PORT = ("multiply", "store")  # one of these a cycle
_SCARCE = (*_PORT, "float")
_OLDER_ONLY = ("field", "saturate")
_UNPAIRED = {
    *((older, younger) for older in _PORT for younger in _PORT),
    *((older, "alu_shift") for older in ("shift", "alu_shift", *_OLDER_ONLY)),
    ("float", "float"),
}
_PORT_WEIGHT = 0.6
_DISORDER_WEIGHT = 0.003
_TIE_WEIGHT = 1e-7


class Search(NamedTuple):
    width: int = 24  # of the beam
    window: int = 48  # how far ahead an instruction may come from
    keeps_order: bool = False  # of orders that cost the same, take the nearest to the given one


_THOROUGH = Search()


@dataclass(frozen=True)
class _Instruction:
    unit: Unit
    text: str  # {0}, {1}, ... stand for what it writes, and then what it reads
    writes: tuple[Value, ...]
    reads: tuple[Value, ...]
    uses: str
    bank: int | None
    waits: dict[int, int]  # cycles after each earlier instruction that it must follow


class _Order(NamedTuple):
    cost: float
    done: int  # a bit for each instruction
    slot: int  # the next free one, two to a cycle
    live: int
    cycles: dict[int, int]  # of each instruction, in the order of issue


class Block:
    """Instructions, added in an order that fits ``registers``."""

    def __init__(self, registers: Sequence[str]) -> None:
        self._registers = list(registers)
        self._code: list[_Instruction] = []
        self._fresh = count()
        self._writer: dict[object, int] = {}
        self._readers: dict[object, list[int]] = defaultdict(list)
        self._users: dict[int, int] = defaultdict(int)  # the instructions of a virtual register

    def value(self) -> int:
        return next(self._fresh)

    def compute(self, unit: Unit, text: str, uses: str = "", *reads: Value) -> int:
        result = self.value()
        self.add(unit, text, (result,), uses, *reads)
        return result

    def load(self, base: Value, offset: int) -> int:
        result = self.value()
        text = f"ldr.w {{0}}, [{{1}}, #{offset}]"
        self.add("load", text, (result,), "a", base, address=(base, offset))
        return result

    def store(self, value: Value, base: Value, offset: int, kind: str = "str") -> None:
        text = f"{kind}.w {{0}}, [{{1}}, #{offset}]"
        self.add("store", text, (), "sa", value, base, address=(base, offset))

    def advance(self, pointer: str, size: int) -> None:
        for text in add_constant("{0}", "{1}", size):
            self.add("alu", text, (pointer,), "l", pointer)

    def add(
        self,
        unit: Unit,
        text: str,
        writes: tuple[Value, ...],
        uses: str,
        *reads: Value,
        address: tuple[Value, int] | None = None,
    ) -> None:
        """Accesses alias only if their ``address`` is equal, and bases are 8-byte aligned."""
        index = len(self._code)
        changed: list[object] = [*writes, *([address] if unit == "store" else [])]
        waits = {i: 0 for item in changed for i in self._readers.pop(item, [])}
        waits |= {self._writer[item]: 0 for item in changed if item in self._writer}
        for value, use in zip(reads, uses, strict=True):
            if (source := self._writer.get(value)) is not None:
                latency = _LATENCY.get(self._code[source].unit, _ALU_LATENCY)[_USES.index(use)]
                waits[source] = max(waits.get(source, 0), latency)
        if unit == "load" and address in self._writer:
            waits[self._writer[address]] = _STORE_TO_LOAD
        for item in (*reads, address):
            self._readers[item].append(index)
        self._writer |= dict.fromkeys(changed, index)
        for value in (*writes, *reads):
            if isinstance(value, int):
                self._users[value] |= 1 << index
        bank = address[1] // 4 % 2 if address and unit == "load" else None
        self._code.append(_Instruction(unit, text, writes, reads, uses, bank, waits))

    def __len__(self) -> int:
        return len(self._code)

    def assembly(self, search: Search = _THOROUGH) -> list[str]:
        """A beam search over orders, each of which can be finished without spilling."""
        self._needs = [sum(1 << i for i in it.waits) for it in self._code]
        self._touched = [
            [self._users[value] for value in {*it.writes, *it.reads} if isinstance(value, int)]
            for it in self._code
        ]
        beam = [_Order(0, 0, 0, 0, {})]
        for _ in self._code:
            moves = sorted(
                (*move, k) for k, order in enumerate(beam) for move in self._moves(order, search)
            )
            kept: dict[tuple[int, int], _Order] = {}
            for cost, slot, i, k in moves:
                order, done = beam[k], beam[k].done | 1 << i
                if (done, slot) not in kept and self._fits(order, i):
                    live = order.live + self._growth(order.done, i)
                    end = slot + 1 + self._code[i].text.count(";")
                    cycles = order.cycles | {i: (end - 1) // 2}
                    kept[done, slot] = _Order(cost, done, end, live, cycles)
                    if len(kept) == search.width:
                        break
            beam = list(kept.values())
        return list(self._allocate(beam[0]))

    def _moves(self, order: _Order, search: Search) -> Iterator[tuple[float, int, int]]:
        """For each instruction that may come next: the cost so far, its slot, its index."""
        first = _first_missing(order.done)
        older = self._code[next(reversed(order.cycles), 0)]
        for i in range(first, min(first + search.window, len(self._code))):
            if order.done >> i & 1 or self._needs[i] & ~order.done:
                continue
            it, slot = self._code[i], order.slot
            if slot % 2 and not _pair(older, it):
                slot += 1
            for source, latency in it.waits.items():
                slot = max(slot, 2 * (order.cycles[source] + latency))
            cost = slot - order.slot + _DISORDER_WEIGHT * i - _PORT_WEIGHT * (it.unit in _SCARCE)
            cost -= _TIE_WEIGHT * search.keeps_order * i * slot
            yield order.cost + cost, slot, i

    def _growth(self, done: int, i: int) -> int:
        """How many more registers are live after instruction ``i``."""
        growth = 0
        for users in self._touched[i]:
            growth += (not users & done) - (users & ~done == 1 << i)
        return growth

    def _fits(self, order: _Order, chosen: int) -> bool:
        """Whether the instructions that ``chosen`` overtakes still have their registers."""
        done, live = order.done, order.live
        for i in (chosen, *range(_first_missing(done), chosen)):
            if not done >> i & 1:
                live += self._growth(done, i)
                done |= 1 << i
                if live > len(self._registers):
                    return False
        return True

    def _allocate(self, order: _Order) -> Iterator[str]:
        free, done = list(self._registers), 0
        held: dict[Value, str] = {}
        for i in order.cycles:
            it = self._code[i]
            done |= 1 << i
            for value in dict.fromkeys(it.reads):
                if isinstance(value, int) and not self._users[value] & ~done:
                    free.append(held[value])
            for value in it.writes:
                if isinstance(value, int) and value not in held:
                    held[value] = free.pop(0)
            operands = (held.get(value, value) for value in (*it.writes, *it.reads))
            yield from it.text.format(*operands).split("; ")


def _first_missing(done: int) -> int:
    return (~done & (done + 1)).bit_length() - 1


def _pair(older: _Instruction, younger: _Instruction) -> bool:
    same_bank = older.bank is not None and older.bank == younger.bank
    return not (younger.unit in _OLDER_ONLY or same_bank or (older.unit, younger.unit) in _UNPAIRED)
