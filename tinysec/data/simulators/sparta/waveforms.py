"""Complex baseband waveforms of unit power, and the matching demodulator."""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import fft, signal

from tinysec.ir.graph import Array
from tinysec.ir.spectral import SAMPLE_RATE

SYMBOL_RATE = 4_000
SUBCARRIER_HZ = 16_000
MODULATION_INDEX = 1.0  # radians
SAMPLES_PER_SYMBOL = SAMPLE_RATE // SYMBOL_RATE
_OVERSAMPLING = 4

JAMMERS = ("noise", "tone", "sweep")
_JAM_REACH_HZ = 24_000
_SWEEP_PERIOD_MS = (10, 100)

_NR_FFT = 512  # a subcarrier spacing of 125 Hz
_NR_PREFIX = 36
_NR_CARRIERS = 240
_NR_SYNC = slice(56, 183)
_NR_GUARDED = slice(48, 192)
_NR_PERIOD_MS = (40, 80)


def samples(milliseconds: float) -> int:
    return round(milliseconds * SAMPLE_RATE / 1000)


def amplitude(decibels: float) -> float:
    return float(10 ** (decibels / 20))


def phasor(turns: Array) -> Array:
    # Wrapped first, so that single precision, which numpy vectorises, is enough.
    angle = (2 * np.pi * (turns - np.rint(turns))).astype(np.float32)
    wave = np.empty(len(angle), np.complex64)
    wave.real, wave.imag = np.cos(angle), np.sin(angle)
    return wave


def tone(hertz: float, turns: float, length: int) -> Array:
    return phasor(turns + hertz / SAMPLE_RATE * np.arange(length))


def noise(rng: Generator, length: int) -> Array:
    return np.asarray(rng.standard_normal(2 * length, np.float32).view(np.complex64) * 0.5**0.5)


@cache
def _symbol_pulses() -> tuple[Array, Array]:
    """What one symbol adds to a bare carrier, over its own period and each neighbour's.

    With d = +-1, exp(j m d sin wt) = cos(m sin wt) + j d sin(m sin wt), which is linear in d.
    So one symbol, synthesised at 256 kS/s and decimated, gives every burst.
    """
    fine = SAMPLES_PER_SYMBOL * _OVERSAMPLING
    subcarrier = np.sin(2 * np.pi * SUBCARRIER_HZ / SYMBOL_RATE * np.arange(fine) / fine)
    change = np.exp(1j * MODULATION_INDEX * subcarrier) - 1
    pulse = signal.resample_poly(np.pad(change, fine), 1, _OVERSAMPLING).reshape(3, -1)
    return pulse.real, pulse.imag


def modulate(burst: bytes, start: int, length: int) -> Array:
    """PCM/PSK/PM with NRZ-L symbols from sample ``start``, and a bare carrier around them."""
    symbols = 2.0 * np.unpackbits(np.frombuffer(burst, np.uint8)) - 1
    neighbours = np.zeros((len(symbols) + 2, 3))
    neighbours[:-2, 0] = neighbours[1:-1, 1] = neighbours[2:, 2] = symbols
    even, odd = _symbol_pulses()
    change = (np.abs(neighbours) @ even + 1j * (neighbours @ odd)).ravel()
    wave = np.ones(length, np.complex64)
    wave[start - SAMPLES_PER_SYMBOL :][: len(change)] += change
    return wave


def demodulate(baseband: Array) -> bytes:
    """Hard decisions on whole symbols, whose carrier is already removed."""
    soft = baseband.imag.reshape(-1, SAMPLES_PER_SYMBOL) @ _symbol_pulses()[1][1]
    return np.packbits(soft > 0).tobytes()


def jammer(rng: Generator, kind: str, length: int) -> Array:
    if kind == "noise":
        return noise(rng, length)
    if kind == "tone":
        return tone(rng.uniform(-_JAM_REACH_HZ, _JAM_REACH_HZ), rng.random(), length)
    period = samples(rng.uniform(*_SWEEP_PERIOD_MS))
    progress = (np.arange(length) + rng.integers(period)) % period / period
    return phasor(rng.random() + np.cumsum(_JAM_REACH_HZ / SAMPLE_RATE * (2 * progress - 1)))


def fake_nr(rng: Generator, length: int) -> Array:
    """Blocks like NR's synchronisation signal block, of unit power while they are on."""
    grid = np.exp(1j * np.pi / 4 * (2 * rng.integers(4, size=(4, _NR_CARRIERS)) + 1))
    grid[0] = grid[2, _NR_GUARDED] = 0
    sync = 1 - 2 * signal.max_len_seq(7)[0]
    grid[0, _NR_SYNC], grid[2, _NR_SYNC] = sync, np.roll(sync, rng.integers(len(sync)))
    centred = np.pad(grid, ((0, 0), ((_NR_FFT - _NR_CARRIERS) // 2,) * 2))
    symbols = fft.ifft(fft.ifftshift(centred, axes=1))
    block = np.hstack([symbols[:, -_NR_PREFIX:], symbols]).ravel()
    cycle = np.zeros(samples(rng.uniform(*_NR_PERIOD_MS)), np.complex64)
    cycle[: len(block)] = block / np.sqrt(np.mean(np.abs(block) ** 2))
    return np.resize(np.roll(cycle, rng.integers(len(cycle))), length)
