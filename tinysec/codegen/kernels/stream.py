"""The C of a pipeline that starts with signal transformers, around its classifier's own code."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from tinysec.codegen.kernels import fft
from tinysec.codegen.kernels.assembly import asm_statements
from tinysec.codegen.kernels.code import Code, Constant, Context, Field, digest, noise
from tinysec.codegen.kernels.stage import Stage
from tinysec.codegen.kernels.summaries import averages_stage, summaries_code
from tinysec.codegen.kernels.traffic import traffic_stage
from tinysec.ir import Array, Format, Graph, Model, Op
from tinysec.ir import spectral_fixed as fixed
from tinysec.ir.bundle import Layer
from tinysec.ir.graph import SignalOp
from tinysec.ir.inputs import Gather, Quantize
from tinysec.ir.interface import interface_of
from tinysec.ir.program import Program, Subprogram
from tinysec.ir.spectral import (
    CEILING_DB,
    COLUMNS,
    FFT_SIZE,
    FLOOR_DB,
    PATCH_SIZE,
    PATCH_VALUES,
    FeatureStage,
    RunningAverages,
)
from tinysec.ir.stream import step_name
from tinysec.ir.traffic import Traffic

STAGES: dict[type[Op], Callable[[Any, str, int], Stage]] = {
    RunningAverages: averages_stage,
    Traffic: traffic_stage,
}

_ENTRY_BYTES = 2048
_PREDICT_PATCH = """Takes a patch in dB, as [frequency][time], then the side features. Returns \
the class, or -1 if a value is not finite."""
_TEST_BLOCK, _TEST_LEVEL = 160, 1040  # values in a block of the self-test, and at each level

Generate = Callable[[Model, Program, Context], Code]


def stream_code(model: Model, program: Program, context: Context, generate: Generate) -> Code:
    name, streams = context.name, model.input.format == Format.IQ
    front, core = program.graph.scoring, program.graph.one(Subprogram)
    side = model.n_features - (PATCH_VALUES if streams else PATCH_SIZE)
    summaries = front.find(fixed.FixedSummaries)
    direct = isinstance(front.last, fixed.FixedStft) and _takes_cells(core.program)
    classifier = model.after(model.graph.span(SignalOp)[0])
    code = _embedded(classifier, core.program, context, generate, direct)
    before = Code(source=context.render("stream/shared.c.j2"))
    if streams:
        before += _front_end(context, side, direct)
    else:
        before += Code(workspace=(Field(f"{name}_input_t input", 2 * PATCH_SIZE + 4 * side + 8),))
    if summaries:
        before += summaries_code(summaries, context)
    cells, _ = front.span(fixed.FixedStft, fixed.FixedSummaries)
    widths, stages = [cells.widths(model.n_features)[1]], {}
    for number, op in enumerate((op for op in front.ops if isinstance(op, FeatureStage)), 1):
        symbol = f"{name}_stage{number}"
        stage = stages[symbol] = STAGES[type(op)](op, symbol, widths[-1])
        widths.append(stage.width)
        before += _stage_code(stage, symbol, number, step_name(op), context)
    buffers = (Field(f"float features{i}[{width}]", 4 * width) for i, width in enumerate(widths))
    values = {
        "streams": streams,
        "side": side,
        "direct": direct,
        "raised": isinstance(front.last, fixed.RaisedCells),
        "summarises": summaries is not None,
        "stages": stages,
        "widths": widths,
        "link": model.link,
        "ceiling": CEILING_DB,
        "test_block": _TEST_BLOCK,
        "test_level": _TEST_LEVEL,
        "expected": _stream_digest(front, side, direct) if streams else _patch_digest(front),
    }
    entries = Code(
        workspace=() if direct else tuple(buffers),
        types=context.render("stream/types.h.j2", **values),
        comments=() if streams else ((f"{name}_predict", _PREDICT_PATCH),),
        source=context.render(f"stream/{'stream' if streams else 'patch'}.c.j2", **values),
        code_bytes=_ENTRY_BYTES,
    )
    if not streams:
        functions = (f"{name}_quantize", f"{name}_saturate")
        before = Code(layers=(Layer("patch", f"{PATCH_SIZE} floats to cells", functions),)) + before
    elif not (summaries or direct):
        before += Code(layers=(Layer("patch", "cells to floats", (f"{name}_decibels",)),))
    return before + code + entries


def _takes_cells(program: Program) -> bool:
    """Whether the classifier's integer input is the patch as it stands."""
    gather, inputs = program.graph.find(Gather), program.graph.find(Quantize)
    return (
        gather is not None
        and inputs is not None
        and not gather.has_rules
        and np.array_equal(gather.columns, np.arange(PATCH_SIZE))
        and inputs.bits == 16
        and bool(((inputs.offset == FLOOR_DB) & (inputs.step == -fixed.STEP_BITS)).all())
    )


