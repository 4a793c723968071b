from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
lazy from importlib.metadata import distributions

import click

from tinysec.cli.common import json_option, print_json
from tinysec.support.errors import TinysecError
lazy from tinysec.report.page import Table
lazy from tinysec.report.terminal import as_text
lazy from tinysec.run import cmsis_nn, process, qemu, renode, toolchain

_EXTRAS = {
    "pyocd": ("board", "programs a board"),
    "sgp4": ("studies", "propagates orbits"),
    "distributed": ("cluster", "runs studies on a Dask cluster"),
}


@click.command("doctor")
@json_option
def command(as_json: bool) -> None:
    """Show which tools are found, and the command that installs each missing one.

    `export` needs none of them. `bench` needs those marked as required.
    """
    tools = _survey()
    ready = all(tool["found"] for tool in tools if tool["required"])
    if as_json:
        print_json({"ready": ready, "tools": tools})
        return
    rows = [
        [
            tool["name"] if tool["required"] else f"{tool['name']} (optional)",
            tool["purpose"],
            tool["version"] if tool["found"] else "missing",
        ]
        for tool in tools
    ]
    click.echo(as_text([Table(("tool", "what it does", "found"), rows, text_columns=(0, 1, 2))]))
    click.echo()
    for tool in tools:
        if not tool["found"]:
            click.echo(f"To get {tool['name']}: {tool['install']}")
    click.echo("Ready to bench." if ready else "`tinysec export` works, but `bench` needs more.")


def _survey() -> list[dict[str, Any]]:
    gcc_hint = toolchain.install_hint("arm-none-eabi-gcc")
    tools = [
        _probe(name, tool.purpose, partial(_version, name), toolchain.install_hint(name), True)
        for name, tool in toolchain.TOOLS.items()
    ]
    tools.insert(1, _probe("newlib", "is that compiler's C library", _newlib, gcc_hint, True))
    tools.append(_probe("Renode", "runs the board's image", renode.version, renode.INSTALL_HINT))
    fetch = "it is downloaded on first use, as by `tinysec demo`; or pass --cmsis-nn DIR"
    tools.append(_probe("CMSIS-NN", "is the second backend", _cmsis_nn, fetch))
    for package, (extra, purpose) in _EXTRAS.items():
        install = f'pip install ".[{extra}]", in the tinysec checkout'
        tools.append(_probe(package, purpose, partial(_package, package), install))
    return tools


def _probe(
    name: str, purpose: str, version: Callable[[], str | None], install: str, required: bool = False
) -> dict[str, Any]:
    try:
        found = version()
    except TinysecError:
        found = None
    state = {"found": found is not None, "version": found, "install": install}
    return {"name": name, "purpose": purpose, "required": required, **state}


def _version(name: str) -> str:
    banner = toolchain.version(name)
    if name == "qemu-system-arm":
        qemu.plugin_version(banner)  # one that is too old counts as missing
    return banner


def _newlib() -> str | None:
    question = toolchain.require("arm-none-eabi-gcc"), "-print-file-name=libc.a"
    library = Path(process.run(question, what="Finding newlib").strip())
    return str(library.resolve()) if library.is_absolute() else None


def _cmsis_nn() -> str | None:
    tree = cmsis_nn.SOURCES.path
    return str(tree) if tree.is_dir() else None


def _package(name: str) -> str | None:
    return next((found.version for found in distributions(name=name)), None)
