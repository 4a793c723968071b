"""Every path through a function, read from its machine code. Each call gets its own copy."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from tinysec.run.elf import Elf
from tinysec.support.errors import TinysecError
from tinysec.timing.decode import DecodedInstruction, decode
from tinysec.timing.isa import NO_REGISTER, Flow, Unit

EXIT = -1
MOST_NODES = 500_000
_EXITS_TRIED = 8


class UnboundedError(TinysecError):
    """The code has something whose cost its structure does not limit."""


@dataclass(frozen=True)
class CallContext:
    """One chain of calls from the function analysed."""

    entry: int  # an address
    caller: int  # a frame
    returns_to: int
    entered_by: int  # an edge


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    taken: bool


@dataclass
class ControlFlowGraph:
    """Node 0 is the function's first instruction. Edge 0 enters it; the rest sort by source."""

    instructions: list[DecodedInstruction] = field(default_factory=list)
    is_predicated: list[bool] = field(default_factory=list)
    frame_of: list[int] = field(default_factory=list)
    frames: list[CallContext] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    leaving: list[range] = field(default_factory=list)


def build(elf: Elf, function: str) -> ControlFlowGraph:
    graph, decoded = ControlFlowGraph(), cache(partial(decode, elf))
    nodes: dict[tuple[int, int], int] = {}
    predicated: list[int] = []  # how much of an IT block is left, at each node

    def node(frame: int, address: int, left: int = 0) -> int:
        if (frame, address) not in nodes:
            if len(nodes) == MOST_NODES:
                raise UnboundedError(
                    f"{function} has over {MOST_NODES:,} instructions on its paths."
                )
            nodes[frame, address] = len(nodes)
            graph.instructions.append(decoded(address))
            graph.frame_of.append(frame)
            graph.is_predicated.append(left > 0)
            predicated.append(left)
        return nodes[frame, address]

    entry = elf.symbol(function).address
    graph.frames.append(CallContext(entry, EXIT, 0, 0))
    graph.edges.append(Edge(EXIT, node(0, entry), True))
    for source, it in enumerate(graph.instructions):  # which grows as nodes are found
        number, first = graph.frame_of[source], len(graph.edges)
        frame, after = graph.frames[number], it.address + it.size
        targets = []
        if it.flow == Flow.RETURN:
            targets = [node(frame.caller, frame.returns_to) if number else EXIT]
        elif it.flow == Flow.CALL:
            if any(outer.entry == it.target for outer in _chain(graph, number)):
                raise UnboundedError(f"The call at {elf.describe(it.address)} is recursive.")
            graph.frames.append(CallContext(it.target, number, after, first))
            targets = [node(len(graph.frames) - 1, it.target)]
        elif it.flow != Flow.NEXT:
            targets = [node(number, address) for address in _jump_targets(elf, it)]
        graph.edges += [Edge(source, target, True) for target in targets]
        may_pass = it.flow == Flow.NEXT or it.tested != NO_REGISTER or predicated[source]
        if may_pass and it.unit != Unit.UNKNOWN:  # a trap, or data after a call that never returns
            left = 5 - (it.it_state & -it.it_state).bit_length() if it.it_state else 0
            following = node(number, after, max(left, predicated[source] - 1))
            graph.edges.append(Edge(source, following, False))
        graph.leaving.append(range(first, len(graph.edges)))
    return graph


def _chain(graph: ControlFlowGraph, frame: int) -> Iterator[CallContext]:
    while frame != EXIT:
        yield graph.frames[frame]
        frame = graph.frames[frame].caller


def _jump_targets(elf: Elf, it: DecodedInstruction) -> Iterable[int]:
    if it.flow == Flow.JUMP:
        return [it.target]
    if it.has_literal:  # the linker's veneer for a far call
        return [it.literal & ~1]
    if it.unit != Unit.TABLE_BRANCH or "[pc" not in it.operands:
        raise UnboundedError(
            f"`{it.text}` at {elf.describe(it.address)} goes to a computed address."
        )
    # The table follows the instruction, and ends where the nearest case begins.
    start = position = it.address + it.size
    targets: set[int] = set()
    while position < min(targets, default=position + 1):
        offset = 2 * int.from_bytes(elf.read(position, it.width), "little")
        position += it.width
        if start + offset >= position:  # otherwise it is padding
            targets.add(start + offset)
    return sorted(targets)


@dataclass(frozen=True)
class Loop:
    header: int
    nodes: frozenset[int]


def loops(graph: ControlFlowGraph) -> list[Loop]:
    """Outer loops come before the loops inside them."""
    found = []
    pending = [list(range(len(graph.instructions)))]
    while pending:
        for members in cycles(graph, pending.pop()):
            header = _header(graph, members)
            found.append(Loop(header, frozenset(members)))
            pending.append([member for member in members if member != header])
    return found


def _header(graph: ControlFlowGraph, members: list[int]) -> int:
    """The node whose runs count the loop's passes.

    That is its entry, unless the compiler has threaded jumps through the loop, so that some passes
    miss the entry. Then it is the exit that every pass goes by.
    """
    inside, entry = set(members), min(members)  # nodes are numbered as they are reached
    exits = [
        n for n in members if any(graph.edges[e].target not in inside for e in graph.leaving[n])
    ]

    def left_without(node: int) -> int:
        return sum(map(len, cycles(graph, [member for member in members if member != node])))

    return min([entry, *exits[:_EXITS_TRIED]], key=left_without) if left_without(entry) else entry


def cycles(graph: ControlFlowGraph, nodes: list[int]) -> Iterator[list[int]]:
    """The groups of these nodes within which each can reach itself and all the others."""
    place = {node: index for index, node in enumerate(nodes)}
    edges = (graph.edges[edge] for node in nodes for edge in graph.leaving[node])
    pairs = [(place[edge.source], place[edge.target]) for edge in edges if edge.target in place]
    if not pairs:
        return
    matrix = coo_array(([1] * len(pairs), tuple(zip(*pairs, strict=True))), (len(nodes),) * 2)
    labels = connected_components(matrix, connection="strong")[1].tolist()
    groups: dict[int, list[int]] = {labels[a]: [] for a, b in pairs if labels[a] == labels[b]}
    for node, label in zip(nodes, labels, strict=True):
        if label in groups:
            groups[label].append(node)
    yield from groups.values()
