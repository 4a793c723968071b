"""Users' tables, as the rows that a model takes, that training takes, or that a stream takes."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinysec.data import matching
from tinysec.data.samples import is_recording
from tinysec.data.table import CHUNK_ROWS, DataTable, as_table, as_text, read_parts, read_table
from tinysec.ir import Array, Model
from tinysec.ir.real import used_features
from tinysec.ir.types import Format
from tinysec.support.errors import TinysecError, listed
from tinysec.support.progress import note
lazy from tinysec.data import recordings


class Rows(NamedTuple):
    x: Array  # [rows, the model's features]
    truth: Array | None = None  # class indices; -1 for a label that the model does not know
    groups: Array | None = None
    names: tuple[str, ...] | None = None  # the table's own title for each feature, or ""


class Labelled(NamedTuple):
    x: Array
    y: Array
    groups: Array | None
    names: tuple[str, ...] | None
    left_out: tuple[str, ...] = ()  # time stamps, counters and text, by name or else by number


def rows_for(model: Model, source: Any, label: Any = None) -> Rows:
    """From a file, a list of files, a DataFrame or an array, with the values as they were given.

    ``label`` names a column, or is an array of labels. Features that the model drops may be 0.
    """
    if np.ndim(label):
        rows = rows_for(model, source)
        if len(given := np.ravel(label).astype(str)) != len(rows.x):
            raise TinysecError(f"There are {len(given):,} labels for {len(rows.x):,} rows.")
        return rows._replace(truth=matching.class_indices(given, model.classes))
    label = None if label is None else str(label)
    several = isinstance(source, list | tuple) and source and all(map(_is_path, source))
    first, *others = source if several else [source]
    parts = [_rows_of(model, first, label)]
    for other in others:
        titles = next((part.names for part in parts if part.names), None)
        parts.append(_rows_of(model, other, label, titles))
    return _joined(parts) if others else parts[0]


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _column_names(*options: str | None) -> list[str]:
    """Without the columns' numbers, which would make a first row of 1 and 2 look like a header."""
    return [name for name in options if name and not re.fullmatch(r"-?\d+", name)]


def _joined(parts: Sequence[Rows]) -> Rows:
    """A file without labels has unknown ones. A group's name means the same in every file."""
    truth = groups = None
    if any(part.truth is not None for part in parts):
        truth = np.concatenate(
            [np.full(len(p.x), -1) if p.truth is None else p.truth for p in parts]
        )
    if any(part.groups is not None for part in parts):
        named = [p.groups.astype(str) for p in parts if p.groups is not None]
        grouped = np.concatenate([np.full(len(p.x), p.groups is not None) for p in parts])
        groups = len(grouped) + np.arange(len(grouped))  # a row without a group stands alone
        groups[grouped] = np.unique(np.concatenate(named), return_inverse=True)[1]
    names = next((part.names for part in parts if part.names), None)
    return Rows(np.concatenate([part.x for part in parts]), truth, groups, names)


def _rows_of(
    model: Model, source: Any, label: str | None, titles: Sequence[str] | None = None
) -> Rows:
    """``titles`` are those that the features had in an earlier file."""
    is_file = _is_path(source)
    if model.input.format == Format.READINGS:
        keys = model.feature_names or ()
        chunks = read_chunks(Path(source), keys) if is_file else _streamed(as_table(source), keys)
        return Rows(np.concatenate(list(chunks)))
    if model.input.format == Format.IQ and is_file and is_recording(Path(source)):
        return Rows(*recordings.read_whole(Path(source), model))
    wanted = [*(model.feature_names or titles or ()), *_column_names(label)]
    table = read_table(Path(source), wanted) if is_file else as_table(source)
    column = None if label is None or label in table.extras else table.require(label)
    features = _features(table, model, column, titles)
    if column is not None and column in features:
        raise TinysecError(f"{table.title(column)} is a feature of the model, so not its label.")
    if label is None and "y" not in table.extras:
        spare = sorted(set(range(table.width)) - set(features))
        column = matching.guess_label(table, spare, model.classes)
    labels = _extra(table, label or "y") if column is None else table.values(column)
    truth = None if labels is None else matching.class_indices(labels, model.classes)
    if label and truth is not None and (truth < 0).all():
        raise TinysecError(
            f"{label!r} in {table.source} holds none of the model's classes "
            f"({listed(model.labels)}). Name the right column with --label."
        )
    group = table.find("group")
    groups = _extra(table, "group") if group is None or group in features else table.values(group)
    names = table.names and tuple("" if c is None else table.names[c] for c in features)
    return Rows(table.matrix(features, absent=0.0), truth, groups, names)


