"""``tinysec study geo`` and ``tinysec study sparta``."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from tinysec.cli.common import PATH, force_option, json_option, print_json
from tinysec.support import progress
from tinysec.support.files import OutputFolder
lazy from tinysec.data.simulators.geo.experiments import Experiments
lazy from tinysec.report.terminal import as_text
lazy from tinysec.run import toolchain
lazy from tinysec.studies.geo import page, results
lazy from tinysec.studies.jobs import Runner, write_study
lazy from tinysec.studies.sparta import plan, report
lazy from tinysec.studies.sparta.run import run_study

_output_option = click.option(
    "-o", "--output", type=PATH, required=True, help="The folder to write to."
)
_scheduler_option = click.option(
    "--scheduler", metavar="URL", help="Run the jobs on this Dask scheduler."
)


@click.group("study")
def command() -> None:
    """Reproduce a published study."""


@command.command(short_help="Jamming detection on a GEO uplink.")
@_output_option
@click.option("--quick", is_flag=True, help="Fewer trees, antenna gains and repeats.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@_scheduler_option
@force_option
@json_option
def geo(
    output: Path, quick: bool, seed: int, scheduler: str | None, force: bool, as_json: bool
) -> None:
    """Repeat the GEO jamming study, and write results.json and report.html."""
    settings = Experiments(seed), results.QUICK if quick else results.FULL

    def study(runner: Runner) -> tuple[dict[str, Any], str]:
        found = results.run_study(*settings, runner)
        with progress.working("Drawing the page"):
            return found.to_json(), page.render(found)

    summary = write_study(OutputFolder(output, "study", force=force), settings, scheduler, study)
    if as_json:
        print_json(summary)
        return
    for method, accuracy in summary["accuracy"].items():
        click.echo(f"{method:<10} {accuracy:8.2%}")
    click.echo(f"Wrote results.json and report.html to {output}.")


@command.command(short_help="Threat classification from spectrograms.")
@_output_option
@click.option("--quick", is_flag=True, help="One seed, no sweeps, and fewer test passes.")
@_scheduler_option
@force_option
@json_option
def sparta(output: Path, quick: bool, scheduler: str | None, force: bool, as_json: bool) -> None:
    """Repeat the SPARTA study, and write results.json and report.html.

    If it is interrupted, the same command goes on from where it stopped.
    """
    if not scheduler:
        for tool in toolchain.TOOLS:
            toolchain.require(tool)
    chosen = plan.QUICK if quick else plan.FULL
    destination = OutputFolder(output, "study sparta", force=force)
    summary = write_study(destination, chosen, scheduler, partial(run_study, chosen))
    if as_json:
        print_json(summary)
    else:
        done = f"Wrote results.json and report.html to {output}."
        click.echo(as_text([report.overview(summary), done]))
