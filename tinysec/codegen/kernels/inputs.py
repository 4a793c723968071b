"""The C that turns float features into a network's integer input."""

from collections.abc import Sequence

import numpy as np

from tinysec.codegen.kernels.assembly import asm_statements
from tinysec.codegen.kernels.code import Code, Constant, c_comment
from tinysec.codegen.kernels.convert import storing_assembly
from tinysec.codegen.kernels.site import Piece, Site
from tinysec.ir.inputs import Gather, Quantize

_DOCUMENTED_NAME = 60
_CODE_BYTES = 1792


def input_piece(gather: Gather, op: Quantize, names: Sequence[str] | None, site: Site) -> Piece:
    """``names`` are the features', if this input is the public one; else it is not documented."""
    columns = gather.columns
    contiguous = bool((np.diff(columns) == 1).all())
    rules = {name: values for name, values in gather.items() if name != "columns"}
    rules = {name: values for name, values in rules.items() if np.isfinite(values).any()}
    tables = {name: values.view(np.uint32) for name, values in rules.items()}
    tables["format"] = format_table(op)
    if not contiguous:
        tables["columns"] = np.pad(columns, (0, len(columns) % 2), "edge").astype(np.uint16)
    lines = []
    if is_plain(gather, op):
        lines = storing_assembly(columns.tolist(), tables["format"], site.prefetch)
    first = int(columns[0]) if contiguous else None
    source = site.render(
        "inputs", rules=rules, first=first, assembly=lines and asm_statements(lines)
    )
    documented = [
        (column, c_comment(names[column][:_DOCUMENTED_NAME]), offset, step, _rules_text(*rule))
        for column, *rule, offset, step in zip(
            *(values.tolist() for _, values in gather.items()),
            op.offset.tolist(),
            op.step.tolist(),
            strict=True,
        )
        if names is not None
    ]
    code = Code(
        tuple(
            Constant(f"{site.symbol}_{name}", table, site.heat) for name, table in tables.items()
        ),
        types=site.render("input_type", features=documented),
        source=source,
        code_bytes=_CODE_BYTES + 4 * len(lines),
    )
    functions = tuple(f"{site.symbol}_{part}" for part in ("convert", "far"))
    return Piece(code, f"{len(columns)} floats to int{op.bits}", functions)


def is_plain(gather: Gather, op: Quantize) -> bool:
    """Whether the conversion is the one that the assembly does."""
    return op.bits == 16 and not gather.has_rules


def _rules_text(nan_fill: float, sentinel: float, fill: float, low: float, high: float) -> str:
    rules = [
        f"NaN reads as {nan_fill:.9g}" * bool(np.isfinite(nan_fill)),
        f"{sentinel:.9g} reads as {fill:.9g}" * bool(np.isfinite(sentinel)),
        f"clip to [{low:.9g}, {high:.9g}]" * bool(np.isfinite([low, high]).any()),
    ]
    return "".join(f"; {rule}" for rule in rules if rule)


def format_table(op: Quantize) -> np.ndarray:
    """32 bits: each feature's offset and 1 / step.

    Fewer: for each pair of features, their addends and the upper halves of their rounders.
    """
    if op.bits == 32:
        return np.column_stack([op.offset, np.ldexp(np.float32(1), -op.step)]).view(np.uint32)
    addends, rounders = (
        np.pad(values, (0, len(values) % 2), "edge").view(np.uint32).reshape(-1, 2)
        for values in (op.addend, op.rounder)
    )
    return np.column_stack([addends, rounders[:, 0] >> 16 | rounders[:, 1] & 0xFFFF0000])
