"""Which of a table's columns are a model's features, and which is its label."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from tinysec.data.bookkeeping import is_row_counter, is_time_stamp
from tinysec.data.lines import plain
from tinysec.data.table import DataTable
from tinysec.ir import Array
from tinysec.support.errors import TinysecError, listed

_LABEL = re.compile(r"(.*[ _.-])?(labels?|class|target)([ _.-].*)?|y|anomaly|category")
_PLAIN_LABEL = re.compile("label|class|target")
_BOOKKEEPING = re.compile(
    r"(.*[ _.-])?id|#|index|idx|row|time|timestamp|date|datetime|split|train|test|fold|group"
)


def is_unnamed(table: DataTable, column: int) -> bool:
    """pandas and R save their index under no name; a trailing separator makes such a column too."""
    if table.names is None:
        return column == table.width - 1 > 0 and table.is_empty(column)
    return bool(re.fullmatch(r"|Unnamed: [\d.]+", table.names[column], re.I))


def is_bookkeeping(table: DataTable, column: int) -> bool:
    """A time stamp or a row counter. Without names, only the first column is taken for one."""
    if table.names is None and column:
        return False
    name, values = table.names[column] if table.names else "", table.values(column)
    if values.dtype.kind not in "iuf":
        return False
    return is_time_stamp(name, values) or is_row_counter(name, values)


def _increments(table: DataTable, column: int) -> set[int]:
    """The steps from row to row of a column of whole numbers."""
    values = table.values(column)
    return set(np.diff(values).tolist()) if values.dtype.kind == "i" and len(values) > 2 else {0}


def _named(pattern: re.Pattern[str], table: DataTable, column: int) -> bool:
    return bool(table.names and pattern.fullmatch(plain(table.names[column])))


def class_indices(labels: Array, classes: Array) -> Array:
    """Each label's place among the classes, or -1. The labels 1, 1.0 and "1" are the same."""

    def canonical(label: object) -> str | float:
        text = unicodedata.normalize("NFKC", str(label)).strip().casefold()
        try:
            return float({"true": "1", "false": "0"}.get(text, text))
        except ValueError:
            return text

    exact = {str(label): index for index, label in enumerate(classes)}
    loose = {canonical(label): index for index, label in enumerate(classes)}
    distinct, inverse = np.unique(labels, return_inverse=True)
    found = [exact.get(str(label), loose.get(canonical(label), -1)) for label in distinct]
    return np.array(found)[inverse]


def one_spelling(labels: Array) -> Array:
    """Jam, JAM and jam become the commonest of them. Codes such as a and A stay apart."""
    if labels.dtype.kind != "U":
        return labels
    distinct, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    usual: dict[str, str] = {}
    for index in np.argsort(-counts, kind="stable"):
        word = unicodedata.normalize("NFKC", distinct[index])
        distinct[index] = usual.setdefault(word.casefold() if word[2:] else word, distinct[index])
    return np.asarray(distinct[inverse])


def _holds_classes(table: DataTable, column: int, classes: Array) -> bool:
    return bool((class_indices(table.values(column), classes) >= 0).all())


def guess_label(table: DataTable, spare: Sequence[int], classes: Array) -> int | None:
    """A column that is no feature, is named like a label, and holds the model's classes."""
    fitting = {
        column: len(np.unique(table.values(column)))
        for column in spare
        if (table.names is None or _named(_LABEL, table, column) or table.is_text(column))
        and _holds_classes(table, column, classes)
    }
    best = [column for column, count in fitting.items() if count == max(fitting.values())]
    return best[0] if len(best) == 1 else None


def shares_titles(table: DataTable, titles: Sequence[str], used: Array) -> bool:
    """Whether another file's titles tell the features apart, and this table has any of them."""
    distinct = {plain(titles[feature]) for feature in used} - {""}
    return len(distinct) == len(used) and not distinct.isdisjoint(map(plain, table.names or ()))


def by_name(
    table: DataTable, names: Sequence[str], used: Array, like: str = "training"
) -> list[int | None]:
    """Features that the model drops need not be there."""
    columns: list[int | None] = [None] * len(names)
    for feature in used:
        columns[feature] = table.find(names[feature])
    if absent := [repr(names[feature]) for feature in used if columns[feature] is None]:
        raise TinysecError(
            f"{table.source} lacks {len(absent)} of the model's features: {listed(absent)}. "
            f"It has {table.titles(range(table.width))}. Name the columns as in {like}."
        )
    if len(set(columns) - {None}) < len(used):
        raise TinysecError(
            f"Some of the model's features differ only in case or spaces, and {table.source} has "
            "one column for them. Name the columns exactly as in training."
        )
    return columns


def by_count(table: DataTable, count: int, classes: Array, label: int | None) -> list[int]:
    """Without names to go by, what is plainly no feature is set aside until the count is right."""
    columns = [c for c in range(table.width) if c != label and not is_unnamed(table, c)]
    ends = (0, table.width - 1)
    rules: list[Callable[[int], bool]] = [
        lambda c: c in ends and _increments(table, c) == {1},
        table.is_text,
        lambda c: _named(_LABEL, table, c) and table.values(c).dtype.kind != "f",
        lambda c: _named(_BOOKKEEPING, table, c),
        lambda c: is_bookkeeping(table, c),
        lambda c: label is None and c in ends and _holds_classes(table, c, classes),
        lambda c: c == 0 and len(table.columns[0]) > 9 and min(_increments(table, c)) > 0,
    ]
    for is_spare in rules:
        if len(columns) > count:
            kept = [column for column in columns if not is_spare(column)]
            if len(kept) < count:
                break
            columns = kept
    if len(columns) != count:
        remedy = (
            "Name the label with --label and remove other columns, or fit the model on a "
            "DataFrame so that it knows its features' names."
            if len(columns) > count
            else "Give the table that it was fitted on."
        )
        raise TinysecError(
            f"The model takes {count} features, and {table.source} has {len(columns)} columns "
            f"that could be features: {table.titles(columns)}. {remedy}"
        )
    for column in columns if label is None else ():
        if _named(_PLAIN_LABEL, table, column) and _holds_classes(table, column, classes):
            raise TinysecError(
                f"The model takes {count} features, and {table.source} has only {count - 1} "
                f"beside its label {table.title(column)}. Add the missing column."
            )
    return columns
