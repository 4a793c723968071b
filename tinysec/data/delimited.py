"""CSV and its relatives, read in blocks of text cells. Each data line becomes a row or an error."""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tinysec.data.layout import Layout, find_layout, signature
from tinysec.data.lines import (
    MAX_CELL_LINES,
    SPACES,
    TextRecord,
    ends_in_quotes,
    is_blank,
    is_comment,
    is_number,
    records,
    split,
    trimmed,
)
from tinysec.data.numerals import Numerals, as_numpy
from tinysec.data.text import open_text, read_lines
from tinysec.support.errors import TinysecError

MAX_COLUMNS = 100_000
_HEAD_ROWS, _HEAD_LINES, _HEAD_CHARACTERS = 200, 10_000, 1 << 20
_BLOCK = 1 << 22
_TOTAL = re.compile(r'(?i)[\s",;|]*((grand )?totals?|sum):?"?( *[,;\t|]| +(?=[\d+-]))')


class Delimited:
    def __init__(self, path: Path, file: IO[str], wanted: Collection[str]) -> None:
        self.path, self._file = path, file
        self._head = self._read_head()
        if (layout := find_layout(self._head, wanted)) is None:
            raise TinysecError(f"{path} is empty. Save the table again.")
        if layout.width > MAX_COLUMNS:
            raise TinysecError(
                f"{path} has {layout.width:,} columns; the limit is {MAX_COLUMNS:,}."
            )
        self.layout: Layout = layout
        self.numerals = Numerals(layout.separator)
        # In a single column, a blank line is an empty cell, unless the file is double-spaced.
        touching = any(a.strip() and b.strip() for a, b in pairwise(self._head))
        self._blank_is_cell = layout.width == 1 and touching
        # A word of each heading, by which a quick search finds it again.
        above = "\n".join(self._head[: layout.skip])
        self._clues = [
            max(re.findall(r'[^\s",;|]+', line) or ["#"], key=len)
            for line in above.split("\n")
            if signature(split(line.lstrip("# "), layout.separator)) in layout.headings
        ]

    def _read_head(self) -> list[str]:
        head: list[str] = []
        rows = size = 0
        while rows < _HEAD_ROWS and len(head) < _HEAD_LINES:
            if (size > _HEAD_CHARACTERS and rows >= 12) or size > 256 * _HEAD_CHARACTERS:
                break
            if not (line := read_lines(self._file, self.path)):
                break
            head.append(line.removesuffix("\n"))
            rows += not is_blank(head[-1]) and not is_comment(line)
            size += len(line)
        return head

    def blocks(self) -> Iterator[Any]:
        """Arrow tables of text. Rows of bare separators are kept."""
        size = _BLOCK * min(4, 1 + self.layout.width // 256)  # each block costs a step a column
        line = self.layout.skip
        text = "".join(row + "\n" for row in self._head[line:])
        text += read_lines(self._file, self.path, size)
        while text:
            following = read_lines(self._file, self.path, size)
            text = self._normalised(text if following else self._without_footer(text))
            parts, rest = self._parts(text, line, last=not following)
            if parts:
                block = pa.concat_tables(parts)
                self.numerals.learn(block, text)
                yield block
            line, text = line + text.count("\n") - rest.count("\n"), rest + following

    def _parts(self, text: str, line: int, last: bool) -> tuple[list[Any], str]:
        """The text's rows, and the lines at its end that need what follows.

        Python is slow, so an odd line is first narrowed down by halving.
        """
        if (block := self._regular(text)) is not None:
            return [block] if block else [], ""
        middle = text.find("\n", len(text) // 2) + 1
        if len(text) < _BLOCK >> 8 or middle == len(text):
            return self._irregular(text, line, last)
        first, rest = self._parts(text[:middle], line, last=False)
        if 2 * len(rest) > middle:
            return self._irregular(text, line, last)
        middle -= len(rest)
        second, rest = self._parts(text[middle:], line + text.count("\n", 0, middle), last)
        return first + second, rest

    def _without_footer(self, text: str) -> str:
        body, _, last = text.rstrip('\n,;\t "').rpartition("\n")
        if (total := _TOTAL.match(last)) and (body or not self.layout.worded):
            earlier = "\n".join(["", *self._head[:-1], body]).count(f"\n{total[0]}")
            if earlier <= (last in self._head[:-1]):  # or else it is a value of the first column
                text = body
        return text.rstrip(" \n") + "\n" if text.strip(" \n") else ""

    def _normalised(self, text: str) -> str:
        separator = self.layout.separator
        if separator == SPACES:
            return "\n".join(" ".join(row.split()) for row in text.split("\n"))
        if _holds(text, ' "'):
            return re.sub(f'{re.escape(separator)} +"', f'{separator}"', text)
        return text

    def _parsed(self, text: str) -> Any:
        names = [str(column) for column in range(self.layout.width)]
        data = text.encode()
        return csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=self.layout.separator, ignore_empty_lines=not self._blank_is_cell
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )

    def _regular(self, text: str) -> Any:
        """The block, if each of its lines is plainly one row. Otherwise None."""
        separator = self.layout.separator
        end = len(text)
        while text.endswith("\n", 0, end):  # rstrip would copy the block
            end -= 1
        last = text[text.rfind("\n", 0, end) + 1 : end]
        if (
            any(_holds(text, clue) for clue in self._clues)
            or text.startswith(("#", "`"))
            or any(_holds(text, start) for start in ("\n#", "\n`"))
            or ends_in_quotes(last, separator)
            or self._is_title(last)
        ):
            return None
        try:
            block = self._parsed(text)
        except pa.ArrowInvalid:
            return None
        if '"' in text and len(block) != text.count("\n"):
            return block if len(block) == sum(map(bool, text.split("\n"))) else None
        return block

    def _irregular(self, text: str, offset: int, last: bool) -> tuple[list[Any], str]:
        """As ``_parts``, line by line."""
        lines = text.split("\n")[:-1]
        rows: list[TextRecord] = []
        end = len(lines)
        for record in records(lines, self.layout.separator, self.layout.fewest):
            if record.unclosed and not last and record.start + MAX_CELL_LINES > len(lines):
                end = record.start
                break
            if self._is_heading(record.text):
                del rows[self._titles_from(rows) :]
            elif record.text or self._blank_is_cell:
                rows.append(record)
        if not last and (titles := rows[self._titles_from(rows) :]):
            end, rows = titles[0].start, rows[: -len(titles)]
        kept = [row for record in rows if (row := self._row(record, offset)) is not None]
        try:
            block = self._parsed("\n".join(kept) + "\n") if kept else []
        except pa.ArrowInvalid as error:
            raise TinysecError(f"{self.path} is not a readable table: {error}") from error
        if len(block) != len(kept):
            raise TinysecError(f"{self.path} has a stray quote after line {offset:,}. Remove it.")
        return [block] if kept else [], "".join(line + "\n" for line in lines[end:])

    def _is_heading(self, text: str) -> bool:
        for clue in self._clues:
            if clue in text:
                cells = split(text.lstrip("# "), self.layout.separator)
                return signature(cells) in self.layout.headings
        return False

    def _is_title(self, text: str) -> bool:
        titles, separator = self.layout.titles, self.layout.separator
        return bool(titles) and signature(split(text, separator), digits=False) in titles

    def _titles_from(self, rows: list[TextRecord]) -> int:
        """The index at which trailing title lines begin, or the length if there are none."""
        start = len(rows)
        for place in reversed(range(len(rows))[-MAX_CELL_LINES:]):
            text = rows[place].text
            if self._is_title(text):
                start = place
            elif not is_blank(text) and not is_comment(text):
                break
        return start

    def _row(self, record: TextRecord, offset: int) -> str | None:
        """The line with exactly the table's cells; None if it is empty or a comment."""
        text, separator, width = record.text, self.layout.separator, self.layout.width
        if '"' not in text and "#" not in text and text.count(separator) == width - 1 > 0:
            return text

        def fault(problem: str) -> TinysecError:
            line = offset + record.start + 1
            return TinysecError(f"{self.path}, line {line} ({text[:40]!r}): {problem}.")

        cells = split(text, separator) or [""]
        fits = self.layout.fewest <= len(cells) and len(trimmed(cells)) <= width
        if is_comment(text):
            if not fits or not any(map(is_number, cells[1:])):
                return None
            if text.lstrip().startswith("# "):
                if self.layout.worded:
                    raise fault("this may be a row or a comment. Remove the # or the line")
                return None
        if record.unclosed:
            raise fault("a quote is not closed on this line. Close it, or remove it")
        if not fits:
            if is_blank(text):
                return None
            raise fault(
                f"{len(cells)} cells where the table has {self.layout.fewest}. "
                "Correct the line or remove it"
            )
        if len(cells) <= width:
            return text + separator * (width - len(cells))
        return text.rsplit(separator, len(cells) - width)[0] or '""'


def _holds(text: str, word: str) -> bool:
    return all(letter in text for letter in word) and word in text  # one letter is found far faster


def read_blocks(path: Path, wanted: Collection[str]) -> Iterator[tuple[Delimited, Any]]:
    with open_text(path) as file:
        table = Delimited(path, file, wanted)
        for block in table.blocks():
            yield table, block


def without_blank_rows(cells: Any) -> Any:
    blank = np.ones(len(cells), bool)
    for column in cells.columns:
        blank &= as_numpy(pc.binary_length(pc.utf8_trim_whitespace(column))) == 0
        if not blank.any():
            return cells
    return cells.filter(~blank)