def _embedded(
    model: Model, program: Program, outer: Context, generate: Generate, direct: bool
) -> Code:
    """The classifier under a prefix of its own, with what the emitter would have given it."""
    context = replace(outer, name=f"{outer.name}_core", needs_scores=True)
    code = generate(model, program, context)
    used = set(re.findall(r"\w+", code.source.replace(context.name, outer.name)))
    prelude = outer.render("prelude.c.j2", used=used, fits_itcm=True)
    values = {
        "code": code,
        "types": _uncommented(code.types),
        "interface": interface_of(model, context.name),
        "outer": outer.name,
        "n_features": model.n_features,
        "helpers": dict.fromkeys(re.findall(rf"TINYSEC_INLINE \w+ {outer.name}_(\w+)\(", prelude)),
    }
    size = sum(-(-field.bytes // 8) * 8 for field in code.workspace)
    if direct:  # the float input is not on the stream's path
        unread = f"{context.name}_input"
        constants = (
            replace(c, heat=0) if c.symbol.startswith(unread) else c for c in code.constants
        )
        code = replace(code, constants=tuple(constants), layers=code.layers[1:])
    return replace(
        code,
        workspace=(Field(f"{context.name}_workspace_t core", size),),
        types=context.render("stream/core.h.j2", **values),
        comments=(),
        source=context.render("stream/core.c.j2", **values),
    )


def _uncommented(header: str) -> str:
    return re.sub(r"\s*/\*.*?\*/", "", header, flags=re.DOTALL).strip()


def _front_end(context: Context, side: int, direct: bool) -> Code:
    name, sections, assembly = context.name, fft.sections(), fft.assembly(context.core)
    starts = accumulate((part.size for part in sections.values()), initial=0)
    patch = Field(f"union {{ int64_t align; uint16_t cells[{PATCH_SIZE}]; }} patch", 2 * PATCH_SIZE)
    return Code(
        constants=(Constant(f"{name}_fft_table", fft.table(), heat=COLUMNS),),
        workspace=(
            Field(f"union {{ int64_t align; int32_t words[{2 * FFT_SIZE}]; }} bins", 8 * FFT_SIZE),
            Field(f"int16_t frame[{2 * FFT_SIZE}]", 4 * FFT_SIZE),
            Field("uint32_t held, column", 8),
            Field(f"float side[{side or 1}]", 4 * (side or 1)),
            *(() if direct else (patch,)),
        ),
        source=context.render(
            "stream/frame.c.j2",
            assembly=asm_statements(assembly),
            fixed=fixed,
            at=dict(zip(sections, starts, strict=False)),
        ),
        layers=(
            Layer(
                "spectrogram",
                f"{COLUMNS} FFTs of {FFT_SIZE} points",
                tuple(f"{name}_{function}" for function in ("stream_feed", "hold", "frame")),
            ),
        ),
        code_bytes=4 * len(assembly),
    )


def _stage_code(stage: Stage, symbol: str, number: int, title: str, context: Context) -> Code:
    return Code(
        constants=stage.constants,
        workspace=(Field(f"{symbol}_t state{number}", stage.state_bytes),),
        source=context.render("stream/stage.c.j2", symbol=symbol, source=stage.source),
        layers=(Layer(title, f"{stage.width} features", (symbol,)),),
        code_bytes=stage.code_bytes,
    )


def _bits(features: Array) -> list[int]:
    return list(features.astype(np.float32).view(np.uint32).ravel())


def _stream_digest(front: Graph, side: int, direct: bool) -> int:
    """What the self-test of ``stream.c.j2`` has to find."""
    at = np.arange(PATCH_VALUES)
    row = [*(noise(at).view(np.int32) >> (16 + at // _TEST_LEVEL)), *(noise(at[:side]) >> 26)]
    spectrogram, rest = front.span(fixed.FixedStft)
    patch = spectrogram.evaluate(np.array([row], np.float32))
    features = [] if direct else _bits(rest.evaluate(patch))
    return digest([*fixed.cells_of(patch[0, :PATCH_SIZE]), *features])


def _patch_digest(summaries: Op) -> int:
    """What the self-test of ``patch.c.j2`` has to find."""
    cells = noise(np.arange(PATCH_SIZE)) >> (32 - fixed.CELL_BITS)
    return digest(_bits(summaries.evaluate(cells[None] / fixed.STEPS_PER_DB + FLOOR_DB)))
