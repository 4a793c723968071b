"""Every experiment's settings and seed in one place, so that the study and the files agree."""

import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tinysec.data.simulators.geo.approach import Approach, simulate_approach
from tinysec.data.simulators.geo.link import Columns, Settings, Uplink, parameter
from tinysec.data.simulators.geo.orbits import Fleet, Trajectory
from tinysec.data.simulators.geo.scenarios import Streams

CALIBRATION_SAMPLES = 300


@dataclass(frozen=True)
class Stationary(Settings):
    """One measurement for each position of a fixed attacker."""

    positions: int = parameter(5000, "Stationary attacker positions.", 1, 1_000_000)
    jammed_share: float = parameter(0.4524, "The chance that a position is jammed.", 0, 1)

    def simulate(self, link: Uplink, rng: np.random.Generator) -> Columns:
        range_km = link.radius_km * np.cbrt(1 - rng.random(self.positions))  # uniform in the sphere
        return link.observe(range_km, rng.random(self.positions) < self.jammed_share, rng)


@dataclass(frozen=True)
class Experiments:
    seed: int = 0
    link: Uplink = field(default_factory=Uplink)
    fixed: Stationary = field(default_factory=Stationary)
    fleet: Fleet = field(default_factory=Fleet)
    streams: Streams = field(default_factory=Streams)

    def _rng(self, experiment: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(experiment.encode())])

    def stationary(self) -> Columns:
        return self.fixed.simulate(self.link, self._rng("stationary"))

    def trajectories(self) -> list[Trajectory]:
        return self.fleet.simulate(self.link, self._rng("trajectories"))

    def trajectories_from(
        self, tles: Path, target: str | None, longitude_deg: float | None
    ) -> list[Trajectory]:
        rng = self._rng("trajectories")
        return self.fleet.simulate_tles(self.link, rng, tles, target, longitude_deg)

    def calibration(self) -> Columns:
        """A clean recording from the meter that the orbital experiments use."""
        silent = np.zeros(CALIBRATION_SAMPLES, bool)
        table = self.link.observe(silent + self.link.radius_km, silent, self._rng("calibration"))
        return {name: table[name] for name in ("rss_dbm", "sjnr_db", "jammed")}

    def approach(self) -> Approach:
        return simulate_approach(self.link, self._rng("approach"))

    def scenario(self, name: str) -> Columns:
        return self.streams.simulate(name, self.link, self._rng(name))
