import numpy as np

from tinysec.data.simulators.geo.link import Uplink
from tinysec.data.simulators.geo.scenarios import Streams


def stream(name, samples=4000, seed=0, link=None, **settings):
    """(rows, jammed) of one of the simulator's scenarios."""
    rng = np.random.default_rng([seed, samples])
    table = Streams(samples, **settings).simulate(name, link or Uplink(), rng)
    return np.column_stack([table["rss_dbm"], table["sjnr_db"]]), table["jammed"]


def recording(seed=0, **settings):
    return stream("clean", 300, seed, **settings)[0]


def only(rows, column):
    return np.where(np.arange(2) == column, rows, np.nan)


def hostile(samples=6000):
    """Jamming, with outages of either column and every kind of value that a float can hold."""
    rng = np.random.default_rng(1)
    rows = stream("jammed-fades", samples)[0].astype(np.float32)
    for start in rng.integers(0, samples, samples // 150):
        rows[start : start + rng.integers(1, 60), rng.integers(2)] = np.nan
    edges = [np.nan, np.inf, -np.inf, 3e38, -999, 256, -256, 255.99998, -255.99998, 0, -0.0, 1e-44]
    rows[rng.integers(0, samples, 200), rng.integers(0, 2, 200)] = rng.choice(edges, 200)
    rows[-600:-300] = rng.choice([255.99998, -255.99998], (300, 2))
    rows[-300:-200] = rng.uniform(-60, 60, (100, 2))
    return rows
