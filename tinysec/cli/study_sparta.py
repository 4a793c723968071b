"""``tinysec study sparta``"""

from pathlib import Path

import click

from tinysec.cli.common import PATH, force_option, json_option, print_json
lazy from tinysec.report.terminal import as_text
lazy from tinysec.studies.sparta import plan, report
lazy from tinysec.studies.sparta.run import run_study


@click.command()
@click.option("-o", "--output", type=PATH, required=True, help="The folder to write to.")
@click.option("--quick", is_flag=True, help="One seed, no sweeps, and fewer test passes.")
@click.option("--scheduler", metavar="URL", help="Run the jobs on this Dask scheduler.")
@force_option
@json_option
def command(output: Path, quick: bool, scheduler: str | None, force: bool, as_json: bool) -> None:
    """Repeat the SPARTA study, and write results.json and report.html.

    If it is interrupted, the same command goes on from where it stopped.
    """
    results = run_study(output, plan.QUICK if quick else plan.FULL, scheduler, force)
    if as_json:
        print_json(results)
    else:
        done = f"Wrote results.json and report.html to {output}."
        click.echo(as_text([report.overview(results), done]))
