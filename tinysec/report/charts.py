"""The plots of the evidence page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tinysec.bench.result import LayerCost
from tinysec.report.page import PALETTE, Figure, plotting
from tinysec.run.image.layout import ImageLayout
from tinysec.targets.boards import FLASH, memory_title

_CAUSES = {
    "issue": "issue",
    "dependency": "dependency stalls",
    "mispredict": "mispredicts",
    "memory": "memory",
}
_CONTENTS = {"code": ("code",), "constants": ("constant",), "variables": ("variable", "zeroed")}


def cycles_by_cause(layers: Sequence[LayerCost]) -> Figure:
    names = [layer.name for layer in layers]
    with plotting(size=(7, 1.3 + 0.3 * len(layers))) as (figure, axes):
        start = np.zeros(len(layers))
        for field, title in _CAUSES.items():
            cycles = [getattr(layer, field) for layer in layers]
            axes.barh(names, cycles, left=start, label=title)
            start += cycles
        limits = [layer.limit for layer in layers]
        axes.plot(limits, names, "|", color="black", markersize=16, label="the core's limit")
        axes.invert_yaxis()
        axes.set_xlabel("Modelled cycles for one inference")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        figure.legend(loc="outside lower center", ncols=5)
        return Figure.of(figure, "Cycles by layer and by cause.")


def memory_use(layout: ImageLayout) -> Figure:
    sizes = {name: memory.size for name, memory in layout.board.memories.items()}
    names = [f"{memory_title(name)}, {size >> 10:,} KiB" for name, size in sizes.items()]

    def held(memory: str, kinds: tuple[str, ...]) -> int:
        """Flash also holds the first copy of whatever runs from RAM."""
        sections = [section for section in layout.sections if section.kind in kinds]
        if memory == FLASH:
            return sum(section.size for section in sections if section.kind != "zeroed")
        return sum(section.size for section in sections if layout.home(section) == memory)

    with plotting(size=(7, 2.3)) as (figure, axes):
        axes.barh(names, 100, color="#e8ecf1")
        start = np.zeros(len(sizes))
        for title, kinds in _CONTENTS.items():
            percents = [100 * held(memory, kinds) / size for memory, size in sizes.items()]
            axes.barh(names, percents, left=start, label=title)
            start += percents
        axes.invert_yaxis()
        axes.set_xlabel("Share of the memory, %")
        figure.legend(loc="outside lower center", ncols=3)
        return Figure.of(figure, "What the model takes of each memory.")


def trade_off(search: Mapping[str, Any]) -> Figure:
    budgets = {
        "latency_us": (search["max_latency_us"], "Worst-case latency, us"),
        "flash_bytes": (search["max_flash"], "Flash, bytes"),
    }
    budgets = {key: budget for key, budget in budgets.items() if budget[0] is not None}
    points = search["points"]
    groups = (
        ("tried", points, {"marker": "o", "color": PALETTE[5]}),
        ("original", [search["original"]], {"marker": "s", "color": PALETTE[6]}),
        ("chosen", [points[search["chosen"]]], {"marker": "*", "color": PALETTE[1], "s": 160}),
    )
    with plotting(1, len(budgets), (7, 3.4), squeeze=False, sharey=True) as (figure, panels):
        for axes, (key, (budget, title)) in zip(panels[0], budgets.items(), strict=True):
            for label, members, style in groups:
                known = [point for point in members if point[key] is not None]
                scores = [100 * point["score"] for point in known]
                axes.scatter([point[key] for point in known], scores, label=label, **style)
            axes.axvline(budget, color=PALETTE[2], linestyle="--", label="budget")
            axes.set(xscale="log", xlabel=title)
        panels[0, 0].set_ylabel("Macro F1, %" if search["labelled"] else "Agreement, %")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
        return Figure.of(figure, "The models that the search tried.")
