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
    takes_model,
)
from tinysec.support.progress import note, working
lazy from tinysec.ir.bundle import export_folder


@click.command("export")
@click.option("-o", "--output", type=PATH, metavar="DIR", show_default="./NAME")
@click.option("--show-ir", is_flag=True, help="Also print the float and the integer ops.")
@takes_model(placement="flash")
@force_option
@json_option
def command(
    model: tuple[Path, ...],
    output: Path | None,
    show_ir: bool,
    force: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Compile MODEL (pickle, joblib, skops, an MLflow folder or detector.json) to C sources.

    Several files are the steps of one pipeline, in order.
    """
    name = name_of(model, options["name"], recompile=True)
    folder = output or Path(name)
    destination = export_folder(folder, name, (*model, *options["data"]), force)
    with working(f"Compiling {model[-1].name}"):
        compiled = open_model(model, recompile=True, **options)
    bundle = compiled.bundle
    manifest, program = bundle.manifest, bundle.program
    paths = destination.write(bundle.files())
    if show_ir:
        for title, graph in ("Float model", bundle.model.graph), ("Integer program", program.graph):
            note(f"{title}:\n{graph.listing(manifest.n_features)}\n")
    confirmed_by = manifest.details["confirmed_by"]
    if compiled.rows is not None:
        agreement = (
            f"Agrees with {confirmed_by or 'the imported model'} on {manifest.agreement:.2%} "
            f"of {len(compiled.rows.x):,} rows."
        )
    else:
        checked = f"Checked against {confirmed_by} on synthetic rows. " if confirmed_by else ""
        agreement = f"{checked}Agreement was not measured: give typical rows with --data."
    constant_bytes = sum(constant.bytes for constant in manifest.constants if constant.heat)
    if as_json:
        note(agreement)
        print_json(
            {
                "name": manifest.name,
                "files": [path.name for path in paths],
                "agreement": manifest.agreement,
                "confirmed_by": confirmed_by,
                "shrunk": bundle.change,
                "folder": str(folder),
                "backend": manifest.backend,
                "format": program.format,
                "constant_bytes": constant_bytes,
                "workspace_bytes": manifest.workspace_bytes,
                "notes": program.notes,
            }
        )
        return
    click.echo(
        f"{manifest.name}: {bundle.change or f'{bundle.model.description}, {program.format}'}"
    )
    click.echo(f"{constant_bytes:,} bytes of constants, {manifest.workspace_bytes:,} of workspace")
    click.echo(agreement)
    click.echo(f"Wrote {', '.join(path.name for path in paths)} to {folder}")
