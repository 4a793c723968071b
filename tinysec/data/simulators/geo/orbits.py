"""The time-variant experiment: attackers propagated with SGP4, from random elements or TLEs."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from tinysec.data.simulators.geo.link import GEO_RADIUS_KM, Columns, Settings, Uplink, parameter
from tinysec.ir import Array
from tinysec.support import progress
from tinysec.support.errors import TinysecError

EARTH_KM3_S2 = 398_600.8  # WGS72
MAX_POINTS = 5_000_000
MAX_TLE_BYTES = 16 << 20
_EPOCH_DAYS = 27_394.0  # since 31 December 1949, as SGP4 counts: the start of 2025
_TLE_COLUMNS = 69
_DRAWS_PER_ATTACKER = 200


@dataclass(frozen=True)
class Trajectory:
    name: str  # empty for a random attacker
    offset_km: Array  # [epochs, 3] from the target: radial, along its track, across it
    access: Array  # the epochs at which the attacker is in the volume of interest
    table: Columns  # a row for each of those

    @property
    def suffix(self) -> str:
        """The name, as the end of a file name."""
        return re.sub(r"[^a-z0-9]+", "-", f"-{self.name.lower()}")[:40].rstrip("-")


@dataclass(frozen=True)
class Fleet(Settings):
    attackers: int = parameter(100, "Random attacker trajectories.", 1, 10_000)
    hours: float = parameter(24.0, "Length of a trajectory.", 0.01, 24 * 366)
    step_s: float = parameter(120.0, "Time between epochs.", 0.001, 86_400)
    burst: int = parameter(10, "Epochs that the jammer stays off, then on.", 1, 1e9)
    axis_spread_km: float = parameter(1000.0, "Semi-major axis, either side of GEO.", 0, 30_000)
    max_eccentricity: float = parameter(0.01, "Largest eccentricity.", 0, 0.5)
    max_inclination_deg: float = parameter(5.0, "Largest inclination.", 0, 180)
    longitude_spread_deg: float = parameter(5.0, "Longitude, either side of the target.", 0, 180)

    @property
    def _seconds(self) -> Array:
        return np.arange(math.ceil(self.hours * 3600 / self.step_s)) * self.step_s

    def _limit(self, attackers: int) -> None:
        if (points := attackers * self.hours * 3600 / self.step_s) > MAX_POINTS:
            raise TinysecError(
                f"That is {points:,.0f} epochs in all, and the limit is {MAX_POINTS:,}. "
                "Use fewer attackers or hours, or a longer step."
            )

    def simulate(self, link: Uplink, rng: np.random.Generator) -> list[Trajectory]:
        """Random attackers. One that never enters the volume of interest is drawn again."""
        self._limit(self.attackers)
        draws = (("", self._draw(rng)) for _ in count())
        tried = islice(draws, _DRAWS_PER_ATTACKER * self.attackers)
        found = list(
            islice(self._follow(_satellite(_EPOCH_DAYS), tried, link, rng), self.attackers)
        )
        if len(found) < self.attackers:
            raise TinysecError(
                f"Too few random orbits come within {link.radius_km:g} km of the target. "
                "Widen the radius, or narrow the spread of the elements."
            )
        return found

    def simulate_tles(
        self,
        link: Uplink,
        rng: np.random.Generator,
        path: Path,
        target: str | None = None,
        longitude_deg: float | None = None,
    ) -> list[Trajectory]:
        """The file's satellites attack the one named ``target``, or one parked at a longitude."""
        attackers = read_tles(path)
        if target is None:
            victim = _parked(attackers[0][1], longitude_deg)
        else:
            victim = _find(attackers, target, path)
            attackers = [entry for entry in attackers if entry[1].satnum != victim.satnum]
        self._limit(len(attackers))
        found = list(self._follow(victim, attackers, link, rng))
        if not found:
            raise TinysecError(
                f"No attacker in {path} comes within {link.radius_km:g} km of the target. "
                "Choose another target, or widen the radius."
            )
        if len(found) < len(attackers):
            progress.note(f"Left out {len(attackers) - len(found)} that never come within range.")
        return found

    def _draw(self, rng: np.random.Generator) -> Any:
        node, perigee = rng.uniform(0, math.tau, 2)
        longitude = math.radians(self.longitude_spread_deg) * rng.uniform(-1, 1)
        return _satellite(
            _EPOCH_DAYS,
            anomaly=longitude - node - perigee,
            axis_km=GEO_RADIUS_KM + self.axis_spread_km * rng.uniform(-1, 1),
            eccentricity=rng.uniform(0, self.max_eccentricity),
            inclination=math.radians(rng.uniform(0, self.max_inclination_deg)),
            node=node,
            perigee=perigee,
        )

    def _follow(
        self,
        target: Any,
        attackers: Iterable[tuple[str, Any]],
        link: Uplink,
        rng: np.random.Generator,
    ) -> Iterator[Trajectory]:
        seconds = self._seconds
        times = np.full(len(seconds), target.jdsatepoch), target.jdsatepochF + seconds / 86_400
        errors, position, velocity = target.sgp4_array(*times)
        if errors.any():
            reason = _sgp4().SGP4_ERRORS[errors.max()]
            raise TinysecError(f"The target cannot be propagated: {reason}. Choose another.")
        across = np.cross(position, velocity)
        axes = np.stack([position, np.cross(across, position), across], axis=1)
        axes /= np.linalg.norm(axes, axis=2, keepdims=True)
        for name, attacker in attackers:
            errors, place, _ = attacker.sgp4_array(*times)
            offset_km = np.einsum("tij,tj->ti", axes, place - position)
            range_km = np.maximum(np.linalg.norm(offset_km, axis=1), 1e-3)
            access = np.flatnonzero((errors == 0) & (range_km <= link.radius_km))
            if len(access):
                jammed = np.arange(len(access)) // self.burst % 2 == 1
                table = {"time_s": seconds[access], **link.observe(range_km[access], jammed, rng)}
                yield Trajectory(name, offset_km, access, table)


