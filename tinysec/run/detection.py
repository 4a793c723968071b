"""Run a stream's program over a recording, a few patches at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinysec.data.recordings import Recording
from tinysec.ir import INVALID, Array
from tinysec.ir.bundle import Bundle
from tinysec.ir.graph import Running
from tinysec.ir.spectral import COLUMNS, FLOOR_DB, PATCH_SAMPLES, ROWS, as_patches
from tinysec.ir.spectral_fixed import FixedStft
from tinysec.ir.types import Format
from tinysec.support import progress
from tinysec.support.errors import TinysecError

_OVERVIEW_COLUMNS = 1024  # each gets a pixel of the plot


class VerdictRun(NamedTuple):
    """Consecutive patches with one verdict."""

    first: int
    patches: int
    verdict: int


@dataclass(frozen=True)
class Detection:
    recording: Recording
    sample_rate: float
    labels: list[str]
    verdicts: Array  # a class index for each patch
    agreement: float  # with the floating-point pipeline
    truth: Array | None
    overview: Array  # [frequency, time] in dB, each column the highest of those that it covers

    def seconds(self, patch: int) -> float:
        return (self.recording.skip + patch * PATCH_SAMPLES) / self.sample_rate

    def label(self, verdict: int) -> str | None:
        return None if verdict == INVALID else self.labels[verdict]

    @property
    def accuracy(self) -> float | None:
        if self.truth is None:
            return None
        return float(np.mean((self.verdicts == self.truth)[self.truth >= 0]))


def spells(verdicts: Array) -> Iterator[VerdictRun]:
    starts = np.flatnonzero(np.diff(verdicts, prepend=INVALID - 1))
    lengths = np.diff(starts, append=len(verdicts))
    return map(
        VerdictRun, starts.tolist(), lengths.tolist(), verdicts[starts].tolist(), strict=False
    )


def require_stream(bundle: Bundle) -> None:
    if bundle.model.input.format != Format.IQ:
        raise TinysecError(
            f"{bundle.manifest.name} ({bundle.model.description}) does not take IQ samples. Export "
            "a pipeline that starts with tinysec.Spectrogram."
        )


def detect(bundle: Bundle, recording: Recording, side: Array, sample_rate: float) -> Detection:
    """The verdicts are the integer program's, so those of the C."""
    front_end, rest = bundle.program.graph.span(FixedStft)
    compiled, exact = Running(rest.ops), Running(bundle.model.graph.ops)
    total = recording.patches * COLUMNS
    width = min(total, _OVERVIEW_COLUMNS)
    overview = np.full((ROWS, width), FLOOR_DB, np.float32)
    verdicts = np.empty(recording.patches, np.int16)
    done = agreed = 0
    with progress.working(f"Classifying {len(verdicts):,} patches", len(verdicts)) as advance:
        for rows in recording.batches(side):
            patches = front_end.evaluate(rows)
            found = verdicts[done : done + len(rows)] = compiled(patches).index
            agreed += int(np.sum(found == exact(rows.astype(np.float64)).index))
            shown = (done * COLUMNS + np.arange(len(rows) * COLUMNS)) * width // total
            places, starts = np.unique(shown, return_index=True)
            peaks = np.maximum.reduceat(np.hstack(list(as_patches(patches))), starts, axis=1)
            overview[:, places] = np.maximum(overview[:, places], peaks)
            done += len(rows)
            advance(len(rows))
    labels = bundle.model.labels
    truth = recording.truth(labels)
    return Detection(recording, sample_rate, labels, verdicts, agreed / done, truth, overview)
