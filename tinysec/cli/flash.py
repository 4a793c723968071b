from dataclasses import asdict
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
lazy from tinysec.report.board import describe
lazy from tinysec.run import probe
lazy from tinysec.run.flash import flash
lazy from tinysec.run.image.firmware import build


@click.command("flash")
@click.option("--probe", "probe_id", metavar="ID", help="The probe's ID, or a part of it.")
@click.option("--port", metavar="URL", help="The serial port.", show_default="the probe's own")
@takes_model()
@json_option
def command(
    model: tuple[Path, ...], probe_id: str | None, port: str | None, as_json: bool, **options: Any
) -> None:
    """Build MODEL (a model file or an export), program a board, and run the self-test."""
    for path in model:
        path.stat()  # a mistyped path is reported before a missing board
    refuse_board_without_firmware(options["board"])
    chosen = probe.choose(probe_id)

    compiled = open_model(model, **options)
    firmware = build(compiled.bundle, compiled.options)
    port, identity = flash(firmware, chosen, port)
    name, size = compiled.bundle.manifest.name, len(firmware.binary)
    if as_json:
        print_json(
            {
                "name": name,
                "board": firmware.board.name,
                "bytes": size,
                "probe": chosen.unique_id,
                "port": port,
                "self_test": "passed",
                "firmware": asdict(identity),
            }
        )
        return
    click.echo(f"Programmed {name} and read it back: {size:,} bytes")
    click.echo(f"Self-test passed on {port}: {describe(identity)}")