def _sgp4(module: str = "api") -> Any:
    try:
        return import_module(f"sgp4.{module}")
    except ImportError as error:
        raise TinysecError("Orbits need sgp4. Run: pip install sgp4") from error


def _satellite(
    epoch_days: float,
    anomaly: float = 0.0,
    axis_km: float = GEO_RADIUS_KM,
    eccentricity: float = 0.0,
    inclination: float = 0.0,
    node: float = 0.0,
    perigee: float = 0.0,
) -> Any:
    satellite = _sgp4().Satrec()
    radians_a_minute = 60 * math.sqrt(EARTH_KM3_S2 / axis_km**3)
    elements = (eccentricity, perigee, inclination, anomaly % math.tau, radians_a_minute, node)
    satellite.sgp4init(_sgp4().WGS72, "i", 0, epoch_days, 0.0, 0.0, 0.0, *elements)
    return satellite


def _parked(near: Any, longitude_deg: float | None) -> Any:
    """A geostationary target at that east longitude or, without one, a degree east of ``near``."""
    julian_date = near.jdsatepoch + near.jdsatepochF
    if longitude_deg is None:
        anomaly = near.nodeo + near.argpo + near.mo + math.radians(1)
    else:
        anomaly = _sgp4("propagation").gstime(julian_date) + math.radians(longitude_deg)
    return _satellite(julian_date - 2_433_281.5, anomaly)


def _find(satellites: list[tuple[str, Any]], wanted: str, path: Path) -> Any:
    for name, satellite in satellites:
        if wanted.casefold() == name.casefold() or wanted.lstrip("0") == str(satellite.satnum):
            return satellite
    names = ", ".join(name for name, _ in satellites[:5])
    raise TinysecError(f"{path} has no satellite {wanted!r}. Give a name or number, as in {names}.")


def read_tles(path: Path) -> list[tuple[str, Any]]:
    """Two-line element sets, each with or without a name on the line before."""
    if path.stat().st_size > MAX_TLE_BYTES:
        raise TinysecError(f"{path} is larger than 16 MiB. Keep only the satellites near GEO.")
    text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\xa0", " ")
    lines = ((n, line.strip()) for n, line in enumerate(text.splitlines(), 1) if line.strip())
    satellites, name = [], ""
    for number, line in lines:
        if not line.startswith(("1 ", "2 ")) or len(line) < _TLE_COLUMNS // 2:
            name = line.removeprefix("0 ")
            continue
        second = next(lines, (number, ""))[1]
        satellite = _parse(line, second, f"{path}, line {number}")
        satellites.append((name or str(satellite.satnum), satellite))
        name = ""
    if not satellites:
        raise TinysecError(f"{path} has no two-line element sets. Save them as UTF-8 text.")
    return satellites


def _parse(first: str, second: str, where: str) -> Any:
    def refusal(reason: str) -> TinysecError:
        return TinysecError(f"{where}: this element set {reason}. Copy it again, spaces and all.")

    if (first[:2], second[:2]) != ("1 ", "2 ") or first[2:7] != second[2:7]:
        raise refusal("does not have a line 1 and a line 2 of one satellite")
    for line in (first, second):
        if len(line) < _TLE_COLUMNS or not line.isascii():
            raise refusal(f"has a line that is not {_TLE_COLUMNS} plain characters")
        if line[_TLE_COLUMNS - 1] != str(_sgp4("io").compute_checksum(line)):
            raise refusal("fails its checksum")
    try:
        satellite = _sgp4().Satrec.twoline2rv(first[:_TLE_COLUMNS], second[:_TLE_COLUMNS])
    except ValueError as error:
        raise refusal("has a field out of place") from error
    if satellite.error:
        raise refusal(f"is no orbit ({_sgp4().SGP4_ERRORS[satellite.error]})")
    return satellite
