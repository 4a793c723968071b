"""Verdicts over time: as text, JSON, CSV and a plot."""

import csv
import io
import re
from itertools import islice
from typing import Any

import numpy as np

from tinysec.ir import Array
from tinysec.report import page
from tinysec.report.page import Table
from tinysec.run.detection import Detection, spells

_MOST_SPELLS = 40
_MOST_LANES = 16
_LABEL_LENGTH = 24
_NO_ANSWER = "(no answer)"


def to_json(found: Detection) -> dict[str, Any]:
    return {
        "patches": len(found.verdicts),
        "sample_rate": found.sample_rate,
        "agreement": found.agreement,
        "accuracy": found.accuracy,
        "counts": _counts(found),
        "verdicts": list(map(found.label, found.verdicts.tolist())),
        "spells": [
            {
                "start_s": found.seconds(first),
                "end_s": found.seconds(first + patches),
                "patches": patches,
                "verdict": found.label(verdict),
            }
            for first, patches, verdict in spells(found.verdicts)
        ],
    }


def _counts(found: Detection) -> dict[str, int]:
    counts = np.bincount(found.verdicts + 1, minlength=len(found.labels) + 1)[1:]
    return dict(zip(found.labels, counts.tolist(), strict=True))


def summary(found: Detection) -> list[str | Table]:
    shown = list(islice(spells(found.verdicts), _MOST_SPELLS))
    rows = [
        [
            found.label(verdict) or _NO_ANSWER,
            f"{found.seconds(first):.3f}",
            f"{found.seconds(first + patches):.3f}",
            f"{patches:,}",
        ]
        for first, patches, verdict in shown
    ]
    patches, listed = len(found.verdicts), shown[-1].first + shown[-1].patches
    caption = f"The first {listed:,} patches; verdicts.csv has all." if listed < patches else ""
    counts = ", ".join(f"{label} {count:,}" for label, count in _counts(found).items() if count)
    lines = [
        f"{patches:,} patches at {found.sample_rate:,.0f} samples a second: {counts}.",
        f"The verdicts agree with the floating-point pipeline on {found.agreement:.2%} of them.",
    ]
    if found.accuracy is not None:
        lines.append(f"They match {found.accuracy:.2%} of the annotated ones.")
    return [Table(["verdict", "from (s)", "to (s)", "patches"], rows, caption), *lines]


def to_csv(found: Detection) -> str:
    # A spreadsheet would run a label such as "=A1" as a formula.
    cells = [
        f"'{label}" if re.match(r"[=@\t\r]|[+-](?![\d.]+$)", label) else label
        for label in (*found.labels, "")
    ]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["patch", "start_s", "verdict", *([] if found.truth is None else ["label"])])
    for patch, verdict in enumerate(found.verdicts):
        truth = [] if found.truth is None else [cells[found.truth[patch]]]
        writer.writerow([patch, f"{found.seconds(patch):.6f}", cells[verdict], *truth])
    return text.getvalue()


def plot(found: Detection) -> bytes:
    """The spectrogram, and under it a lane for each class that occurs."""
    tracks = {"verdict": found.verdicts} | (
        {} if found.truth is None else {"annotated": found.truth}
    )
    classes, counts = np.unique(np.concatenate(list(tracks.values())), return_counts=True)
    lanes = sorted(i for i in classes[np.argsort(-counts)][:_MOST_LANES] if i >= 0)
    times = found.seconds(0), found.seconds(len(found.verdicts))
    # Bin 0 of the FFT is centred on its frequency, so the band starts half a bin lower.
    band = (np.array([-128.5, 127.5]) / 256 * found.sample_rate / 1000).tolist()
    height = 0.5 + 0.28 * len(lanes)
    with page.plotting(2, 1, (10, 4 + height), sharex=True, height_ratios=[3.6, height]) as made:
        figure, (above, below) = made
        image = above.imshow(
            found.overview,
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            extent=(*times, *band),
            vmin=np.quantile(found.overview, 0.02),
        )
        figure.colorbar(image, ax=above, label="dB against full scale", pad=0.01)
        above.set_ylabel("frequency (kHz)")
        above.set_title(found.recording.name.name, parse_math=False)
        for number, (title, track) in enumerate(tracks.items()):
            style = {"color": page.PALETTE[number], "linewidth": 0.3}
            for lane, verdict in enumerate(lanes):
                bars = _bars(found, track == verdict)
                extent = (lane - 0.38, 0.5) if number == 0 else (lane + 0.16, 0.2)
                below.broken_barh(bars, extent, label=None if lane else title, **style)
        names = [found.labels[verdict][:_LABEL_LENGTH] for verdict in lanes]
        below.set_yticks(range(len(lanes)), names, parse_math=False)
        below.set(xlim=times, ylim=(max(len(lanes), 1) - 0.5, -0.5), xlabel="time (s)")
        if len(tracks) > 1:
            figure.legend(loc="outside lower center", ncols=2)
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=140)
    return png.getvalue()


def _bars(found: Detection, chosen: Array) -> list[tuple[float, float]]:
    """The start and length in seconds of each run of chosen patches, no finer than the plot."""
    step = -(-len(chosen) // found.overview.shape[1])
    coarse = np.maximum.reduceat(chosen.astype(np.int8), np.arange(0, len(chosen), step))
    unit = step * (found.seconds(1) - found.seconds(0))
    return [
        (found.seconds(step * first), unit * count) for first, count, on in spells(coarse) if on
    ]
