"""The C for the streaming detectors, with the pilot-aided estimator beside them."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tinysec.codegen.kernels.code import Code, Constant, Context, Field, digest, noise
from tinysec.ir import Model, pilots
from tinysec.ir import detector as ops
from tinysec.ir import detector_loops as loops
from tinysec.ir.bundle import Layer
from tinysec.ir.program import Program

_CODE_BYTES = 4096
_TEST_SAMPLES = 1024  # after the window has filled
_TEST_PILOTS = 16
_TEST_UNIT = 256  # steps in a decibel


@dataclass(frozen=True)
class _KnownAnswers:
    rss: int
    sjnr: int
    samples: int
    digest: int
    estimate: tuple[int, ...]
    pilots: int = _TEST_PILOTS


def detector_code(_model: Model, program: Program, context: Context) -> Code:
    decibels, rule = program.graph.one(ops.Decibels), program.graph.one(ops.Streaming)
    name, one_db = context.name, 1 << decibels.fraction_bits
    functions = [f"{name}_update", f"{name}_update_fixed"]
    constants: tuple[Constant, ...] = ()
    if isinstance(rule, ops.MovingThreshold):
        window, description = rule.window, f"moving thresholds over {rule.window} samples"
    else:
        assert isinstance(rule, ops.LevelTracker)
        source = rule.watches[0].source
        window, description = 0, f"sequential test on {ops.SIGNALS[source]}"
        if source == "both":
            constants = (Constant(f"{name}_knee", ops.knee_table(), 1 / ops.KNEE_ENTRIES),)
            functions.append(f"{name}_around_gap")
    values = {
        "rule": rule,
        "paper": window > 0,
        "alpha_ratio": _alpha_ratio(rule, one_db),
        "loops": loops,
        "signals": ops.SIGNALS,
        "knee_span": ops.KNEE_ENTRIES << loops.KNEE_INDEX_SHIFT,
        "one_db": one_db,
        "range_db": 1 << ops.RANGE_BITS,
        "range_bits": int(np.float32(1 << ops.RANGE_BITS).view(np.uint32)),
        "db_per_octave": round(10 * math.log10(2) * one_db * 2**16),
        "max_pilots": pilots.MAX_PILOTS,
        "max_sjnr_db": pilots.MAX_SJNR_DB,
        "test": _known_answers(program, _TEST_SAMPLES + 2 * window, one_db),
    }
    return Code(
        constants=constants,
        workspace=(Field(f"{name}_state_t state", _state_bytes(rule)),),
        types=context.render("detector/types.h.j2", **values),
        source=context.render("detector/detector.c.j2", **values),
        layers=(Layer("detector", description, tuple(functions)),),
        code_bytes=_CODE_BYTES,
    )


def _alpha_ratio(rule: ops.Streaming, one_db: int) -> Fraction | None:
    """Alpha squared in its lowest terms, if one 64-bit product is then enough."""
    if not isinstance(rule, ops.MovingThreshold):
        return None
    ratio = Fraction(rule.alpha_squared, 1 << loops.ALPHA_BITS)
    largest_spread = (rule.window * one_db << ops.RANGE_BITS) ** 2
    return ratio if largest_spread * ratio.numerator < 2**64 else None


def _state_bytes(rule: ops.Streaming) -> int:
    if isinstance(rule, ops.MovingThreshold):
        return len(ops.COLUMNS) * (24 + 8 * math.ceil(rule.window / 2))
    assert isinstance(rule, ops.LevelTracker)
    return 4 * (len(rule.watches) * (4 + loops.LEVELS) + 1)


def _known_answers(program: Program, samples: int, one_db: int) -> _KnownAnswers:
    """Makes the stream that ``NAME_known_answers`` makes."""
    link = program.sampler
    assert isinstance(link, ops.Bursts)
    rss, sjnr = (round((db - 0.5) * _TEST_UNIT) for db in (link.rss_dbm, link.sjnr_db))
    index = np.arange(samples, dtype=np.uint32)
    spell, word = noise(~(index >> 4)).astype(np.int64), noise(index).astype(np.int64)
    jammer = (spell & 1) * (spell >> 22)
    rows = np.column_stack([rss + (word & 255) + jammer, sjnr + (word >> 24) - jammer]) / _TEST_UNIT
    rows[(spell & 14)[:, None] == [2, 4]] = np.nan
    answers = np.column_stack(program.evaluate(rows))
    return _KnownAnswers(rss, sjnr, samples, digest(answers.ravel()), _known_estimate(one_db))


def _known_estimate(one_db: int) -> tuple[int, ...]:
    """What ``NAME_known_estimate`` should find, to within its rounding."""
    index = np.arange(2 * _TEST_PILOTS, dtype=np.uint32)
    sent = ((noise(index) >> 20) - 2048.0).view(complex)
    received = (3 + 1j) * sent + (noise(~index) >> 22).astype(float).view(complex)
    return tuple(round(db * one_db) for db in pilots.estimate_link(received / 2**15, sent))
