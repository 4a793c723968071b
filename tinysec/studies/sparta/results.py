"""The study's numbers, as ``results.json`` holds them. The same plan always gives the same ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from tinysec.data.simulators.sparta.corruptions import CORRUPTIONS, level
from tinysec.data.simulators.sparta.schedule import CLASSES
from tinysec.data.simulators.sparta.uplink import PROFILES
from tinysec.ir import Array
from tinysec.studies.sparta.models import Cost, Trained
from tinysec.studies.sparta.plan import MODELS, Run, SpartaPlan
from tinysec.studies.sparta.scoring import Predictions, resampled
from tinysec.training.scores import Scores

VERSION = 1
_DIGITS = 6
# Each target of `best`: whether it is a floor, and its value.
TARGETS = {
    "macro_f1": (True, 0.92),
    "payload_f1": (True, 0.84),
    "false_alarm_rate": (False, 0.01),
    "latency_us": (False, 35.0),
}


class Condition(NamedTuple):
    seed: int
    profile: str
    corruption: str | None = None
    severity: float = 0


@dataclass(frozen=True)
class Findings:
    plan: SpartaPlan
    trained: Mapping[Run, Trained]
    predictions: Mapping[Condition, Predictions]
    costs: Mapping[str, Cost]  # of each model, as fitted to the first seed and profile

    def runs(self, profile: str, model: str) -> list[Trained]:
        return [self.trained[Run.of(seed, profile, model)] for seed in range(self.plan.seeds)]

    def tests(self, profile: str, *stress: Any) -> list[Predictions]:
        return [
            self.predictions[Condition(seed, profile, *stress)] for seed in range(self.plan.seeds)
        ]


def summarise(findings: Findings) -> dict[str, Any]:
    profiles = {p: {model: _model(findings, p, model) for model in MODELS} for p in PROFILES}
    cost = next(iter(findings.costs.values()))
    results: dict[str, Any] = _rounded(
        {
            "version": VERSION,
            "plan": asdict(findings.plan),
            "board": cost.board,
            "clock_hz": cost.clock_hz,
            "source": "modelled",
            "classes": CLASSES,
            "severity_levels": {
                name: [level(name, severity) for severity in findings.plan.severities]
                for name in CORRUPTIONS
            },
            "models": profiles[PROFILES[0]],
            "profiles": profiles,
            "targets": {profile: _targets(models["best"]) for profile, models in profiles.items()},
        }
    )
    return results


def _measures(matrix: Array) -> dict[str, Any]:
    scores = Scores.of(matrix)
    return {
        "accuracy": scores.accuracy,
        "macro_f1": scores.macro_f1,
        "false_alarm_rate": 1 - scores.recall[..., CLASSES.index("Benign")],
        **{
            name: dict(zip(CLASSES, getattr(scores, name).T, strict=True))
            for name in ("precision", "recall", "f1")
        },
    }


def _intervals(samples: Any) -> Any:
    if isinstance(samples, dict):
        return {name: _intervals(values) for name, values in samples.items()}
    return np.percentile(samples, [2.5, 97.5])


def _model(findings: Findings, profile: str, model: str) -> dict[str, Any]:
    tests, runs = findings.tests(profile), findings.runs(profile, model)
    matrices = np.array([test.matrices(model) for test in tests])
    by_seed, cost = _measures(matrices.sum(axis=1)), findings.costs[model]
    pooled = Predictions.joined(tests)
    return {
        **_measures(matrices.sum(axis=(0, 1))),
        "latency_us": cost.model_us,
        "intervals": _intervals(_measures(resampled(matrices))),
        "by_seed": {name: by_seed[name] for name in ("accuracy", "macro_f1", "false_alarm_rate")},
        "confusion": matrices.sum(axis=(0, 1)),
        "recall_by_tactic": _by_tactic(pooled, model),
        "stress": {name: _stress(findings, profile, model, name) for name in CORRUPTIONS},
        "agreement": pooled.agreement[model],
        "front_end_us": cost.front_end_us,
        "real_time_share": cost.real_time_share,
        "flash_bytes": cost.flash_bytes,
        "ram_bytes": cost.ram_bytes,
        "format": runs[0].bundle.program.format,
        "settings": [run.settings for run in runs],
        "theory": runs[0].theory._asdict(),
    }


def _by_tactic(predictions: Predictions, model: str) -> dict[str, float]:
    right, found = predictions.compiled[model] == predictions.truth, {}
    for label, tactic in sorted(set(zip(predictions.truth, predictions.tactic, strict=True))):
        if tactic:
            found[f"{CLASSES[label]}: {tactic}"] = right[predictions.tactic == tactic].mean()
    return found


def _stress(findings: Findings, profile: str, model: str, corruption: str) -> list[float]:
    """Accuracy at each severity."""
    tests = (
        Predictions.joined(findings.tests(profile, corruption, s)) for s in findings.plan.severities
    )
    return [float(np.mean(test.compiled[model] == test.truth)) for test in tests]


def _targets(best: Mapping[str, Any]) -> dict[str, Any]:
    values = {**best, "payload_f1": best["f1"]["Payload"]}
    return {
        name: {
            "value": values[name],
            "target": target,
            "met": bool(values[name] >= target if is_floor else values[name] <= target),
        }
        for name, (is_floor, target) in TARGETS.items()
    }


def _rounded(value: Any) -> Any:
    """Plain JSON values."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _rounded(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_rounded(item) for item in value]
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
