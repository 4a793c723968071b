"""The suite's tables and plot, and their places in the README and the docs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tinysec.bench.peers.build import compilers
from tinysec.bench.ratios import Lead, leads
from tinysec.bench.result import PeerResult
from tinysec.bench.suite.run import Outcome
from tinysec.bench.suite.workloads import FAMILIES
from tinysec.report import page
from tinysec.report.page import Table
from tinysec.report.summary import count, microseconds, size
from tinysec.report.terminal import as_markdown
from tinysec.run import toolchain
from tinysec.support.errors import TinysecError
from tinysec.support.files import replacing

_PLOT = "docs/results.png"
# Each table replaces the text between <!-- NAME --> and <!-- /NAME -->.
_PAGES = {
    "README.md": ("headline",),
    "docs/results.md": ("families", "float", "size", "cost", "refusals"),
}
# Each figure's result, and in it the lead's placement and input, and whether the caches are cold.
_FIGURES = {
    "cold, flash": ("flash", "flash", "float", True),
    "warm, flash": ("flash", "flash", "float", False),
    "warm, board": ("board", "board", "float", False),
    "zero-wait": ("board", "tcm", "float", False),
    "fixed input, board": ("board", "board", "fixed", False),
}
_COLD, _WARM, _BOARD, *_ = _FIGURES
_BRIEF = 1000  # cycles: a shorter cold call is mostly its first few cache misses


def _lead(outcome: Outcome, figure: str, tools: bool = True) -> Lead | None:
    name, placement, kind, cold = _FIGURES[figure]
    found = leads(outcome.results[name], tools, cold) if name in outcome.results else ()
    return next((x for x in found if (x.input, x.placement) == (kind, placement)), None)


def _times(lead: Lead | None) -> str:
    return f"{lead.ratio:.2f}x" + (" (!)" if lead.loses_in_range else "") if lead else "-"


def _peers(outcome: Outcome, placement: str | None = None) -> dict[str, PeerResult]:
    result = outcome.results[placement or next(iter(outcome.results))]
    return {peer.name: peer for peer in result.peers or ()}


def _winner(outcome: Outcome, figure: str) -> str:
    """The fastest peer, and the compiler that built it."""
    if not (lead := _lead(outcome, figure)):
        return "-"
    peer = _peers(outcome, _FIGURES[figure][0])[lead.peer]
    build = peer.best("cycles_cold" if figure == _COLD else "cycles")
    return f"{peer.name}, {build.settings.split()[0]}"


def _flash_ratio(outcome: Outcome) -> float | None:
    """Our flash over that of the build that is fastest cold."""
    lead = _lead(outcome, _COLD)
    theirs = _peers(outcome, "flash")[lead.peer].flash_bytes_cold if lead else None
    return outcome.results["flash"].flash_bytes / theirs if theirs else None


def _baselines(outcome: Outcome) -> dict[str, Any]:
    """The figures that an export for size, and the portable C, are held against."""
    peers = _peers(outcome)
    loop = {build.settings: build for build in peers["float loop"].builds}
    emlearn = [
        build for name in peers if name.startswith("emlearn") for build in peers[name].builds
    ]
    return {
        "float_loop_flash": loop["gcc -Os"].flash_bytes if "gcc -Os" in loop else None,
        "emlearn_flash": min((build.flash_bytes for build in emlearn), default=None),
        "cmsis_nn_flash": peers["CMSIS-NN int8"].flash_bytes,
        "float_loop_instructions": loop["gcc -O2"].instructions if "gcc -O2" in loop else None,
        "float_loop_least_instructions": min((b.instructions for b in loop.values()), default=None),
        "emlearn_instructions": min((build.instructions for build in emlearn), default=None),
        "cmsis_nn_agreement_out_of_range": peers["CMSIS-NN int8"].agreement_out_of_range,
    }


def one_line(outcome: Outcome) -> str:
    ratios = [f"{name} {_times(lead)}" for name in _FIGURES if (lead := _lead(outcome, name))]
    return f"{outcome.workload.name} ({outcome.workload.shape}): {'; '.join(ratios)}"


def to_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "workloads": [
            {
                **outcome.results.get("board", next(iter(outcome.results.values()))).to_json(),
                "name": outcome.workload.name,
                "shape": outcome.workload.shape,
                "format": outcome.format,
                "placements": {name: result.to_json() for name, result in outcome.results.items()},
                "leads": [
                    asdict(lead) | {"figure": name, "ratio": lead.ratio}
                    for name in _FIGURES
                    if (lead := _lead(outcome, name))
                ],
                "flash_ratio": _flash_ratio(outcome),
                "least_flash_bytes": outcome.least_flash_bytes,
                "agreement_out_of_range": outcome.agreement_out_of_range,
                "baselines": _baselines(outcome),
                "waits": asdict(outcome.waits) if outcome.waits else None,
            }
            for outcome in outcomes
        ]
    }


def tables(outcomes: Sequence[Outcome]) -> dict[str, Table]:
    return {
        "float": _speeds(outcomes),
        "size": _sizes(outcomes),
        "cost": _costs(outcomes),
        "refusals": _refusals(outcomes),
        "families": _families(outcomes),
    }


def _by_family(outcomes: Sequence[Outcome]) -> dict[str, list[Outcome]]:
    groups = {name: [o for o in outcomes if o.workload.family == name] for name in FAMILIES}
    return {family: members for family, members in groups.items() if members}


def _mean(ratios: Iterable[float | None]) -> str:
    known = list(filter(None, ratios))
    return f"{geometric_mean(known):.2f}x" if known else "-"


def _mean_lead(outcomes: Sequence[Outcome], figure: str) -> str:
    found = filter(None, (_lead(outcome, figure) for outcome in outcomes))
    return _mean(lead.ratio for lead in found if figure != _COLD or lead.theirs >= _BRIEF)


def _families(outcomes: Sequence[Outcome]) -> Table:
    def cell(members: list[Outcome], figure: str) -> str:
        ratios = [lead.ratio for outcome in members if (lead := _lead(outcome, figure))]
        return f"{_mean_lead(members, figure)} (least {min(ratios):.2f}x)" if ratios else "-"

    rows = [
        [
            family,
            len(members),
            *(cell(members, figure) for figure in _FIGURES),
            _mean(map(_flash_ratio, members)),
        ]
        for family, members in _by_family(outcomes).items()
    ]
    tools = [
        *(version for version, _ in compilers().values()),
        toolchain.version("qemu-system-arm"),
    ]
    caption = (
        "Geometric means of the fastest peer's modelled cycles over ours, and of our flash over "
        f"that of the fastest cold build. A cold mean leaves out peers of under {_BRIEF:,} cycles, "
        f"and its least does not. Tools: {'; '.join(tools)}."
    )
    return Table(("family", "workloads", *_FIGURES, "flash ratio"), rows, caption)


def _headline(outcomes: Sequence[Outcome]) -> Table:
    """Each family on the digits, and the family's means."""
    rows = []
    for family, members in _by_family(outcomes).items():
        example = min(members, key=lambda outcome: outcome.workload.data != "digits")
        if lead := _lead(example, _COLD):
            time = microseconds(lead.ours, example.results["flash"].clock_hz)
            rows.append(
                [
                    f"{family}, {example.workload.shape}",
                    f"{count(lead.ours)} ({time} us)",
                    f"{count(lead.theirs)} ({lead.peer})",
                    _times(lead),
                    *(_mean_lead(members, figure) for figure in (_COLD, _WARM, _BOARD)),
                    _mean(map(_flash_ratio, members)),
                ]
            )
    header = ["model, features x classes", "tinysec, cold cycles", "fastest peer", "lead"]
    header += [f"family: {figure}" for figure in (_COLD, _WARM, _BOARD, "flash ratio")]
    slower = sum(
        any(lead.ratio < 1 for figure in _FIGURES if (lead := _lead(outcome, figure)))
        for outcome in outcomes
    )
    caption = (
        "Cycles are modelled, not measured on silicon: one inference from float input on a "
        "NUCLEO-H743ZI2 at 480 MHz. Cold is as delivered, from flash with empty caches. The family "
        f"means cover {len(outcomes)} workloads; on {slower} of them a peer is faster in some "
        "setting. `tinysec suite` writes this table."
    )
    return Table(header, rows, caption)


