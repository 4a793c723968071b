"""Feed a trace in, get each function's profile out."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args

import numpy as np

from tinysec.run.elf import Elf
from tinysec.run.trace import Chunk
from tinysec.support.errors import TinysecError
from tinysec.timing.decode import decode
from tinysec.timing.isa import Access, Flow, Unit
from tinysec.timing.jit import Records, entry_point, grown
from tinysec.timing.memory_map import MemoryMap
from tinysec.timing.parameters import Level
from tinysec.timing.pipeline import CAUSES, Cause
from tinysec.timing.profile import GROUPS, Call, CycleBreakdown, CycleRange, Line, Profile
from tinysec.timing.replay import Follower, Machine

MOST_CALLS = 1_000_000
_SETTLED = 1 << 20  # instructions
# A row of counts has a column of slots for each cause, and then these.
_MULTIPLIES_AND_STORES, _WORDS, _BRANCHES, _UNKNOWN_PRELOADS, _COLUMNS = range(CAUSES, CAUSES + 5)


class Profiler:
    """Models the outermost calls of ``functions``, and ignores the code between them.

    ``scopes`` names parts of the code to report on, by address; code without a name counts for its
    caller. The first ``warmups`` calls of each function train the caches and the predictor, and are
    left out of its profile. Calls after the first ``most_calls`` are ignored. Without ``ranges``,
    low and high repeat the nominal figure, which is faster.
    """

    def __init__(
        self,
        elf: Elf,
        functions: Sequence[str],
        memory: MemoryMap,
        scopes: Mapping[int, str] | None = None,
        warmups: int = 0,
        most_calls: int | None = None,
        ranges: bool = True,
    ):
        for name in functions:
            section = elf.section_at(elf.symbol(name).address)
            if section is None or not (section.executable or elf.symbol(name).is_function):
                raise TinysecError(f"{name} in {elf.path} is data. Name a function.")
        self._functions, self._warmups, self._most_calls = list(functions), warmups, most_calls
        self._scope_names = ["", *dict.fromkeys((scopes or {}).values())]
        numbers = {at: self._scope_names.index(name) for at, name in (scopes or {}).items()}
        self._follower = Follower(elf, functions, memory, numbers)
        self._program = self._follower.program
        levels: Sequence[Level] = get_args(Level) if ranges else ["nominal"]
        self._machines = [
            Machine(memory, level, cold=cold, explains=level == "nominal" and not cold)
            for cold in (False, True)
            for level in levels
        ]
        self._warm = self._machines[len(levels) // 2]
        self._has_caches, self._is_merged = memory.has_caches, False
        self._threads = ThreadPoolExecutor(min(len(self._machines), os.cpu_count() or 1))
        self._calls: list[list[Call]] = [[] for _ in functions]
        self._progress = np.zeros((len(functions), 2), np.int64)  # calls begun, instructions
        self._by_row = np.zeros((0, len(functions), _COLUMNS), np.int64)
        self._by_scope = np.zeros((len(self._scope_names), len(functions), _COLUMNS), np.int64)

    @property
    def calls_ended(self) -> int:
        return sum(map(len, self._calls))

    @property
    def has_enough(self) -> bool:
        return self.calls_ended == self._most_calls

    def feed(self, events: Chunk) -> None:
        for batch in self._follower.batches(events):
            self._time(batch)

    def _time(self, batch: Records) -> None:
        if not len(batch) or self.has_enough:
            return
        if self._most_calls:
            excess = np.flatnonzero(batch.is_last)[self._most_calls - self.calls_ended - 1 :]
            batch = batch[: excess[0] + 1] if len(excess) else batch
        table = self._program.table
        cycles = self._replay(batch, table)
        self._by_row = grown(self._by_row, len(table))
        ends = np.zeros((len(cycles[0]), 2), np.int64)
        totals = self._progress, self._by_row, self._by_scope
        unknown = _accumulate(batch, table, self._warm.lost, self._warmups, *totals, ends)
        if unknown >= 0:
            it = decode(self._program.elf, int(table.address[unknown]))
            raise TinysecError(
                f"The timing model has no rule for `{it.text}` at "
                f"{self._program.elf.describe(it.address)}. It knows the Cortex-M7's instructions, "
                "where the ELF holds them: build with -mcpu=cortex-m7 -mthumb."
            )
        for (root, instructions), *figures in zip(ends.tolist(), *cycles, strict=True):
            warm, cold = figures[: len(figures) // 2], figures[len(figures) // 2 :]
            self._calls[root].append(Call(instructions, _estimate(warm), _estimate(cold)))
        if self.calls_ended > MOST_CALLS:
            raise TinysecError(
                f"The program made over {MOST_CALLS:,} calls, and may never end. "
                "Profile fewer calls, or the function that makes them."
            )

    def _replay(self, batch: Records, table: Records) -> list[list[int]]:
        """Without caches, only the predictor is ever cold, and a long call soon warms it.

        From then until the call is about to end, the cold machines are paused to save time.
        """
        half = len(self._machines) // 2
        warm, cold = self._machines[:half], self._machines[half:]
        is_midway = not (batch[0].is_first or batch.is_last.any())
        merges = is_midway and not self._has_caches and self._progress[batch[0].root, 1] > _SETTLED
        if merges != self._is_merged:
            self._is_merged = merges
            for cold_one, warm_one in zip(cold, warm, strict=True):
                (cold_one.pause if merges else cold_one.catch_up)(warm_one)
        running = warm if merges else self._machines
        return list(self._threads.map(lambda one: one.replay(batch, table), running))

    def finish(self, listing: bool = False) -> dict[str, Profile]:
        """Each function's profile. It has ``lines`` only with ``listing``."""
        last = self._follower.unfinished()[: 0 if self.has_enough else 1]
        self._time(last)
        return {
            name: self._profile(root, listing, returned=root not in last.root)
            for root, name in enumerate(self._functions)
        }

    def _profile(self, root: int, listing: bool, returned: bool) -> Profile:
        calls = self._calls[root][self._warmups :]
        if not calls:
            raise TinysecError(
                f"The program never called {self._functions[root]}. If the compiler inlined it, "
                "mark it __attribute__((noinline))."
            )
        rows = np.flatnonzero(self._by_row[:, root, Cause.ISSUE])
        rows = rows[np.argsort(self._program.table.address[rows])]
        addresses = self._program.table.address[rows].tolist()
        by_row = self._by_row[rows, root] / len(calls)
        owners = [self._program.elf.function_at(address).name for address in addresses]
        names = {name: number for number, name in enumerate(dict.fromkeys(owners))}
        by_function = np.zeros((len(names), _COLUMNS))
        np.add.at(by_function, [names[name] for name in owners], by_row)
        by_scope = zip(self._scope_names, self._by_scope[:, root] / len(calls), strict=True)
        counts = by_row.sum(axis=0)
        total = _cost(counts)
        right = total.cycles - total.mispredict
        return Profile(
            calls=calls,
            total=total,
            scopes={name: _cost(counts) for name, counts in by_scope},
            functions={
                name: _cost(counts) for name, counts in zip(names, by_function, strict=True)
            },
            lines=[*map(self._line, addresses, by_row, strict=False)] if listing else [],
            always_right=right,
            always_wrong=float(
                right + counts[_BRANCHES] * self._warm.parameters.forward_mispredict[0]
            ),
            unknown_preloads=float(counts[_UNKNOWN_PRELOADS]),
            returned=returned,
        )

    def _line(self, address: int, counts: Any) -> Line:
        elf, slots = self._program.elf, dict(zip(_NAMES, counts.tolist(), strict=False))
        cycles = {cause: count / 2 for cause, count in slots.items() if count}
        text = decode(elf, address).text
        return Line(address, elf.function_at(address).name, text, slots["issue"], cycles)


