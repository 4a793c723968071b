"""Cells of text as numbers, with either decimal mark."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tinysec.data.lines import MISSING, NUMERALS
from tinysec.ir import Array


class Numerals:
    """Reads the numbers of one file."""

    def __init__(self, separator: str) -> None:
        self._separator = separator
        self._point = ""  # the decimal marks that cells have shown

    def learn(self, block: Any, text: str) -> None:
        """Look for the decimal mark in an Arrow table, which was parsed from that text."""
        if not self._point and "," in text and (self._separator != "," or '"' in text):
            self._point = _decimal_marks(block)

    def read(self, cells: Any) -> tuple[Array, Array]:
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
            trusted = not mark and (self._separator == ";" or np.abs(point) < np.abs(comma))
            settled = np.where(
                trusted, np.where(np.abs(point) < np.abs(comma), point, comma), np.nan
            )
        return np.where(unclear, settled, values)


def as_numpy(numbers: Any) -> Array:
    return np.from_dlpack(numbers.combine_chunks())  # to_numpy would import pandas


def _cast(cells: Any) -> Array | None:
    try:
        return as_numpy(pc.cast(cells, pa.float64()))
    except pa.ArrowInvalid:
        return None


def _read_with(mark: str, cells: Any) -> Array:
    """The values with that decimal mark; NaN where a cell cannot be read so."""
    digits = pc.if_else(pc.match_substring_regex(cells, f"(?i)^({NUMERALS[mark]})$"), cells, "nan")
    digits = pc.replace_substring_regex(digits, rf"[^0-9a-zA-Z+{mark}-]", "")
    return as_numpy(pc.cast(pc.replace_substring(digits, ",", "."), pa.float64()))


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
