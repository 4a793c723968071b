"""tinysec detector calibrate, and tinysec detector run."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import click
lazy import numpy as np

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.support import files, progress
lazy from tinysec.data.tables import read_chunks
lazy from tinysec.estimators import detector_file
lazy from tinysec.estimators.detector_methods import Paper, Robust, watch
lazy from tinysec.estimators.detector_readings import checked
lazy from tinysec.ir.detector import COLUMNS, SIGNALS

_SETTINGS = {"robust": ("false_alarm_rate", "drift_db"), "paper": ("window", "alpha", "beta_db")}


@click.group()
def command() -> None:
    """Calibrate or run the adaptive-threshold jamming detector.

    A stream is a table in time order with the columns rss_dbm and sjnr_db, or one of them.
    """


@command.command()
@click.argument("recording", type=PATH)
@click.option("-o", "--output", type=PATH, default="detector.json", help="The detector to write.")
@click.option("--method", type=click.Choice(list(_SETTINGS)), default="robust")
@click.option(
    "--false-alarm-rate",
    type=float,
    help="robust: the share of clean samples that may be flagged.  [default: 0.0001]",
)
@click.option(
    "--drift-db",
    type=float,
    help="robust: how far the receiver's noise may wander, either way.  [default: 0.4]",
)
@click.option("--window", type=int, help="paper: samples in the window.  [default: 20]")
@click.option("--alpha", type=float, help="paper: deviations to a threshold.  [default: 0.75]")
@click.option(
    "--beta", "beta_db", type=float, help="paper: a step in dB that alarms.  [default: inf]"
)
@json_option
def calibrate(recording: Path, output: Path, method: str, as_json: bool, **settings: Any) -> None:
    """Fit the detector to a clean RECORDING, of 300 samples or more."""
    given = {name: value for name, value in settings.items() if value is not None}
    for other, names in _SETTINGS.items():
        for parameter in click.get_current_context().command.params:
            if other != method and parameter.name in given and parameter.name in names:
                raise click.UsageError(f"{parameter.opts[0]} belongs to --method {other}.")
    if given.get("beta_db") == math.inf:
        del given["beta_db"]
    rows = np.concatenate(list(checked(read_chunks(recording, COLUMNS))))
    detector = Paper(**given) if method == "paper" else Robust.calibrate(rows, **given)
    detector_file.write(output, detector, [recording])

    if as_json:
        print_json({"file": str(output), **detector_file.to_dict(detector)})
        return
    if isinstance(detector, Robust):
        source, baseline = next(iter(detector.baselines.items()))
        level = -baseline.level_db if source == "sjnr_db" else baseline.level_db
        click.echo(
            f"Clean {SIGNALS[source]}: {level:.2f} {'dB' if source == 'sjnr_db' else 'dBm'}, "
            f"with {baseline.noise_db:.2f} dB of noise, over {baseline.samples:,} samples."
        )
        if source != "both":
            progress.note("With one column, a jammer cannot be told from a change in the uplink.")
    click.echo(f"Wrote the {method} detector to {output}.")


@command.command()
@click.argument("detector", type=PATH)
@click.argument("stream", type=PATH)
@click.option("-o", "--output", type=PATH, default="alarms.csv", help="A 0/1 row for each sample.")
@json_option
def run(detector: Path, stream: Path, output: Path, as_json: bool) -> None:
    """Run DETECTOR over a STREAM of any length. The answers are those of the exported C."""
    method = detector_file.read(detector)
    lines = np.array([b"0\n", b"1\n"])
    samples = flagged = onsets = last = 0
    with files.replacing(output, [detector, stream]) as scratch, scratch.open("wb") as file:
        file.write(b"alarm\n")
        chunks = checked(_read_ahead(read_chunks(stream, COLUMNS)), method.calibrated)
        for alarms in progress.track(watch(method, chunks), "Watching"):
            file.write(lines[alarms].tobytes())
            samples += len(alarms)
            flagged += int(alarms.sum())
            onsets += int(np.count_nonzero(np.diff(alarms, prepend=last) > 0))
            last = alarms[-1]
    if as_json:
        print_json({"file": str(output), "samples": samples, "flagged": flagged, "alarms": onsets})
    else:
        click.echo(
            f"Flagged {flagged:,} of {samples:,} samples ({flagged / samples:.2%}), "
            f"in {onsets:,} alarm{'' if onsets == 1 else 's'}. Wrote {output}."
        )


def _read_ahead(chunks: Iterator[Any]) -> Iterator[Any]:
    """Parse the next chunk while the detector works on this one."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, chunks, None)
        while (chunk := coming.result()) is not None:
            coming = reader.submit(next, chunks, None)
            yield chunk
