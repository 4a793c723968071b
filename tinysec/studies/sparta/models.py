"""The jobs that fit, compile and time the models."""

import io
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tinysec.bench import run_bench
from tinysec.compiler import compile_model
from tinysec.data.simulators.sparta.dataset import Patches, join, pass_rows
from tinysec.data.simulators.sparta.uplink import PROFILES, Scenario
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.ir.spectral import PATCH_SIZE, PATCH_VALUES
from tinysec.ir.traffic import RECORD
from tinysec.studies.sparta.plan import (
    BOTH,
    FIRST_LARGE_PASS,
    FIRST_SMALL_PASS,
    PUBLISHED_MODELS,
    Run,
    SpartaPlan,
)
from tinysec.studies.sparta.theory import Theory, analyse
from tinysec.support.options import Options
from tinysec.training import sweep, threats
from tinysec.training.fit import transformed
from tinysec.training.sweep import Examples, Grid

_FUSED = threats.RowFormat(iq=False, traffic=True)
_CALIBRATION_PASSES = 4
_CHECKED_ROWS, _TIMED_ROWS = 50, 8
# With the float pipeline. Below the default, as a model that is unsure of most rows has near-ties.
_LEAST_AGREEMENT = 0.98


@dataclass(frozen=True)
class Trained:
    bundle: Bundle
    settings: dict[str, Any]
    training_seconds: float
    theory: Theory


class Cost(NamedTuple):
    """Modelled, for one patch."""

    model_us: float
    front_end_us: float
    real_time_share: float
    flash_bytes: int
    ram_bytes: int
    board: str
    clock_hz: int


def _scenario(seed: int, profile: str, number: int) -> Scenario:
    # Two passes at a time, since that is what holds every class.
    return Scenario(seed, PROFILES[number // 2 % 2] if profile == BOTH else profile)


def _simulate(seed: int, profile: str, numbers: range, iq: bool = False) -> Patches:
    return join(pass_rows(_scenario(seed, profile, n), n, iq=iq, traffic=True) for n in numbers)


@lru_cache(maxsize=6)  # several models share each
def _small_set(seed: int, profile: str, passes: int, iq: bool) -> Patches:
    return _simulate(seed, profile, range(FIRST_SMALL_PASS, FIRST_SMALL_PASS + passes), iq)


def summaries(seed: int, chunk: range) -> Patches:
    """Some of the large training set: each patch's summary, then its traffic record."""
    summary, numbers = _FUSED.summary(), (FIRST_LARGE_PASS + number for number in chunk)
    passes = (_simulate(seed, BOTH, range(number, number + 1)) for number in numbers)
    return join(rows._replace(x=summary.transform(rows.x).astype(np.float32)) for rows in passes)


def train(plan: SpartaPlan, run: Run, large: Patches | None = None) -> Trained:
    layout = threats.RowFormat(iq=False, traffic=run.model.startswith("best"))
    size = plan.small if large is None else plan.large
    data = large or _small_set(run.seed, run.profile, sum(size), iq=False)
    x, front = data.x[:, : data.x.shape[1] - len(RECORD) + layout.side], [layout.spectrogram()]
    if run.model not in PUBLISHED_MODELS:
        front.append(layout.summary())
        x = layout.summary().transform(x) if large is None else x
    steps = threats.traffic_steps() if layout.traffic else []
    steps += [StandardScaler()] if run.model != "rf" else []
    count = size.train_rows
    x = transformed(steps, x, np.arange(count))
    validation = Examples(x[count:], data.y[count:])
    trials = sweep.sweep(_grid(plan, run, count), Examples(x[:count], data.y[:count]), validation)
    chosen = sweep.choose(trials, len(validation.y))
    if run.model not in PUBLISHED_MODELS:
        threats.limit_false_alarms(chosen.model, validation)
    pipeline = make_pipeline(*front, *steps, chosen.model)
    options = Options(name=run.model, min_agreement=_LEAST_AGREEMENT, placement="board")
    bundle = compile_model(pipeline, _calibration(run, PATCH_VALUES + layout.side), options)
    theory = analyse(chosen.model, steps[-1].scale_ if steps else None, validation.x)
    return Trained(bundle, dict(chosen.settings), chosen.seconds, theory)


def _grid(plan: SpartaPlan, run: Run, rows: int) -> Grid:
    if run.model in PUBLISHED_MODELS:
        grid = sweep.grid_for(run.model, (rows, PATCH_SIZE), run.seed)
    else:
        grid = threats.best_grid(rows, run.seed)
    if run.model == "mlp":
        grid.estimator.set_params(hidden_layer_sizes=plan.hidden)
    if run.model == "rf":
        grid = replace(grid, trees=[n for n in grid.trees if n <= plan.trees])
    if plan.sweep:
        return grid
    usual = grid.values[-1 if run.model == "rf" else (len(grid.values) - 1) // 2]
    return replace(grid, values=[usual], trees=grid.trees[-1:])


def _calibration(run: Run, width: int) -> Array:
    return _small_set(run.seed, run.profile, _CALIBRATION_PASSES, iq=True).x[:, :width]


def cost(run: Run, bundle: Bundle) -> Cost:
    """The bench also checks that the emulated C gives the reference's bits on these rows."""
    rows = _calibration(run, bundle.model.n_features)[:_CHECKED_ROWS]
    with redirect_stderr(io.StringIO()):  # the bench's progress would cut across the study's
        result = run_bench(bundle, rows, timed_rows=_TIMED_ROWS)
    assert result.speed.cycles_fixed_input and result.real_time_share
    model_us = result.speed.cycles_fixed_input.mean / result.clock_hz * 1e6
    return Cost(
        model_us,
        result.latency_us - model_us,
        result.real_time_share,
        result.flash_bytes,
        result.ram_bytes,
        result.board,
        result.clock_hz,
    )
