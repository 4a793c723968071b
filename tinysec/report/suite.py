"""The suite's tables and plot, and their places in the README and the docs."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tinysec.bench.ratios import INPUTS, Lead, leads
from tinysec.bench.result import BenchResult, PeerResult, Spread
from tinysec.bench.suite.run import Outcome
from tinysec.bench.suite.workloads import FAMILIES, WIDE
from tinysec.report import page
from tinysec.report.page import Table
from tinysec.report.summary import count, microseconds, size
from tinysec.report.terminal import as_markdown
from tinysec.run import toolchain
from tinysec.support.errors import TinysecError
from tinysec.support.files import replacing

_PLOT = "docs/benchmarks.png"
# Each table replaces the text between <!-- NAME --> and <!-- /NAME -->.
_PAGES = {
    "README.md": ("headline",),
    "docs/benchmarks.md": ("families", "float", "fixed", "cost", "refusals"),
}
_COLUMNS = [(kind, placement) for kind in INPUTS for placement in ("board", "tcm")]
_COLUMN_TITLES = ("float, board", "float, zero-wait", "fixed, board", "fixed, zero-wait")


def _lead(outcome: Outcome, kind: str, placement: str, tools: bool = True) -> Lead | None:
    found = leads(outcome.result, tools)
    return next((x for x in found if (x.input, x.placement) == (kind, placement)), None)


def _times(lead: Lead | None) -> str:
    return f"{lead.ratio:.2f}x" + " (!)" * lead.loses_in_range if lead else "-"


def _peer(result: BenchResult, name: str) -> PeerResult:
    return next(peer for peer in result.peers or () if peer.name == name)


def _mean(spread: Spread | None) -> str:
    return count(spread.mean if spread else None)


def one_line(outcome: Outcome) -> str:
    ratios = " ".join(_times(_lead(outcome, *column)) for column in _COLUMNS)
    return f"{outcome.workload.name} ({outcome.workload.shape}): {ratios}"


def to_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "workloads": [
            {
                **outcome.result.to_json(),
                "name": outcome.workload.name,
                "shape": outcome.workload.shape,
                "format": outcome.format,
                "toolchain_seconds": round(outcome.waits.total, 2),
                "waits": asdict(outcome.waits),
                "leads": [asdict(lead) | {"ratio": lead.ratio} for lead in leads(outcome.result)],
            }
            for outcome in outcomes
        ]
    }


def tables(outcomes: Sequence[Outcome]) -> dict[str, Table]:
    return {
        "float": _speeds(outcomes, "float"),
        "fixed": _speeds(outcomes, "fixed"),
        "cost": _costs(outcomes),
        "refusals": _refusals(outcomes),
        "families": _families(outcomes),
        "headline": _headline(outcomes),
    }


def _by_family(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    groups = {name: [o for o in outcomes if o.workload.family == name] for name in FAMILIES}
    return {family: members for family, members in groups.items() if members}


def _ratios(outcomes: Sequence[Outcome], kind: str, placement: str) -> list[float]:
    return [lead.ratio for outcome in outcomes if (lead := _lead(outcome, kind, placement))]


def _families(outcomes: Sequence[Outcome]) -> Table:
    def cell(ratios: list[float]) -> str:
        return f"{geometric_mean(ratios):.2f}x (least {min(ratios):.2f}x)" if ratios else "-"

    rows = [
        [family, len(members), *(cell(_ratios(members, *column)) for column in _COLUMNS)]
        for family, members in _by_family(outcomes).items()
    ]
    tools = (toolchain.version(name) for name in ("arm-none-eabi-gcc", "qemu-system-arm"))
    caption = (
        "Geometric mean of the fastest peer's modelled cycles over ours, by input and placement. "
        f"Tools: {'; '.join(tools)}."
    )
    return Table(("family", "workloads", *_COLUMN_TITLES), rows, caption)


def _headline(outcomes: Sequence[Outcome]) -> Table:
    """The widest example of each family, and the family's mean."""
    rows = []
    for family, members in _by_family(outcomes).items():
        example = min(members, key=lambda o: (o.workload.data != WIDE, o.workload.data != "digits"))
        lead, clock_hz = _lead(example, "float", "board"), example.result.clock_hz
        if lead:
            means = [_ratios(members, kind, "board") for kind in INPUTS]
            rows.append(
                [
                    f"{family}, {example.workload.shape}",
                    f"{count(lead.ours)} ({microseconds(lead.ours, clock_hz)} us)",
                    f"{count(lead.theirs)} ({lead.peer})",
                    _times(lead),
                    *(f"{geometric_mean(ratios):.2f}x" if ratios else "-" for ratios in means),
                ]
            )
    header = ("model, features x classes", "tinysec, cycles", "fastest peer, cycles", "lead")
    slower = sum(any(lead.ratio < 1 for lead in leads(outcome.result)) for outcome in outcomes)
    caption = (
        "Cycles are modelled, not measured on silicon: one inference from float input, placed as "
        f"on a NUCLEO-H743ZI2 at 480 MHz. The family means cover {len(outcomes)} workloads, from "
        f"float and from fixed-point input; on {slower} of them a peer is faster in some setting. "
        "`tinysec suite` writes this table."
    )
    return Table((*header, "family, float", "family, fixed"), rows, caption)