def _speeds(outcomes: Sequence[Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        cold, board, flash = _lead(outcome, _COLD), _lead(outcome, _BOARD), _flash_ratio(outcome)
        by_hand = filter(None, (_lead(outcome, figure, tools=False) for figure in _FIGURES))
        rows.append(
            [
                outcome.workload.name,
                outcome.workload.shape,
                *(_winner(outcome, figure) for figure in (_COLD, _BOARD)),
                *(f"{count(x.ours)} / {count(x.theirs)}" if x else "-" for x in (cold, board)),
                *(_times(_lead(outcome, figure)) for figure in _FIGURES),
                _times(min(by_hand, key=lambda lead: lead.ratio, default=None)),
                f"{size(outcome.results['flash'].flash_bytes)} ({flash:.2f}x)" if flash else "-",
            ]
        )
    header = ["workload", "shape", "fastest cold", "fastest on the board", "cold cycles"]
    header += ["board cycles", *_FIGURES, "least over hand-blocked", "flash"]
    caption = (
        "Cycles are ours, then the peer's. (!) marks a loss somewhere in the timing model's ranges."
    )
    return Table(header, rows, caption, text_columns=(0, 1, 2, 3))


def _sizes(outcomes: Sequence[Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        *counts, agreement = _baselines(outcome).values()
        shares = (outcome.agreement_out_of_range, agreement)
        rows.append(
            [
                outcome.workload.name,
                *map(count, (outcome.least_flash_bytes, *counts)),
                *("-" if share is None else f"{share:.1%}" for share in shares),
            ]
        )
    header = ["workload", "bytes: tinysec", "float loop, -Os", "emlearn", "CMSIS-NN int8"]
    header += ["instructions: float loop, -O2", "its least", "emlearn"]
    header += ["agreement at +30 dB: tinysec", "CMSIS-NN int8"]
    return Table(header, rows, "Without a flag, each figure is the least of that peer's builds.")


def _costs(outcomes: Sequence[Outcome]) -> Table:
    rows = []
    for outcome in outcomes:
        result, waits = next(iter(outcome.results.values())), outcome.waits
        if not (lead := next(leads(result), None)):
            continue
        row = [outcome.workload.name, outcome.format, lead.peer, f"{result.agreement:.1%}"]
        rows.append([*row, f"{_peers(outcome)[lead.peer].agreement:.1%}"])
        if waits:
            timed = [(seconds, name) for name, seconds in waits.converters.items()]
            rows[-1] += f"{waits.total:.1f}", f"{waits.total_from_csv:.1f}"
            rows[-1].append("{:.1f} ({})".format(*min(timed)) if timed else "-")
    header = ["workload", "format", "fastest warm peer", "our agreement", "its agreement"]
    if any(outcome.waits for outcome in outcomes):
        header += ["export and build, s", "from CSV, s", "quickest converter, s"]
    return Table(header, rows, text_columns=(0, 1, 2))


def _refusals(outcomes: Sequence[Outcome]) -> Table:
    refused: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        for peer in _peers(outcome).values():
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
        for panel, name in zip(panels, (_COLD, _BOARD), strict=True):
            panel.axvline(1, color="#333333", linewidth=1)
            panel.axvline(2, color="#333333", linewidth=1, linestyle=":")
            shown = {
                i: lead for i, outcome in enumerate(outcomes) if (lead := _lead(outcome, name))
            }
            ends = [sorted((lead.low, lead.ratio, lead.high)) for lead in shown.values()]
            panel.plot([lead.ratio for lead in shown.values()], list(shown), "o", markersize=5)
            panel.hlines(list(shown), [e[0] for e in ends], [e[2] for e in ends])
            panel.set_title(f"{name.capitalize()}, with the timing model's range")
            panel.set_xlabel("Fastest peer's modelled cycles over ours")
            panel.set_xscale("log", base=2)
            panel.xaxis.set_major_formatter("{x:g}x")
            panel.grid(axis="y", color="#eeeeee")
        panels[0].set_yticks(range(len(outcomes)), [o.workload.name for o in outcomes])
        panels[0].set_ylim(len(outcomes) - 0.4, -0.6)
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
    shown, contents = tables(outcomes) | {"headline": _headline(outcomes)}, {_PLOT: plot(outcomes)}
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
