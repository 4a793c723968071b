"""``tinysec simulate sparta``"""

from collections import Counter
from pathlib import Path

import click

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.support.errors import TinysecError
lazy from tinysec.data.simulators.sparta import dataset, schedule, uplink
lazy from tinysec.support.progress import track

_MAX_PATCHES = 100_000
_DEFAULT_PATCHES = 1500
_DEFAULT_RECORDING = 500


@click.command("sparta", short_help="A command uplink under the six SPARTA threat classes.")
@click.option(
    "-o",
    "--output",
    type=PATH,
    required=True,
    help="An .npz of patches, or one pass as .sigmf-meta (with its .sigmf-data) or .sigmf.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0)
@click.option(
    "--patches",
    type=click.IntRange(1, _MAX_PATCHES),
    help=f"Slots of 130 ms. [default: {_DEFAULT_PATCHES}, or {_DEFAULT_RECORDING} for SigMF]",
)
@click.option(
    "--profile",
    type=click.Choice(["literal", "stealth"]),
    default="literal",
    help="Whether RogueGS and CmdInject add a second burst, or change the only one.",
)
@click.option(
    "--corruption",
    type=click.Choice(["BandErasure", "FakeNR", "NoiseBurst"], case_sensitive=False),
    help="Stress every patch, whatever its class.",
)
@click.option("--severity", type=float, help="Of the corruption, from 0 to 1. [default: 0.5]")
@click.option("--rician", is_flag=True, help="Fade each slot, with K = 10 dB.")
@click.option("--no-attacks", is_flag=True, help="Keep the labels, and leave out every attack.")
@click.option("--iq", is_flag=True, help="Rows hold IQ samples in place of the spectrogram.")
@click.option("--traffic", is_flag=True, help="Rows end with the command and telemetry record.")
@json_option
def command(
    output: Path,
    seed: int,
    patches: int | None,
    profile: str,
    corruption: str | None,
    severity: float | None,
    rician: bool,
    no_attacks: bool,
    iq: bool,
    traffic: bool,
    as_json: bool,
) -> None:
    """Simulate a CCSDS command uplink under the six SPARTA threat classes.

    This is a baseband simulation for training detectors. Nothing is transmitted.
    """
    if severity is not None and not (corruption and 0 <= severity <= 1):
        raise click.UsageError("--severity takes a value from 0 to 1, and needs --corruption.")
    severity = uplink.Scenario.severity if severity is None else severity
    scenario = uplink.Scenario(seed, profile, not no_attacks, rician, corruption, severity)
    if output.suffix in dataset.SIGMF_SUFFIXES:
        patches, passes = patches or _DEFAULT_RECORDING, 1
        slots = track(uplink.simulate_pass(scenario, 0, patches), "Simulating", patches)
        counts = dataset.write_recording(output, scenario, slots)
    elif output.suffix.lower() in (".npz", ""):
        rows = dataset.write_patches(output, scenario, patches or _DEFAULT_PATCHES, iq, traffic)
        counts, passes = Counter(rows.y.tolist()), int(rows.group[-1]) + 1
    else:
        raise TinysecError(f"Cannot write {output}. End the name in .npz, .sigmf-meta or .sigmf.")
    classes = {name: counts[name] for name in schedule.CLASSES}
    if as_json:
        result = {"path": str(output), "patches": counts.total(), "passes": passes}
        print_json(result | {"classes": classes})
    else:
        unit = "passes" if passes > 1 else "pass"
        click.echo(f"Wrote {output}: {counts.total():,} patches, {passes} {unit}")
        click.echo(", ".join(f"{name} {count:,}" for name, count in classes.items()))
