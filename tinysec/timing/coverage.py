"""Walk a function's graph along its cold runs, to learn what the code alone does not show.

That is: how often its counted loops go round, what each instruction costs where it stands, and
which branches and addresses depend on the input. A value depends on the input unless it comes from
the code, from read-only data, or from what the same call has stored that does not.
"""

from typing import Any

import numpy as np

from tinysec.timing.isa import FLAGS, NO_REGISTER, REGISTERS, Access, Flags, Flow, Unit, Use
from tinysec.timing.jit import Record, Records, entry_point, helper, layout
from tinysec.timing.memory_map import TCM
from tinysec.timing.pipeline import CAUSES, Cause

_SHADOW_WORDS = 1 << 16
_MOST_DEPTH = 256

NODE = layout(
    first_edge=np.int64,
    end_edge=np.int64,
    loop=np.int64,  # the loop whose header this is, counted from 1
    is_erratic=np.bool_,  # in an annotated loop, whose behaviour varies with the input
    # In the current call.
    runs=np.int64,
    slots=np.int64,
    mispredicts=np.int64,
    # The most in any call. Slots leave out mispredicts, which are bounded apart.
    first_slots=np.int64,  # of its first run in a call, which finds everything cold
    later_slots=np.float64,  # the mean of the others
    most_mispredicts=np.int64,
    has_run=np.bool_,
    first_call=np.int64,  # the first call that reached it, counted from 1
    input_decides=np.bool_,  # its direction or address depends on the input
    slowest_line=np.int64,  # cycles to fill one, among the memories that it reads at random
)
EDGE = layout(
    target=np.int64,
    address=np.int64,
    taken=np.bool_,
    first_entered=np.int64,  # its part of the list of loops entered
    end_entered=np.int64,
    runs=np.int64,
    has_run=np.bool_,
)
LOOP = layout(
    header=np.int64,
    entries=np.int64,
    trips=np.int64,
    most_trips=np.int64,
    mean_trips=np.float64,  # the most in any call
)
WALKER = layout(
    node=np.int64,
    call=np.int64,
    lost_at=np.int64,  # the address at which a run left the graph, or 0
    slowest_line=np.int64,
    depth=np.int64,
    has_branched=(np.uint8, _MOST_DEPTH),  # whether each open frame branched on the input
    depends=(np.uint8, REGISTERS),
    # Words stored in this call, with a bit for each byte that does not depend on the input.
    word=(np.int64, _SHADOW_WORDS),
    word_call=(np.int64, _SHADOW_WORDS),
    independent=(np.uint8, _SHADOW_WORDS),
)


@entry_point
def walk(
    steps: Records,
    table: Records,
    lost: Any,
    line_fill: Any,
    read_only: Any,
    walkers: Records,
    nodes: Records,
    edges: Records,
    loops: Records,
    entered: Any,
) -> None:
    walker = walkers[0]
    for i in range(len(steps)):
        step = steps[i]
        if walker.lost_at:
            continue
        if step.is_first:
            walker.call += 1
            walker.depth, walker.has_branched[0] = 0, False
            for register in range(REGISTERS):
                walker.depends[register] = False
            _cross(walker, edges[0], nodes, loops, entered)
        it, node = table[step.row], nodes[walker.node]
        input_decides = _propagate(walker, it, step, read_only)
        node.input_decides |= input_decides
        node.runs += 1
        for cause in range(CAUSES):
            if cause != Cause.MISPREDICT:
                node.slots += lost[i, cause]
        node.mispredicts += lost[i, Cause.MISPREDICT.value] > 0
        if step.has_address and step.memory != TCM:
            walker.slowest_line = max(walker.slowest_line, line_fill[step.memory])
            if (input_decides or node.is_erratic) and not step.is_foreseen:
                node.slowest_line = max(node.slowest_line, line_fill[step.memory])
                node.slots -= lost[i, Cause.DATA_MISS.value]
        if node.runs == 1:
            node.first_slots, node.slots = max(node.first_slots, node.slots), 0
        walker.lost_at = it.address
        for number in range(node.first_edge, node.end_edge):
            edge = edges[number]
            if edge.taken == step.taken and (step.is_last or edge.address == step.next):
                walker.lost_at = 0
                _cross(walker, edge, nodes, loops, entered)
                break
        if step.is_last:
            _end_call(walker, nodes, edges, loops)


