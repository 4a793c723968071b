"""Options and output that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tinysec.support.errors import TinysecError
from tinysec.support.options import (
    BACKENDS,
    DEFAULT_AGREEMENT,
    DEFAULT_BOARD,
    GOALS,
    PLACEMENTS,
    parse_duration,
    parse_size,
)
from tinysec.support.progress import note
lazy from tinysec import api
lazy from tinysec.api import Compiled
lazy from tinysec.codegen.emit import name_from_stem
lazy from tinysec.frontend.files.models import is_mlflow, stem_of
lazy from tinysec.ir.bundle import MANIFEST, Bundle
lazy from tinysec.run.stm32h7 import require_firmware
lazy from tinysec.targets.boards import load_board

F = TypeVar("F", bound=Callable[..., Any])

# A missing file is a failure with a cause, not wrong usage, so the readers check for it.
PATH = click.Path(path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
force_option = click.option(
    "--force", is_flag=True, help="Replace edited files, or another model's export."
)


def print_json(result: Any) -> None:
    click.echo(json.dumps(result, indent=1, allow_nan=False))


class _Quantity(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Callable[[str], float]):
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except TinysecError as error:
            self.fail(str(error), param, ctx)


SIZE, DURATION = _Quantity("size", parse_size), _Quantity("time", parse_duration)

_COMPILE_OPTIONS = (
    click.option(
        "--data",
        type=PATH,
        multiple=True,
        help="Typical rows: CSV, TSV, .npy, .npz or Parquet. May be repeated.",
    ),
    click.option("--label", metavar="COLUMN", help="The column of --data with the true class."),
    click.option("--name", help="The prefix of the C symbols.", show_default="the file's stem"),
    click.option("--board", help="A built-in board or a TOML file.", show_default=DEFAULT_BOARD),
    click.option("--backend", type=click.Choice(BACKENDS), show_default=BACKENDS[0]),
    click.option(
        "--optimize",
        type=click.Choice(GOALS),
        help="The fewest cycles, or the least flash in plain C.",
        show_default=GOALS[0],
    ),
    click.option("--cmsis-nn", type=PATH, metavar="DIR", help="Your own CMSIS-NN sources."),
    click.option(
        "--min-agreement",
        type=click.FloatRange(0, 1, min_open=True),
        help="The least share of rows that must get scikit-learn's answer.",
        show_default=str(DEFAULT_AGREEMENT),
    ),
    click.option("--max-latency", type=DURATION, help="Shrink the model to a worst case, as 50us."),
    click.option("--max-flash", type=SIZE, help="Shrink the model to a size, as 64KiB."),
    click.option(
        "--max-f1-loss",
        type=click.FloatRange(0, 100),
        metavar="POINTS",
        help="The macro F1 that shrinking may cost; a class may lose five times that in recall.",
        show_default="1",
    ),
    click.option("--dtcm", type=SIZE, help="The most DTCM that the model may take."),
    click.option("--itcm", type=SIZE, help="The most ITCM that the model may take."),
    click.option("--axi", type=SIZE, help="The most cached RAM (AXI SRAM) that it may take."),
    click.option("--recipe", help="Use this number format, such as int16, and try no other."),
)


def takes_model(metavar: str = "MODEL...", placement: str | None = "board") -> Callable[[F], F]:
    """Adds the model's files, and the compiler's options. Pass them all to ``open_model``.

    ``placement`` is the default. The bench has none, and may also leave the board's limits.
    """
    where = click.option(
        "--placement",
        type=click.Choice(PLACEMENTS if placement is None else PLACEMENTS[:2]),
        default=placement,
        show_default=placement or "flash, or the export's own",
        help="Where the model runs: from flash, or in the board's fast memories.",
    )

    def decorate(command: F) -> F:
        for option in reversed((where, *_COMPILE_OPTIONS)):
            command = option(command)
        return click.argument("model", type=PATH, nargs=-1, required=True, metavar=metavar)(command)

    return decorate


def refuse_board_without_firmware(board: str | None) -> None:
    """Before the wait for the compiler, or the search for a debug probe."""
    if board:
        require_firmware(load_board(board))


def _is_export(model: tuple[Path, ...]) -> bool:
    """An MLflow folder is a model, until an export is written into it."""
    folder, *others = model
    return (
        not others and folder.is_dir() and ((folder / MANIFEST).exists() or not is_mlflow(folder))
    )


def model_files(model: tuple[Path, ...]) -> list[Path]:
    return [file for path in model for file in (path, *(path.iterdir() if path.is_dir() else ()))]


def name_of(model: tuple[Path, ...], given: str | None, *, recompile: bool = False) -> str:
    """The name that ``open_model`` will give, without the wait for the compiler."""
    if _is_export(model) and not recompile:
        return Bundle.load(model[0]).manifest.name
    return given or name_from_stem(stem_of(model[-1]))


def open_model(
    model: tuple[Path, ...], *, recompile: bool = False, enforce: bool = True, **options: Any
) -> Compiled:
    """Compile model files, or load the export in a folder."""
    given = {name: value for name, value in options.items() if value not in (None, ())}
    if _is_export(model) and not recompile:
        return api.load(model[0], **given)
    compiled = api.compile(model, enforce=enforce, **given)
    for line in compiled.bundle.program.notes:
        note(line)
    return compiled