def _features(
    table: DataTable, model: Model, label: int | None, titles: Sequence[str] | None
) -> Sequence[int | None]:
    used = used_features(model)
    if model.feature_names and table.names:
        return matching.by_name(table, model.feature_names, used)
    if titles and matching.shares_titles(table, titles, used):
        return matching.by_name(table, titles, used, like="the first file")
    if model.input.format == Format.IQ and table.width < model.n_features:
        raise TinysecError(
            f"The pipeline starts with Spectrogram, so it takes IQ samples, and {table.source} has "
            f"only {table.width:,} columns. Give a SigMF, WAV or raw recording, or rows from "
            "`simulate sparta --iq`."
        )
    columns = matching.by_count(table, model.n_features, model.classes, label)
    if isinstance(table.columns, np.ndarray):
        return columns
    needed = set(used.tolist())
    return [
        c if feature in needed or not table.is_text(c) else None
        for feature, c in enumerate(columns)
    ]


def _extra(table: DataTable, name: str) -> Array | None:
    values = table.extras.get(name)
    if values is not None and values.shape != (len(table.columns[0]),):
        raise TinysecError(
            f"{table.source}: {name} has the shape {values.shape}, and X has "
            f"{len(table.columns[0])} rows. Save one value for each row."
        )
    return as_text(values) if values is not None and values.dtype.kind in "OS" else values


def read_labelled(
    path: Path,
    label: str | None = None,
    drop: Sequence[str] = (),
    group: str | None = None,
    keep: Sequence[str] = (),
) -> Labelled:
    """Every column of numbers is a feature, but for the label, the group and those dropped.

    Time stamps and row counters are features only if ``keep`` names them.
    """
    table = read_table(path, _column_names(label, group, *drop, *keep))
    aside = {table.require(name) for name in drop}

    def column_values(name: str | None, default: str) -> Array | None:
        if (name or default) in table.extras:
            return _extra(table, name or default)
        if name is None and default == "group" and table.find(default) not in (None, *aside):
            name = default
        if name is None:
            return None
        aside.add(column := table.require(name))
        values = table.values(column)
        absent = np.isnan(values) if values.dtype.kind == "f" else values.astype(str) == ""
        if absent.any():
            raise TinysecError(
                f"{path}, data row {absent.argmax() + 1}: {table.title(column)} is empty. "
                "Fill it in, or remove the row."
            )
        return values

    y, groups = column_values(label, "y"), column_values(group, "group")
    if y is not None and y.dtype.kind == "U" and (y == "").any():
        raise TinysecError(f"{path}, data row {(y == '').argmax() + 1} has no label. Remove it.")
    if y is None:
        raise TinysecError(f"Name the label column of {path} with --label.")
    kept = {table.require(name) for name in keep}
    if both := sorted(kept & aside):
        raise TinysecError(
            f"{table.title(both[0])} is the label, the group or dropped. Leave out its --keep."
        )
    spare = [
        c for c in range(table.width) if c not in aside | kept and not matching.is_unnamed(table, c)
    ]
    mixed = not isinstance(table.columns, np.ndarray)
    if unusable := [c for c in spare if mixed and (table.is_text(c) or table.is_empty(c))]:
        note(f"Left out, as they hold no numbers: {table.titles(unusable)}.")
    spare = sorted(set(spare) - set(unusable))
    if stamps := [c for c in spare if matching.is_bookkeeping(table, c)]:
        note(
            f"Left out, as time stamps or row counters: {table.titles(stamps)}. "
            "--keep makes one a feature."
        )
    features = sorted(kept.union(spare) - set(stamps))
    if not features:
        raise TinysecError(f"{path} has no columns of numbers beside its label.")
    names = table.names and tuple(table.names[column] for column in features)
    if names and len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise TinysecError(f"{path} has two columns named {twice!r}. Rename one.")
    left_out = (table.names[c] if table.names else str(c + 1) for c in sorted(unusable + stamps))
    return Labelled(
        table.matrix(features), matching.one_spelling(y), groups, names, tuple(left_out)
    )


def read_chunks(path: Path, names: Sequence[str]) -> Iterator[Array]:
    """Those columns of a table of any length; one that is absent is NaN.

    A row of empty cells is a sample that was missed, so it stays.
    """
    rows = 0
    for part in read_parts(path, names):
        yield from _streamed(part, names, first_row=rows + 1)
        rows += len(part.columns[0])
    if not rows:
        raise TinysecError(f"{path} has no rows of data.")


def _stream_columns(table: DataTable, names: Sequence[str]) -> list[int | None]:
    further = range(len(names), table.width)  # trailing separators make empty columns
    if table.names is None and table.width >= len(names) and all(map(table.is_empty, further)):
        return list(range(len(names)))
    columns = [table.find(name) for name in names]
    if all(column is None for column in columns):
        has = f"It has {table.titles(range(table.width))}" if table.names else "It has no header"
        raise TinysecError(f"{table.source} has no column named {' or '.join(names)}. {has}.")
    return columns


def _streamed(table: DataTable, names: Sequence[str], first_row: int = 1) -> Iterator[Array]:
    columns = _stream_columns(table, names)
    for start in range(0, len(table.columns[0]), CHUNK_ROWS):
        cells = [column[start : start + CHUNK_ROWS] for column in table.columns]
        chunk = DataTable(
            table.source, table.names, cells, table.parse, first_row=first_row + start
        )
        yield chunk.matrix(columns)
