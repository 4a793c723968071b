from pathlib import Path

import click

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.support.errors import TinysecError
from tinysec.support.progress import note
lazy from tinysec.bench.suite.run import run_suite
lazy from tinysec.bench.suite.workloads import workloads
lazy from tinysec.report import suite
lazy from tinysec.report.terminal import as_text


@click.command("suite")
@click.option("--tables", type=PATH, metavar="DIR", help="Holds spectral_scan/ and opssat_ad/.")
@click.option("--only", multiple=True, metavar="TEXT", help="Run the workloads named with TEXT.")
@click.option("--family", multiple=True, metavar="TEXT", help="Run the families named with TEXT.")
@click.option(
    "--seed", type=click.IntRange(0), multiple=True, default=[1], help="Draws the random shapes."
)
@click.option(
    "--placement",
    type=click.Choice(("flash", "board")),
    help="Run this placement alone, which is quicker.",
)
@click.option("--jobs", type=click.IntRange(1), default=2, help="Workloads to run at once.")
@click.option("--write", type=PATH, metavar="CHECKOUT", help="Update its README and docs.")
@json_option
def command(
    tables: Path | None,
    only: tuple[str, ...],
    family: tuple[str, ...],
    seed: tuple[int, ...],
    placement: str | None,
    jobs: int,
    write: Path | None,
    as_json: bool,
) -> None:
    """Run the whole benchmark: every workload, beside every peer.

    The first run trains the models and builds the peers. Later runs reuse both.
    """
    if write and placement:
        raise click.UsageError("The pages show both placements. Leave out --placement.")
    chosen = [
        workload
        for workload in workloads(tables, *seed)
        if _has_any(workload.name, only) and _has_any(workload.family, family)
    ]
    if not chosen:
        raise TinysecError('No workload has that in its name. Try "forest", "digits" or "random".')
    if write:
        suite.check_pages(write)
    outcomes = []
    placements = [placement] if placement else ["flash", "board"]
    for outcome in run_suite(chosen, placements, jobs, waits=bool(write)):
        outcomes.append(outcome)
        note(f"[{len(outcomes)}/{len(chosen)}] {suite.one_line(outcome)}")
    if write:
        note(f"Wrote {', '.join(map(str, suite.write_pages(write, outcomes)))}")
    if as_json:
        print_json(suite.to_json(outcomes))
    else:
        click.echo(as_text(suite.tables(outcomes).values()))


def _has_any(name: str, texts: tuple[str, ...]) -> bool:
    return not texts or any(text.casefold() in name.casefold() for text in texts)
