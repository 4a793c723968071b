"""tinysec simulate geo."""

from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
lazy import pyarrow as pa
lazy from pyarrow import csv

from tinysec.cli.common import PATH, F, force_option, json_option, print_json
from tinysec.data.simulators.geo.experiments import Experiments, Stationary
from tinysec.data.simulators.geo.link import Columns, Uplink
from tinysec.data.simulators.geo.orbits import Fleet
from tinysec.data.simulators.geo.scenarios import SCENARIOS, Streams
from tinysec.support import files, progress
from tinysec.support.errors import TinysecError

_SETTINGS = {"link": Uplink, "fixed": Stationary, "fleet": Fleet, "streams": Streams}
_EXPERIMENTS = ("stationary", "trajectories", "approach", "scenarios")
_DEFAULT_STREAM = "bursts"


def _parameter_options(command: F) -> F:
    for item in reversed([item for group in _SETTINGS.values() for item in fields(group)]):
        choices = item.metadata.get("choices")
        command = click.option(
            f"--{item.name.replace('_', '-')}",
            type=click.Choice(choices) if choices else type(item.default),
            default=item.default,
            help=item.metadata["help"],
        )(command)
    return command


@click.command("geo", short_help="A GEO uplink and a jammer in a nearby orbit.")
@click.option("-o", "--output", type=PATH, required=True, help="A folder, or one FILE.csv.")
@click.option("--experiment", type=click.Choice(_EXPERIMENTS), help="Write only this one.")
@click.option("--scenario", type=click.Choice(list(SCENARIOS)), help="Write only this stream.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--tle", type=PATH, help="Take the attackers from this file of element sets.")
@click.option("--target", help="The name or number of the target in that file.")
@click.option(
    "--target-longitude",
    type=click.FloatRange(-360, 360),
    help="Or park the target here, in degrees east.",
    show_default="a degree east of the first attacker",
)
@_parameter_options
@force_option
@json_option
def command(
    output: Path,
    experiment: str | None,
    scenario: str | None,
    seed: int,
    tle: Path | None,
    target: str | None,
    target_longitude: float | None,
    force: bool,
    as_json: bool,
    **parameters: Any,
) -> None:
    """Simulate a GEO uplink and a jammer in a nearby orbit. The label is the column `jammed`.

    A folder gets every experiment. A FILE.csv gets one table: the bursts, unless you choose.
    """
    targets = (target is not None) + (target_longitude is not None)
    if targets > (tle is not None):
        raise click.UsageError("Give --tle with one of --target and --target-longitude.")
    implied = {experiment, scenario and "scenarios", tle and "trajectories"} - {None}
    if len(implied) > 1:
        raise click.UsageError("--experiment, --scenario and --tle ask for different experiments.")
    one_file = output.suffix.lower() == ".csv"
    if one_file and not implied:
        implied, scenario = {"scenarios"}, _DEFAULT_STREAM
    groups = {
        name: group(**{item.name: parameters[item.name] for item in fields(group)})
        for name, group in _SETTINGS.items()
    }
    run = Experiments(seed, **groups)

    def tables() -> Iterator[tuple[str, Columns]]:
        wanted = implied or _EXPERIMENTS
        if "stationary" in wanted:
            yield "stationary", run.stationary()
        if "trajectories" in wanted:
            moving = run.trajectories_from(tle, target, target_longitude) if tle else None
            for i, trajectory in enumerate(moving or run.trajectories()):
                yield f"trajectories/{i:03d}{trajectory.suffix}", trajectory.table
        if "approach" in wanted:
            yield "approach", run.approach().table
        if not one_file and ("trajectories" in wanted or "approach" in wanted):
            yield "calibration", run.calibration()
        if "scenarios" in wanted:
            for name in [scenario] if scenario else SCENARIOS:
                yield f"scenarios/{name}", run.scenario(name)

    with progress.working("Simulating"):
        contents = {f"{name}.csv": _csv(table) for name, table in tables()}
    if not one_file:
        written = files.OutputFolder(output, "simulate geo", [tle], force).write(contents)
    elif len(contents) > 1:
        raise TinysecError(f"That makes {len(contents)} tables. Name a folder with -o.")
    else:
        with files.replacing(output, [tle]) as scratch:
            scratch.write_bytes(*contents.values())
        written = [output]

    budget = run.link.budget()
    if as_json:
        print_json({"files": list(map(str, written)), "link": budget})
        return
    click.echo(
        "Path loss {loss_db:.2f} dB, signal {signal_dbw:.2f} dBW, noise {noise_dbw:.2f} dBW, "
        "SNR {snr_db:.2f} dB.".format(**budget)
    )
    click.echo(f"Wrote {output}." if one_file else f"Wrote {len(written)} table(s) in {output}.")


def _csv(table: Columns) -> bytes:
    rows = pa.BufferOutputStream()
    csv.write_csv(
        pa.table(table), rows, csv.WriteOptions(include_header=False, quoting_style="none")
    )
    return ",".join(table).encode() + b"\n" + bytes(rows.getvalue())
