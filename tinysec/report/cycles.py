"""A function's profile, as JSON and as text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from tinysec.report.page import Table
from tinysec.timing.profile import GROUPS, Call, CycleRange, Line
from tinysec.timing.run import ProgramProfile

_CALLS_SHOWN = 12
_CAUSE_NAMES = {"pairing": "cannot pair", "busy": "multi-cycle", "operand": "waits for operand"}


def as_json(result: ProgramProfile, listing: bool) -> dict[str, Any]:
    profile = result.profile
    summary = {
        "function": result.function,
        "source": "modelled",
        "board": result.board.name,
        "clock_hz": result.board.clock_hz,
        "memory": result.memory,
        "emulator": result.emulator,
        "calls": [_call(call) for call in profile.calls],
        "returned": profile.returned,
        "functions": {name: asdict(cost) for name, cost in profile.functions.items()},
        "cycles_branches_always_right": profile.always_right,
        "cycles_branches_always_wrong": profile.always_wrong,
        "unknown_preloads": profile.unknown_preloads,
    }
    return summary | ({"listing": [asdict(line) for line in profile.lines]} if listing else {})


def _call(call: Call) -> dict[str, int]:
    return {
        "instructions": call.instructions,
        "cycles": call.warm.nominal,
        "cycles_low": call.warm.low,
        "cycles_high": call.warm.high,
        "cycles_cold": call.cold.nominal,
        "cycles_cold_low": call.cold.low,
        "cycles_cold_high": call.cold.high,
    }


def _figure(value: float) -> str:
    return f"{value:,.1f}".removesuffix(".0") if value < 1000 else f"{value:,.0f}"


def _span(estimate: CycleRange) -> list[str]:
    return [f"{estimate.nominal:,}", f"{estimate.low:,} to {estimate.high:,}"]


def summary(result: ProgramProfile) -> Iterator[str | Table]:
    profile, board = result.profile, result.board
    memory = "zero-wait memory" if result.memory == "tcm" else f"the memories of {board.name}"
    mean = profile.total.cycles
    yield (
        f"{result.function}: {_figure(mean)} modelled cycles a call in {memory} "
        f"({mean / board.clock_hz * 1e6:,.3f} us at {board.clock_hz / 1e6:g} MHz)."
    )
    numbered = list(enumerate(profile.calls, 1))
    shown = [(str(number), call) for number, call in numbered[:_CALLS_SHOWN]]
    if len(numbered) > _CALLS_SHOWN:
        shown[-2:] = [
            (f"{word} of {len(numbered):,}", pick(profile.calls, key=lambda c: c.warm.nominal))
            for word, pick in (("fastest", min), ("slowest", max))
        ]
    calls = [[label, f"{c.instructions:,}", *_span(c.warm), *_span(c.cold)] for label, c in shown]
    yield Table(("call", "instructions", "warm", "range", "cold", "range"), calls)
    slowest = sorted(profile.functions.items(), key=lambda item: -item[1].cycles)
    functions = [[name, *map(_figure, asdict(cost).values())] for name, cost in slowest]
    yield Table(("own, in a mean call", "instructions", "cycles", *GROUPS, "limit"), functions)
    yield (
        f"With branches always predicted: {_figure(profile.always_right)} cycles. "
        f"Never predicted: {_figure(profile.always_wrong)}."
    )
    if profile.unknown_preloads and result.memory == "board":
        yield (
            f"{_figure(profile.unknown_preloads)} PLDs a call have an address that the trace does "
            "not reveal, and are modelled as fetching nothing."
        )


def listing(lines: Sequence[Line]) -> Iterator[str]:
    """Each instruction's runs and cycles in a mean call, and what it loses on each run."""
    for function, members in groupby(lines, lambda line: line.function):
        yield f"\n{function}:\n{'address':>10} {'runs':>9} {'cycles':>10}  {'':34} lost a run"
        for line in members:
            stalls = ", ".join(
                f"{cycles / line.runs:.2g} {_CAUSE_NAMES.get(cause, cause.replace('_', ' '))}"
                for cause, cycles in line.cycles.items()
                if cause != "issue" and cycles / line.runs >= 0.005
            )
            figures = f"{_figure(line.runs):>9} {_figure(sum(line.cycles.values())):>10}"
            yield f"{line.address:10x} {figures}  {line.text:34} {stalls}".rstrip()
