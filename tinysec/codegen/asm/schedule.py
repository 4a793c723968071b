"""Order a basic block for an in-order core, by a beam search over its issue slots.

The given order must fit the registers, and an instruction moves up only while the rest still do,
so nothing ever spills. Costs here only rank orders: reported cycles come from the timing model.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tinysec.codegen.asm.instructions import FLOAT_PREFIX, Instruction
from tinysec.targets.cores import Core

_NOP = Instruction("nop", "alu")
_EFFORT, _NARROWEST, _WIDEST = 4000, 4, 24  # the beam's width is the effort over the block's length
_WINDOW = 24  # how far an instruction may move up
_HISTORY = 12  # instructions, by which time every result is ready
# Costs, in issue slots.
_DISORDER = 0.01  # for each place by which an instruction's deadline is later
_LATENCY_PLACES = 2  # by which a cycle of latency brings a deadline forward
_SCARCITY = 1.2  # gained by issuing an instruction that pairs with no other in its block
_CONFLICT = 0.6  # two loads in a cycle, from banks unknown: a conflict shifts all later pairs
_PADDING = 0.05
# A shift, or an addition in the first slot, gives an early result if its sources meet this use.
_EARLY_USES = {"shift": "shifter", "adder": "early_adder"}


class _Edge(NamedTuple):
    source: int
    cycles: tuple[int, int]  # after the source, if its result is late and if it is early


@dataclass
class _Node:
    it: Instruction
    needs: int = 0  # a bit for each instruction that must come before
    edges: list[_Edge] = field(default_factory=list)
    early_edges: list[_Edge] = field(default_factory=list)  # to give an early result itself
    cost: float = 0
    # For each value: a bit for each instruction that names it, its register file, and whether
    # a result may take its register if it dies here.
    values: list[tuple[int, int, bool]] = field(default_factory=list)


class _Partial(NamedTuple):
    """The start of an order."""

    cost: float
    done: int  # a bit for each instruction
    slot: int  # the next free one, two to a cycle
    free: tuple[int, ...]  # registers in each file
    recent: dict[int, tuple[int, bool]]  # the latest instructions: cycle, and whether early
    before: _Partial | None = None
    added: tuple[Instruction, ...] = (_NOP,)


class Scheduler:
    """``free`` counts the unused core and FPU registers. Values in ``held`` have one already, and
    those in ``keep`` outlive the block. With ``aligned``, all bases are multiples of 8."""

    def __init__(
        self,
        block: Sequence[Instruction],
        core: Core,
        free: tuple[int, int],
        held: Collection[str],
        keep: Collection[str],
        aligned: bool,
    ) -> None:
        self._core, self._aligned = core, aligned
        self._nodes = [_Node(it) for it in block]
        # Two more bits stand for the code before and after the block.
        entry, exit_ = 1 << len(block), 2 << len(block)
        users = defaultdict(int, dict.fromkeys(held, entry))
        for name in keep:
            users[name] |= exit_
        for i, it in enumerate(block):
            for name in it.values:
                users[name] |= 1 << i
        for node in self._nodes:
            node.values = [
                (users[name], name.startswith(FLOAT_PREFIX), name not in node.it.writes)
                for name in node.it.values
            ]
        self._start = _Partial(0, entry, 0, free, {})
        self._link()
        self._prioritise()

    def order(self) -> list[Instruction]:
        width = min(max(_EFFORT // (len(self._nodes) + 1), _NARROWEST), _WIDEST)
        beam = [self._start]
        for _ in self._nodes:
            moves = sorted((*move, k) for k, old in enumerate(beam) for move in self._moves(old))
            kept: dict[tuple[int, int], _Partial] = {}
            for cost, slot, i, padded, k in moves:
                key = beam[k].done | 1 << i, slot
                if key not in kept and self._fits(beam[k], i):
                    kept[key] = self._extend(beam[k], cost, slot, i, padded)
                    if len(kept) == width:
                        break
            beam = list(kept.values())
        best, backwards = beam[0], list[Instruction]()
        while best.before:
            backwards += reversed(best.added)
            best = best.before
        return backwards[::-1]

    def _link(self) -> None:
        writer: dict[str, int] = {}
        readers: dict[str, list[int]] = defaultdict(list)
        head = 0  # of the IT block
        for i, node in enumerate(self._nodes):
            before = {j for name in node.it.writes for j in readers.pop(name, ())}
            before |= {writer[name] for name in node.it.writes if name in writer}
            for name, use in node.it.reads:
                readers[name].append(i)
                if (source := writer.get(name)) is not None:
                    before.add(source)
                    node.edges.append(self._edge(source, name, use))
                    if early_use := _EARLY_USES.get(node.it.unit):
                        node.early_edges.append(self._edge(source, name, early_use))
            writer |= dict.fromkeys(node.it.writes, i)
            head = head if node.it.predicated else i
            self._nodes[head].needs |= sum(1 << j for j in before if j < head)

    def _edge(self, source: int, name: str, use: str) -> _Edge:
        core, it = self._core, self._nodes[source].it
        if use in ("memory", "order"):
            return _Edge(source, (core.nominal("store_to_load") if use == "memory" else 0,) * 2)
        late = core.latency(it.writes[name], use)
        if it.predicated:
            slower = late + core.nominal("predicated_result")
            late = max(late, min(slower, core.nominal("predicated_latency_limit")))
        early = late if name == "flags" or it.predicated else core.latency("early", use)
        return _Edge(source, (late, early))

    def _prioritise(self) -> None:
        """Urgent instructions are cheap to issue, and so are those for the busiest unit."""
        deadlines = list(range(len(self._nodes)))
        for i in reversed(range(len(self._nodes))):
            for source, (cycles, _) in self._nodes[i].edges:
                deadlines[source] = min(deadlines[source], deadlines[i] - _LATENCY_PLACES * cycles)
        counts = Counter(node.it.unit for node in self._nodes)
        rivals = {a: sum(n for b, n in counts.items() if self._compete(a, b)) for a in counts}
        for node, deadline in zip(self._nodes, deadlines, strict=True):
            node.cost = _DISORDER * deadline - _SCARCITY * rivals[node.it.unit] / len(deadlines)

    def _compete(self, one: str, other: str) -> bool:
        if one.endswith("load") and other.endswith("load"):
            return not self._aligned
        return not (self._core.can_pair(one, other) or self._core.can_pair(other, one))

    def _share_a_bank(self, older: Instruction, younger: Instruction) -> bool | None:
        """None if it is not known."""
        if not (older.word and younger.word):
            return False
        (base, word), (other_base, other_word) = older.word, younger.word
        if word is None or other_word is None or not (self._aligned or base == other_base):
            return None
        return word % 2 == other_word % 2

    def _candidates(self, partial: _Partial) -> list[int]:
        nodes, done = self._nodes, partial.done
        after = next(reversed(partial.recent), -1) + 1
        if after < len(nodes) and nodes[after].it.predicated:
            return [after]
        first, missing = _first_missing(done), ~done
        return [
            i
            for i in range(first, min(first + _WINDOW, len(nodes)))
            if not (done >> i & 1 or nodes[i].needs & missing or nodes[i].it.predicated)
        ]

    def _moves(self, partial: _Partial) -> Iterator[tuple[float, int, int, bool]]:
        """What may come next: the cost so far, its slot, its index, and whether after a NOP."""
        older = partial.added[-1]
        for i in self._candidates(partial):
            node = self._nodes[i]
            slot = max(partial.slot, 2 * _ready(node.edges, partial))
            cost = partial.cost + node.cost - partial.slot
            if slot % 2:
                conflict = self._share_a_bank(older, node.it)
                if conflict or not self._core.can_pair(older.unit, node.it.unit):
                    slot += 1
                elif conflict is None:
                    if not node.it.predicated:
                        yield cost + slot + 1 + _PADDING, slot + 1, i, True
                    cost += _CONFLICT
            yield cost + slot, slot, i, False

    def _extend(self, partial: _Partial, cost: float, slot: int, i: int, padded: bool) -> _Partial:
        node, free = self._nodes[i], list(partial.free)
        _occupy(node, i, partial.done, free)
        early = node.it.unit == "shift" or (node.it.unit == "adder" and slot % 2 == 0)
        early = early and _ready(node.early_edges, partial) <= slot // 2
        recent = partial.recent | {i: (slot // 2, early)}
        if len(recent) > _HISTORY:
            del recent[next(iter(recent))]
        added = (_NOP, node.it) if padded else (node.it,)
        return _Partial(cost, partial.done | 1 << i, slot + 1, tuple(free), recent, partial, added)

    def _fits(self, partial: _Partial, chosen: int) -> bool:
        """Whether ``chosen``, and then the instructions that it overtakes, find registers."""
        done, free = partial.done, list(partial.free)
        if self._nodes[chosen].it.predicated:
            return True  # it was checked with its IT
        end = chosen + 1
        while end < len(self._nodes) and self._nodes[end].it.predicated:
            end += 1
        for i in (*range(chosen, end), *range(_first_missing(done), chosen)):
            if not done >> i & 1:
                if not _occupy(self._nodes[i], i, done, free):
                    return False
                done |= 1 << i
        return True


def _occupy(node: _Node, i: int, done: int, free: list[int]) -> bool:
    """Update ``free`` for the values that are born and die. False if a register is lacking."""
    released = []
    for users, file, reusable in node.values:
        started = users & done
        free[file] -= not started
        if users - started == 1 << i:
            if reusable:
                free[file] += 1
            else:
                released.append(file)
    fits = min(free) >= 0
    for file in released:
        free[file] += 1
    return fits


def _ready(edges: list[_Edge], partial: _Partial) -> int:
    """The first cycle that those dependences allow."""
    ready = 0
    for source, cycles in edges:
        if issued := partial.recent.get(source):
            ready = max(ready, issued[0] + cycles[issued[1]])
    return ready


def _first_missing(done: int) -> int:
    return (~done & (done + 1)).bit_length() - 1
