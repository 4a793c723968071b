from pathlib import Path
from typing import Any

import click

from tinysec.cli.common import (
    PATH,
    force_option,
    json_option,
    name_of,
    open_model,
    print_json,
    refuse_board_without_firmware,
    takes_model,
)
lazy from tinysec.report.board import memory_map, memory_table
lazy from tinysec.report.terminal import as_text
lazy from tinysec.run.image.firmware import board_files, build
lazy from tinysec.support.files import OutputFolder


@click.command("build")
@click.option("-o", "--output", type=PATH, metavar="DIR", show_default="./NAME-firmware")
@takes_model()
@force_option
@json_option
def command(
    model: tuple[Path, ...], output: Path | None, force: bool, as_json: bool, **options: Any
) -> None:
    """Build a board's firmware (ELF, BIN and HEX) from MODEL, a model file or an export."""
    refuse_board_without_firmware(options["board"])
    folder = output or Path(f"{name_of(model, options['name'])}-firmware")
    destination = OutputFolder(folder, "build", (*model, *options["data"]), force)
    destination.check()
    compiled = open_model(model, **options)
    manifest = compiled.bundle.manifest
    firmware = build(compiled.bundle, compiled.options)
    images = firmware.files()
    for_cmake = {f"board/{name}": text for name, text in board_files(firmware.board).items()}
    destination.write({**images, **for_cmake})
    if as_json:
        print_json(
            {
                "name": manifest.name,
                "board": firmware.board.name,
                "folder": str(folder),
                "files": [*images, *for_cmake],
                "model_id": manifest.model_id,
                "build_id": firmware.build_id,
                "memory": memory_map(firmware),
            }
        )
        return
    click.echo(
        f"{manifest.name} for {firmware.board.name}: "
        f"model {manifest.model_id:08x}, build {firmware.build_id}"
    )
    click.echo(as_text([memory_table(firmware)]))
    click.echo(f"Wrote {', '.join(images)} to {folder}")
