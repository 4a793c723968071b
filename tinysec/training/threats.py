"""Pipelines for rows of a command uplink, and ``best``, our detector of the SPARTA threats."""

from itertools import product, starmap
from typing import Any, NamedTuple

import numpy as np

from tinysec.estimators.spectrogram import Context, SpectralSummary, Spectrogram
from tinysec.estimators.traffic import TrafficFeatures
from tinysec.ir import Array
from tinysec.ir.spectral import PATCH_SIZE, PATCH_VALUES
from tinysec.ir.traffic import FEATURES, RECORD
from tinysec.training.sweep import Examples, Grid, small_network

BENIGN = "Benign"
# On the validation rows. The rest of a 1% budget is room for their sampling error.
FALSE_ALARMS = 0.006

# Rows of the patch, which are 1 kHz wide, with the carrier between rows 31 and 32.
_CARRIER = (31, 32)
_SIDEBANDS = (*range(14, 18), *range(46, 50))
_RANKS = (0, 16, 48, 56, 60, 61, 62, 63)
_ROWS_CHECKED = 16


class RowFormat(NamedTuple):
    """What a row holds: IQ samples or a patch, and perhaps a traffic record after it."""

    iq: bool
    traffic: bool

    @property
    def side(self) -> int:
        return len(RECORD) if self.traffic else 0

    @classmethod
    def of(cls, x: Array) -> RowFormat | None:
        """By the width. Samples and records are whole numbers, which another table's seldom are."""
        for layout in starmap(cls, product((False, True), repeat=2)):
            if x.shape[1] - layout.side == (PATCH_VALUES if layout.iq else PATCH_SIZE):
                counts = x[:_ROWS_CHECKED, 0 if layout.iq else PATCH_SIZE :]
                return None if (counts % 1 > 0).any() else layout
        return None

    def spectrogram(self) -> Spectrogram:
        return Spectrogram(side=self.side)

    def summary(self) -> SpectralSummary:
        return SpectralSummary(_RANKS, (_CARRIER, _SIDEBANDS), scales=(2, 8), side=self.side)


def traffic_steps() -> list[Any]:
    """The features of the record, and their averages, which start afresh with each pass."""
    return [TrafficFeatures(), Context((2, 8), tuple(range(-len(FEATURES), -1)), restart=-1)]


def best_grid(rows: int, seed: int) -> Grid:
    return Grid(small_network((40,), max(200_000 // rows, 25), seed), "alpha", (0.03, 0.1, 0.3))


def limit_false_alarms(network: Any, validation: Examples) -> None:
    """Raise the benign class's bias, if need be, until it has few enough false alarms."""
    benign = validation.x[validation.y == BENIGN]
    if not len(benign) or BENIGN not in network.classes_ or len(network.classes_) < 3:
        return
    index = list(network.classes_).index(BENIGN)
    logits = np.log(np.maximum(network.predict_proba(benign), 1e-30))
    lead = np.delete(logits, index, axis=1).max(axis=1) - logits[:, index]
    network.intercepts_[-1][index] += max(np.quantile(lead, 1 - FALSE_ALARMS), 0)
