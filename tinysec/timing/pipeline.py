"""Replay steps through the in-order, dual-issue pipeline.

Time is counted in issue slots, two to a cycle. An instruction takes the first slot that every rule
allows, and each slot that it passes over is charged to the rule that held it back.
"""

from enum import IntEnum, auto
from typing import Any

import numpy as np

from tinysec.timing import caches, predictor
from tinysec.timing.isa import (
    FLAGS,
    NO_REGISTER,
    REGISTERS,
    S0,
    Access,
    Flags,
    Flow,
    Result,
    Unit,
    Use,
)
from tinysec.timing.jit import Record, Records, entry_point, helper, layout
from tinysec.timing.memory_map import TCM
from tinysec.timing.parameters import MOST_BUFFERS

_RECENT_STORES = 32
_DRAINED = 1 << 10  # cycles between two calls, so that nothing of one is in flight in the next
# The members of the two pairs that no measurement confirms, as bits.
_LONG_MULTIPLY, _LOAD, _MOVE_TO_CORE, _FP_ADD = 1, 2, 4, 8


class Cause(IntEnum):
    """Why an issue slot was used or lost."""

    ISSUE = 0
    PAIRING = auto()
    BUSY = auto()
    FETCH = auto()
    OPERAND = auto()
    FPU_PORT = auto()
    STORE_TO_LOAD = auto()
    MISPREDICT = auto()
    BANK = auto()
    UNALIGNED = auto()
    STORE_BUFFER = auto()
    DATA_MISS = auto()
    CODE_MISS = auto()


CAUSES = len(Cause)
CORE = layout(
    slot=np.int64,  # the next free one
    start=np.int64,
    lost=(np.int64, CAUSES),  # slots that the current instruction lost, by cause
    # The instruction in the older slot.
    older_unit=np.int64,
    older_role=np.int64,
    older_bank=np.int64,  # -1 unless it loads
    older_unaligned=np.bool_,
    older_in_shadow=np.bool_,
    # Cycles for which the current pair holds the pipeline after its own, and why.
    hold=np.int64,
    hold_cause=np.int64,
    # For each register: the cycle, kind and condition of its producer.
    produced=(np.int64, REGISTERS),
    kind=(np.uint8, REGISTERS),
    condition=(np.uint8, REGISTERS),
    shadow_end=np.int64,
    last_mla=np.int64,
    block=np.int64,  # the latest 64 bits fetched, or -1 after a taken branch
    blocks=np.int64,
    fetched=np.int64,
    fetch_cause=np.int64,
    consumed=(np.int64, MOST_BUFFERS),  # when each entry of the fetch queue was last read
    bank_free=(np.int64, 2),
    bank_room=(np.int64, 2),
    stores=np.int64,
    left_buffer=(np.int64, MOST_BUFFERS),
    stored_word=(np.int64, _RECENT_STORES),
    stored_cycle=(np.int64, _RECENT_STORES),
    predictor=predictor.PREDICTOR,
    caches=caches.CACHES,
)


@entry_point
def replay(
    steps: Records,
    table: Records,
    parameters: Records,
    cores: Records,
    branches: Records,
    cycles: Any,
    lost: Any,
) -> int:
    """Write the cycles of each call that ends, and return how many do.

    If ``lost`` has rows, it receives each step's slots by cause.
    """
    p, core = parameters[0], cores[0]
    ended = 0
    for i in range(len(steps)):
        step = steps[i]
        if step.is_first:
            _begin(core, p)
        _execute(core, p, table[step.row], step, branches[step.row])
        if step.is_last:
            _close_cycle(core, Cause.PAIRING.value)
            cycles[ended] = (core.slot - core.start) >> 1
            ended += 1
        if len(lost):
            for cause in range(CAUSES):
                lost[i, cause], core.lost[cause] = core.lost[cause], 0
    return ended


@helper
def _begin(core: Record, p: Record) -> None:
    core.slot += 2 * _DRAINED
    core.start = core.slot
    core.block, core.fetched = -1, (core.slot >> 1) - 1
    if p.cold:
        caches.empty(core.caches, p)
        predictor.empty(core.predictor, p)


