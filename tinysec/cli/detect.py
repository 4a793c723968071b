"""``tinysec detect``"""

from dataclasses import replace
from pathlib import Path

import click

from tinysec.cli.common import PATH, force_option, json_option, open_model, print_json
lazy from tinysec.data.recordings import Recording, open_source
lazy from tinysec.ir.spectral import PATCH_SAMPLES, SAMPLE_RATE
lazy from tinysec.report import detection as report
lazy from tinysec.report.terminal import as_text
lazy from tinysec.run.detection import detect, require_stream
lazy from tinysec.support.files import OutputFolder
lazy from tinysec.support.progress import note

_MOST_GAIN = 200
_TABLE, _PLOT = "verdicts.csv", "spectrogram.png"


@click.command()
@click.argument("export", metavar="DIR", type=PATH)
@click.argument("recording", type=PATH)
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="DIR",
    help="For verdicts.csv and spectrogram.png.",
    show_default="the recording's stem and -verdicts",
)
@click.option("--format", "datatype", help="Read raw samples, such as ci16_le, cf32_le or cu8.")
@click.option(
    "--sample-rate",
    type=click.FloatRange(0, min_open=True),
    help="In samples a second; it only labels the axes.",
    show_default="the recording's, or 64000",
)
@click.option("--skip", type=click.IntRange(0), default=0, help="Samples before the first patch.")
@click.option(
    "--gain",
    type=click.FloatRange(-_MOST_GAIN, _MOST_GAIN),
    default=0,
    help="In dB, to match the level that the model was trained on.",
)
@click.option("--side", type=PATH, help="A table of side features, one row for each patch.")
@force_option
@json_option
def command(
    export: Path,
    recording: Path,
    output: Path | None,
    datatype: str | None,
    sample_rate: float | None,
    skip: int,
    gain: float,
    side: Path | None,
    force: bool,
    as_json: bool,
) -> None:
    """Give verdicts over time for a SigMF, WAV or raw IQ recording.

    DIR is an export of a pipeline that starts with Spectrogram, or the pipeline's file.
    """
    source = open_source(recording, datatype)
    source = replace(source, sample_rate=sample_rate or source.sample_rate)
    opened = Recording(source, skip, gain)
    output = output or Path(f"{recording.stem}-verdicts")
    destination = OutputFolder(output, "detect", [*source.files, side], force)
    destination.check([_TABLE, _PLOT])
    bundle = open_model((export,), enforce=False).bundle
    require_stream(bundle)
    if source.sample_rate is None:
        note(f"Times assume {SAMPLE_RATE} samples a second. --sample-rate gives another rate.")
    if spare := (source.samples - skip) % PATCH_SAMPLES:
        note(f"The last {spare:,} samples are less than a patch, so they get no verdict.")
    found = detect(
        bundle, opened, opened.side(bundle.model, side), source.sample_rate or SAMPLE_RATE
    )
    contents = {_TABLE: report.to_csv(found).encode(), _PLOT: report.plot(found)}
    files = destination.write(contents)
    if as_json:
        print_json(report.to_json(found) | {"files": list(map(str, files))})
    else:
        click.echo(as_text([*report.summary(found), f"Wrote {', '.join(contents)} to {output}"]))
