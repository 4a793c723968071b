"""What pipelines that start with signal ops have in common."""

from dataclasses import dataclass

from tinysec.ir.graph import Array, Op
from tinysec.ir.spectral import (
    RunningAverages,
    example_rows,
)
from tinysec.ir.spectral_fixed import FixedStft, FixedSummaries

_STEP_NAMES = {FixedStft: "spectrogram", FixedSummaries: "summaries", RunningAverages: "context"}


def step_name(op: Op) -> str:
    return _STEP_NAMES.get(type(op), type(op).__name__.lower())


@dataclass(frozen=True, eq=False)
class ExampleRows(Op):
    """Takes a count, and gives that many seeded rows of IQ."""

    side: int

    def evaluate(self, x: int) -> Array:
        return example_rows(x, self.side)
