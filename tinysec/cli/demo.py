from pathlib import Path

import click

from tinysec.cli.common import PATH, force_option, json_option, print_json
from tinysec.support.progress import note
lazy from tinysec.bench.demo import run_demo
lazy from tinysec.report.summary import demo_blocks
lazy from tinysec.report.terminal import as_text
lazy from tinysec.support.files import OutputFolder


@click.command("demo")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="Keep the data, models and C there.")
@click.option("--cmsis-nn", type=PATH, metavar="DIR", help="Your own CMSIS-NN sources.")
@force_option
@json_option
def command(output: Path | None, cmsis_nn: Path | None, force: bool, as_json: bool) -> None:
    """Train four models on built-in data, export them with both backends, and bench each."""
    destination = OutputFolder(output, "demo", force=force) if output else None
    if destination:
        destination.check()
    demo = run_demo(cmsis_nn)
    if destination:
        destination.write(demo.files)
        note(f"Wrote the data, the models and their exports to {output}")
    if not as_json:
        click.echo(as_text(demo_blocks(demo)))
        return
    results = [
        run.result.to_json() | {"model": run.title, "format": run.format, "accuracy": run.accuracy}
        for run in demo.runs
    ]
    print_json({"results": results, "notes": demo.notes})
