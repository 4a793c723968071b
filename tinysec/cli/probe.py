"""``tinysec probe``."""

import os
from dataclasses import asdict
from pathlib import Path

import click

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.support.options import DEFAULT_BOARD
lazy from tinysec.bench import calibrate
lazy from tinysec.run.stm32h7 import require_firmware
lazy from tinysec.support import files
lazy from tinysec.targets.boards import builtin_boards, load_board


@click.command("probe")
@click.option("-o", "--output", type=PATH, required=True, help="The board file to write.")
@click.option("--board", default=DEFAULT_BOARD, help="A built-in board or a TOML file.")
@click.option("--probe", "probe_id", metavar="ID", help="The debug probe's ID, or a part of it.")
@click.option("--port", metavar="URL", help="The serial port.", show_default="the probe's own")
@click.option(
    "--simulate",
    metavar="BOARD",
    help="Use no hardware: probe an emulated board that has this board file's timing.",
)
@json_option
def command(
    output: Path,
    board: str,
    probe_id: str | None,
    port: str | None,
    simulate: str | None,
    as_json: bool,
) -> None:
    """Measure a board's unknown timing parameters, and write a board file that has them.

    This replaces the program in the board's flash.
    """
    base = require_firmware(load_board(board))
    named = [Path(name) for name in (board, simulate) if name]
    inputs = [*named, *(folder / "board.toml" for folder in named)]
    files.refuse_inputs(output, inputs)
    if simulate:
        result = calibrate.simulate(base, load_board(simulate))
    else:
        result = calibrate.measure(base, probe_id, port)
    is_builtin = board.lower() in builtin_boards()
    reference = board if is_builtin else f"./{os.path.relpath(board, output.parent)}"
    with files.replacing(output, inputs) as draft:
        draft.write_text(result.board_file(f"{base.name[:48]} {result.source}", reference), "utf-8")
    if as_json:
        found = {f.name: asdict(f) | {"fits": f.fits} for f in result.findings}
        summary = {"source": result.source, "clock_hz": result.clock_hz, "file": str(output)}
        print_json(summary | {"parameters": found})
        return
    click.echo(f"{'parameter':22}{'assumed':>14}{result.source:>14}")
    for finding in result.findings:
        assumed, value = (
            f"{e.nominal:g}" + (f" ({e.low:g}-{e.high:g})" if e.low < e.high else "")
            for e in (finding.assumed, finding.value)
        )
        misfit = (
            f"  not written: {finding.counted:,} cycles, where the model gives {finding.modelled:,}"
        )
        click.echo(f"{finding.name:22}{assumed:>14}{value:>14}{'' if finding.fits else misfit}")
    click.echo(f"Wrote {output}. Use it with --board.")
