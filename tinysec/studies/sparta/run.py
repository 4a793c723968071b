"""The stages of the study, in order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

from tinysec.data.simulators.sparta.corruptions import CORRUPTIONS
from tinysec.data.simulators.sparta.dataset import join
from tinysec.data.simulators.sparta.uplink import PROFILES, Scenario
from tinysec.studies import jobs
from tinysec.studies.sparta import models, report, scoring
from tinysec.studies.sparta.models import Trained
from tinysec.studies.sparta.plan import BOTH, FIRST_TEST_PASS, MODELS, Run, SpartaPlan
from tinysec.studies.sparta.results import Condition, Findings, summarise
from tinysec.studies.sparta.scoring import Predictions

_JOB_PASSES = 40
# The slowest jobs start first, so that the workers finish together.
_SLOW_FIRST = sorted(MODELS, key=lambda model: model not in ("mlp", "rf"))


def run_study(plan: SpartaPlan, runner: jobs.Runner) -> tuple[dict[str, Any], str]:
    """The results, and the page."""
    trained = _train(runner, plan)
    costs = _time(runner, trained)
    findings = Findings(plan, trained, _score(runner, plan, trained), costs)
    results = summarise(findings)
    return results, report.render(findings, results)


def _chunks(first: int, count: int) -> Iterator[range]:
    for start in range(first, first + count, _JOB_PASSES):
        yield range(start, min(start + _JOB_PASSES, first + count))


def _train(runner: jobs.Runner, plan: SpartaPlan) -> dict[Run, Trained]:
    seeds, chunks = range(plan.seeds), list(_chunks(0, sum(plan.large)))
    parts = runner.run(
        "Simulating", {key: partial(models.summaries, *key) for key in product(seeds, chunks)}
    )
    large = [join(parts[seed, chunk] for chunk in chunks) for seed in seeds]
    runs = (Run.of(*run) for run in product(seeds, PROFILES, _SLOW_FIRST))
    fits = {
        r: partial(models.train, plan, r, large[r.seed] if r.profile == BOTH else None)
        for r in runs
    }
    return runner.run("Fitting and compiling", fits)


def _time(runner: jobs.Runner, trained: dict[Run, Trained]) -> dict[str, models.Cost]:
    runs = (Run.of(0, PROFILES[0], model) for model in _SLOW_FIRST)
    return runner.run("Timing", {r.model: partial(models.cost, r, trained[r].bundle) for r in runs})


def _score(
    runner: jobs.Runner, plan: SpartaPlan, trained: dict[Run, Trained]
) -> dict[Condition, Predictions]:
    work = {}
    for seed, profile in product(range(plan.seeds), PROFILES):
        bundles = {model: trained[Run.of(seed, profile, model)].bundle for model in MODELS}
        sizes = {Condition(seed, profile): plan.test_passes}
        for stress in product(CORRUPTIONS, plan.severities):
            sizes[Condition(seed, profile, *stress)] = plan.stress_passes
        for condition, passes in sizes.items():
            scenario = Scenario(**condition._asdict())
            for chunk in _chunks(FIRST_TEST_PASS, passes):
                work[condition, chunk] = partial(scoring.score, scenario, chunk, bundles)
    parts = defaultdict(list)
    for (condition, _), predictions in runner.run("Scoring", work).items():
        parts[condition].append(predictions)
    return {condition: Predictions.joined(found) for condition, found in parts.items()}
