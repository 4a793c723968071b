"""A bench's result as tables, which the terminal, notebooks and the evidence page all show."""

from dataclasses import dataclass

from tinysec.bench.ratios import leads
from tinysec.bench.result import BenchResult, PeerResult, Range, Speed, Spread
from tinysec.report.page import Table
from tinysec.report.terminal import as_text
from tinysec.support import assets
from tinysec.targets.boards import FLASH, memory_title
lazy from tinysec.bench.demo import Demo

PLACEMENTS = {
    "board": "placed as on the board",
    "flash": "all in flash",
    "tcm": "all in zero-wait memory",
}
_STREAM_PARTS = {"float": "whole patch", "fixed": "model alone"}


@dataclass(frozen=True, kw_only=True, repr=False)
class BenchReport(BenchResult):
    """A result that shows itself as tables."""

    def __repr__(self) -> str:
        return as_text(summary(self))

    def _repr_html_(self) -> str:
        return assets.render("report/notebook.html.j2", blocks=summary(self))


def count(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}"


def size(value: int | None) -> str:
    if value is None:
        return "-"
    return f"{value:,} B" if value < 10_000 else f"{value / 1024:,.1f} KiB"


def microseconds(cycles: float, clock_hz: int) -> str:
    time = cycles / clock_hz * 1e6
    return f"{time:,.{0 if time >= 1000 else 1 if time >= 10 else 2}f}"


def span(ends: Range | None) -> str:
    return f"{count(ends.low)} to {count(ends.high)}" if ends else "-"


def summary(result: BenchResult) -> list[str | Table]:
    return [
        *([result.shrunk] if result.shrunk else []),
        *headline(result),
        speed_table(result),
        *memory_lines(result),
        layer_table(result),
        *peer_blocks(result),
    ]


def rows_of(result: BenchResult) -> str:
    return f"{result.rows:,} {'synthetic rows' if result.synthetic else 'rows'}"


def headline(result: BenchResult) -> list[str]:
    advice = " Give real rows with --data: both agreement and cycles depend on them."
    emulator = {"qemu": "QEMU", "renode": "Renode"}[result.emulator]
    return [
        f"{result.name} ({result.backend} backend) on {result.board} at "
        f"{result.clock_hz / 1e6:g} MHz, {PLACEMENTS[result.placement]}.",
        f"Bit-exact under {emulator} on {rows_of(result)}, and agrees with the model on "
        f"{result.agreement:.2%} of them.{advice if result.synthetic else ''}",
    ]


def speed_table(result: BenchResult) -> Table:
    speed = result.speed
    main, fixed = result.entry_points

    def row(title: str, cycles: Spread, ends: Range | None, run: Spread | None) -> list[str]:
        time = microseconds(cycles.mean, result.clock_hz)
        figures = count(cycles.mean), time, count(cycles.min), count(cycles.max), span(ends)
        return [title, *figures, count(run.mean if run else None)]

    rows = [
        row(main, speed.cycles, speed.cycles_range, speed.instructions),
        row("  from cold caches", speed.cycles_cold, speed.cycles_cold_range, speed.instructions),
    ]
    worst = result.cycles_worst_case
    rows.append(["  worst case", count(worst), microseconds(worst, result.clock_hz), *[""] * 4])
    if cycles := speed.cycles_fixed_input:
        ends = speed.cycles_fixed_input_range
        rows.append(row(fixed, cycles, ends, speed.instructions_fixed_input))
    caption = (
        f"Cycles are modelled, not measured: means over {result.timed_rows:,} rows. "
        "The range spans the timing model's unknowns."
    )
    if loops := result.loops_bounded_by_runs:
        caption += f" In the worst case, only runs bound these loops: {', '.join(loops)}."
    if result.real_time_share is not None and cycles:
        patch = speed.cycles.mean / result.real_time_share
        caption += (
            f" A patch takes {result.real_time_share:.2%} of real time: "
            f"{(speed.cycles.mean - cycles.mean) / patch:.2%} in the front end and "
            f"{cycles.mean / patch:.3%} in the model."
        )
    return Table(("call", "cycles", "us", "min", "max", "range", "instructions"), rows, caption)


def memory_lines(result: BenchResult) -> list[str]:
    copies = [f"{memory_title(m)} {size(n)}" for m, n in result.memory.items() if n and m != FLASH]
    return [
        f"Flash {size(result.flash_bytes)} ({size(result.flash_bytes_with_self_test)} with the "
        f"self-test), RAM {size(result.ram_bytes)}, stack {size(result.stack_bytes)} "
        f"(at most {size(result.stack_bound_bytes)}).",
        f"With the copies of its code and constants, it takes {', '.join(copies)}.",
    ]