@helper
def _close_cycle(core: Record, cause: int) -> None:
    """Leave the younger slot empty if it is next, and sit out what the pair holds up."""
    if core.slot & 1:
        core.slot += 1
        core.lost[cause] += 1
    if core.hold:
        core.slot += 2 * core.hold
        core.lost[core.hold_cause] += 2 * core.hold
        core.hold = 0


@helper
def _wait(core: Record, cycle: int, cause: int) -> None:
    if cycle > core.slot >> 1:
        _close_cycle(core, cause)
        if cycle > core.slot >> 1:
            core.lost[cause] += 2 * cycle - core.slot
            core.slot = 2 * cycle


@helper
def _hold(core: Record, cycles: int, cause: int) -> None:
    if cycles > core.hold:
        core.hold, core.hold_cause = cycles, cause


@helper
def _execute(core: Record, p: Record, it: Record, step: Record, branch: Record) -> None:
    reads = it.access == Access.READ and step.has_address
    unaligned = step.has_address and step.address & (it.width - 1) != 0
    bank = step.address >> 2 & 1 if reads else -1
    role = _role(it)

    if core.slot & 1:
        roles = role | core.older_role
        if (
            not p.pairs[core.older_unit, it.unit]
            or (p.long_multiply_excludes_load and roles == _LONG_MULTIPLY | _LOAD)
            or (p.move_to_core_excludes_add and roles == _MOVE_TO_CORE | _FP_ADD)
        ):
            _close_cycle(core, Cause.PAIRING.value)
        elif reads and bank == core.older_bank and not (unaligned or core.older_unaligned):
            _close_cycle(core, Cause.BANK.value)
    _wait(core, _operands_ready(core, p, it, step), Cause.OPERAND.value)
    _fetch(core, p, it, step)
    if it.is_float:
        _wait_for_fpu(core, p, it)
    if reads:
        _wait_for_stores(core, p, it, step)

    cycle, is_younger = core.slot >> 1, core.slot & 1
    core.consumed[core.blocks % MOST_BUFFERS] = cycle
    extra = max(p.occupancy[it.unit], (it.words + 1) >> 1) - 1
    _hold(core, extra, Cause.BUSY.value)
    if reads:
        extra += _alignment(core, p, unaligned, bank, is_younger)
    if step.has_address and (it.access == Access.WRITE or step.memory != TCM):
        extra += _access(core, p, it, step, cycle, extra)
    penalty = p.pipeline_flush if it.flushes else 0
    if it.flow != Flow.NEXT:
        penalty = _branch(core, p, it, step, branch, cycle)
    _produce(core, p, it, step, cycle, extra, is_younger)

    core.slot += 1
    core.lost[Cause.ISSUE.value] += 1
    core.older_role = role
    core.older_unit, core.older_bank, core.older_unaligned = it.unit, bank, reads and unaligned
    if is_younger or it.words > 1:
        _close_cycle(core, Cause.BUSY.value)
    if (penalty or it.flushes) and not step.is_last:  # the caller pays for the final return
        _close_cycle(core, Cause.MISPREDICT.value)
        _wait(core, (core.slot >> 1) + penalty, Cause.MISPREDICT.value)
        core.block, core.fetched = -1, (core.slot >> 1) - 1


@helper
def _role(it: Record) -> int:
    if it.unit == Unit.MULTIPLY and it.n_writes > 1:
        return _LONG_MULTIPLY
    if it.unit == Unit.FP_MOVE and it.writes[0] < S0:
        return _MOVE_TO_CORE
    return _LOAD if it.unit == Unit.LOAD else _FP_ADD if it.unit == Unit.FP_ADD else 0


@helper
def _operands_ready(core: Record, p: Record, it: Record, step: Record) -> Any:
    ready = 0
    for i in range(it.n_reads):
        register, use = it.reads[i], it.uses[i]
        latency = np.int64(p.latency[core.kind[register], use])
        if core.condition[register] and core.condition[register] != step.condition:
            slower = latency + p.predicated_result * (2 if use == Use.BESIDE_SHIFTER else 1)
            latency = max(latency, min(slower, p.predicated_latency_limit))
        ready = max(ready, core.produced[register] + latency)
    if step.condition and it.unit != Unit.BRANCH:
        ready = max(ready, core.produced[FLAGS] + p.latency[core.kind[FLAGS], Use.LATE.value])
    return ready


