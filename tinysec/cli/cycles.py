"""``tinysec cycles``."""

from pathlib import Path

import click

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.support.options import DEFAULT_BOARD
lazy from tinysec.report import cycles
lazy from tinysec.report.terminal import as_text
lazy from tinysec.targets.boards import load_board
lazy from tinysec.timing.run import profile_program


@click.command("cycles")
@click.argument("elf", type=PATH)
@click.option("--function", required=True, metavar="SYMBOL", help="The function to profile.")
@click.option(
    "--memory",
    type=click.Choice(["tcm", "board"]),
    help="tcm: no wait states anywhere. board: its flash and other memories behind the caches.",
    show_default="tcm, or board for a program linked for the board",
)
@click.option("--board", default=DEFAULT_BOARD, help="A built-in board or a TOML file.")
@click.option("--listing", is_flag=True, help="Show each instruction, with its stalls by cause.")
@click.option(
    "--calls",
    type=click.IntRange(1),
    help="Stop the program after this many calls.",
    show_default="all, or 10 for a program linked for the board",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=60,
    metavar="SECONDS",
    help="Give up on a program that runs for longer.",
)
@json_option
def command(
    elf: Path,
    function: str,
    memory: str | None,
    board: str,
    listing: bool,
    calls: int | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Model the cycles of each call of a function in a bare-metal Cortex-M7 program."""
    result = profile_program(
        elf,
        function,
        load_board(board),
        memory=memory,
        calls=calls,
        timeout=timeout,
        listing=listing,
    )
    if as_json:
        print_json(cycles.as_json(result, listing))
        return
    click.echo(as_text(cycles.summary(result)))
    if listing:
        click.echo("\n".join(cycles.listing(result.profile.lines)))
