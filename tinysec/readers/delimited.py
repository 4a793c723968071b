"""CSV and its relatives, read in blocks of text cells."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tinysec.errors import TinysecError
from tinysec.ir import Array
from tinysec.readers.layout import MISSING, NUMERALS, SPACES, Layout, find_layout, is_filler

MAX_COLUMNS = 100_000
MAX_LINE = 1 << 24
_HEAD_LINES, _HEAD_CHARACTERS = 200, 1 << 20
_BLOCK = 1 << 22
_TOTAL = re.compile(r"(?i)\W*((grand )?totals?|sum)\W")


class Delimited:
    def __init__(self, path: Path, wanted: Collection[str] = ()) -> None:
        self.path = path
        head: list[str] = []
        with self._open() as file:
            size = 0
            while len(head) < _HEAD_LINES and (size < _HEAD_CHARACTERS or len(head) < 12):
                if not (line := self._read(file, 0)):
                    break
                head.append(line)
                size += len(line)
        if (layout := find_layout(head, wanted)) is None:
            raise TinysecError(f"{path} is empty. Save the table again.")
        if layout.width > MAX_COLUMNS:
            raise TinysecError(
                f"{path} has {layout.width:,} columns; the limit is {MAX_COLUMNS:,}."
            )
        self.layout: Layout = layout
        # In a single column, a blank line is an empty cell, unless the file is double-spaced.
        touching = any(a.strip() and b.strip() for a, b in pairwise(head))
        self._blank_is_cell = layout.width == 1 and touching
        self._point = ""  # the decimal marks that cells have shown

    def _open(self) -> TextIO:
        return self.path.open(encoding="utf-8-sig")

    def _read(self, file: TextIO, size: int) -> str:
        """About ``size`` characters, up to the end of a line."""
        try:
            text, rest = file.read(size), file.readline(MAX_LINE)
        except UnicodeDecodeError:
            text = rest = "\0"
        if "\0" in rest:
            raise TinysecError(
                f"{self.path} is not UTF-8 text. Save the table as CSV UTF-8; or give a Parquet, "
                ".npy or .npz file."
            )
        if len(rest) == MAX_LINE:
            raise TinysecError(f"{self.path} has a line longer than {MAX_LINE >> 20} MiB.")
        return text + rest

    def blocks(self) -> Iterator[Any]:
        """Arrow tables of text. Rows of bare separators are kept."""
        names = [str(column) for column in range(self.layout.width)]
        types = dict.fromkeys(names, pa.string())
        convert = csv.ConvertOptions(column_types=types, check_utf8=False)
        size = _BLOCK * min(4, 1 + self.layout.width // 256)  # each block costs a step a column
        with self._open() as file:
            for _ in range(self.layout.skip):
                file.readline()
            line, text = self.layout.skip, self._read(file, size)
            while text:
                if '"' in text and text.count('"') % 2:  # ends inside a quoted cell
                    text += self._read(file, _BLOCK // 64)
                following = self._read(file, size)
                body = text if following else _without_total(text).rstrip(" \n") + "\n"
                if body.strip():
                    yield self._parse(body, line, names, convert)
                line, text = line + text.count("\n"), following

    def _parse(self, text: str, line: int, names: list[str], convert: Any) -> Any:
        separator, width = self.layout.separator, self.layout.width
        if separator == SPACES:
            text = "\n".join(" ".join(row.split()) for row in text.split("\n"))
        elif '"' in text:
            text = text.replace(f'{separator} "', f'{separator}"')
        if "#" in text or "`" in text:
            text = re.sub(r"(?m)^(```|# ).*\n?", "", text)
        ragged: list[Any] = []

        def skip_filler(row: Any) -> str:
            if is_filler(row.text):
                return "skip"
            ragged.append(row)
            return "error"

        data = text.encode()
        try:
            block = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(
                    delimiter=separator,
                    ignore_empty_lines=not self._blank_is_cell,
                    invalid_row_handler=skip_filler,
                ),
                convert,
            )
        except pa.ArrowInvalid as error:
            if not ragged:
                raise TinysecError(f"{self.path} is not a readable table: {error}") from error
            row = ragged[0]
            line += 1 + text.count("\n", 0, max(0, f"\n{text}\n".find(f"\n{row.text}\n")))
            raise TinysecError(
                f"{self.path}, line {line}: {row.actual_columns} cells where the other rows have "
                f"{width} ({row.text[:40]!r}). Complete the line or remove it."
            ) from error
        if not self._point and "," in text and (separator != "," or '"' in text):
            self._point = _decimal_marks(block)
        return block

    def numbers(self, cells: Any) -> tuple[Array, Array]:
        """A column's values, and which of its cells are not numbers. Missing cells are NaN."""
        if "," not in self._point and (values := _cast(cells)) is not None:
            return values, np.zeros(len(cells), bool)
        cells = pc.utf8_trim_whitespace(cells)
        cells = pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), "nan", cells)
        if "," not in self._point:
            values = _cast(cells)
        elif not pc.any(pc.match_substring(cells, ".")).as_py():
            values = _cast(pc.replace_substring(cells, ",", "."))
        else:
            values = None
        if values is not None:
            return values, np.zeros(len(cells), bool)
        values = self._either_mark(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"))
        return values, np.isnan(values) & pc.not_equal(cells, "nan").to_numpy()

    def _either_mark(self, cells: Any) -> Array:
        """1,234 and 1.234 are read as the column's other cells are, or else as the file's are."""
        point, comma = _read_with(".", cells), _read_with(",", cells)
        shown = _shown_marks(point, comma)
        values = np.where(np.isnan(point), comma, point)
        unclear = np.isfinite(point) & np.isfinite(comma) & (point != comma)
        mark = shown or self._point
        if mark in (".", ","):
            settled = point if mark == "." else comma
        else:  # nothing to go by: a lone mark is decimal, but 1,234 only between semicolons
            trusted = not mark and (self.layout.separator == ";" or np.abs(point) < np.abs(comma))
            settled = np.where(
                trusted, np.where(np.abs(point) < np.abs(comma), point, comma), np.nan
            )
        return np.where(unclear, settled, values)


def without_blank_rows(cells: Any) -> Any:
    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        blank &= _as_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        if not blank.any():
            return cells
    return cells.filter(~blank)


def _as_numpy(numbers: Any) -> Array:
    return np.from_dlpack(numbers.combine_chunks())  # to_numpy would import pandas


def _cast(cells: Any) -> Array | None:
    try:
        return _as_numpy(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None


def _read_with(mark: str, cells: Any) -> Array:
    """The values with that decimal mark; NaN where a cell cannot be read so."""
    digits = pc.if_else(pc.match_substring_regex(cells, f"(?i)^({NUMERALS[mark]})$"), cells, "nan")
    digits = pc.replace_substring_regex(digits, rf"[^0-9a-zA-Z+{mark}-]", "")
    return _as_numpy(pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()))


def _shown_marks(point: Array, comma: Array, stray: float = 0) -> str:
    """The marks that cells can be read with alone, beyond a ``stray`` share of those with marks."""
    marked = np.sum((point != comma) & ~(np.isnan(point) & np.isnan(comma)))
    alone = {".": ~np.isnan(point) & np.isnan(comma), ",": ~np.isnan(comma) & np.isnan(point)}
    return "".join(mark for mark, cells in alone.items() if cells.sum() > stray * marked)


def _decimal_marks(block: Any) -> str:
    rows = block.slice(0, 1 + 100_000 // block.num_columns)
    chunks = [chunk for column in rows.columns for chunk in column.chunks]
    cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.string()))
    return _shown_marks(_read_with(".", cells), _read_with(",", cells), stray=0.02)


def _without_total(text: str) -> str:
    body, _, last = text.rstrip('\n,;\t "').rpartition("\n")
    repeated = (match := _TOTAL.match(last)) and f"\n{match[0]}" in f"\n{body}"
    return body + "\n" if match and body and not repeated else text
