"""A function's worst case: survey it along some runs, then find its longest path."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tinysec.run.elf import Elf
from tinysec.run.trace import Chunk, Listener
from tinysec.support.errors import TinysecError
from tinysec.timing.graph import UnboundedError
from tinysec.timing.isa import FLAGS, NO_REGISTER
from tinysec.timing.longest_path import longest_path
from tinysec.timing.memory_map import MemoryMap
from tinysec.timing.profile import WorstCase
from tinysec.timing.survey import Survey

_MOST_DETOURS = 64
_LEAST_PATIENCE = 1_000_000  # instructions


Bit = tuple[int, int]  # an address, and a position in that byte
Run = Callable[[Elf, int | None, Listener], None]


class _Detour(NamedTuple):
    """One call of the first run, repeated with some branches inverted."""

    call: int
    flips: frozenset[Bit]


def bound(elf: Elf, function: str, memory: MemoryMap, run: Run) -> WorstCase:
    """``run`` traces a program: some calls or, given the index of one of them, that call.

    A loop that no input has entered is reached by inverting the branch before it. Such a run's
    result is meaningless, but it shows how often the loop goes round and what a pass costs.
    """
    survey = Survey(elf, function, memory)
    run(elf, None, survey.feed)
    if address := int(survey.walker[0].lost_at):
        raise UnboundedError(f"A run left {elf.describe(address)} by a path not in its code.")
    patience = _LEAST_PATIENCE + 4 * survey.instructions_seen
    made = [_Detour(call, frozenset()) for call in range(survey.walker[0].call)]
    tried: set[_Detour] = set()

    def listen(events: Chunk) -> None:
        survey.feed(events)
        if survey.instructions_seen > patience:
            raise UnboundedError("The detour does not end.")

    with tempfile.TemporaryDirectory(prefix="tinysec-") as scratch:
        while len(tried) < _MOST_DETOURS:
            detour = next((d for d in _detours(survey, made) if d not in tried), None)
            if detour is None:
                break
            tried.add(detour)
            survey.restart()
            patched = elf.with_bits_flipped(detour.flips, Path(scratch, "detour.elf"))
            with suppress(TinysecError):  # a fault or a hang: the loop stays a guess
                run(patched, detour.call, listen)
            made += [detour] * (survey.walker[0].call - len(made))
    return longest_path(survey)


def _detours(survey: Survey, made: list[_Detour]) -> Iterator[_Detour]:
    """``made`` has the original call and the inverted branches of each call so far."""
    for edge in survey.ways_to_unseen_loops():
        node = survey.graph.edges[edge].source
        if bit := _inverting_bit(survey, node):
            call, flips = made[survey.nodes.first_call[node] - 1]
            yield _Detour(call, flips ^ {bit})


def _inverting_bit(survey: Survey, node: int) -> Bit | None:
    graph = survey.graph
    it = graph.instructions[node]
    if it.tested != NO_REGISTER:
        bit = 11 if it.tested != FLAGS else 8 if it.size == 2 else 6  # CBZ, and the two Bcc
        return it.address + bit // 8, bit % 8
    # Bits 4 to 1 of an IT give the sense of each instruction in its block.
    for bit in (4, 3, 2, 1) if graph.is_predicated[node] else ():
        node = graph.edges[survey.arriving[node][0]].source
        if graph.instructions[node].it_state:
            return graph.instructions[node].address, bit
    return None
