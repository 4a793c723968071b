"""The study's plots."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tinysec.data.simulators.sparta.corruptions import CORRUPTIONS
from tinysec.data.simulators.sparta.dataset import join, pass_rows
from tinysec.data.simulators.sparta.schedule import CLASSES
from tinysec.data.simulators.sparta.uplink import PROFILES, Scenario
from tinysec.data.simulators.sparta.waveforms import JAMMERS
from tinysec.ir import Array
from tinysec.ir.spectral import COLUMNS, PATCH_SAMPLES, ROWS, SAMPLE_RATE
from tinysec.report.page import PALETTE, Figure, plotting
from tinysec.studies.sparta import published
from tinysec.studies.sparta.plan import MODELS

Results = Mapping[str, Any]

NAMES = {
    "lr": "LR",
    "svm": "SVM",
    "rf": "RF",
    "mlp": "MLP",
    "summary": "Summary",
    "best_small": "Best, small",
    "best": "Best",
}
_COLOURS = dict(zip(MODELS, PALETTE, strict=True))
_EXAMPLE_PASSES = 8
_SHOWN_DB = (-82, -40)


def _examples() -> dict[str, Array]:
    literal, stealth = (
        join(pass_rows(Scenario(profile=profile), n) for n in range(_EXAMPLE_PASSES))
        for profile in PROFILES
    )
    first = {label: np.argmax(literal.y == label) for label in CLASSES}
    patches = {label: literal.x[first[label]] for label in ("Benign", "Payload", "FakeNR")}
    for label in ("RogueGS", "CmdInject"):
        patches[f"{label}, literal"] = literal.x[first[label]]
        patches[f"{label}, stealth"] = stealth.x[first[label]]
    for kind in JAMMERS:
        patches |= {f"Jam, {kind}": patch for patch in literal.x[literal.tactic == kind][:1]}
    for name in ("BandErasure", "NoiseBurst"):
        stressed = pass_rows(Scenario(corruption=name), 0)
        patches[f"Benign under {name}"] = stressed.x[np.argmax(stressed.y == "Benign")]
    return patches


def spectrograms() -> Figure:
    half_band = SAMPLE_RATE / 2000
    extent = (0, 1000 * PATCH_SAMPLES / SAMPLE_RATE, -half_band, half_band)
    with plotting(3, 4, (10, 6.6), sharex=True, sharey=True) as (figure, axes):
        for panel, (title, patch) in zip(axes.flat, _examples().items(), strict=False):
            image = panel.imshow(
                patch.reshape(ROWS, COLUMNS), origin="lower", extent=extent, aspect="auto"
            )
            image.set_clim(*_SHOWN_DB)
            panel.set_title(title)
        figure.supxlabel("Time in the slot (ms)")
        figure.supylabel("Frequency (kHz)")
        figure.colorbar(image, ax=axes, label="dB against full scale", shrink=0.6)
        return Figure.of(
            figure,
            "The first patch of each kind. The carrier is the middle line, and a command burst "
            "shows as two sidebands. Payload, and CmdInject in the stealth profile, look benign.",
        )


def confusion_matrices(models: Results, profile: str) -> Figure:
    with plotting(2, 4, (10, 5.8)) as (figure, axes):
        for index, (panel, (model, result)) in enumerate(
            zip(axes.flat, models.items(), strict=False)
        ):
            counts = np.array(result["confusion"])
            fractions = 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
            panel.imshow(fractions, cmap="Blues", vmin=0, vmax=100, aspect="auto")
            for (row, column), share in np.ndenumerate(fractions):
                if share >= 0.5:
                    colour = "white" if share > 55 else "black"
                    panel.text(column, row, f"{share:.0f}", ha="center", va="center", color=colour)
            panel.set_xticks(range(len(CLASSES)), CLASSES, rotation=45, ha="right")
            panel.set_yticks(
                range(len(CLASSES)), CLASSES if index % 4 == 0 else [""] * len(CLASSES)
            )
            panel.set_title(NAMES[model])
        axes.flat[-1].set_axis_off()
        return Figure.of(
            figure,
            f"Confusion matrices, {profile} profile: the percentage of each true class (rows) that "
            "gets each verdict (columns). Cells under 0.5% are blank.",
        )


def severity(models: Results, levels: Results, profile: str) -> Figure:
    with plotting(1, len(CORRUPTIONS), (10, 3.6), sharey=True) as (figure, axes):
        for panel, (name, (*_, unit)) in zip(axes, CORRUPTIONS.items(), strict=True):
            for model, result in models.items():
                style = {"color": _COLOURS[model], "label": NAMES[model], "markersize": 4}
                panel.plot(levels[name], result["stress"][name], "o-", **style)
            panel.set(title=name, xlabel=unit, xticks=levels[name], ylim=(0, 1))
        axes[0].set_ylabel("Accuracy")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
        return Figure.of(
            figure,
            f"Accuracy against severity, {profile} profile. The corruption is laid over patches of "
            "every class, which keep their labels, and no model has seen it in training. A "
            "FakeNR overlay is the FakeNR attack itself, so every model then says FakeNR.",
        )


def latency(profiles: Results) -> Figure:
    with plotting(1, len(profiles), (10, 4), sharex=True, sharey=True) as (figure, axes):
        for panel, (profile, models) in zip(axes, profiles.items(), strict=True):
            for model, result in models.items():
                at, colour = result["latency_us"], _COLOURS[model]
                panel.vlines(at, *result["intervals"]["accuracy"], color=colour)
                panel.plot(at, result["accuracy"], "o", color=colour, label=NAMES[model])
            for model, paper in published.OVERALL.items():
                point = paper.latency_us, paper.accuracy
                panel.plot(*point, "D", color=_COLOURS[model], fillstyle="none")
            panel.plot([], [], "D", color="grey", fillstyle="none", label="Published")
            panel.set(title=profile, xscale="log", xlabel="Latency of the model (\N{MICRO SIGN}s)")
        axes[0].set_ylabel("Accuracy")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center")
        return Figure.of(
            figure,
            "Accuracy, with its 95% interval, against modelled latency. Hollow diamonds are the "
            "published points, which come from another simulator and an unnamed processor.",
        )
