"""Lower the signal transformers at the start of a pipeline, and then the classifier behind them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tinysec.ir import Array, Format, Graph, Model, Op
from tinysec.ir.forest import Trees
from tinysec.ir.graph import Running, SignalOp, as_float32, lookup
from tinysec.ir.program import Program, Step, Subprogram
from tinysec.ir.real import PER_FEATURE, Rescale
from tinysec.ir.spectral import FLOOR_DB, FULL_SCALE, PATCH_SIZE, PATCH_VALUES, Stft, Summaries
from tinysec.ir.spectral_fixed import RAISED_DB, STEP_BITS, FixedStft, FixedSummaries, RaisedCells
from tinysec.ir.stream import ExampleRows, step_name
from tinysec.passes.request import Lower, Request

_FRONT_BYTES = 16 * 1024  # of tables and code
_BATCH = 256
_ERROR_ROWS = 16
_FAR_SIDE = 2.0**20

# Other signal ops work in float32, and are their own lowering.
_IN_INTEGERS: dict[type[Op], Callable[[Any], Op]] = {
    Stft: lambda op: FixedStft(op.side),
    Summaries: lambda op: FixedSummaries(op.parts),
    SignalOp: lambda op: op,
}


def lower_signals(model: Model, rows: Array | None, request: Request, lower: Lower) -> Program:
    front, _ = model.graph.span(SignalOp)
    classifier = model.after(front)
    steps = fixed = tuple(lookup(_IN_INTEGERS, op)(op) for op in front.ops)
    takes_iq, bare = model.input.format == Format.IQ, isinstance(front.last, Stft)
    if bare and isinstance(classifier.graph.span(*PER_FEATURE)[1].first, Trees):
        fixed, classifier = (*fixed, RaisedCells()), _on_raised_cells(classifier)
    features = None
    if rows is not None:
        run, rows = Running(fixed), as_float32(rows)
        features = np.vstack([run(rows[at : at + _BATCH]) for at in range(0, len(rows), _BATCH)])
    # A dense model that takes the cells as they are has the patch written straight into its input.
    grid = (FLOOR_DB, -STEP_BITS) if bare else None
    room = request.room_bytes - _FRONT_BYTES
    core = lower(classifier, features, replace(request, room_bytes=room, grid=grid, in_stream=True))
    side = model.n_features - (PATCH_VALUES if takes_iq else PATCH_SIZE)
    from_iq = Graph(() if takes_iq else (FixedStft(side),))
    sampler = Graph((ExampleRows(side), from_iq))
    sample = sampler.evaluate(_ERROR_ROWS) if rows is None else rows[:_ERROR_ROWS]
    return Program(
        graph=Graph((*fixed, Subprogram(core))),
        sampler=sampler,
        format=core.format,
        steps=_steps(front.ops, steps, sample) + core.steps,
        notes=core.notes,
        slow_rows=from_iq.evaluate(_extremes(side)),
    )


def _on_raised_cells(model: Model) -> Model:
    """Trees compare the bits of floats, and those of raised cells are made with integers."""
    ones = np.ones(model.n_features)
    lower = Rescale(RAISED_DB * (np.arange(len(ones)) < PATCH_SIZE) * ones, ones, ones, 0 * ones)
    return replace(model, graph=Graph((lower, *model.graph.ops)), fitted=None)


def _steps(front: tuple[Op, ...], fixed: tuple[Op, ...], rows: Array) -> tuple[Step, ...]:
    steps = []
    exact, actual = rows.astype(np.float64), rows
    for real, integer in zip(front, fixed, strict=True):
        exact, actual = Graph((real,)).evaluate(exact), Graph((integer,)).evaluate(actual)
        known = np.isfinite(exact) & np.isfinite(actual)
        error = np.linalg.norm(actual[known] - exact[known]) / (np.linalg.norm(exact[known]) or 1)
        steps.append(
            Step(step_name(integer), "float32" if real is integer else "int32", float(error))
        )
    return tuple(steps)


def _extremes(side: int) -> Array:
    """Silence and full-scale noise, which lie outside any classifier's calibrated range."""
    rows = np.zeros((2, PATCH_VALUES + side), np.float32)
    rows[1] = np.random.default_rng(0).choice([-FULL_SCALE, FULL_SCALE - 1], rows.shape[1])
    rows[:, PATCH_VALUES:] = [[-_FAR_SIDE], [_FAR_SIDE]]
    return rows
