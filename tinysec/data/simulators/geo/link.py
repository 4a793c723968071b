"""The link budget, and what the target's receiver measures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from tinysec.ir import Array
from tinysec.ir.pilots import estimate_link
from tinysec.support.errors import TinysecError

type Columns = dict[str, Array]

LIGHT_M_S = 299_792_458.0
BOLTZMANN_J_K = 1.380649e-23
GEO_RADIUS_KM = 42_164.0
WAVEFORMS = ("noise", "tone", "qam")
FEATURES = (
    "rss",
    "distance_to_target",
    "total_received_power",
    "total_amplitude_mean",
    "total_amplitude_std",
    "total_phase_variance",
)
_BLOCK_SAMPLES = 1 << 18


def rows_of(table: Columns, names: Sequence[str]) -> Array:
    return np.column_stack([table[name] for name in names])


def parameter(default: float, summary: str, low: float, high: float) -> Any:
    """A field that the command line exposes, and that ``Settings`` bounds."""
    return field(default=default, metadata={"help": summary, "range": (low, high)})


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for item in fields(self):
            name, value = item.name, getattr(self, item.name)
            if choices := item.metadata.get("choices"):
                if value not in choices:
                    raise TinysecError(f"Unknown {name} {value!r}. Use {', '.join(choices)}.")
                continue
            low, high = item.metadata["range"]
            if not low <= value <= high:
                raise TinysecError(f"{name} must be from {low:g} to {high:g}; got {value:g}.")


def decibels(ratio: Any) -> Any:
    return 10 * np.log10(ratio)


def linear(db: Any) -> Any:
    return 10 ** (db / 10)


@dataclass(frozen=True)
class Uplink(Settings):
    """Only range counts: the station is below the target, and antennas always point true."""

    carrier_ghz: float = parameter(14.0, "Carrier frequency.", 1e-3, 1e3)
    bandwidth_mhz: float = parameter(1.0, "Receiver bandwidth.", 1e-6, 1e5)
    station_w: float = parameter(100.0, "The ground station's power.", 1e-6, 1e7)
    jammer_w: float = parameter(100.0, "The jammer's power.", 1e-9, 1e7)
    station_gain_dbi: float = parameter(40.0, "The station's antenna gain.", -50, 100)
    satellite_gain_dbi: float = parameter(30.0, "The target's antenna gain.", -50, 100)
    jammer_gain_dbi: float = parameter(5.0, "The jammer's antenna gain.", -50, 100)
    noise_k: float = parameter(290.0, "Noise temperature.", 1, 1e6)
    station_range_km: float = parameter(35_786.0, "From the station to the target.", 1, 1e6)
    radius_km: float = parameter(5000.0, "Radius of the volume of interest.", 1, 1e5)
    pilots: int = parameter(200, "IQ samples in each measurement.", 2, 100_000)
    waveform: str = field(
        default=WAVEFORMS[0], metadata={"help": "The jammer's waveform.", "choices": WAVEFORMS}
    )

    def loss_db(self, range_km: Any) -> Any:
        return 2 * decibels(4 * math.pi * range_km * 1e3 * self.carrier_ghz * 1e9 / LIGHT_M_S)

    @property
    def signal_dbw(self) -> float:
        gains = self.station_gain_dbi + self.satellite_gain_dbi
        return float(decibels(self.station_w) + gains - self.loss_db(self.station_range_km))

    @property
    def noise_dbw(self) -> float:
        return float(decibels(BOLTZMANN_J_K * self.noise_k * self.bandwidth_mhz * 1e6))

    @property
    def snr_db(self) -> float:
        return self.signal_dbw - self.noise_dbw

    def jammer_to_noise_db(self, range_km: Any) -> Any:
        gains = self.jammer_gain_dbi + self.satellite_gain_dbi
        return decibels(self.jammer_w) + gains - self.loss_db(range_km) - self.noise_dbw

    def budget(self) -> dict[str, float]:
        return {
            "loss_db": float(self.loss_db(self.station_range_km)),
            "signal_dbw": self.signal_dbw,
            "noise_dbw": self.noise_dbw,
            "snr_db": self.snr_db,
        }

    def levels(self, jammer: Array, fade_db: Any = 0.0, drift_db: Any = 0.0) -> Array:
        """True (RSS in dBm, SJNR in dB). ``jammer`` is a multiple of the nominal noise power.

        Rain weakens only the station: the jammer is above it.
        """
        signal, unwanted = linear(self.snr_db - fade_db), jammer + linear(drift_db)
        rss_dbm = self.noise_dbw + 30 + decibels(signal + unwanted)
        return np.column_stack([rss_dbm, decibels(signal / unwanted)])

    def observe(self, range_km: Array, jammed: Array, rng: np.random.Generator) -> Columns:
        """Receive one block of IQ for each range, and measure it."""
        jammer = jammed * linear(self.jammer_to_noise_db(range_km))
        blocks = math.ceil(len(jammer) * self.pilots / _BLOCK_SAMPLES)
        measured = [self._measure(part, rng) for part in np.array_split(jammer, blocks)]
        rss_dbm, sjnr_db, power, mean, deviation, phase = np.concatenate(measured).T
        features = (power, range_km, power, mean, deviation, phase)
        return {
            "rss_dbm": rss_dbm,
            "sjnr_db": sjnr_db,
            **dict(zip(FEATURES, features, strict=True)),
            "snr_db": np.full(len(jammer), self.snr_db),
            "sjnr_at_target": self.levels(jammer)[:, 1],
            "jammed": jammed.astype(int),
        }

    def _measure(self, jammer: Array, rng: np.random.Generator) -> Array:
        shape = (len(jammer), self.pilots)
        sent = _qam(shape, rng)
        unwanted = _gaussian(shape, rng) + np.sqrt(jammer)[:, None] * self._jamming(shape, rng)
        received = (linear(self.snr_db / 2) * sent + unwanted) * linear(self.noise_dbw / 2)
        amplitude = np.abs(received)
        return np.column_stack(
            [
                estimate_link(received, sent, full_scale_dbm=30),  # the unit is the root of a watt
                np.mean(amplitude**2, axis=1),
                amplitude.mean(axis=1),
                amplitude.std(axis=1),
                np.angle(received).var(axis=1),
            ]
        )

    def _jamming(self, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        if self.waveform == "noise":
            return _gaussian(shape, rng)
        phase, frequency = rng.uniform(-math.pi, math.pi, (2, shape[0], 1))
        if self.waveform == "tone":
            return np.asarray(np.exp(1j * (phase + frequency * np.arange(shape[1]))))
        return np.asarray(np.exp(1j * phase) * _qam(shape, rng))


def _gaussian(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    return rng.normal(0, math.sqrt(0.5), (*shape, 2)).view(complex)[..., 0]


def _qam(shape: tuple[int, int], rng: np.random.Generator) -> Array:
    corners = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / math.sqrt(2)
    return np.asarray(corners[rng.integers(0, 4, shape)])
