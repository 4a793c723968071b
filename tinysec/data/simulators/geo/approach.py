"""The proximity case: a satellite drifts along the belt, and parks beside four victims in turn."""

import math
from dataclasses import dataclass

import numpy as np

from tinysec.data.simulators.geo.link import GEO_RADIUS_KM, Columns, Uplink
from tinysec.ir import Array

VICTIMS = ("A", "B", "C", "D")
STEP_DAYS = 0.25
_GEO_SPEED_M_S = 3074.66
_DRIFT_PER_KM = -0.01284  # degrees a day, for each kilometre of extra semi-major axis
_BURN_M_S = 2.84  # to change the drift by a degree a day

_MANOEUVRE_DEG_PER_DAY = 0.1
_HOLD_DEG_PER_DAY = 0.05
_HOLD_DEG = 0.25
_HOLD_DAYS = 3


@dataclass(frozen=True)
class Approach:
    victims_deg: Array
    table: Columns  # the link is that of the nearest victim, which is jammed during each stay


def simulate_approach(link: Uplink, rng: np.random.Generator) -> Approach:
    victims_deg = rng.uniform(0, 40) + np.cumsum(rng.uniform(10, 35, len(VICTIMS)))
    victims_deg[[1, 2]] = victims_deg[[2, 1]]  # so that one leg runs west
    pieces = [np.full(round(10 / STEP_DAYS), victims_deg[0] - rng.uniform(10, 35))]
    staying = [False]
    for victim in victims_deg:
        here = pieces[-1][-1]
        beside = victim - math.copysign(rng.uniform(0.05, 0.2), victim - here)
        steps = math.ceil(abs(beside - here) / rng.uniform(0.52, 2) / STEP_DAYS)
        pieces.append(np.linspace(here, beside, steps + 1)[1:])
        pieces.append(np.full(round(rng.uniform(10, 30) / STEP_DAYS), beside))
        staying += [False, True]
    longitude = np.concatenate(pieces)
    jammed = np.repeat(staying, list(map(len, pieces)))

    apart_deg = np.abs(longitude[:, None] - victims_deg)
    range_km = 2 * GEO_RADIUS_KM * np.sin(np.radians(apart_deg.min(axis=1)) / 2)
    flags = flag_behaviour(longitude, apart_deg.min(axis=1))
    axis_km = GEO_RADIUS_KM + flags["drift_deg_per_day"] / _DRIFT_PER_KM
    table = {
        "day": np.arange(len(longitude)) * STEP_DAYS,
        "longitude_deg": longitude,
        "speed_m_s": _GEO_SPEED_M_S * np.sqrt(GEO_RADIUS_KM / axis_km),
        "nearest": np.array(VICTIMS)[apart_deg.argmin(axis=1)],
        **flags,
        **link.observe(np.maximum(range_km, 1), jammed, rng),
    }
    return Approach(victims_deg, table)


def flag_behaviour(longitude_deg: Array, apart_deg: Array) -> Columns:
    """Manoeuvres and holds, from the longitudes so far and the angle to the nearest victim."""
    drift = np.diff(longitude_deg, prepend=longitude_deg[0]) / STEP_DAYS
    change = np.abs(np.diff(drift, prepend=drift[0]))
    parked = (np.abs(drift) < _HOLD_DEG_PER_DAY) & (apart_deg < _HOLD_DEG)
    index = np.arange(len(parked))
    parked_steps = index - np.maximum.accumulate(np.where(parked, -1, index))
    return {
        "drift_deg_per_day": drift,
        "delta_v_m_s": np.round(change * _BURN_M_S, 6),
        "manoeuvre": (change > _MANOEUVRE_DEG_PER_DAY).astype(int),
        "hold": (parked_steps * STEP_DAYS >= _HOLD_DAYS).astype(int),
    }
