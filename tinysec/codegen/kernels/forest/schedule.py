"""Order instructions for the Cortex-M7's two issue slots, and give them registers.

The order in which they are given must itself fit the registers; a bundle is moved earlier only
while the rest still does.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from tinysec.codegen.kernels.forest.instructions import (
    VALUE,
    Instruction,
    can_pair,
    distance,
    may_share_a_bank,
    parse,
)

# Those that an asm statement may clobber without saving come first.
REGISTERS = ("r2", "r3", "r12", "r4", "r5", "r6", "r7", "r8", "r10", "r11", "lr", "r0", "r9")
_WINDOW, _PACE, _CANDIDATES = 12, 0.1, 4
# In cycles of urgency: what it costs to leave a slot empty, or to risk a bank conflict.
_EMPTY, _CONFLICT = 8, 6
_MOST_LOADS = 0.53  # of the instructions, for each to find another kind to pair with
_NOP = parse("nop")[0]


@dataclass(eq=False)
class _Bundle:
    parts: list[Instruction]
    whole_cycle: bool
    # A part of an earlier bundle, a part of this one, and the cycles between them.
    waits: list[tuple[_Bundle, int, int, int]] = field(default_factory=list)
    due: float = 0
    slot: int | None = None  # of its first part; a cycle has two

    def is_ready(self, slot: int) -> bool:
        return all(
            on.slot is not None and (on.slot + part) // 2 + cycles <= (slot + own) // 2
            for on, part, own, cycles in self.waits
        )

    def could_start(self, slot: int) -> bool:
        """Additions may give their results a cycle sooner than the order assumes."""
        return all(
            on.slot is not None
            and (on.slot + part) // 2 + cycles - (on.parts[part].unit == "alu") <= slot // 2
            for on, part, own, cycles in self.waits
            if own == 0
        )


def _link(block: list[_Bundle]) -> None:
    """A bundle is due by its place, or earlier if one that waits for it is."""
    writer: dict[str, tuple[_Bundle, int]] = {}
    readers: dict[str, list[tuple[_Bundle, int]]] = {}
    for place, bundle in enumerate(block):
        bundle.due = place * _PACE
        for own, part in enumerate(bundle.parts):
            for name, use in part.reads.items():
                if name in writer:
                    source, at = writer[name]
                    cycles = distance(source.parts[at].writes[name], use)
                    bundle.waits.append((source, at, own, cycles))
            for name in part.writes:
                earlier = readers.pop(name, []) + ([writer[name]] if name in writer else [])
                bundle.waits += [(*other, own, 0) for other in earlier]
                writer[name] = bundle, own
            for name in part.reads.keys() - part.writes.keys():
                readers.setdefault(name, []).append((bundle, own))
        bundle.waits = [wait for wait in bundle.waits if wait[0] is not bundle]
    for later in reversed(block):
        for source, _, _, cycles in later.waits:
            source.due = min(source.due, later.due - cycles)


class Assembler:
    """Collects the lines of one ``asm`` statement. ``$x``, the row, stays in r1 throughout."""

    def __init__(self, has_slack: bool = False, **given: str) -> None:
        """With ``has_slack``, operands are awaited so often that exact pairs matter less."""
        self.has_slack = has_slack
        self.lines: list[str] = []
        self.out_of_line: list[str] = []
        self.homes = {"$x": "r1"} | {f"${name}": register for name, register in given.items()}
        self.touched: set[str] = set()

    def resolve(self, text: str) -> str:
        return VALUE.sub(lambda match: self.homes[match[0]], text)

    def add(self, *lines: str) -> None:
        """Lines as they stand, whose values already have registers."""
        self.lines += map(self.resolve, lines)

    def add_aside(self, *lines: str) -> None:
        self.out_of_line += map(self.resolve, lines)

    def move_next(self) -> None:
        """A loop starts with nothing but the row, and ``$next`` as its ``$block``."""
        self.lines += [f"mov r2, {self.homes['$next']}"] * (self.homes["$next"] != "r2")
        self.homes = {"$x": "r1", "$block": "r2"}

    def reserve(self, *names: str) -> None:
        for name in names:
            if name not in self.homes:
                self.homes[name] = next(r for r in REGISTERS if r not in self.homes.values())
                self.touched.add(self.homes[name])

    def schedule(self, bundles: Iterable[str], keep: Collection[str] = ()) -> None:
        """Add a block with no label in it. Only the values in ``keep`` outlive it."""
        pending = [_Bundle(parse(text), " || " in text) for text in bundles]
        _link(pending)
        parts = [part for bundle in pending for part in bundle.parts]
        uses = Counter([*keep, "$x", *(name for part in parts for name in part.values)])
        is_read_first = {name: name in part.reads for part in parts[::-1] for name in part.values}
        self.homes = {n: r for n, r in self.homes.items() if uses[n] and is_read_first.get(n, True)}
        singles = [part.unit for it in pending if not it.whole_cycle for part in it.parts]
        takes_chances = self.has_slack or singles.count("load") > _MOST_LOADS * len(singles)
        for part in _Order(pending, set(self.homes), uses.copy(), takes_chances).parts():
            self._issue(part, uses)

    def _issue(self, part: Instruction, uses: Counter[str]) -> None:
        uses.subtract(part.values)
        dying = {n: self.homes.pop(n) for n in part.values if n in self.homes and not uses[n]}
        self.reserve(*(name for name in part.values if name not in dying))
        homes = self.homes | dying
        self.lines.append(VALUE.sub(lambda match: homes[match[0]], part.text))
        self.homes = {name: register for name, register in self.homes.items() if uses[name]}


@dataclass
class _Order:
    """Gives each cycle the most urgent pair that is ready."""

    pending: list[_Bundle]
    live: set[str]
    uses: Counter[str]
    takes_chances: bool  # on two loads in a cycle; a conflict shifts all the pairs after it

    def parts(self) -> Iterator[Instruction]:
        """The core pairs whatever comes next. A NOP keeps it to the pairs that were planned."""
        slot, older, unpaired = 0, _NOP, None
        while self.pending:
            if slot % 2:
                bundle = self._partner(older, slot)[1]
            else:
                bundle = min(self._pairs(slot), key=lambda pair: pair[0], default=(0, None))[1]
            if bundle is None:
                unpaired = slot if slot % 2 else unpaired
                slot += 2 - slot % 2
                continue
            if unpaired and can_pair(older, bundle.parts[0]) and bundle.could_start(unpaired):
                yield _NOP
            self._take(bundle, slot)
            yield from bundle.parts
            slot, older, unpaired = slot + len(bundle.parts), bundle.parts[-1], None
            slot += slot % 2 * (older.unit == "multiple")

    def _ready(self, slot: int) -> list[_Bundle]:
        ready = (bundle for bundle in self.pending[:_WINDOW] if bundle.is_ready(slot))
        return sorted(ready, key=lambda bundle: bundle.due)

    def _pairs(self, slot: int) -> Iterator[tuple[float, _Bundle | None]]:
        """The bundles that could start a cycle, each with the cost of the best such cycle."""
        found = 0
        for bundle in self._ready(slot):
            if found == _CANDIDATES:
                return
            if not self._fits(bundle):
                continue
            found += 1
            if len(bundle.parts) % 2 == 0 or bundle.parts[0].unit == "multiple":
                yield 2 * bundle.due, bundle
                continue
            trial = _Order(
                self.pending[: _WINDOW + 1], set(self.live), self._uses_nearby(), self.takes_chances
            )
            trial._take(bundle, slot)
            cost, partner = trial._partner(bundle.parts[-1], slot + len(bundle.parts))
            bundle.slot = None
            yield bundle.due + (cost if partner else bundle.due + _EMPTY), bundle

    def _uses_nearby(self) -> Counter[str]:
        nearby = self.pending[: _WINDOW + 1]
        return Counter({n: self.uses[n] for it in nearby for part in it.parts for n in part.values})

    def _partner(self, older: Instruction, slot: int) -> tuple[float, _Bundle | None]:
        def cost(bundle: _Bundle) -> float:
            return bundle.due + _CONFLICT * may_share_a_bank(older, bundle.parts[0])

        ready = (
            bundle
            for bundle in self._ready(slot)
            if can_pair(older, bundle.parts[0]) and not bundle.whole_cycle
            if self.takes_chances or not may_share_a_bank(older, bundle.parts[0])
        )
        best = next((bundle for bundle in sorted(ready, key=cost) if self._fits(bundle)), None)
        return (cost(best) if best else 0), best

    def _take(self, bundle: _Bundle, slot: int) -> None:
        bundle.slot = slot
        self.pending.remove(bundle)
        for name in (name for part in bundle.parts for name in part.values):
            self.uses[name] -= 1
            (self.live.add if self.uses[name] else self.live.discard)(name)

    def _fits(self, early: _Bundle) -> bool:
        """Whether the bundles that ``early`` overtakes still find registers."""
        if early is self.pending[0] or all(self.live.issuperset(p.values) for p in early.parts):
            return True
        live, left = set(self.live), dict[str, int]()
        for bundle in [early, *self.pending[: self.pending.index(early)]]:
            for part in bundle.parts:
                most = len(live.union(part.values))
                for name in part.values:
                    left[name] = left.get(name, self.uses[name]) - 1
                    most -= not left[name] and name in live  # the result may take its register
                    (live.add if left[name] else live.discard)(name)
                if most > len(REGISTERS) + 1:
                    return False
        return True
