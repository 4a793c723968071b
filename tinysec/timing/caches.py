"""The two caches, their line fills, and the bus behind them."""

from typing import Any

import numpy as np

from tinysec.targets.boards import CACHE_LINE, MOST_MEMORIES
from tinysec.timing.jit import Record, helper, layout
from tinysec.timing.parameters import MOST_BUFFERS, MOST_LINES

# A warm run starts with every way UNCLAIMED: it is taken to hold the first line asked of it, as
# it would had the function run before.
_UNCLAIMED, _EMPTY = 0, -1
_BEATS = 4  # of 64 bits, to a line

CACHE = layout(
    lines=(np.int32, MOST_LINES),
    dirty=(np.uint8, MOST_LINES),  # the memory that the line must be written back to, or 0
    first_beat=(np.int8, MOST_LINES),
    filled=(np.int64, MOST_LINES),  # the cycle at which the last beat arrives
    buffers=(np.int64, MOST_BUFFERS),  # the cycle at which each fill buffer is free
    random=np.int64,
)
CACHES = layout(
    code=CACHE,
    data=CACHE,
    delivered=(np.int64, MOST_MEMORIES + 1),  # when each memory finishes its latest line
    stream_end=np.int64,
    stream_bytes=np.int64,
)


@helper
def empty(caches: Record, p: Record) -> None:
    for way in range(p.code_sets * p.code_ways):
        caches.code.lines[way] = _EMPTY
    for way in range(p.data_sets * p.data_ways):
        caches.data.lines[way], caches.data.dirty[way] = _EMPTY, 0


@helper
def _find(cache: Record, line: int, sets: int, ways: int) -> int:
    first = (line & (sets - 1)) * ways
    for way in range(first, first + ways):
        if cache.lines[way] == _UNCLAIMED:
            cache.lines[way] = line
        if cache.lines[way] == line:
            return way
    return -1


@helper
def _victim(cache: Record, line: int, sets: int, ways: int) -> Any:
    first = (line & (sets - 1)) * ways
    for way in range(first, first + ways):
        if cache.lines[way] == _EMPTY:
            return way
    cache.random = (cache.random * 1_103_515_245 + 12_345) & 0x7FFF_FFFF
    return first + (cache.random >> 16) % ways


@helper
def _fill(
    caches: Record, cache: Record, p: Record, way: int, address: int, memory: int, start: int
) -> Any:
    done = max(start + p.line_fill[memory], caches.delivered[memory] + p.line_interval[memory])
    caches.delivered[memory] = done
    owner = cache.dirty[way]
    if owner != 0:
        caches.delivered[owner] = max(caches.delivered[owner], start) + p.line_interval[owner]
    cache.lines[way], cache.dirty[way] = address // CACHE_LINE, 0
    cache.first_beat[way], cache.filled[way] = address >> 3 & (_BEATS - 1), done
    return done


@helper
def _arrival(cache: Record, p: Record, way: int, address: int) -> Any:
    """The word that missed comes first, and the rest of its line follows."""
    later_beats = (cache.first_beat[way] - 1 - (address >> 3)) & (_BEATS - 1)
    return cache.filled[way] - later_beats * p.bus_beat


@helper
def fetch(caches: Record, p: Record, address: int, memory: int, cycle: int) -> Any:
    """The cycle at which the instructions at ``address`` arrive."""
    cache = caches.code
    way = _find(cache, address // CACHE_LINE, p.code_sets, p.code_ways)
    if way < 0:
        way = _victim(cache, address // CACHE_LINE, p.code_sets, p.code_ways)
        start = max(cycle, cache.buffers[0])
        cache.buffers[0] = _fill(caches, cache, p, way, address, memory, start)
    return max(cycle, _arrival(cache, p, way, address))


@helper
def request(
    caches: Record, p: Record, address: int, memory: int, cycle: int, writes: bool
) -> tuple[int, int]:
    """Ask for data. Returns the cycles at which the request is accepted, and is answered."""
    cache = caches.data
    way = _find(cache, address // CACHE_LINE, p.data_sets, p.data_ways)
    if way < 0:
        if writes and caches.stream_bytes > p.write_allocate_lines * CACHE_LINE:
            if address % CACHE_LINE == 0:
                cycle = max(cycle, caches.delivered[memory])
                caches.delivered[memory] = cycle + p.line_interval[memory]
            return cycle, cycle
        buffer = 0
        for other in range(1, p.line_fill_buffers):
            if cache.buffers[other] < cache.buffers[buffer]:
                buffer = other
        cycle = max(cycle, cache.buffers[buffer])
        way = _victim(cache, address // CACHE_LINE, p.data_sets, p.data_ways)
        cache.buffers[buffer] = _fill(caches, cache, p, way, address, memory, cycle)
    if writes:
        cache.dirty[way] = memory
    return cycle, max(cycle, _arrival(cache, p, way, address))


@helper
def note_write(caches: Record, address: int, size: int) -> None:
    """Count the bytes written in one ascending run."""
    caches.stream_bytes = size + (caches.stream_bytes if address == caches.stream_end else 0)
    caches.stream_end = address + size