@helper
def _fetch(core: Record, p: Record, it: Record, step: Record) -> None:
    """Fetch runs ahead by 64 bits a cycle, along the predicted path, while its queue has room."""
    last = (step.code_address + it.size - 1) >> 3
    if core.block < 0:
        core.block = (step.code_address >> 3) - 1
    while core.block < last:
        core.block += 1
        core.blocks += 1
        room = core.consumed[(core.blocks - p.fetch_queue) % MOST_BUFFERS] + 1
        core.fetched, core.fetch_cause = max(core.fetched + 1, room), Cause.FETCH.value
        if step.code_memory != TCM:
            arrival = caches.fetch(core.caches, p, core.block << 3, step.code_memory, core.fetched)
            if arrival > core.fetched:
                core.fetched, core.fetch_cause = arrival, Cause.CODE_MISS.value
        core.consumed[core.blocks % MOST_BUFFERS] = core.fetched
        _wait(core, core.fetched, core.fetch_cause)


@helper
def _wait_for_fpu(core: Record, p: Record, it: Record) -> None:
    """A multiply-accumulate reaches the adder, and reads its accumulator, cycles after issue."""
    unit = it.unit
    accumulates = unit == Unit.FP_FMA or unit == Unit.FP_MLA
    is_multiple = unit == Unit.LOAD_MULTIPLE or unit == Unit.STORE_MULTIPLE  # even of one register
    if unit == Unit.FP_ADD or unit == Unit.FP_IMMEDIATE or is_multiple:
        _wait(core, core.shadow_end, Cause.FPU_PORT.value)
    elif unit == Unit.FP_FMA:
        _wait(core, core.last_mla + 2, Cause.FPU_PORT.value)
    moves = Unit.FP_LOAD <= unit <= Unit.FP_MOVE
    older_moves = Unit.FP_LOAD <= core.older_unit <= Unit.FP_MOVE
    if core.slot & 1 and core.slot >> 1 < core.shadow_end:
        older_accumulates = core.older_unit == Unit.FP_FMA or core.older_unit == Unit.FP_MLA
        is_first_of_run = older_accumulates and not core.older_in_shadow
        if (moves and not is_first_of_run) or (accumulates and older_moves):
            _close_cycle(core, Cause.FPU_PORT.value)
    if accumulates:
        cycle = core.slot >> 1
        core.older_in_shadow = cycle < core.shadow_end
        core.shadow_end = cycle + 1 + p.accumulate_shadow
        if unit == Unit.FP_MLA:
            core.last_mla = cycle


@helper
def _wait_for_stores(core: Record, p: Record, it: Record, step: Record) -> None:
    for i in range(it.words):
        word = (step.address >> 2) + i
        if core.stored_word[word % _RECENT_STORES] == word:
            ready = core.stored_cycle[word % _RECENT_STORES] + p.store_to_load - (i >> 1)
            _wait(core, ready, Cause.STORE_TO_LOAD.value)


@helper
def _alignment(core: Record, p: Record, unaligned: bool, bank: int, is_younger: int) -> Any:
    """The cycles that an unaligned load adds, which depend on its slot and its partner."""
    beside_unaligned = is_younger and core.older_unaligned
    if not (unaligned or beside_unaligned):
        return 0
    cycles = p.unaligned_load + (is_younger if unaligned else 0)
    if is_younger and unaligned != beside_unaligned and bank == core.older_bank:
        cycles -= 1
    core.hold, core.hold_cause = cycles, Cause.UNALIGNED.value
    return cycles


