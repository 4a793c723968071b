"""The stationary experiment: one measurement for each position of a fixed attacker."""

from dataclasses import dataclass

import numpy as np

from tinysec.data.simulators.geo.link import Link, Table, check_parameters, parameter


@dataclass(frozen=True)
class Stationary:
    positions: int = parameter(5000, "Stationary attacker positions.", 1, 1_000_000)
    jammed_share: float = parameter(0.4524, "The chance that a position is jammed.", 0, 1)

    def __post_init__(self) -> None:
        check_parameters(self)

    def simulate(self, link: Link, rng: np.random.Generator) -> Table:
        range_km = link.radius_km * np.cbrt(1 - rng.random(self.positions))  # uniform in the sphere
        return link.observe(range_km, rng.random(self.positions) < self.jammed_share, rng)
