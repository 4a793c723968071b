"""Integer networks with random, full-scale weights: harder on the kernels than any fitted model."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from tinysec.codegen.emit import emit
from tinysec.codegen.kernels.code import Context
from tinysec.codegen.kernels.generate import generate
from tinysec.ir import Graph, Model
from tinysec.ir.activations import Decide, Narrow, Refine
from tinysec.ir.decide import Argmax
from tinysec.ir.dense import LANE_GROUP, CmsisDense, Dense, Plane, lane_weights
from tinysec.ir.inputs import Gather, Quantize
from tinysec.ir.program import Gaussian, Program
from tinysec.support.options import Options
from tinysec.targets.boards import load_board

BITS = {"int32": 32, "sparse32": 32, "s8": 8}


def random_layer(kind, rows, columns, rng):
    bits = BITS.get(kind, 16)
    bias = rng.integers(-(2 ** (bits + 10)), 2 ** (bits + 10), rows)
    if kind in ("s8", "s16"):
        weights = rng.integers(-127, 128, (2, rows, columns), np.int8)
        return CmsisDense((Plane(weights[0], bits, 6, 8), Plane(weights[1], bits, 1, 0)), bias)
    top = 2**15 if bits == 16 else 2**29 // columns
    if kind == "bounded":  # the worst input takes a sum to within 2% of 2**31
        top = min(64000 // columns, 2**15 - 1)
        return Dense(rng.choice([-top, top], (rows, columns)).astype(np.int16), bias // 2, 16, 16)
    weights = rng.choice([-top, top - 1, *rng.integers(-top, top, 30)], (rows, columns))
    weights = weights.astype(f"int{bits}")
    if kind.startswith("sparse"):
        weights *= np.arange(columns) // 21 % 7 == np.arange(rows)[:, None] % 8
    if kind != "lanes" or columns < LANE_GROUP:
        return Dense(weights, bias, bits, bits)
    whole = columns // LANE_GROUP * LANE_GROUP
    weights[:, :whole] = lane_weights(weights[:, :whole], 8)
    residual = lane_weights(rng.integers(-top, top, (rows, whole)), 4)
    return Dense(weights, bias, bits, 8, residual)


def random_bundle(kind, columns, widths, shared=(), rule=None, fast_bytes=2**17, placement="board"):
    """Reads those columns, then runs layers of those widths."""
    rng = np.random.default_rng(len(columns) + sum(widths))
    bits, count, n_features = BITS.get(kind, 16), len(columns), max(columns) + 1
    no_rule = np.full(count, np.nan, np.float32)
    unbounded = np.full(count, np.inf, np.float32)
    gather = Gather(np.array(columns), no_rule, no_rule, no_rule, -unbounded, unbounded)
    step = rng.integers(4, 7, count, np.int32) - bits
    step[:] = step[0] if "step" in shared else step
    offset = np.ldexp(
        rng.integers(-8, 8, count) * ("offset" not in shared), step + bits - 8
    ).astype(np.float32)
    layers = []
    for i, (inputs, outputs) in enumerate(pairwise([count, *widths])):
        layers += [
            random_layer(kind, outputs, inputs, rng),
            Narrow(
                min(bits + 1, 24)
                - (kind in ("short", "bounded")) * (i % 3) * (1 + (kind == "bounded")),
                bits,
                relu=i % 3 == 1,
            ),
        ]
    decide = Decide(rule or Argmax(), 1.0)
    classes = getattr(rule, "classes", widths[-1] + getattr(rule, "baseline", 0))
    body = (
        [Refine(Graph(tuple(layers[:-1])), decide, 2**24)]
        if kind == "lanes"
        else [*layers[:-1], decide]
    )
    graph = Graph((gather, Quantize(offset, step, bits), *body))
    program = Program(graph, Gaussian(np.zeros(n_features), np.ones(n_features)), kind)
    model = Model(Graph((Argmax(),)), n_features, np.arange(classes), "random weights")
    options = Options(backend="cmsis-nn" if kind in ("s8", "s16") else "tinysec")
    # Short sums are so large here that some of the awkward rows overflow 32 bits.
    context = Context(options.name, fast_bytes, flash_bytes=2**20 if kind == "short" else 0)
    context = replace(context, placement=placement)
    code = generate(model, program, context)
    return emit(model, program, code, context, options, load_board(options.board))


def awkward_rows(bundle):
    """Ordinary rows, rows at and far past the range, and one bad value at each end."""
    rows = bundle.sample_rows(24)
    gather, inputs = map(bundle.program.graph.one, (Gather, Quantize))
    rows[8:14] *= np.float32([[1e-40], [9], [1e3], [1e12], [1e30], [5e37]])
    for row, steps in zip(rows[14:19], (-1, 0.99997, 1, -1.00004, 0.5), strict=True):
        row[gather.columns] = inputs.offset + np.ldexp(steps, inputs.step + inputs.bits - 1)
    ends = gather.columns[[0, -1, 0, -1, len(gather.columns) // 2]]
    rows[range(19, 24), ends] = [np.nan, np.inf, 100, -100, 1e4]
    return rows
