"""A chain of integer layers in which each kind of op is one loop, whatever the depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinysec.codegen.kernels.code import Code, Context
from tinysec.codegen.kernels.convert import documented_inputs
from tinysec.codegen.kernels.small.convert import convert_code
from tinysec.codegen.kernels.small.tables import bit_fields, narrowest, table
from tinysec.ir import Array, Graph, Op
from tinysec.ir.activations import POWER_BITS, Clamp, Decide, Lookup, Project, Raise
from tinysec.ir.bundle import Layer
from tinysec.ir.dense import SUM_LIMIT, Dense, Distance
from tinysec.ir.inputs import Gather, Quantize

_CODE_BYTES, _OP_BYTES = 1024, 512
_RUN_BYTES, _RUNS_CODE_BYTES = 4, 40


@dataclass(frozen=True)
class SmallChain:
    """Defines ``PREFIX_input_t``, ``PREFIX_scratch_t``, ``PREFIX_input`` and ``PREFIX_layers``."""

    code: Code
    inputs: Quantize
    n_sums: int
    input_bytes: int
    scratch_bytes: int


def chain_code(
    graph: Graph, context: Context, prefix: str, names: Sequence[str] | None, heat: float
) -> SmallChain:
    conversion, body = graph.span(Gather, Quantize)
    inputs = conversion.one(Quantize)
    ops = [op for op in body.ops if not isinstance(op, Decide)]
    products = (op.dense if isinstance(op, Distance) else op for op in ops)
    dense = [op for op in products if isinstance(op, Dense)]
    weight_bits = max(op.weight_bits for op in dense)
    tables, starts = _dense_tables(dense, weight_bits)
    shared: dict[str, Any] = {"prefix": prefix, "bits": inputs.bits}

    steps, own_functions, number, width = [], "", 0, len(inputs.step)
    for op in ops:
        kind = type(op).__name__.lower()
        step = {"kind": kind, "op": op}
        if isinstance(op, Dense | Distance):
            step |= {"columns": width, "x": "s->hidden" if number else "input->values"}
            step |= starts[number]
            width = len(dense[number].bias)
            number += 1
        symbol = f"{kind}{number}" if isinstance(op, Clamp | Raise | Project) else kind
        tables |= _op_tables(op, symbol)
        steps.append(step | {"width": width, "symbol": f"{prefix}_{symbol}"})
        if symbol != kind:  # rare ops, whose usual kernels are short and plain already
            own_functions += context.render(
                f"network/{kind}.c.j2",
                **steps[-1],
                **shared,
                function="static",
                power_bits=POWER_BITS,
            )

    rows = [len(op.bias) for op in dense]
    sizes = {"sums": max(rows), "hidden": max(rows[:-1], default=0)}
    sizes["features"] = width if isinstance(ops[-1], Project) else 0
    features = documented_inputs(conversion, names)
    types = context.render(
        "small/chain.h.j2",
        features=features,
        width=len(inputs.step),
        sizes=sizes,
        overrun=0,
        **shared,
    )
    source = context.render(
        "small/chain.c.j2",
        steps=steps,
        tables={name: values for name, (values, _) in tables.items()},
        packed=weight_bits if weight_bits % 8 else 0,
        own_functions=own_functions,
        norm_limit=2 * SUM_LIMIT - 1,
        **shared,
    )
    shape = "-".join(map(str, (len(inputs.step), *rows)))
    layers = (
        Layer("input", f"{len(inputs.step)} floats to int{inputs.bits}", (f"{prefix}_input",)),
        Layer(
            "layers",
            f"{shape}, int{inputs.bits} x int{weight_bits}",
            (f"{prefix}_layers",),
            sum(op.weights.size for op in dense),
        ),
    )
    code = convert_code(conversion.one(Gather), inputs, context, prefix, heat) + Code(
        tuple(table(f"{prefix}_{name}", *entry, heat) for name, entry in tables.items()),
        types=types,
        source=source,
        layers=layers if heat else (),
        code_bytes=_CODE_BYTES + _OP_BYTES * len(ops),
    )
    scratch_bytes = 8 * sizes["sums"] + inputs.bits // 8 * sizes["hidden"] + 4 * sizes["features"]
    input_bytes = (len(inputs.step) * inputs.bits // 8 + 2 + 7) // 8 * 8
    return SmallChain(code, inputs, width, input_bytes, (scratch_bytes + 7) // 8 * 8)


def _dense_tables(
    layers: Sequence[Dense], bits: int
) -> tuple[dict[str, tuple[Array, str]], list[dict[str, Any]]]:
    """The tables that all layers share, and where each layer starts in them."""
    weights: list[Array] = []
    runs: list[Array] = []
    starts: list[dict[str, Any]] = []
    for number, layer in enumerate(layers):
        kept, own_runs = _stored(layer.weights, bits)
        starts.append(
            {
                "weight": sum(map(len, weights)),
                "bias": sum(len(earlier.bias) for earlier in layers[:number]),
                "run": sum(map(len, runs)) if len(own_runs) else None,
            }
        )
        weights.append(kept)
        runs.append(own_runs)
    stored: Array = np.concatenate(weights)
    stored, note = stored if len(stored) else np.zeros(1, int), ""  # C has no empty arrays
    if bits % 8:  # the C reads four bytes from a weight's first
        stored = bit_fields(stored, bits).view(np.uint8)[: (len(stored) - 1) * bits // 8 + 4]
        note = f" Each takes {bits} bits, from the lowest bit of the first byte on."
    else:
        stored = stored.astype(f"int{bits}")
    tables = {
        "weights": (stored, f"The weights, layer by layer and output by output.{note}"),
        "biases": (
            narrowest(np.concatenate([layer.bias for layer in layers])),
            "The bias of each output, layer by layer.",
        ),
    }
    if any(map(len, runs)):
        tables["runs"] = (
            narrowest(np.concatenate(runs)),
            "For a layer that is mostly zeros: where each run of stored weights starts and ends. "
            "An output's last run ends at the number of inputs, and may be empty.",
        )
    return tables, starts


def _stored(weights: Array, bits: int) -> tuple[Array, Array]:
    """The weights to store, and their runs if leaving out the zeros between those saves flash."""
    columns = weights.shape[1]
    # One more column, which is always stored, ends each row's last run.
    used = np.pad(weights != 0, ((0, 0), (0, 1)), constant_values=True)
    row, column = np.nonzero(used)
    is_first = (np.diff(row, prepend=-1) > 0) | (
        np.diff(column, prepend=0) * bits > 8 * _RUN_BYTES + bits
    )
    first, end = column[is_first], (column[np.roll(is_first, -1)] + 1).clip(max=columns)
    saved = (weights.size - int((end - first).sum())) * bits // 8
    if saved <= _RUN_BYTES * len(first) + _RUNS_CODE_BYTES:
        return weights.ravel(), np.zeros(0, np.int64)
    kept = [weights[r, a:b] for r, a, b in zip(row[is_first], first, end, strict=True)]
    return np.concatenate(kept), np.column_stack([first, end]).ravel()


def _op_tables(op: Op, symbol: str) -> dict[str, tuple[Array, str]]:
    match op:
        case Distance():
            return {"metric": (narrowest(op.metric), "The length of one step of each input.")}
        case Lookup():
            curve = "tanh" if op.odd else "decay"
            return {curve: (op.table, "Each segment's polynomial, lowest power first.")}
        case Clamp():
            bounds = np.column_stack([op.low, op.high])
            return {f"{symbol}_table": (bounds, "The lowest and the highest value of each sum.")}
        case Project():
            scales = narrowest(op.scale)
            return {f"{symbol}_table": (scales, "The power of two that each sum is worth.")}
    return {}