def _speeds(outcomes: Sequence[Outcome], kind: str) -> Table:
    instructions = "instructions" if kind == "float" else "instructions_fixed_input"
    rows = []
    for outcome in outcomes:
        placed, unhindered = (_lead(outcome, kind, placement) for placement in ("board", "tcm"))
        if not placed or not unhindered:
            continue
        by_hand = [_lead(outcome, kind, placement, False) for placement in ("board", "tcm")]
        rows.append(
            [
                outcome.workload.name,
                outcome.workload.shape,
                count(placed.ours),
                _mean(getattr(outcome.result.speed, instructions)),
                placed.peer,
                count(placed.theirs),
                _mean(getattr(_peer(outcome.result, placed.peer).speed, instructions)),
                _times(placed),
                f"{placed.low:.2f}x, {placed.high:.2f}x",
                count(unhindered.ours),
                _times(unhindered),
                _times(min(filter(None, by_hand), key=lambda lead: lead.ratio, default=None)),
            ]
        )
    header = ["workload", "shape", "cycles", "instructions", "fastest peer", "its cycles"]
    header += ["its instructions", "lead", "at the range's ends", "zero-wait cycles"]
    header += ["zero-wait lead", "lead over hand-blocked"]
    width = len(header) - (kind == "fixed")  # the hand-blocked loop takes floats only
    caption = f"From {kind} input. (!) marks a workload that loses somewhere in the ranges."
    return Table(header[:width], [row[:width] for row in rows], caption, text_columns=(0, 1, 4))


def _costs(outcomes: Sequence[Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        result = outcome.result
        lead = _lead(outcome, "fixed", "board") or _lead(outcome, "float", "board")
        if not lead:
            continue
        peer = _peer(result, lead.peer)
        timed = [(seconds, name) for name, seconds in outcome.waits.converters.items()]
        rows.append(
            [
                outcome.workload.name,
                outcome.format,
                f"{result.agreement:.1%}",
                size(result.flash_bytes),
                peer.name,
                f"{peer.agreement:.1%}",
                size(peer.flash_bytes),
                f"{result.flash_bytes / (peer.flash_bytes or 1):.2f}",
                f"{outcome.waits.total:.1f}",
                f"{outcome.waits.total_from_csv:.1f}",
                "{:.1f} ({})".format(*min(timed)) if timed else "-",
            ]
        )
    header = ["workload", "format", "agreement", "flash", "peer", "its agreement", "its flash"]
    header += ["flash ratio", "export and build, s", "from CSV, s", "quickest converter, s"]
    caption = (
        "The peer is the fastest from fixed input, where there is one. Times are CPU times, from a "
        "pickle to a library, with Python's start-up and imports on both sides."
    )
    return Table(header, rows, caption, text_columns=(0, 1, 4))


def _refusals(outcomes: Sequence[Outcome]) -> Table:
    refused: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        for peer in outcome.result.peers or ():
            if not peer.speed:
                refused.setdefault((peer.name, peer.status), []).append(outcome)

    def names(members: list[Outcome]) -> str:
        whole = _by_family(outcomes)
        return "; ".join(
            f"every {family}"
            if len(some) == len(whole[family])
            else f"{family}: {', '.join(outcome.workload.data for outcome in some)}"
            for family, some in _by_family(members).items()
        )

    rows = [[*key, names(members)] for key, members in sorted(refused.items())]
    return Table(("peer", "why not", "workloads"), rows, text_columns=(0, 1, 2))


def plot(outcomes: Sequence[Outcome]) -> bytes:
    height = 1.2 + 0.2 * len(outcomes)
    with page.plotting(1, 2, (10, height), sharex=True, sharey=True) as (figure, panels):
        for panel, kind in zip(panels, INPUTS, strict=True):
            panel.axvline(1, color="#333333", linewidth=1)
            panel.axvline(2, color="#333333", linewidth=1, linestyle=":")
            for placement, title, style in (
                ("board", "placed as on the board, with its range", {"marker": "o"}),
                ("tcm", "zero-wait memory", {"marker": "x", "color": page.PALETTE[1]}),
            ):
                found = {i: _lead(outcome, kind, placement) for i, outcome in enumerate(outcomes)}
                shown = {i: lead for i, lead in found.items() if lead}
                ratios = [lead.ratio for lead in shown.values()]
                panel.plot(ratios, list(shown), linestyle="", markersize=5, label=title, **style)
                if placement == "board":
                    ends = [sorted((lead.low, lead.ratio, lead.high)) for lead in shown.values()]
                    panel.hlines(list(shown), [e[0] for e in ends], [e[2] for e in ends])
            panel.set_title(f"From {kind} input")
            panel.set_xlabel("Fastest peer's modelled cycles over ours")
            panel.set_xscale("log", base=2)
            panel.xaxis.set_major_formatter("{x:g}x")
            panel.grid(axis="y", color="#eeeeee")
        panels[0].set_yticks(range(len(outcomes)), [o.workload.name for o in outcomes])
        panels[0].set_ylim(len(outcomes) - 0.4, -0.6)
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        return page.Figure.of(figure, "").png


def _between(name: str) -> re.Pattern[str]:
    return re.compile(f"(?<=<!-- {name} -->).*?(?=<!-- /{name} -->)", re.DOTALL)


def check_pages(checkout: Path) -> None:
    for file, names in _PAGES.items():
        text = (checkout / file).read_text(encoding="utf-8")
        for name in names:
            if not _between(name).search(text):
                raise TinysecError(
                    f"{checkout / file} has no place for a table. "
                    f"Add the lines <!-- {name} --> and <!-- /{name} -->."
                )


def write_pages(checkout: Path, outcomes: Sequence[Outcome]) -> list[Path]:
    shown, contents = tables(outcomes), {_PLOT: plot(outcomes)}
    for file, names in _PAGES.items():
        text = (checkout / file).read_text(encoding="utf-8")
        for name in names:
            before, after = _between(name).split(text, maxsplit=1)
            text = f"{before}\n{as_markdown(shown[name])}\n{after}"
        contents[file] = text.encode()
    for file, content in contents.items():
        with replacing(checkout / file) as draft:
            draft.write_bytes(content)
    return [checkout / file for file in contents]
