"""Run the study's experiments, and gather what they find."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from tinysec.bench import BenchResult
from tinysec.data.simulators.geo.approach import Approach
from tinysec.data.simulators.geo.experiments import Experiments
from tinysec.data.simulators.geo.orbits import Trajectory
from tinysec.studies.geo import detectors, forests
from tinysec.studies.geo.scores import StreamScores
from tinysec.studies.jobs import Runner
from tinysec.support import progress

VERSION = 1


@dataclass(frozen=True)
class GeoPlan:
    trees: int
    gains_dbi: tuple[float, ...]
    repeats: int  # of each scenario


FULL = GeoPlan(trees=100, gains_dbi=(0, 4, 5, 10, 20, 30), repeats=20)
QUICK = GeoPlan(trees=20, gains_dbi=(0, 5, 20), repeats=2)


@dataclass(frozen=True)
class Results:
    run: Experiments
    plan: GeoPlan
    trajectories: list[Trajectory]
    approach: Approach
    forests: dict[str, forests.ForestResult]
    gains: dict[float, dict[str, float]]
    moving: dict[str, StreamScores]
    holding: dict[str, StreamScores]  # on the approach-and-hold case
    scenarios: dict[str, dict[str, StreamScores]]
    costs: dict[str, BenchResult | None]  # of the detectors

    def to_json(self) -> dict[str, Any]:
        static = self.forests["pca_rf"].moving
        costs = {name: forest.cost for name, forest in self.forests.items()} | self.costs
        hold = self.approach.table["hold"]
        return {
            "version": VERSION,
            "accuracy": {
                **{name: forest.test.accuracy for name, forest in self.forests.items()},
                "static_rf": float(np.mean(static.values("accuracy"))),
                **{name: self.moving[name].total.accuracy for name in detectors.MAIN},
            },
            "settings": asdict(self.run) | asdict(self.plan),
            "link": self.run.link.budget(),
            "stationary": {
                name: forest.test.to_json() | {"auc": forest.auc, "agreement": forest.agreement}
                for name, forest in self.forests.items()
            },
            "accuracy_by_jammer_gain_dbi": {f"{gain:g}": row for gain, row in self.gains.items()},
            "trajectories": _each({"static_rf": static, **self.moving}),
            "approach": {
                "manoeuvres": int(self.approach.table["manoeuvre"].sum()),
                "holds": int((np.diff(hold) > 0).sum()),
                "detectors": _each(self.holding),
            },
            "scenarios": {name: _each(methods) for name, methods in self.scenarios.items()},
            "cost": {name: cost and cost.to_json() for name, cost in costs.items()},
        }


def _each(methods: dict[str, StreamScores]) -> dict[str, Any]:
    return {name: streams.to_json() for name, streams in methods.items()}


def run_study(run: Experiments, plan: GeoPlan, runner: Runner) -> Results:
    with progress.working("Propagating the attackers"):
        trajectories, approach = run.trajectories(), run.approach()
    tables = [trajectory.table for trajectory in trajectories]
    other_gains = [gain for gain in plan.gains_dbi if gain != run.link.jammer_gain_dbi]
    jobs: dict[Any, Any] = {
        **{v: partial(forests.evaluate, run, v, plan.trees, tables) for v in forests.VARIANTS},
        **{name: partial(detectors.cost_of, run, name, tables) for name in detectors.MAIN},
        "scenarios": partial(detectors.on_scenarios, run, plan.repeats),
        **{gain: partial(forests.at_gain, run, gain, plan.trees) for gain in other_gains},
        "moving": partial(detectors.on_tables, run, tables),
        "holding": partial(detectors.on_tables, run, [approach.table]),
    }
    done = runner.run("Training, compiling and scoring", jobs)
    nominal = {variant: done[variant].test.accuracy for variant in forests.VARIANTS}
    return Results(
        run=run,
        plan=plan,
        trajectories=trajectories,
        approach=approach,
        forests={variant: done[variant] for variant in forests.VARIANTS},
        gains={gain: done.get(gain, nominal) for gain in plan.gains_dbi},
        moving=done["moving"],
        holding=done["holding"],
        scenarios=done["scenarios"],
        costs={name: done[name] for name in detectors.MAIN},
    )
