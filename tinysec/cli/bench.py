import shlex
import sys
from pathlib import Path
from typing import Any

import click

from tinysec.cli.common import PATH, json_option, model_files, open_model, print_json, takes_model
from tinysec.support.files import refuse_inputs, replacing
from tinysec.support.progress import note, working
lazy from tinysec.api import Compiled
lazy from tinysec.bench import BenchResult
lazy from tinysec.bench.evidence import gather
lazy from tinysec.report import evidence


@click.command("bench")
@click.option("--emulator", type=click.Choice(("qemu", "renode")), default="qemu")
@click.option(
    "--compare/--no-compare",
    default=None,
    help="Also run the model through the other tools.",
    show_default="with --report",
)
@click.option("--report", type=PATH, metavar="FILE.html", help="Write the evidence as one page.")
@takes_model("MODEL...|DIR", placement=None)
@json_option
def command(
    model: tuple[Path, ...],
    emulator: str,
    compare: bool | None,
    report: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run a model, or an earlier export, on an emulated Cortex-M7.

    It checks the answers bit for bit, then reports modelled cycles and memory.
    """
    inputs = [*model_files(model), *options["data"]]
    if report:
        refuse_inputs(report, inputs)
    with working(f"Reading {model[-1]}"):
        compiled = open_model(model, enforce=False, **options)
    compare = report is not None if compare is None else compare
    result = compiled.bench(emulator=emulator, compare=compare)
    if report:
        page = _evidence_page(compiled, result)
        with replacing(report, inputs) as draft:
            draft.write_text(page, encoding="utf-8", errors="replace")
        note(f"Wrote {report}")
    if as_json:
        print_json(result.to_json())
    else:
        click.echo(result)


def _evidence_page(compiled: Compiled, result: BenchResult) -> str:
    bundle, given = compiled.bundle, compiled.rows
    rows, truth = (given.x, given.truth) if given else (bundle.sample_rows(result.rows), None)
    gathered = gather(bundle, rows, compiled.options)
    typed = shlex.join(["tinysec", *sys.argv[1:]])
    return evidence.render(bundle, result, gathered, rows, compiled.expected(rows), truth, typed)
