"""What the model says about a function's calls. Every figure is modelled, not measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

GROUPS = {
    "issue": ("issue", "pairing", "busy", "fetch"),
    "dependency": ("operand", "fpu_port", "store_to_load"),
    "mispredict": ("mispredict",),
    "memory": ("bank", "unaligned", "store_buffer", "data_miss", "code_miss"),
}


class CycleRange(NamedTuple):
    """Cycles with the unmeasured parameters at their best, nominal and worst."""

    low: int
    nominal: int
    high: int


class Call(NamedTuple):
    """``warm``: caches and predictor as earlier calls left them. ``cold``: emptied on entry."""

    instructions: int
    warm: CycleRange
    cold: CycleRange


@dataclass(frozen=True)
class CycleBreakdown:
    """The mean of some code over the calls: warm, at nominal parameters.

    ``limit`` is the least that any schedule of the same instructions could take: two instructions,
    one multiply or store, and two words of data a cycle.
    """

    instructions: float
    cycles: float
    issue: float
    dependency: float
    mispredict: float
    memory: float
    limit: float


@dataclass(frozen=True)
class Line:
    """One instruction: its runs in a mean call, and its cycles there by cause."""

    address: int
    function: str
    text: str
    runs: float
    cycles: Mapping[str, float]


class WorstCase(NamedTuple):
    """``guessed_loops`` names those that only the runs have bounded; with any, it is no proof."""

    cycles: int
    guessed_loops: tuple[str, ...]


@dataclass(frozen=True)
class Profile:
    calls: Sequence[Call]
    total: CycleBreakdown
    scopes: Mapping[str, CycleBreakdown]  # with their callees; "" is what lies in none
    functions: Mapping[str, CycleBreakdown]  # without their callees
    lines: Sequence[Line]
    always_right: float  # mean cycles if no branch were ever mispredicted
    always_wrong: float  # and if every one were
    unknown_preloads: float  # PLDs in a mean call whose address could not be inferred
    returned: bool  # False if the run ended inside the last call
