"""A firmware's memory map, and a validation's result, as JSON and as text."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from tinysec.bench.result import Speed, Spread
from tinysec.bench.validate import Validation
from tinysec.ir import Array
from tinysec.report.answers import confusion, confusion_table
from tinysec.report.page import Table
from tinysec.report.summary import count, span
from tinysec.run.image.firmware import Firmware
from tinysec.run.protocol import Identity
from tinysec.targets.boards import FLASH, memory_title

_WIDEST = 12  # classes in a confusion matrix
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
    rows = []
    for name, row in memory_map(firmware).items():
        held = {_CONTENTS[s.kind] for s in layout.model_sections if layout.home(s) == name}
        sizes = (count(row[key]) for key in ("model", "used", "size"))
        part = "a copy of everything" if name == FLASH else ", ".join(sorted(held))
        full = f"{row['used'] / row['size']:.0%}"
        rows.append([memory_title(name), f"{row['origin']:#010x}", *sizes, full, part])
    header = ("Memory", "Address", "Model", "Image", "Size", "Full", "The model's part")
    return Table(header, rows, text_columns=(0, 1, 6))


def describe(identity: Identity) -> str:
    return (
        f"model {identity.model_id:08x}, build {identity.build_id}, "
        f"revision {identity.revision} at {identity.clock_hz / 1e6:g} MHz"
    )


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
) -> Iterator[str | Table]:
    rows = len(result.answers)
    yield f"Firmware: {describe(result.identity)}; self-test passed"
    yield f"Bit-exact with the reference on {rows - len(result.wrong):,} of {rows:,} rows"
    yield f"Agrees with the model on {result.agreement:.2%}"
    if truth is not None:
        yield f"Agrees with the labels on {_accuracy(result, truth):.2%}"
    if result.resends:
        yield f"Requests sent again: {result.resends:,}"
    if result.measured or modelled:
        yield _cycles_table(result, modelled)
    if not result.measured:
        yield "Nothing was measured: only silicon has a counter of cycles."
    given, side = (result.expected, "model") if truth is None else (truth, "label")
    yield confusion_table(given, result.answers, labels, side, "", _WIDEST)


def _accuracy(result: Validation, truth: Array) -> float:
    return float(np.mean((result.answers == truth) & (truth >= 0)))


def _cycles_table(result: Validation, modelled: Speed | None) -> Table:
    def row(source: str, cycles: Spread, ends: str) -> list[str]:
        time = f"{cycles.mean / result.identity.clock_hz * 1e6:,.2f}"
        return [source, *map(count, (cycles.min, cycles.mean, cycles.max)), time, ends]

    rows = [row("measured", result.measured, "")] if result.measured else []
    rows += [row("modelled", modelled.cycles, span(modelled.cycles_range))] if modelled else []
    return Table(("Cycles", "Min", "Mean", "Max", "Mean, us", "Range of the mean"), rows)
