"""Streams of RSS and SJNR that an operator's detector has to get right."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tinysec.data.simulators.geo.link import Columns, Settings, Uplink, linear, parameter
from tinysec.ir import Array


@dataclass(frozen=True)
class Pattern:
    summary: str
    # Sample numbers to the jammer's power, as a multiple of the noise.
    jammer: Callable[[Array, np.random.Generator], Array]
    fades: bool = False
    drifts: bool = False


def _periodic(k: Array, length: int) -> Array:
    return np.asarray(k // length % 2)


def _silent(k: Array, _: np.random.Generator) -> Array:
    return np.zeros(len(k))


def _spells(k: Array, rng: np.random.Generator) -> Array:
    ends = np.cumsum(rng.integers(5, 501, len(k) // 5 + 1))
    spell = np.searchsorted(ends, k, side="right")
    return np.asarray(spell % 2 * linear(rng.uniform(0, 30, len(ends)))[spell])


def _fly_by(k: Array, _: np.random.Generator) -> Array:
    """A straight pass: J/N is -3 dB at either end, and 17 dB at the closest point."""
    along = np.linspace(-1, 1, len(k))
    return np.asarray(_periodic(k, 50) * linear(-3.0) / (0.01 + 0.99 * along**2))


def _ramp(k: Array, _: np.random.Generator) -> Array:
    return np.asarray(linear(np.clip((k - len(k) // 5) / 1000, 0, 30)) - 1)


SCENARIOS = {
    "clean": Pattern("No attacker", _silent),
    "fades": Pattern("No attacker; rain fades and noise drift", _silent, fades=True, drifts=True),
    "bursts": Pattern("10 on, 10 off, at J/N 10 dB", lambda k, _: 10.0 * _periodic(k, 10)),
    "sustained": Pattern("On for good, at J/N 10 dB", lambda k, _: 10.0 * (k >= len(k) // 5)),
    "ending": Pattern(
        "On for the middle third, at J/N 10 dB", lambda k, _: 10.0 * (3 * k // len(k) == 1)
    ),
    "irregular": Pattern("Spells of 5 to 500 samples, at J/N 0 to 30 dB", _spells),
    "jammed-fades": Pattern("Those spells, in fades and drift", _spells, fades=True, drifts=True),
    "fly-by": Pattern("50 on, 50 off, down to J/N -3 dB", _fly_by),
    "weak": Pattern(
        "SJNR 1.5 dB down: 200 on, 200 off", lambda k, _: (linear(1.5) - 1) * _periodic(k, 200)
    ),
    "ramp": Pattern("SJNR falls by 1 dB in 1,000 samples", _ramp),
}


@dataclass(frozen=True)
class Streams(Settings):
    samples: int = parameter(10_000, "Length of a scenario's stream.", 1, 20_000_000)
    meter_db: float = parameter(0.3, "A scenario's meter noise, on each column.", 0, 10)
    fade_db: float = parameter(5.0, "The deepest rain fade.", 0, 60)
    drift_db: float = parameter(0.4, "The receiver's noise drift, either way.", 0, 20)

    def simulate(self, name: str, link: Uplink, rng: np.random.Generator) -> Columns:
        scenario, k = SCENARIOS[name], np.arange(self.samples)
        jammer = scenario.jammer(k, rng)
        fade_period, drift_period = rng.uniform(1500, 4000), rng.uniform(2000, 10_000)
        shower = np.maximum(-np.sin(2 * np.pi * k / fade_period), 0) ** 2
        fade_db = scenario.fades * self.fade_db * shower
        drift_db = scenario.drifts * self.drift_db * np.sin(2 * np.pi * k / drift_period)
        rows = link.levels(jammer, fade_db, drift_db) + rng.normal(0, self.meter_db, (len(k), 2))
        return {"rss_dbm": rows[:, 0], "sjnr_db": rows[:, 1], "jammed": (jammer > 0).astype(int)}