@helper
def _access(core: Record, p: Record, it: Record, step: Record, cycle: int, extra: int) -> Any:
    """The cycles that the caches and the store buffer add."""
    writes = it.access == Access.WRITE
    delay, cause = 0, Cause.DATA_MISS.value
    if writes and it.words % 2 == 0 and step.address & 4:
        delay, cause = 1, Cause.UNALIGNED.value
    for i in range(max(it.words, 1)):
        address, now = step.address + 4 * i, cycle + (i >> 1) + delay
        done = now
        if step.memory != TCM:
            if writes:
                caches.note_write(core.caches, address, it.width)
            done, answered = caches.request(core.caches, p, address, step.memory, now, writes)
            if it.access == Access.READ:
                done = answered
                last_byte = address + it.width - 1
                if last_byte >> 3 != address >> 3:
                    done = caches.request(core.caches, p, last_byte, step.memory, done, False)[1]
            if done > now:
                cause = Cause.DATA_MISS.value
        if writes:
            accepted = _buffer_store(core, p, address, it.width, done)
            if accepted > done:
                done, cause = accepted, Cause.STORE_BUFFER.value
        delay += done - now
    if delay:
        if core.hold:  # so that what it already holds keeps its own cause
            core.lost[core.hold_cause] += 2 * core.hold
            core.lost[cause] -= 2 * core.hold
        core.hold, core.hold_cause = core.hold + delay, cause
    return delay


@helper
def _buffer_store(core: Record, p: Record, address: int, width: int, cycle: int) -> Any:
    """Queue a store, and return the cycle at which the buffer takes it.

    Stores leave the buffer in order, for a queue of two at each bank. That is the simplest shape
    that gives all the measured rates of byte, halfword and unaligned stores.
    """
    cycle = max(cycle, core.left_buffer[(core.stores - p.store_buffer) % MOST_BUFFERS])
    is_partial = width < 4 or address & 3 != 0
    leaves = max(cycle, core.left_buffer[(core.stores - 1) % MOST_BUFFERS] + is_partial)
    for word in range(address >> 2, ((address + width - 1) >> 2) + 1):
        bank = word & 1
        leaves = max(leaves, core.bank_room[bank])
        core.bank_room[bank] = core.bank_free[bank] + 1
        busy = p.narrow_store if is_partial else 1
        core.bank_free[bank] = max(core.bank_free[bank], leaves) + busy
        core.stored_word[word % _RECENT_STORES] = word
        core.stored_cycle[word % _RECENT_STORES] = cycle
    core.left_buffer[core.stores % MOST_BUFFERS] = leaves
    core.stores += 1
    return cycle


@helper
def _branch(core: Record, p: Record, it: Record, step: Record, branch: Record, cycle: int) -> Any:
    tested = FLAGS if it.tested == NO_REGISTER else it.tested
    settled = core.produced[tested] + p.latency[core.kind[tested], Use.LATE.value] - 1
    is_early = cycle - settled >= p.early_flags_distance
    if step.taken:
        core.block = -1
    return predictor.penalty(core.predictor, branch, p, it, step, is_early)


@helper
def _produce(
    core: Record, p: Record, it: Record, step: Record, cycle: int, extra: int, is_younger: int
) -> None:
    kind = it.result
    if it.unit == Unit.SHIFT:
        shifter_taken = core.older_unit == Unit.ALU_SHIFT or core.older_unit == Unit.FIELD
        if not (is_younger and shifter_taken) and _is_ready(core, p, it, Use.SHIFTER.value, cycle):
            kind = Result.EARLY.value
    elif it.unit == Unit.ADDER:
        is_early = not is_younger and _is_ready(core, p, it, Use.EARLY_ADDER.value, cycle)
        kind = Result.EARLY.value if is_early else kind
    last = cycle + extra
    if it.writes_back:
        _write(core, it.base, last, Result.WRITE_BACK.value, step.condition)
    for i in range(it.n_writes):
        remaining = ((it.words - 1) >> 1) - (i >> 1) if it.words else 0
        _write(core, it.writes[i], last - remaining, kind, step.condition)
    if it.flags == Flags.SET or (it.flags == Flags.SET_OUTSIDE_IT and not step.condition):
        late = Result.PRODUCT.value if it.unit == Unit.MULTIPLY else Result.LATE.value
        _write(core, FLAGS, last, late, 0)


@helper
def _is_ready(core: Record, p: Record, it: Record, use: int, cycle: int) -> bool:
    for i in range(it.n_reads):
        if core.produced[it.reads[i]] + p.latency[core.kind[it.reads[i]], use] > cycle:
            return False
    return True


@helper
def _write(core: Record, register: int, cycle: int, kind: int, condition: int) -> None:
    core.produced[register], core.kind[register], core.condition[register] = cycle, kind, condition
