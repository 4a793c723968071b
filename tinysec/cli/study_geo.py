"""tinysec study geo."""

import json
from pathlib import Path

import click

from tinysec.cli.common import PATH, force_option, json_option, print_json
from tinysec.support import files, progress
lazy from tinysec.data.simulators.geo.experiments import Experiments
lazy from tinysec.studies import jobs
lazy from tinysec.studies.geo import page, results


@click.command()
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write to.")
@click.option("--quick", is_flag=True, help="Fewer trees, antenna gains and repeats.")
@click.option("--seed", type=click.IntRange(0, 2**31), default=0)
@click.option("--scheduler", metavar="URL", help="Run the jobs on this Dask scheduler.")
@force_option
@json_option
def command(
    output: Path, quick: bool, seed: int, scheduler: str | None, force: bool, as_json: bool
) -> None:
    """Repeat the GEO jamming study, and write results.json and report.html."""
    run, plan = Experiments(seed), results.QUICK if quick else results.FULL
    destination = files.OutputFolder(output, "study", force=force)
    destination.check(jobs.OUTPUTS)
    with jobs.running(output, (run, plan), scheduler) as runner:
        found = results.run_study(run, plan, runner)
        summary = found.to_json()
        with progress.working("Drawing the page"):
            contents = {
                "results.json": json.dumps(summary, indent=1) + "\n",
                "report.html": page.render(found),
            }
        destination.write(contents)
    if as_json:
        print_json(summary)
        return
    for method, accuracy in summary["accuracy"].items():
        click.echo(f"{method:<10} {accuracy:8.2%}")
    click.echo(f"Wrote {' and '.join(contents)} to {output}.")
