"""Command traffic: the ground station, an attacker's frames, and the spacecraft's checks."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tinysec.data.simulators.sparta import ccsds
from tinysec.ir.traffic import MAX_COMMANDS

ROUTINE = np.arange(0x10, 0x48)  # used with Zipf's law, so that most are rare
HAZARDOUS = np.arange(0xE0, 0xE8)
_ROUTINE_SHARE = np.cumsum(1 / np.arange(1, len(ROUTINE) + 1) ** 1.5)

# What a benign ground station does, as a chance for each command or frame.
_BENIGN_HAZARD = 0.015
_LOST_ACKNOWLEDGEMENT = 0.03  # the last frame goes again
_COUNTER_SKIP = 0.01
_BIT_GLITCH = 0.02
_WRONG_KEY = 0.003

INJECTIONS = ("replay", "forge", "stolen key")
_ATTACKER_HAZARD = 0.5  # else any routine command, each as likely
_REPLAY_AGE = (2, 100)  # frames

_KEY = b"simulated key"
_SPACECRAFT = 0x1A5
_HEADER_BYTES = 5
_TAG_BYTES = 4


class Report(NamedTuple):
    """What the spacecraft learns of a slot's frame."""

    codeblocks: int = 0  # 0 if no start sequence was found
    bch_failures: int = 0
    auth_failed: int = 0
    sequence: int = -1  # -1, like the opcodes, where nothing was decoded
    opcodes: tuple[int, ...] = (-1,) * MAX_COMMANDS


def _tag(body: bytes, key: bytes) -> bytes:
    return hashlib.blake2s(body, key=key, digest_size=_TAG_BYTES).digest()


def _frame(rng: Generator, sequence: int, opcodes: list[int], authentic: bool = True) -> bytes:
    """A transfer frame that fills one codeblock more than it has commands."""
    length = ccsds.DATA_BYTES * (len(opcodes) + 1)
    header = _SPACECRAFT.to_bytes(2) + (length - 1).to_bytes(2) + bytes([sequence % 256])
    arguments = rng.bytes(length - _HEADER_BYTES - len(opcodes) - _TAG_BYTES)
    body = header + bytes(opcodes) + arguments
    return body + _tag(body, _KEY if authentic else b"another key")


def _command_count(frame: bytes) -> int:
    return len(frame) // ccsds.DATA_BYTES - 1


def _benign_opcodes(rng: Generator, count: int) -> list[int]:
    routine = ROUTINE[np.searchsorted(_ROUTINE_SHARE, rng.random(count) * _ROUTINE_SHARE[-1])]
    hazardous = HAZARDOUS[rng.integers(len(HAZARDOUS), size=count)]
    return list(np.where(rng.random(count) < _BENIGN_HAZARD, hazardous, routine))


class Ground:
    """Numbers its frames, and moves on only when the spacecraft accepts one."""

    def __init__(self, rng: Generator) -> None:
        self._rng = rng
        self.sequence = int(rng.integers(256))
        self._accepted: bytes | None = None

    def next_frame(self) -> bytes:
        rng = self._rng
        repeat, skip, wrong_key = rng.random(3) < (_LOST_ACKNOWLEDGEMENT, _COUNTER_SKIP, _WRONG_KEY)
        self.sequence += int(skip * rng.integers(1, 4))
        opcodes = _benign_opcodes(rng, int(rng.integers(1, MAX_COMMANDS + 1)))
        frame = _frame(rng, self.sequence, opcodes, authentic=not wrong_key)
        return self._accepted if repeat and self._accepted else frame

    def encode(self, frame: bytes) -> bytes:
        burst = bytearray(ccsds.encode(frame))
        glitch, place = self._rng.random(2)
        if glitch < _BIT_GLITCH:
            bit = int(place * 8 * len(burst))
            burst[bit // 8] ^= 1 << bit % 8
        return bytes(burst)

    def acknowledge(self, report: Report, own_frame: bytes) -> None:
        if report.sequence == self.sequence % 256 and not report.auth_failed:
            self.sequence += 1
            self._accepted = own_frame


def injected_frame(rng: Generator, tactic: str, sequence: int, like: bytes) -> bytes:
    """As long as the frame ``like``, so that the burst's length gives nothing away."""
    count = _command_count(like)
    if tactic == "replay":
        age = int(rng.integers(*_REPLAY_AGE, endpoint=True))
        return _frame(rng, sequence - age, _benign_opcodes(rng, count))
    pools = [HAZARDOUS if rng.random() < _ATTACKER_HAZARD else ROUTINE for _ in range(count)]
    opcodes = [int(rng.choice(pool)) for pool in pools]
    return _frame(rng, sequence, opcodes, authentic=tactic == "stolen key")


def receive(burst: bytes) -> Report:
    decoded = ccsds.decode(burst)
    if decoded is None:
        return Report()
    frame, count = decoded.frame, _command_count(decoded.frame)
    if decoded.failures:
        return Report(count + 1, decoded.failures)
    forged = frame[-_TAG_BYTES:] != _tag(frame[:-_TAG_BYTES], _KEY)
    opcodes = (*frame[_HEADER_BYTES:][:count], *(-1,) * (MAX_COMMANDS - count))
    return Report(count + 1, 0, int(forged), frame[_HEADER_BYTES - 1], opcodes)
