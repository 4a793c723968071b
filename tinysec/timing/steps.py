"""From trace events to steps: the instructions inside profiled calls, each with its outcome.

This pass holds all that no timing parameter can change, so that it runs once for all scenarios.
"""

from typing import Any

import numpy as np

from tinysec.run.trace import ACCESS
from tinysec.timing.isa import NO_REGISTER, PC, Access, Flow
from tinysec.timing.jit import Record, Records, entry_point, helper, layout
from tinysec.timing.memory_map import TCM

MOST_INSTRUCTIONS = 1 << 21  # distinct ones; the board's flash holds half as many
MOST_DEPTH = 1 << 18
_SLOTS = 2 * MOST_INSTRUCTIONS
_SKIPPED_FRAMES = 16  # hand-written code may return past its caller
_UNKNOWN = -1

STEP = layout(
    row=np.int32,
    next=np.uint32,  # the address of the next instruction
    address=np.uint32,  # of the first access, on the board
    code_address=np.uint32,
    scope=np.uint16,
    memory=np.uint8,
    code_memory=np.uint8,
    root=np.uint8,
    condition=np.uint8,  # 0 outside an IT block
    has_address=np.bool_,
    is_foreseen=np.bool_,  # its address follows from earlier ones, as in a stream
    taken=np.bool_,
    is_first=np.bool_,
    is_last=np.bool_,
)
FRAME = layout(returns_to=np.uint32, scope=np.uint32)
FOLLOWER = layout(
    row=np.int64,  # of the instruction whose outcome is awaited, counted from 1
    address=np.int64,
    has_address=np.bool_,
    it_state=np.int64,
    depth=np.int64,
    scope=np.int64,
    root=np.int64,
    root_depth=np.int64,
    is_first=np.bool_,
    handler_depth=np.int64,
    handler_row=np.int64,
    interrupts=np.int64,
    too_deep=np.bool_,
    values=(np.int64, NO_REGISTER + 1),
)


def new_index() -> Any:
    """A hash table from an address to its row, counted from 1."""
    return np.zeros((_SLOTS, 2), np.uint32)


@entry_point
def number_rows(events: Any, index: Any, count: int, rows: Any, fresh: Any) -> int:
    """Find each instruction's row. Addresses not met before are listed in ``fresh``."""
    found = 0
    for i in range(len(events)):
        if events[i] < ACCESS:
            address = np.int64(events[i])
            slot = ((address >> 1) + (address >> 24) * 0x2_3450) & (_SLOTS - 1)
            while index[slot, 1] and index[slot, 0] != address:
                slot = (slot + 0x1_0001) & (_SLOTS - 1)
            if not index[slot, 1]:
                fresh[found] = address
                found += 1
                index[slot, 0], index[slot, 1] = address, count + found
            rows[i] = index[slot, 1] - 1
    return found


@entry_point
def follow(
    events: Any,
    rows: Any,
    table: Records,
    regions: Records,
    followers: Records,
    frames: Records,
    steps: Records,
) -> int:
    """Fill ``steps`` from a chunk of events, and return how many there are."""
    state = followers[0]
    count = 0
    for i in range(len(events)):
        if events[i] >= ACCESS:
            if not state.has_address and not state.handler_depth:
                state.address, state.has_address = np.int64(events[i]) - ACCESS, True
            continue
        it = table[rows[i]]
        if state.handler_depth and _stays_in_handler(state, table, rows[i]):
            continue
        if state.row:
            last = table[state.row - 1]
            if not _is_interrupt(last, it):
                count += _retire(state, last, it.address, regions, frames, steps[count])
            elif state.root:
                state.handler_depth, state.handler_row = 1, rows[i]
                state.interrupts += 1
                continue
            else:
                _push(state, frames, 0)
        if it.root and not state.root:
            state.root, state.root_depth, state.is_first = it.root, state.depth, True
            state.scope = 0
        if it.scope:
            state.scope = it.scope
        state.row, state.has_address = rows[i] + 1, False
    return count


@helper
def _is_interrupt(last: Record, it: Record) -> Any:
    if it.address == last.address + last.size or not last.unit:
        return False
    if last.flow == Flow.RETURN:
        return it.is_handler
    return last.flow <= Flow.CALL and (last.flow == Flow.NEXT or it.address != last.target)