def layer_table(result: BenchResult) -> Table:
    rows = [
        [
            layer.name,
            layer.description,
            *map(count, (layer.cycles, layer.issue, layer.dependency, layer.mispredict)),
            *map(count, (layer.memory, layer.instructions)),
            f"{layer.cycles / layer.macs:.2f}" if layer.macs else "-",
            f"{layer.cycles / layer.limit:.2f}x" if layer.limit else "-",
        ]
        for layer in result.layers
    ]
    header = ("layer", "", "cycles", "issue", "stalls", "mispredicts", "memory", "instructions")
    return Table(
        (*header, "per MAC", "over limit"),
        rows,
        "The limit is the least that any schedule of the same instructions could take. "
        "The core needs at least 0.50 cycles a MAC.",
        text_columns=(0, 1),
    )


def peer_blocks(result: BenchResult) -> list[str | Table]:
    if result.peers is None:
        return []
    measured = [peer for peer in result.peers if peer.speed]
    sides: list[tuple[str, BenchResult | PeerResult]] = [("tinysec", result)]
    sides += [(peer.name, peer) for peer in measured]
    rows = [
        [name, _input(result, kind), *figures, *(_footprint(side) if kind == "float" else [""] * 3)]
        for name, side in sides
        for kind, figures in _peer_figures(side.speed, side.zero_wait).items()
    ]
    header = ("", "input", "cycles", "range", "zero-wait", "instructions", "flash", "RAM", "agrees")
    caption = (
        "The same compiler, rows and timing model for all; each figure from a peer's best build."
    )
    blocks: list[str | Table] = [Table(header, rows, caption, text_columns=(0, 1))]
    lead_rows = [
        [
            PLACEMENTS[lead.placement],
            _input(result, lead.input),
            lead.peer,
            f"{lead.ratio:.2f}x",
            f"{lead.low:.2f}x",
            f"{lead.high:.2f}x",
            "slower" if lead.ratio < 1 else "slower at one end" if lead.loses_in_range else "",
        ]
        for lead in leads(result)
    ]
    if lead_rows:
        lead_header = ("both sides", "input", "fastest peer", "our lead", "low end", "high end", "")
        blocks.append(Table(lead_header, lead_rows, text_columns=(0, 1, 2, 6)))
    return blocks + [f"No {p.name}: {p.status.rstrip('.')}." for p in result.peers if not p.speed]


def _input(result: BenchResult, kind: str) -> str:
    return _STREAM_PARTS[kind] if result.model_us else kind


def _peer_figures(speed: Speed | None, zero_wait: Speed | None) -> dict[str, list[str]]:
    assert speed and zero_wait
    figures = {
        "float": (speed.cycles, speed.cycles_range, zero_wait.cycles, speed.instructions),
        "fixed": (
            speed.cycles_fixed_input,
            speed.cycles_fixed_input_range,
            zero_wait.cycles_fixed_input,
            speed.instructions_fixed_input,
        ),
    }
    return {
        kind: [count(cycles.mean), span(ends), count(unhindered.mean), count(instructions.mean)]
        for kind, (cycles, ends, unhindered, instructions) in figures.items()
        if cycles and unhindered and instructions
    }


def demo_blocks(demo: Demo) -> list[str | Table]:
    rows = []
    for run in demo.runs:
        result, speed = run.result, run.result.speed
        checks = (
            "yes" if result.bit_exact else "no",
            f"{result.agreement:.1%}",
            f"{run.accuracy:.1%}",
        )
        time = count(speed.cycles.mean), microseconds(speed.cycles.mean, result.clock_hz)
        memory = size(result.flash_bytes), size(result.ram_bytes)
        rows.append(
            [run.title, result.backend, *checks, *time, count(speed.instructions.mean), *memory]
        )
    first = demo.runs[0].result
    header = ("model", "backend", "bit-exact", "agreement", "accuracy", "cycles", "us")
    caption = (
        f"Handwritten digits, 64 features: {first.rows} test rows, run under QEMU. Agreement is "
        f"with scikit-learn. Cycles are modelled, not measured: one inference from float input on "
        f"{first.board} at {first.clock_hz / 1e6:g} MHz."
    )
    return [Table((*header, "instructions", "flash", "RAM"), rows, caption, (0, 1)), *demo.notes]


def _footprint(side: BenchResult | PeerResult) -> list[str]:
    return [size(side.flash_bytes), size(side.ram_bytes), f"{side.agreement:.1%}"]
