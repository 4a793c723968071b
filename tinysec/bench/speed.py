"""Trace some rows through a program, and put the trace through the timing model."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from tinysec.bench.harness import JOB_BYTES, Replies
from tinysec.bench.result import Range, Speed, Spread
from tinysec.ir import Answers, Array, Model, Op
from tinysec.ir.forest import AverageLeaves, Trees
from tinysec.ir.interface import Interface, interface_of
from tinysec.ir.types import Format
from tinysec.run.elf import Elf
from tinysec.run.image.layout import ImageLayout
from tinysec.run.trace import Listener
from tinysec.timing.memory_map import MemoryMap
from tinysec.timing.profile import Profile
from tinysec.timing.profiler import Profiler

_FEWEST_ROWS = 4
_FEWEST_BRANCHING_ROWS = 48
_WORK_PER_FEATURE = defaultdict(lambda: 10, {Format.READINGS: 100, Format.IQ: 30})
# The ops whose path depends on the row, and the work of each.
_BRANCHING: dict[type[Op], Callable[[Any], int]] = {
    Trees: lambda trees: 10 * len(trees.roots) * (trees.depth + 1),
}
_WORK_PER_CALL = 200


class Emulated(Protocol):
    """A model, linked and ready to run on one of the emulators."""

    elf: Elf
    layout: ImageLayout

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
        if type(op) in _BRANCHING:
            return _BRANCHING[type(op)](op)
        return sum(value.size for _, value in op.items() if isinstance(value, np.ndarray))

    reading = model.n_features * _WORK_PER_FEATURE[model.input.format]
    return _WORK_PER_CALL + reading + sum(map(work, model.graph.ops))


def branches(model: Model) -> bool:
    return any(type(op) in _BRANCHING for op in model.graph.ops)


def rows_within(model: Model, total: int, work: int, most: int) -> Array:
    """The indices of the rows that ``work`` pays for: spread evenly, or a stream's first ones."""
    fewest = _FEWEST_BRANCHING_ROWS if branches(model) else _FEWEST_ROWS
    count = min(max(work // work_per_row(model), fewest), most)
    count = min(count, total, JOB_BYTES // (4 * model.n_features) - 1)
    return np.arange(count) if interface_of(model).stateful else np.arange(count) * total // count


def profile(
    program: Emulated,
    function: str,
    packed: Array,
    fixed_input: bool,
    scopes: Mapping[int, str] | None = None,
) -> Profile:
    """One more call, which is not counted, warms the caches."""
    profiler = Profiler(program.elf, [function], program.memory, scopes=scopes, warmups=1)
    program.trace(np.concatenate([packed[-1:], packed]), fixed_input, profiler.feed)
    return profiler.finish()[function]


def measure(
    program: Emulated,
    interface: Interface,
    packed: Array,
    *,
    fixed_input: bool = True,
    scopes: Mapping[int, str] | None = None,
) -> tuple[Speed, Profile]:
    """Each entry point has a run of its own, so that neither trains the other's branches."""
    from_float, from_fixed = interface.timed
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