@helper
def _stays_in_handler(state: Record, table: Records, row: int) -> Any:
    last, it = table[state.handler_row], table[row]
    state.handler_row = row
    if it.address != last.address + last.size:
        if last.flow == Flow.CALL or last.flow == Flow.COMPUTED_CALL:
            state.handler_depth += 1
        elif last.flow == Flow.RETURN:
            state.handler_depth -= 1
    if _is_interrupt(last, it):
        state.handler_depth += 1
    return state.handler_depth > 0


@helper
def _retire(
    state: Record, it: Record, following: int, regions: Records, frames: Records, step: Record
) -> int:
    """Settle an instruction, now that its successor is known. Returns 1 if it is a step."""
    condition = 0x10 | state.it_state >> 4 if state.it_state & 0xF else 0
    if it.it_state:
        state.it_state = it.it_state
    elif condition:
        state.it_state = state.it_state & 0xE0 | state.it_state << 1 & 0x1F
    always = it.flow != Flow.NEXT and it.tested == NO_REGISTER and not condition
    taken = always or (it.flow != Flow.NEXT and following != it.address + it.size)
    step.is_foreseen = _track_values(state, it, condition)
    root, scope = state.root, state.scope
    if taken:
        _track_calls(state, it, following, frames)
    if not root:
        return 0
    step.row, step.next, step.taken, step.condition = state.row - 1, following, taken, condition
    step.root, step.scope, step.has_address = root - 1, scope, state.has_address
    step.is_first, step.is_last = state.is_first, not state.root
    state.is_first = False
    step.code_address, step.code_memory = _place(regions, it.address)
    if state.has_address:
        step.address, step.memory = _place(regions, state.address)
    return 1


@helper
def _place(regions: Records, address: int) -> tuple[int, int]:
    for i in range(len(regions)):
        if regions[i].start <= address < regions[i].end:
            return address + regions[i].shift, regions[i].memory
    return address + 0, TCM


@helper
def _push(state: Record, frames: Records, returns_to: int) -> None:
    if state.depth == len(frames):
        state.too_deep = True
        return
    frames[state.depth].returns_to, frames[state.depth].scope = returns_to, state.scope
    state.depth += 1


@helper
def _track_calls(state: Record, it: Record, following: int, frames: Records) -> None:
    if it.flow == Flow.CALL or it.flow == Flow.COMPUTED_CALL:
        _push(state, frames, it.address + it.size)
    elif it.flow != Flow.JUMP:
        depth = state.depth - 1 if it.flow == Flow.RETURN else state.depth
        for candidate in range(state.depth - 1, max(state.depth - _SKIPPED_FRAMES, 0) - 1, -1):
            if frames[candidate].returns_to == following:
                depth = candidate
                break
        if depth < state.root_depth:
            state.root = 0
        if 0 <= depth < state.depth:
            state.depth, state.scope = depth, frames[depth].scope


@helper
def _track_values(state: Record, it: Record, condition: int) -> Any:
    """Follow pointers through the registers, because emulators report no address for a PLD.

    Returns whether this instruction's address was known before it ran.
    """
    values = state.values
    values[NO_REGISTER] = 0
    base, index = values[it.base], values[it.index]
    total = (base + index * it.scale + it.offset) & 0xFFFF_FFFF
    if base == _UNKNOWN or index == _UNKNOWN:
        total = _UNKNOWN
    if it.access == Access.PREFETCH:
        state.address, state.has_address = total, total != _UNKNOWN
    elif state.has_address and index != _UNKNOWN:
        values[it.base] = (state.address - index * it.scale - it.offset + it.advance) & 0xFFFF_FFFF
    value = _UNKNOWN
    if not condition:
        if it.is_sum:
            value = total
        elif it.has_literal:
            value = it.literal
        elif it.is_top_half and values[it.writes[0]] != _UNKNOWN:
            value = values[it.writes[0]] & 0xFFFF | it.offset
    for i in range(it.n_writes):
        if it.writes[i] < PC:
            values[it.writes[i]] = value
    return total != _UNKNOWN
