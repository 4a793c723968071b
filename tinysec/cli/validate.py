from pathlib import Path
from typing import Any

import click

from tinysec.cli.common import (
    json_option,
    open_model,
    print_json,
    refuse_board_without_firmware,
    takes_model,
)
from tinysec.support.errors import TinysecError
from tinysec.support.progress import note
lazy from tinysec.bench.validate import model_cycles, validate
lazy from tinysec.report.board import validation_json, validation_text
lazy from tinysec.report.terminal import as_text
lazy from tinysec.run.session import reached
lazy from tinysec.targets.boards import load_board


@click.command("validate")
@click.option("--port", metavar="URL", help="The board's serial device, or a pyserial URL.")
@click.option("--emulator", type=click.Choice(["renode"]), help="Run the board's image here.")
@click.option("--rows", "most", type=click.IntRange(1), help="Send only the first so many rows.")
@takes_model("DIR")
@json_option
def command(
    model: tuple[Path, ...],
    port: str | None,
    emulator: str | None,
    most: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Stream --data to the firmware of the export DIR (or a model file), and check its answers."""
    if (port is None) == (emulator is None):
        raise click.UsageError("Give either --port URL or --emulator renode.")
    if not options["data"]:
        raise click.UsageError("Give the rows to send with --data FILE.")
    refuse_board_without_firmware(options["board"])
    compiled = open_model(model, enforce=False, **options)
    assert compiled.rows
    bundle, board = compiled.bundle, load_board(compiled.options.board)
    rows, truth = compiled.rows.x[:most], compiled.rows.truth
    with reached(port, bundle, compiled.options) as link:
        result = validate(link, bundle, rows, compiled.expected(rows), board)
    modelled = None
    if not len(result.wrong):
        try:
            modelled = model_cycles(
                bundle, rows, board.at(result.identity.clock_hz), compiled.options
            )
        except TinysecError as error:  # a board's own figures need no compiler or emulator
            note(f"The cycles were not modelled. {error}")
    findings = (result, modelled, bundle.model.labels, None if truth is None else truth[:most])
    if as_json:
        print_json(validation_json(*findings))
    else:
        click.echo(as_text(validation_text(*findings)))
    if len(result.wrong):
        raise TinysecError(
            f"The firmware is not bit-exact on {len(result.wrong):,} rows, first on row "
            f"{result.wrong[0] + 1:,}. Flash it again; if that does not help, please report this."
        )
