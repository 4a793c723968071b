"""Both detectors, on the trajectories and on the scenarios that the paper leaves out."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tinysec.bench import BenchResult
from tinysec.compiler import compile_model
from tinysec.data.simulators.geo.experiments import CALIBRATION_SAMPLES, Experiments
from tinysec.data.simulators.geo.link import Columns, rows_of
from tinysec.data.simulators.geo.scenarios import SCENARIOS
from tinysec.estimators.detector import AdaptiveThreshold
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.ir.detector import COLUMNS
from tinysec.studies.geo.scores import StreamScores, cost
from tinysec.support.options import Options


@dataclass(frozen=True)
class DetectorSetup:
    title: str
    settings: dict[str, Any]
    columns: tuple[str, ...] = COLUMNS

    def compile(self, name: str, clean: Columns) -> Bundle:
        detector = AdaptiveThreshold(**self.settings).fit({c: clean[c] for c in self.columns})
        return compile_model(detector, None, Options(name=name, placement="board"))


METHODS = {
    "paper": DetectorSetup("paper", {"method": "paper"}),
    "robust": DetectorSetup("robust", {}),
    "paper_beta_2": DetectorSetup("paper, beta 2 dB", {"method": "paper", "beta": 2.0}),
    "paper_alpha_3": DetectorSetup("paper, alpha 3", {"method": "paper", "alpha": 3.0}),
    "robust_sjnr": DetectorSetup("robust, SJNR alone", {}, ("sjnr_db",)),
    "robust_rss": DetectorSetup("robust, RSS alone", {}, ("rss_dbm",)),
    "robust_rss_no_drift": DetectorSetup(
        "robust, RSS alone, drift 0", {"drift_db": 0}, ("rss_dbm",)
    ),
}
MAIN = ("paper", "robust")


def alarms(bundle: Bundle, table: Columns) -> Array:
    return bundle.run(rows_of(table, COLUMNS)).index


def on_tables(run: Experiments, tables: list[Columns]) -> dict[str, StreamScores]:
    """Each table is a stream of its own, from the pilot-aided meter."""
    bundles = {name: method.compile(name, run.calibration()) for name, method in METHODS.items()}
    return {
        name: StreamScores.of((table["jammed"], alarms(bundle, table)) for table in tables)
        for name, bundle in bundles.items()
    }


def for_scenarios(run: Experiments, name: str) -> Bundle:
    """Calibrated on a clean recording that is not among the scenarios' own streams."""
    short = replace(run.streams, samples=CALIBRATION_SAMPLES)
    rng = np.random.default_rng([run.seed, CALIBRATION_SAMPLES])
    return METHODS[name].compile(name, short.simulate("clean", run.link, rng))


def on_scenarios(run: Experiments, repeats: int) -> dict[str, dict[str, StreamScores]]:
    """By scenario, then by method. Each repeat has a new calibration."""
    found = defaultdict(list)
    for seed in range(run.seed, run.seed + repeats):
        repeat = replace(run, seed=seed)
        bundles = {name: for_scenarios(repeat, name) for name in METHODS}
        for scenario in SCENARIOS:
            table = repeat.scenario(scenario)
            for name, bundle in bundles.items():
                found[scenario, name].append((table["jammed"], alarms(bundle, table)))
    return {s: {name: StreamScores.of(found[s, name]) for name in METHODS} for s in SCENARIOS}


def cost_of(run: Experiments, name: str, tables: list[Columns]) -> BenchResult | None:
    rows = np.concatenate([rows_of(table, COLUMNS) for table in tables])
    return cost(METHODS[name].compile(name, run.calibration()), rows, compare=name == "robust")