@helper
def _cross(walker: Record, edge: Record, nodes: Records, loops: Records, entered: Any) -> None:
    edge.runs += 1
    walker.node = edge.target
    for i in range(edge.first_entered, edge.end_entered):
        loops[entered[i]].entries += 1
        loops[entered[i]].trips = 0
    if edge.target >= 0 and nodes[edge.target].loop:
        loop = loops[nodes[edge.target].loop - 1]
        loop.trips += 1
        loop.most_trips = max(loop.most_trips, loop.trips)


@helper
def _end_call(walker: Record, nodes: Records, edges: Records, loops: Records) -> None:
    for i in range(len(loops)):
        loop = loops[i]
        if loop.entries:
            loop.mean_trips = max(loop.mean_trips, nodes[loop.header].runs / loop.entries)
        loop.entries = 0
    for i in range(len(nodes)):
        node = nodes[i]
        if node.runs:
            node.first_call = node.first_call or walker.call
            node.has_run = True
            node.later_slots = max(node.later_slots, node.slots / max(node.runs - 1, 1))
            node.most_mispredicts = max(node.most_mispredicts, node.mispredicts)
            node.runs = node.slots = node.mispredicts = 0
    for i in range(len(edges)):
        edges[i].has_run |= edges[i].runs > 0
        edges[i].runs = 0


@helper
def _propagate(walker: Record, it: Record, step: Record, read_only: Any) -> Any:
    """Returns whether the input decides where the instruction goes, or what it accesses."""
    depends = walker.depends
    conditional = step.condition != 0 and depends[FLAGS] != 0
    sources, address = conditional, False
    for i in range(it.n_reads):
        sources |= depends[it.reads[i]] != 0
        address |= it.uses[i] <= Use.INDEX and depends[it.reads[i]] != 0
    sources |= it.unit == Unit.SYSTEM  # sticky flags remember any operand
    for i in range(it.words if step.has_address else 0):
        place = step.address + 4 * i
        if it.access == Access.WRITE:
            stored = depends[it.reads[it.n_reads - it.words + i]] != 0
            _store(walker, place, it.width, not (stored or address or conditional))
        elif i < it.n_writes:
            loaded = sources or not _is_independent(walker, place, it.width, read_only)
            depends[it.writes[i]] = loaded
    if not (it.access == Access.READ and step.has_address):
        for i in range(it.n_writes):
            depends[it.writes[i]] = sources or (step.condition != 0 and depends[it.writes[i]] != 0)
    if it.writes_back:
        depends[it.base] |= conditional
    if it.flags == Flags.SET or (it.flags == Flags.SET_OUTSIDE_IT and not step.condition):
        depends[FLAGS] = sources
    if it.flow == Flow.NEXT:
        return address
    decides = conditional or address or (it.tested != NO_REGISTER and depends[it.tested] != 0)
    walker.has_branched[walker.depth] |= decides
    if step.taken and it.flow == Flow.CALL and walker.depth + 1 < _MOST_DEPTH:
        walker.depth += 1
        walker.has_branched[walker.depth] = False
    elif step.taken and it.flow == Flow.RETURN and walker.depth:
        # A function that has branched on the input may return a constant that says which way.
        depends[0] |= walker.has_branched[walker.depth]
        walker.depth -= 1
    return decides


@helper
def _bytes(address: int, width: int) -> Any:
    return ((1 << width) - 1) << (address & 3)


@helper
def _store(walker: Record, address: int, width: int, is_independent: bool) -> None:
    word, mask = address >> 2, _bytes(address, width)
    slot = word % _SHADOW_WORDS
    if walker.word[slot] != word or walker.word_call[slot] != walker.call:
        if not is_independent:
            return
        walker.word[slot], walker.word_call[slot], walker.independent[slot] = word, walker.call, 0
    kept = walker.independent[slot] & ~mask
    walker.independent[slot] = (kept | mask if is_independent else kept) & 0xF


@helper
def _is_independent(walker: Record, address: int, width: int, read_only: Any) -> Any:
    for i in range(len(read_only)):
        if read_only[i, 0] <= address < read_only[i, 1]:
            return True
    word, mask = address >> 2, _bytes(address, width)
    slot = word % _SHADOW_WORDS
    is_stored = walker.word[slot] == word and walker.word_call[slot] == walker.call
    return is_stored and walker.independent[slot] & mask == mask
