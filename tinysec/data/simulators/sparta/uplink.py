"""A pass, slot by slot: transmitters, channel, noise, and what the spacecraft makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tinysec.data.simulators.sparta import (
    ccsds,
    commands,
    corruptions,
    schedule,
    telemetry,
    waveforms,
)
from tinysec.data.simulators.sparta.schedule import PASS_SLOTS, Spell
from tinysec.data.simulators.sparta.waveforms import amplitude, samples
from tinysec.ir.graph import Array
from tinysec.ir.spectral import PATCH_SAMPLES, SAMPLE_RATE
from tinysec.ir.traffic import MAX_WORDS

PROFILES = ("literal", "stealth")
BURST_START_MS = 20
_JITTER_MS = 2
_SNR_DB = (8, 20)
_CARRIER_OFFSET_HZ = (-500, 500)
_NUISANCE_PERIOD_SLOTS = (10, 40)
_RICIAN_K = 10.0  # 10 dB
_NOISE_COUNTS = 50  # rms in each of I and Q: full scale is 6 sigma of the strongest jammer

_JAM_DB = (0, 20)  # against the signal, like the next two
_FAKE_NR_DB = (-10, 5)
_SECOND_BURST_DB = (-3, 3)
_SECOND_BURST_HZ = (-200, 200)
_ROGUE_SHIFT_MS = (4, 40)

# The receiver also hears the parts of an early or late burst that fall outside its slot.
_MARGIN = 2112
_LENGTH = PATCH_SAMPLES + 2 * _MARGIN
_PATCH = slice(_MARGIN, _MARGIN + PATCH_SAMPLES)


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    profile: str = PROFILES[0]
    attacks: bool = True  # False keeps the labels and leaves out every attack term
    rician: bool = False
    corruption: str | None = None
    severity: float = 0.5


class Slot(NamedTuple):
    iq: Array  # int16, interleaved
    traffic: Array  # int32, in the order of ir.traffic.RECORD
    spell: Spell


class _Burst(NamedTuple):
    content: bytes
    start: int
    level: float  # amplitude against the noise
    carrier: Array

    @property
    def span(self) -> slice:
        length = 8 * len(self.content) * waveforms.SAMPLES_PER_SYMBOL
        return slice(self.start, self.start + length)

    def wave(self) -> Array:
        modulation = waveforms.modulate(self.content, self.start, _LENGTH)
        return np.asarray(self.level * self.carrier * modulation)


def simulate_pass(scenario: Scenario, number: int, slots: int = PASS_SLOTS) -> Iterator[Slot]:
    """Pass ``number`` of the scenario. Only the attack terms ever see a slot's label."""
    streams = np.random.default_rng([scenario.seed, number, 1]).spawn(6)
    channel, receiver, attacker, stress = streams[:4]
    ground, sensor = commands.Ground(streams[4]), telemetry.Sensor(streams[5])
    carriers = _carriers(channel, scenario.rician)
    for index, spell in enumerate(islice(schedule.spells(scenario.seed, number), slots)):
        attack = spell if scenario.attacks else Spell()
        frame, packet = ground.next_frame(), sensor.next_packet()
        own = _Burst(ground.encode(frame), _on_time(channel), *next(carriers))
        other = None
        if attack.label in ("RogueGS", "CmdInject"):
            other = _rival_burst(attacker, attack, own, frame, ground.sequence)
            if scenario.profile == "stealth":
                own, other = other, None
            else:
                other = _from_second_station(attacker, other)
        wave = own.wave() + waveforms.noise(receiver, _LENGTH)
        if other:
            wave[other.span] += other.wave()[other.span]
        if attack.label in ("Jam", "FakeNR"):
            wave += own.level * _interference(attacker, attack)
        if scenario.corruption:
            wave = corruptions.corrupt(
                stress, scenario.corruption, scenario.severity, wave, _PATCH, own.level
            )
        words = packet.words
        if attack.label == "Payload":
            words = telemetry.tamper(attacker, attack.tactic, attack.strength, words)

        # The receiver locks perfectly to the stronger burst, and demodulates what really arrived.
        heard = other if other and other.level > own.level else own
        baseband = wave[heard.span] * heard.carrier[heard.span].conj()
        report = commands.receive(waveforms.demodulate(baseband))
        ground.acknowledge(report, frame)
        arrival = heard.start - _MARGIN if report.codeblocks else 0
        record = [index, arrival, *report[:-1], *report.opcodes, packet.predicted, len(words)]
        traffic = np.concatenate([record, words, np.zeros(MAX_WORDS - len(words))])
        yield Slot(_digitise(wave[_PATCH]), traffic.astype(np.int32), spell)


def _on_time(rng: Generator) -> int:
    return _MARGIN + samples(BURST_START_MS + _JITTER_MS * np.clip(rng.standard_normal(), -6, 6))


def _sweep(rng: Generator, low: float, high: float) -> Iterator[float]:
    """Back and forth at an even pace, so that any one slot's value is uniform over the range."""
    turns, step = rng.random(), 1 / rng.uniform(*_NUISANCE_PERIOD_SLOTS)
    while True:
        yield low + (high - low) * abs(2 * (turns % 1) - 1)
        turns += step


def _carriers(rng: Generator, rician: bool) -> Iterator[tuple[float, Array]]:
    """Each slot's level and carrier, whose phase runs on from the slot before."""
    turns = rng.random()
    for snr_db, hertz in zip(_sweep(rng, *_SNR_DB), _sweep(rng, *_CARRIER_OFFSET_HZ), strict=True):
        scatter = complex(waveforms.noise(rng, 1)[0])
        tap = (_RICIAN_K**0.5 + scatter) / (_RICIAN_K + 1) ** 0.5 if rician else 1
        at_start = turns - hertz * _MARGIN / SAMPLE_RATE + np.angle(tap) / (2 * np.pi)
        yield amplitude(snr_db) * abs(tap), waveforms.tone(hertz, at_start, _LENGTH)
        turns = (turns + hertz * PATCH_SAMPLES / SAMPLE_RATE) % 1


def _rival_burst(rng: Generator, attack: Spell, own: _Burst, frame: bytes, sequence: int) -> _Burst:
    if attack.label == "RogueGS":
        shift = samples(rng.choice((-1, 1)) * rng.uniform(*_ROGUE_SHIFT_MS))
        return own._replace(start=own.start + shift)
    injected = commands.injected_frame(rng, attack.tactic, sequence, like=frame)
    return own._replace(content=ccsds.encode(injected), start=_on_time(rng))


def _from_second_station(rng: Generator, burst: _Burst) -> _Burst:
    offset = waveforms.tone(rng.uniform(*_SECOND_BURST_HZ), rng.random(), _LENGTH)
    level = burst.level * amplitude(rng.uniform(*_SECOND_BURST_DB))
    return burst._replace(level=level, carrier=burst.carrier * offset)


def _interference(rng: Generator, attack: Spell) -> Array:
    if attack.label == "Jam":
        return amplitude(rng.uniform(*_JAM_DB)) * waveforms.jammer(rng, attack.tactic, _LENGTH)
    offset = waveforms.tone(rng.uniform(*_CARRIER_OFFSET_HZ), rng.random(), _LENGTH)
    return np.asarray(
        amplitude(rng.uniform(*_FAKE_NR_DB)) * offset * waveforms.fake_nr(rng, _LENGTH)
    )


def _digitise(wave: Array) -> Array:
    counts = np.rint(wave.view(np.float32) * (_NOISE_COUNTS * 2**0.5))
    return np.asarray(np.clip(counts, -(2**15), 2**15 - 1).astype(np.int16))
