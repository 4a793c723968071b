"""A firmware's memory map, and a validation's result, as JSON and as text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from tinysec.bench.result import Speed
from tinysec.bench.validate import Validation
from tinysec.ir import Array
from tinysec.run.image.firmware import Firmware
from tinysec.run.protocol import Identity
from tinysec.targets.placement import TITLES

_MOST_CLASSES = 12  # a wider matrix is shown as a list of its commonest mistakes
_CONTENTS = {
    "code": "code",
    "constant": "constants",
    "variable": "workspace",
    "zeroed": "workspace",
}


def memory_map(firmware: Firmware) -> dict[str, dict[str, int]]:
    """Bytes by memory. ``model`` leaves out the firmware's code, stack and buffers."""
    used, model = firmware.used(), firmware.layout.placement.used
    return {
        name: {
            "origin": memory.origin,
            "size": memory.size,
            "used": used[name],
            "model": model[name],
        }
        for name, memory in firmware.board.memories.items()
    }


def memory_table(firmware: Firmware) -> Table:
    layout = firmware.layout
    table = _table(["Memory", "Address"], ["Model", "Image", "Size", "Full"])
    table.add_column("The model's part")
    for name, row in memory_map(firmware).items():
        held = {_CONTENTS[s.kind] for s in layout.model_sections if layout.home(s) == name}
        table.add_row(
            TITLES[name],
            f"{row['origin']:#010x}",
            *(f"{row[key]:,}" for key in ("model", "used", "size")),
            f"{row['used'] / row['size']:.0%}",
            "a copy of everything" if name == "flash" else ", ".join(sorted(held)),
        )
    return table


def describe(identity: Identity) -> str:
    return (
        f"model {identity.model_id:08x}, build {identity.build_id}, "
        f"revision {identity.revision} at {identity.clock_hz / 1e6:g} MHz"
    )


def confusion(actual: Array, answers: Array, classes: int) -> Array:
    """Rows are actual classes and columns are answers. A last row and column count the -1s."""
    counts = np.zeros((classes + 1, classes + 1), np.int64)
    np.add.at(counts, (actual, np.where((answers >= 0) & (answers < classes), answers, -1)), 1)
    return counts


def validation_json(
    result: Validation, modelled: Speed | None, labels: Sequence[str], truth: Array | None
) -> dict[str, Any]:
    cycles = result.measured or (modelled.cycles if modelled else None)
    actual = result.expected if truth is None else truth
    return {
        "rows": len(result.answers),
        "agreement": result.agreement,
        "bit_exact": not len(result.wrong),
        "cycles": asdict(cycles) if cycles else None,
        "source": "measured" if result.measured else "modelled",
        "cycles_modelled": asdict(modelled.cycles) if modelled else None,
        "cycles_modelled_range": asdict(modelled.cycles_range) if modelled else None,
        "accuracy": None if truth is None else _accuracy(result, truth),
        "labels": list(labels),
        "confusion": confusion(actual, result.answers, len(labels))[:-1, :-1].tolist(),
        "resends": result.resends,
        "firmware": asdict(result.identity),
    }


def validation_text(
    result: Validation, modelled: Speed | None, labels: Sequence[str], truth: Array | None
) -> Iterator[RenderableType]:
    rows = len(result.answers)
    yield Text(f"Firmware: {describe(result.identity)}; self-test passed")
    yield Text(f"Bit-exact with the reference on {rows - len(result.wrong):,} of {rows:,} rows")
    yield Text(f"Agrees with the model on {result.agreement:.2%}")
    if truth is not None:
        yield Text(f"Agrees with the labels on {_accuracy(result, truth):.2%}")
    if result.resends:
        yield Text(f"Requests sent again: {result.resends:,}")
    if result.measured or modelled:
        yield _cycles_table(result, modelled)
    if not result.measured:
        yield Text("Nothing was measured: only silicon has a counter of cycles.\n")
    actual, title = (result.expected, "Float model") if truth is None else (truth, "Label")
    yield _confusion_table(confusion(actual, result.answers, len(labels)), labels, title)


def _accuracy(result: Validation, truth: Array) -> float:
    return float(np.mean((result.answers == truth) & (truth >= 0)))


def _cycles_table(result: Validation, modelled: Speed | None) -> Table:
    table = _table(["Cycles"], ["Min", "Mean", "Max", "Mean, us", "Range of the mean"])
    lines = [("measured", result.measured, "")]
    if modelled:
        ends = modelled.cycles_range
        lines.append(("modelled", modelled.cycles, f"{ends.low:,.0f} to {ends.high:,.0f}"))
    for source, cycles, ends_text in lines:
        if cycles:
            figures = (f"{value:,.0f}" for value in (cycles.min, cycles.mean, cycles.max))
            micros = cycles.mean / result.identity.clock_hz * 1e6
            table.add_row(source, *figures, f"{micros:,.2f}", ends_text)
    return table


def _confusion_table(counts: Array, labels: Sequence[str], title: str) -> Table:
    names = [*labels, "(none)"]
    if len(labels) > _MOST_CLASSES:
        table = _table([title, "Firmware's answer"], ["Rows"])
        table.add_row("any", "the same", f"{counts.trace():,}")
        mistakes = counts - np.diag(counts.diagonal())
        for flat in np.argsort(-mistakes, axis=None, kind="stable")[:_MOST_CLASSES]:
            actual, answer = divmod(int(flat), len(names))
            if count := mistakes[actual, answer]:
                table.add_row(Text(names[actual]), Text(names[answer]), f"{count:,}")
        return table
    shown = len(labels) + bool(counts[-1].any() or counts[:, -1].any())
    table = _table([f"{title} \\ firmware"], names[:shown])
    for name, row in zip(names[:shown], counts, strict=False):
        table.add_row(Text(name), *(f"{count:,}" for count in row[:shown]))
    return table


def _table(text_columns: Sequence[str], number_columns: Sequence[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for header in text_columns:
        table.add_column(Text(header), overflow="fold")
    for header in number_columns:
        table.add_column(Text(header), justify="right", overflow="fold")
    return table