_NAMES = [cause.name.lower() for cause in Cause]


def _estimate(figures: list[int]) -> CycleRange:
    # A slower parameter can shift the pairing, or a random eviction, for the better.
    return CycleRange(min(figures), figures[len(figures) // 2], max(figures))


def _cost(counts: Any) -> CycleBreakdown:
    slots = dict(zip(_NAMES, counts.tolist(), strict=False))
    groups = {group: sum(slots[name] for name in names) / 2 for group, names in GROUPS.items()}
    limit = max(slots["issue"] / 2, counts[_MULTIPLIES_AND_STORES], counts[_WORDS] / 2)
    return CycleBreakdown(slots["issue"], sum(groups.values()), limit=float(limit), **groups)


@entry_point
def _accumulate(
    batch: Records,
    table: Records,
    lost: Any,
    warmups: int,
    progress: Any,
    by_row: Any,
    by_scope: Any,
    ends: Any,
) -> Any:
    """Add up a batch. Returns the row of an unknown instruction, or -1."""
    ended = 0
    for i in range(len(batch)):
        step = batch[i]
        it = table[step.row]
        if it.unit == Unit.UNKNOWN:
            return step.row
        if step.is_first:
            progress[step.root, 0] += 1
            progress[step.root, 1] = 0
        progress[step.root, 1] += 1
        if step.is_last:
            ends[ended, 0], ends[ended, 1] = step.root, progress[step.root, 1]
            ended += 1
        if progress[step.root, 0] > warmups:
            for counts in (by_row[step.row, step.root], by_scope[step.scope, step.root]):
                for cause in range(CAUSES):
                    counts[cause] += lost[i, cause]
                counts[_MULTIPLIES_AND_STORES] += it.unit == Unit.MULTIPLY or it.unit == Unit.STORE
                counts[_WORDS] += it.words
                counts[_BRANCHES] += it.flow != Flow.NEXT and not step.is_last
                counts[_UNKNOWN_PRELOADS] += it.access == Access.PREFETCH and not step.has_address
    return -1
