"""Trace some rows through a program, and put the trace through the timing model."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from tinysec.bench.harness import JOB_BYTES, Replies
from tinysec.bench.result import Range, Speed, Spread
from tinysec.ir import Answers, Array, Kind, Model, Op
from tinysec.ir.forest import AverageLeaves, Trees
from tinysec.run.elf import Elf
from tinysec.run.image.layout import Layout
from tinysec.run.trace import Listener
from tinysec.timing.memory_map import MemoryMap
from tinysec.timing.profile import Profile
from tinysec.timing.profiler import Profiler

# The entry point for floats, and the one for integers. A stream's second is its model alone.
ENTRY_POINTS: dict[Kind, tuple[str, str]] = {
    "classifier": ("predict", "predict_fixed"),
    "detector": ("update", "update_fixed"),
    "stream": ("stream_push", "stream_classify"),
}
_FEWEST_ROWS = 4
_FEWEST_FOREST_ROWS = 48  # since each row takes other paths
_WORK_PER_FEATURE = {"classifier": 10, "detector": 100, "stream": 30}
_WORK_PER_NODE = 10
_WORK_PER_CALL = 200


class Program(Protocol):
    """A model, linked and ready to run on one of the emulators."""

    elf: Elf
    layout: Layout

    @property
    def memory(self) -> MemoryMap: ...
    def answer(
        self, packed: Array, fixed_input: bool = False, expected: Answers | None = None
    ) -> Replies: ...
    def trace(self, packed: Array, fixed_input: bool, on_trace: Listener) -> None: ...


def work_per_row(model: Model) -> int:
    """Roughly the instructions of one inference, from the float model alone."""

    def work(op: Op) -> int:
        if isinstance(op, AverageLeaves):
            return 0
        if isinstance(op, Trees):
            return len(op.roots) * (op.depth + 1) * _WORK_PER_NODE
        return sum(value.size for _, value in op.items() if isinstance(value, np.ndarray))

    reading = model.n_features * _WORK_PER_FEATURE[model.kind]
    return _WORK_PER_CALL + reading + sum(map(work, model.graph.ops))


def has_trees(model: Model) -> bool:
    return model.graph.find(Trees) is not None


def rows_within(model: Model, total: int, work: int, most: int) -> Array:
    """The indices of the rows that ``work`` pays for: spread evenly, or a stream's first ones."""
    fewest = _FEWEST_FOREST_ROWS if has_trees(model) else _FEWEST_ROWS
    count = min(max(work // work_per_row(model), fewest), most)
    count = min(count, total, JOB_BYTES // (4 * model.n_features) - 1)
    if model.kind == "classifier":
        return np.arange(count) * total // count
    return np.arange(count)


def profile(
    program: Program,
    function: str,
    packed: Array,
    fixed_input: bool,
    scopes: Mapping[str, Sequence[str]] | None = None,
) -> Profile:
    """One more call, which is not counted, warms the caches."""
    profiler = Profiler(program.elf, [function], program.memory, scopes=scopes or {}, warmups=1)
    program.trace(np.concatenate([packed[-1:], packed]), fixed_input, profiler.feed)
    return profiler.finish()[function]


def measure(
    program: Program,
    name: str,
    kind: Kind,
    packed: Array,
    *,
    fixed_input: bool = True,
    scopes: Mapping[str, Sequence[str]] | None = None,
) -> tuple[Speed, Profile]:
    """Each entry point has a run of its own, so that neither trains the other's branches."""
    from_float, from_fixed = (f"{name}_{suffix}" for suffix in ENTRY_POINTS[kind])
    main = profile(program, from_float, packed, False, scopes)
    instructions, cycles, ends = _summary(main, "warm")
    _, cold, cold_ends = _summary(main, "cold")
    fixed: tuple[Any, ...] = (None, None, None)
    if fixed_input:
        fixed = _summary(profile(program, from_fixed, packed, True), "warm")
    speed = Speed(
        instructions=instructions,
        cycles=cycles,
        cycles_range=ends,
        cycles_cold=cold,
        cycles_cold_range=cold_ends,
        latency_us=cycles.mean / program.layout.board.clock_hz * 1e6,
        instructions_fixed_input=fixed[0],
        cycles_fixed_input=fixed[1],
        cycles_fixed_input_range=fixed[2],
    )
    return speed, main


def _summary(profile: Profile, caches: str) -> tuple[Spread, Spread, Range]:
    estimates = [getattr(call, caches) for call in profile.calls]
    low, nominal, high = (
        Spread.of([getattr(estimate, end) for estimate in estimates])
        for end in ("low", "nominal", "high")
    )
    instructions = Spread.of([call.instructions for call in profile.calls])
    return instructions, nominal, Range(low.mean, high.mean)
