"""The page that an engineer hands to a review."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinysec.bench.evidence import Evidence
from tinysec.bench.result import BenchResult
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.report import charts, page, summary
from tinysec.report.answers import confusion_table
from tinysec.report.page import Bullets, Cell, Element, Facts, Listing, Note, Section, Table
from tinysec.report.summary import count, microseconds, size
from tinysec.targets.boards import memory_title

_WIDEST = 40  # classes in a confusion matrix
_LISTED = 12
_SLICE_BYTES = 1024


def render(
    bundle: Bundle,
    result: BenchResult,
    evidence: Evidence,
    rows: Array,
    expected: Array,
    truth: Array | None,
    command: str,
) -> str:
    """``expected`` and ``truth`` hold class indices. ``command`` was typed to get this page."""
    sections = [
        Section("Answers", _answers(bundle, result, rows, expected, truth)),
        Section("Number formats", _formats(bundle)),
        Section("Cycles", _cycles(result)),
        Section("Worst case", _worst_case(result)),
        Section("Memory", _memory(result, evidence)),
        Section("Peers", summary.peer_blocks(result)),
        Section("Budget", _budget(bundle.manifest.details.get("search"))),
        Section("Bit flips", _bit_flips(bundle, result, evidence)),
        Section("Reproducing the build", _provenance(bundle, evidence, command)),
    ]
    blocks: list[Element] = [
        *([Note(bundle.change)] if bundle.change else []),
        f"{(bundle.shrunk or bundle.model).description}: {bundle.model.n_features:,} features, "
        f"{len(bundle.model.classes):,} classes. {summary.headline(result)[0]}",
        _key_figures(result),
        Note(
            "Every cycle count on this page is modelled: an emulator ran the code, and a timing "
            "model replayed its trace. None was measured on silicon. The command tinysec validate "
            "reads a board's own counter."
        ),
        *(section for section in sections if section.blocks),
    ]
    return page.render(f"Evidence for {result.name}", blocks)


def _key_figures(result: BenchResult) -> Facts:
    def time(cycles: float) -> Cell:
        return Cell(f"{microseconds(cycles, result.clock_hz)} us", f"{count(cycles)} cycles")

    facts: dict[str, str | Cell] = {
        "Agreement": Cell(f"{result.agreement:.2%}", summary.rows_of(result)),
        "Mean latency": time(result.speed.cycles.mean),
        "Worst case": time(result.cycles_worst_case),
        "Flash": size(result.flash_bytes),
        "RAM": size(result.ram_bytes),
        "Stack bound": size(result.stack_bound_bytes),
    }
    return Facts(facts)


def _answers(
    bundle: Bundle, result: BenchResult, rows: Array, expected: Array, truth: Array | None
) -> list[Element]:
    labels, actual = bundle.model.labels, bundle.run(rows).index
    blocks: list[Element] = [
        summary.headline(result)[1],
        confusion_table(expected, actual, labels, "model", "The model against the C.", _WIDEST),
    ]
    if truth is not None and (known := truth >= 0).any():
        ours, theirs = (np.mean(side[known] == truth[known]) for side in (actual, expected))
        caption = f"The labels against the C: accuracy {ours:.2%}; the model's, {theirs:.2%}."
        blocks.append(
            confusion_table(truth[known], actual[known], labels, "label", caption, _WIDEST)
        )
    return blocks


def _formats(bundle: Bundle) -> list[Element]:
    program = bundle.program
    blocks: list[Element] = [f"Arithmetic: {program.format}."]
    if program.steps:
        rows = [
            [step.name, step.format, "-" if step.error is None else f"{step.error:.4%}"]
            for step in program.steps
        ]
        caption = (
            "Each error is the RMS difference from the float step, over that step's RMS value."
        )
        blocks.append(Table(("step", "format", "error"), rows, caption, text_columns=(0, 1)))
    return [*blocks, Bullets(program.notes)] if program.notes else blocks


def _cycles(result: BenchResult) -> list[Element]:
    layers = summary.layer_table(result), charts.cycles_by_cause(result.layers)
    return [summary.speed_table(result), *layers]


def _worst_case(result: BenchResult) -> list[Element]:
    worst, bound = result.cycles_worst_case, result.stack_bound_bytes
    rows = [
        ["cycles", count(worst), count(result.speed.cycles_cold.max)],
        ["stack, bytes", count(bound), count(result.stack_bytes)],
    ]
    return [
        "Both bounds come from the structure of the machine code. The cycles take the longest "
        "path (every tree to its deepest leaf, no early exit, the out-of-range path) from cold "
        "caches, at the timing model's nominal parameters, with no interrupts.",
        Table(("", "bound", "most seen"), rows, "The cycles seen are those from cold caches."),
        *(
            Note(f"Only runs bound the loop at {place}, so the figure is no proof.")
            for place in result.loops_bounded_by_runs
        ),
    ]


def _memory(result: BenchResult, evidence: Evidence) -> list[Element]:
    layout = evidence.layout
    rows = []
    for memory in layout.board.memories:
        held = sorted(
            (s for s in layout.sections if layout.home(s) == memory), key=lambda s: -s.size
        )
        address = f"{layout.board.memories[memory].origin:#010x}"
        listed = [(section.name, section.size) for section in held[:_LISTED]]
        if rest := held[_LISTED:]:
            listed.append((f"{len(rest)} more", sum(section.size for section in rest)))
        for i, (name, length) in enumerate(listed):
            rows.append(["" if i else f"{memory_title(memory)} at {address}", name, count(length)])
    caption = "The memory map. tinysec_rows and tinysec_answers stand for the caller's buffers."
    return [
        " ".join(summary.memory_lines(result)),
        charts.memory_use(layout),
        Table(("memory", "section", "bytes"), rows, caption, text_columns=(0, 1)),
    ]


def _budget(search: Mapping[str, Any] | None) -> list[Element]:
    if not search:
        return []

    def row(point: Mapping[str, Any], chosen: bool) -> list[object]:
        latency = "-" if point["latency_us"] is None else f"{point['latency_us']:,.1f}"
        scores = f"{point['score']:.2%}", f"{point['agreement']:.2%}"
        marks = ("yes" if point[key] else "no" for key in ("fits", "passes"))
        means = Cell(point["means"], "chosen" if chosen else "", strong=chosen)
        return [means, latency, size(point["flash_bytes"]), *scores, *marks]

    points = [row(point, i == search["chosen"]) for i, point in enumerate(search["points"])]
    score = "macro F1" if search["labelled"] else "score"
    header = ("model", "worst case, us", "flash", score, "agreement", "fits", "good enough")
    classes = [
        [item["label"], count(item["rows"]), f"{item['before']:.1%}", f"{item['after']:.1%}"]
        for item in search["classes"]
    ]
    kept = (
        "Recall of each class." if search["labelled"] else "The share of each class that is kept."
    )
    return [
        f"A search made this model smaller, to fit a budget. {search['judged_on']}",
        charts.trade_off(search),
        Table(header, [row(search["original"], False), *points]),
        Table(("class", "rows", "before", "after"), classes, kept),
    ]


def _bit_flips(bundle: Bundle, result: BenchResult, evidence: Evidence) -> list[Element]:
    name, upsets, rows = result.name, evidence.upsets, evidence.upset_rows
    if not upsets:
        return ["The model reads no constants, so it has no weights to flip."]

    def effect(changed: int | None) -> int:
        return 3 if changed is None else 2 if changed > rows / 20 else int(changed > 0)

    effects = ("no answer changed", "up to 5% changed", "over 5% changed", "a fault or a hang")
    table = []
    for level, title in enumerate(effects):
        caught = [upset.caught for upset in upsets if effect(upset.changed) == level]
        table.append([title, len(caught), sum(caught)])
    caught_in_all = sum(upset.caught for upset in upsets)
    blocks: list[Element] = [
        f"Radiation flips bits in memory. Each of {len(upsets)} runs under QEMU flipped one random "
        f"bit of the constants, answered {rows:,} rows, and called {name}_self_test. It caught "
        f"{caught_in_all} of the {len(upsets)}. Its CRC-32 covers the constants, not the code.",
        Table(("effect", "flips", "caught by the self-test"), table),
    ]
    harmful = [upset for upset in upsets if upset.changed != 0]
    harmful.sort(key=lambda upset: -(rows + 1 if upset.changed is None else upset.changed))
    if harmful:
        worst = [
            [u.symbol, count(u.byte), u.bit, "fault" if u.changed is None else count(u.changed)]
            for u in harmful[:5]
        ]
        blocks.append(Table(("constant", "byte", "bit", "rows changed"), worst, "The worst flips."))
    covered = sum(constant.bytes for constant in bundle.manifest.constants)
    slices = -(-covered // _SLICE_BYTES)
    whole, part = (
        microseconds(evidence.self_test_cycles / n, result.clock_hz) for n in (1, slices)
    )
    blocks.append(
        f"The whole self-test takes {whole} us (modelled). {name}_scrub does its CRC in slices "
        f"that fit between inferences: at {_SLICE_BYTES:,} bytes a call, a pass over the "
        f"{size(covered)} takes {slices:,} calls of about {part} us."
    )
    return blocks


def _provenance(bundle: Bundle, evidence: Evidence, command: str) -> list[Element]:
    manifest = bundle.manifest
    caps = [f"{memory} {size(cap)}" for memory, cap in manifest.caps.items() if cap is not None]
    facts = {
        "model ID": f"{manifest.model_id:#010x}",
        "backend": manifest.backend,
        "caps at export": ", ".join(caps) or "none",
        "compiler flags": evidence.flags,
        **evidence.versions,
    }
    return [
        Listing(command),
        Table(("setting", "value"), list(facts.items()), text_columns=(0, 1)),
        "SHA-256 of each file:",
        Listing("\n".join(f"{digest}  {name}" for name, digest in evidence.hashes.items())),
    ]
