"""Stress laid over a patch of any class. Severity runs from 0 (mildest) to 1 (worst)."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from tinysec.data.simulators.sparta import waveforms
from tinysec.ir.graph import Array
from tinysec.ir.spectral import COLUMNS, ROWS

# The range that severity spans, and its unit.
CORRUPTIONS = {
    "BandErasure": (4, 16, "rows erased"),
    "FakeNR": (-10, 5, "dB against the signal"),
    "NoiseBurst": (5, 20, "dB above the floor"),
}
_NOISE_RUNS = (1, 3)
_RUN_COLUMNS = (2, 8)


def level(name: str, severity: float) -> float:
    mildest, worst, _ = CORRUPTIONS[name]
    return mildest + severity * (worst - mildest)


def corrupt(
    rng: Generator, name: str, severity: float, wave: Array, patch: slice, signal_level: float
) -> Array:
    """``wave`` has a noise floor of unit power, and ``patch`` is the part that is observed."""
    strength = level(name, severity)
    if name == "FakeNR":
        overlay = waveforms.fake_nr(rng, len(wave))
        return np.asarray(wave + signal_level * waveforms.amplitude(strength) * overlay)
    if name == "BandErasure":
        rows, row_bins = round(strength), len(wave) // ROWS
        spectrum = fft.fftshift(fft.fft(wave, norm="ortho"))
        first = rng.integers(ROWS - rows + 1) * row_bins
        spectrum[first : first + rows * row_bins] = waveforms.noise(rng, rows * row_bins)
        return np.asarray(fft.ifft(fft.ifftshift(spectrum), norm="ortho"))
    wave = wave.copy()
    column = (patch.stop - patch.start) // COLUMNS
    for _ in range(rng.integers(*_NOISE_RUNS, endpoint=True)):
        length = int(rng.integers(*_RUN_COLUMNS, endpoint=True)) * column
        first = rng.integers(patch.start, patch.stop - length)
        wave[first : first + length] += waveforms.amplitude(strength) * waveforms.noise(rng, length)
    return wave
