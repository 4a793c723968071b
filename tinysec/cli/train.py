"""``tinysec train``"""

import pickle
from pathlib import Path
from typing import Any

import click
lazy import skops.io

from tinysec.cli.common import PATH, json_option, print_json
from tinysec.support.files import replacing
from tinysec.support.progress import note, working
lazy from tinysec.data.tables import Labelled, read_labelled
lazy from tinysec.report.training import describe
lazy from tinysec.training.fit import Training, check, fit
lazy from tinysec.training.leaks import find_leaks
lazy from tinysec.training.scores import Scores
lazy from tinysec.training.split import split

_LEAKS_SHOWN = 5


@click.command()
@click.argument("file", type=PATH)
@click.option("--label", metavar="COLUMN", help="The class column.", show_default="y of an .npz")
@click.option("--drop", metavar="COLUMN", multiple=True, help="Not a feature. May be repeated.")
@click.option(
    "--keep",
    metavar="COLUMN",
    multiple=True,
    help="A feature, though it looks like a time stamp or a row counter. May be repeated.",
)
@click.option(
    "--group",
    metavar="COLUMN",
    help="Rows that share this value stay on one side of the split.",
    show_default="group",
)
@click.option(
    "--model",
    "family",
    type=click.Choice(["lr", "svm", "rf", "mlp", "best"], case_sensitive=False),
    default="lr",
    help="best takes the rows of `simulate sparta`.",
)
@click.option("--from-iq", is_flag=True, help="For patches: start the pipeline with Spectrogram.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0)
@click.option("-o", "--output", type=PATH, required=True, help="A pickle, or a .skops file.")
@json_option
def command(
    file: Path,
    label: str | None,
    drop: tuple[str, ...],
    keep: tuple[str, ...],
    group: str | None,
    family: str,
    from_iq: bool,
    seed: int,
    output: Path,
    as_json: bool,
) -> None:
    """Fit a scikit-learn pipeline to a labelled table.

    The rows are split 70/10/20. Settings are chosen on the 10%, and scored on the 20%.
    """
    table = read_labelled(file, label, drop, group, keep)
    check(table.x, table.y, table.names)
    parts = split(table.y, table.groups, seed)
    with replacing(output, [file]) as scratch:
        leaks = _point_out_leaks(table)
        with working(f"Sweeping {family} on {len(parts.train):,} rows"):
            fitted = fit(
                table.x, table.y, parts, family, names=table.names, from_iq=from_iq, seed=seed
            )
        scratch.write_bytes(_serialised(fitted.pipeline, output))
    result = {
        "path": str(output),
        "model": family,
        "features": table.x.shape[1],
        "rows": {name: len(rows) for name, rows in parts._asdict().items()},
        "split_by": "row" if table.groups is None else "group",
        "left_out": table.left_out,
        "leaks": leaks,
        **_findings(fitted),
    }
    if as_json:
        print_json(result)
    else:
        click.echo(describe(result))


def _point_out_leaks(table: Labelled) -> list[str]:
    leaks = find_leaks(table.x, table.y)
    names = [table.names[leak.column] if table.names else str(leak.column) for leak in leaks]
    for name, leak in zip(names[:_LEAKS_SHOWN], leaks, strict=False):
        extent = f" for class {', '.join(map(str, leak.classes))}" if leak.classes else ""
        note(
            f"Warning: the column {name!r} alone gives the label away{extent}. Unless it is known "
            "when the model runs, the scores are too good: leave it out with --drop."
        )
    if len(leaks) > _LEAKS_SHOWN:
        note(f"Warning: so do {len(leaks) - _LEAKS_SHOWN} more columns; --json lists them.")
    return names


def _serialised(pipeline: Any, output: Path) -> bytes:
    if output.suffix == ".skops":
        return bytes(skops.io.dumps(pipeline))
    return pickle.dumps(pipeline)


def _findings(fitted: Training) -> dict[str, Any]:
    scores, labels = Scores.of(fitted.confusion), list(map(str, fitted.classes))
    by_class = {
        name: dict(zip(labels, getattr(scores, name).tolist(), strict=True))
        for name in ("precision", "recall", "f1", "support")
    }
    return {
        "steps": [type(step).__name__ for step in fitted.pipeline],
        "sweep": [{"settings": dict(t.settings), "macro_f1": t.macro_f1} for t in fitted.trials],
        "settings": dict(fitted.chosen.settings),
        "accuracy": float(scores.accuracy),
        "macro_f1": float(scores.macro_f1),
        **by_class,
        "confusion": fitted.confusion.tolist(),
    }
