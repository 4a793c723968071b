"""Payload telemetry: one packet of 16-bit sensor readings a slot, its glitches, and tampering."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tinysec.ir.graph import Array
from tinysec.ir.traffic import MAX_WORDS

WORDS = 32
_MOST_EXTRA_WORDS = MAX_WORDS - WORDS

# The sensor, in counts. Its model misses the truth by a slowly wandering error.
_LEVEL = (1500, 2500)
_SWING = 200
_PERIOD_SLOTS = (200, 600)
_NOISE = 4.0
_MODEL_ERROR = 2.0
_MODEL_MEMORY = 0.9

# Each benign glitch lasts one packet, and has this chance in any slot of any class.
_GLITCH = 0.01
_STUCK_WORDS = (3, 10)
_TRANSIENT_SIGMAS = (1, 4)

TAMPERINGS = ("bias", "freeze", "covert bits", "extra words")
_BIAS_SIGMAS = (1, 10)  # log-uniform
_FROZEN_SHARE = (0.25, 1)
_COVERT_BITS = (3, 8)


class Packet(NamedTuple):
    predicted: int
    words: Array


class Sensor:
    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        self._level = rng.uniform(*_LEVEL)
        self._period = rng.uniform(*_PERIOD_SLOTS)
        self._turns = rng.random()
        self._error = rng.normal(0, _MODEL_ERROR)

    def next_packet(self) -> Packet:
        rng = self._rng
        self._turns += 1 / self._period
        predicted = round(self._level + _SWING * math.sin(2 * math.pi * self._turns))
        innovation = rng.normal(0, _MODEL_ERROR * math.sqrt(1 - _MODEL_MEMORY**2))
        self._error = _MODEL_MEMORY * self._error + innovation
        transient, upset, stuck, short, long = rng.random(5) < _GLITCH
        truth = predicted + self._error
        if transient:
            truth += rng.choice((-1, 1)) * rng.uniform(*_TRANSIENT_SIGMAS) * _NOISE
        words = np.rint(rng.normal(truth, _NOISE, WORDS)).astype(np.int64)
        if upset:
            words[rng.integers(WORDS)] ^= 1 << rng.integers(16)
        if stuck:
            words = _hold(rng, words, int(rng.integers(*_STUCK_WORDS, endpoint=True)))
        if short:
            words = words[: -rng.integers(1, _MOST_EXTRA_WORDS + 1)]
        if long:  # diagnostic words
            words = _append(rng, words, int(rng.integers(1, _MOST_EXTRA_WORDS + 1)))
        return Packet(predicted, words)


def _hold(rng: Generator, words: Array, count: int) -> Array:
    first = rng.integers(len(words) - count + 1)
    held = words.copy()
    held[first : first + count] = words[first]
    return held


def _append(rng: Generator, words: Array, count: int) -> Array:
    return np.append(words, rng.integers(1 << 16, size=count))[:MAX_WORDS]


def tamper(rng: Generator, tactic: str, strength: float, words: Array) -> Array:
    """``strength`` is uniform in -1 to 1; its size picks a point in the tactic's range."""
    size = abs(strength)
    if tactic == "bias":
        low, high = _BIAS_SIGMAS
        bias = round(math.copysign(low * (high / low) ** size, strength) * _NOISE)
        return np.asarray((words + bias) % 2**16)
    if tactic == "freeze":
        return _hold(rng, words, round(len(words) * np.interp(size, (0, 1), _FROZEN_SHARE)))
    if tactic == "covert bits":
        low, high = _COVERT_BITS
        span = 1 << int(low + size * (high + 1 - low))
        return np.asarray(words // span * span + rng.integers(span, size=len(words)))
    return _append(rng, words, 1 + int(size * _MOST_EXTRA_WORDS))
