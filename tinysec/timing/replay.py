"""The state that the compiled passes keep between chunks of a trace."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tinysec.run.elf import Elf
from tinysec.run.trace import Chunk
from tinysec.support.errors import TinysecError
from tinysec.timing import pipeline, predictor, steps
from tinysec.timing.jit import Records, grown, records
from tinysec.timing.memory_map import MemoryMap
from tinysec.timing.parameters import Level, parameters
from tinysec.timing.program import InstructionTable

_BATCH = 1 << 15  # events at a time


class Follower:
    """Turns events into the steps of the outermost calls of ``functions``."""

    def __init__(
        self,
        elf: Elf,
        functions: Sequence[str],
        memory: MemoryMap,
        scopes: Mapping[int, int],
    ):
        self.program = InstructionTable(elf, functions, scopes)
        self._regions = memory.regions()
        self._frames = records(steps.FRAME, steps.MOST_DEPTH)
        self._steps = records(steps.STEP, _BATCH + 1)
        self.restart()

    def restart(self) -> None:
        self._state = records(steps.FOLLOWER, 1)

    def batches(self, events: Chunk) -> Iterator[Records]:
        """Each batch is overwritten by the next."""
        events = np.require(events, np.uint64, ["C", "W"])  # one type, so one compilation
        for start in range(0, len(events), _BATCH):
            part = events[start : start + _BATCH]
            rows = self.program.rows(part)
            state = self._regions, self._state, self._frames
            count = steps.follow(part, rows, self.program.table, *state, self._steps)
            if self._state[0].too_deep:
                raise TinysecError(f"The program's calls nest over {steps.MOST_DEPTH:,} deep.")
            if count:
                yield self._steps[:count]

    def unfinished(self) -> Records:
        """A step that closes the call in which the run ended, if it ended in one."""
        state = self._state[0]
        last = records(steps.STEP, 1 if state.root else 0)
        if state.root:
            last.row, last.root, last.scope = state.row - 1, state.root - 1, state.scope
            last.is_first, last.is_last = state.is_first, True
            last.code_address = self.program.table[last.row].address
        return last


class Machine:
    """One simulated core. If it ``explains``, ``lost`` has each step's slots by cause."""

    def __init__(self, memory: MemoryMap, level: Level, *, cold: bool, explains: bool = False):
        self.parameters = parameters(memory.board, level, cold=cold)
        self.lost = np.zeros((_BATCH if explains else 0, pipeline.CAUSES), np.int32)
        self._core = records(pipeline.CORE, 1)
        self._branches = records(predictor.BRANCH, 0)
        self._lag = 0
        self._cycles = np.zeros(_BATCH, np.int64)

    def replay(self, batch: Records, table: Records) -> list[int]:
        """The cycles of each call that ends in the batch."""
        self._branches = grown(self._branches, len(table))
        state = self.parameters, self._core, self._branches
        ended = pipeline.replay(batch, table, *state, self._cycles, self.lost)
        return list(self._cycles[:ended].tolist())

    def pause(self, running: Machine) -> None:
        self._lag = self._elapsed() - running._elapsed()

    def catch_up(self, running: Machine) -> None:
        """Take the state of a machine that ran on, and stay as far behind it as at the pause."""
        self._core, self._branches = running._core.copy(), running._branches.copy()
        self._core.start -= self._lag & ~1

    def _elapsed(self) -> int:
        return int(self._core[0].slot - self._core[0].start)
