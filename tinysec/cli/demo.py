from pathlib import Path

import click

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.progress import note
lazy from tinysec.bench.demo import run_demo
lazy from tinysec.files import write_folder
lazy from tinysec.report.summary import demo_blocks
lazy from tinysec.report.terminal import as_text


@click.command("demo")
@click.option("-o", "--output", type=PATH, metavar="DIR", help="Keep the data, models and C there.")
@click.option("--cmsis-nn", type=PATH, metavar="DIR", help="Your own CMSIS-NN sources.")
@json_option
def command(output: Path | None, cmsis_nn: Path | None, as_json: bool) -> None:
    """Train four models on built-in data, export them with both backends, and bench each."""
    demo = run_demo(cmsis_nn)
    if output:
        write_folder(output, demo.files, "demo")
        note(f"Wrote the data, the models and their exports to {output}")
    if not as_json:
        click.echo(as_text(demo_blocks(demo)))
        return
    results = [
        run.result.to_json() | {"model": run.title, "format": run.format, "accuracy": run.accuracy}
        for run in demo.runs
    ]
    print_json({"results": results, "notes": demo.notes})
