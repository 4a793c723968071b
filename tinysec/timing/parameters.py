"""The core's parameters, overlaid with a board's, as the record that the model reads."""

from itertools import product
from typing import Literal

import numpy as np

from tinysec.support.errors import TinysecError
from tinysec.targets.boards import FLASH, MOST_MEMORIES, Board
from tinysec.targets.cores import load_core
from tinysec.targets.schema import Estimate, convert
from tinysec.timing.isa import Result, Unit, Use
from tinysec.timing.jit import Records, layout, records
from tinysec.timing.memory_map import cached_memories

Level = Literal["low", "nominal", "high"]

MOST_BUFFERS = 16
MOST_LINES = 2048  # 64 KB, the largest cache that the core is built with
_LIMITS = dict.fromkeys(("store_buffer", "line_fill_buffers", "fetch_queue"), (1, MOST_BUFFERS))
_MORE_IS_FASTER = ("btac_entries", "bus_beat", *_LIMITS)
_MOST_CYCLES = 100_000


PARAMETERS = layout(
    **dict.fromkeys(load_core()["parameters"], np.int64),
    line_fill=(np.int64, MOST_MEMORIES + 1),
    line_interval=(np.int64, MOST_MEMORIES + 1),
    code_sets=np.int64,
    code_ways=np.int64,
    data_sets=np.int64,
    data_ways=np.int64,
    cold=np.bool_,
    occupancy=(np.int64, len(Unit)),
    pairs=(np.uint8, (len(Unit), len(Unit))),
    latency=(np.int8, (len(Result), len(Use))),
)


def estimates(board: Board) -> dict[str, Estimate]:
    """Every parameter that a board file may set, with its value on this board."""
    assumed = dict(board.core["parameters"])
    for name, key in product(cached_memories(board), ("line_fill", "line_interval")):
        kind = "flash" if name == FLASH else "ram"
        assumed[f"{name}_{key}"] = board.core["memory_timing"][f"{kind}_{key}"]
    table = f"The timing table of board {board.name}"
    for name, value in board.parameters.items():
        least, most = _LIMITS.get(name, (0, _MOST_CYCLES))
        if name not in assumed:
            raise TinysecError(f"{table} has {name}, which is none of {', '.join(assumed)}.")
        if not least <= value.low <= value.high <= most:
            raise TinysecError(f"{table} needs {name} from {least} to {most}.")
    return {name: convert(v, Estimate, name) for name, v in assumed.items()} | board.parameters


def parameters(board: Board, level: Level, *, cold: bool) -> Records:
    """One record, with each unknown at the end of its range that gives ``level`` cycles."""
    opposite = {"low": "high", "nominal": "nominal", "high": "low"}[level]
    values = {
        name: round(getattr(estimate, opposite if name in _MORE_IS_FASTER else level))
        for name, estimate in estimates(board).items()
    }
    table = records(PARAMETERS, 1)
    record = table[0]
    for name in board.core["parameters"]:
        record[name] = values[name]
    for name, memory in cached_memories(board).items():
        record.line_fill[memory] = values[f"{name}_line_fill"]
        record.line_interval[memory] = values[f"{name}_line_interval"]
    code, data = board.caches.instruction, board.caches.data
    if max(code.sets * code.ways, data.sets * data.ways) > MOST_LINES:
        raise TinysecError(
            f"Board {board.name} has a cache over 64 KiB, the most that is modelled."
        )
    record.code_sets, record.code_ways = code.sets, code.ways
    record.data_sets, record.data_ways = data.sets, data.ways
    record.cold = cold
    record.occupancy = [max(1, values.get(unit.name.lower(), 1)) for unit in Unit]
    units = [unit.name.lower() for unit in Unit]
    record.pairs = [[board.core.can_pair(older, younger) for younger in units] for older in units]
    record.latency = [
        [board.core.latency(result.name.lower(), use.name.lower()) for use in Use]
        for result in Result
    ]
    record.latency[Result.WORD_LOAD, Use.BASE] = values["word_load_to_base"]
    return table
