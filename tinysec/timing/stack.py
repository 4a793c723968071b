"""A bound on a function's stack, from its machine code alone."""

from tinysec.run.elf import Elf
from tinysec.timing import graph as graphs
from tinysec.timing.decode import DecodedInstruction
from tinysec.timing.graph import EXIT, UnboundedError
from tinysec.timing.isa import NO_REGISTER, SP, Flow

_MOST_REVISITS = 64


def bound(elf: Elf, function: str) -> int:
    """The most bytes that any path takes, callees included. Interrupts add their own."""
    graph = graphs.build(elf, function)
    depths, visits, on_entry = {0: 0}, dict.fromkeys(range(len(graph.instructions)), 0), {0: 0}
    pending, deepest = [0], 0
    while pending:
        node = pending.pop()
        it, frame = graph.instructions[node], graph.frame_of[node]
        visits[node] += 1
        if visits[node] > _MOST_REVISITS:
            raise UnboundedError(f"The stack grows in a loop at {elf.describe(it.address)}.")
        growth = _growth(elf, it)
        after = depths[node] + (max(growth, 0) if graph.is_predicated[node] else growth)
        deepest = max(deepest, after)
        for edge in (graph.edges[number] for number in graph.leaving[node]):
            depth = after
            if it.flow == Flow.CALL and edge.taken:
                on_entry[graph.frame_of[edge.target]] = depth
            elif it.flow == Flow.RETURN and edge.taken:
                depth = on_entry[frame]
            if edge.target != EXIT and depth > depths.get(edge.target, -1):
                depths[edge.target] = depth
                pending.append(edge.target)
    return deepest


def _growth(elf: Elf, it: DecodedInstruction) -> int:
    if it.writes_back and it.base == SP:
        return -it.advance
    if SP not in it.writes:
        return 0
    if it.is_sum and it.index == NO_REGISTER:
        # Set from another register, it returns to a frame pointer: the depth can only fall.
        return -it.offset if it.base == SP else 0
    raise UnboundedError(
        f"`{it.text}` at {elf.describe(it.address)} moves the stack by a computed amount."
    )
