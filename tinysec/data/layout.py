"""Where the table lies in a text file: its separator, its header and its first row.

An ambiguous line counts as data, so that it becomes a row or an error.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import NamedTuple

from tinysec.data.lines import (
    SPACES,
    is_blank,
    is_comment,
    is_number,
    is_text,
    plain,
    records,
    split,
    trimmed,
)

_SEPARATORS = (",", ";", "\t", "|", SPACES)
_SAMPLED_COLUMNS = 64
# By shape alone, "dB,dB" under the header could not be told from "ERR,ERR".
_UNIT = re.compile(
    r"(?i:db\w{0,3}|[kmg]?hz|deg\w*|rad|[mnuμ]?sec\w*|min|hours?|rpm|ppm|[km]?bps|bits?|bytes?"
    r"|counts?|samples?|units?|volts?|ohms?|met(er|re)s?|percent|celsius|ratio|utc|a\.u\.|float\d*)"
    r"|[pnuμmchkMG]?([smgVAWJNKTΩ]|Pa|bar)|°[CF]?|%"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    skip: int  # lines above the first row of data
    width: int
    fewest: int  # cells in a row: the columns after these come from trailing separators
    worded: bool  # whether the first column holds words
    header: tuple[str, ...] | None = None
    # What a joined log repeats, as ``signature`` gives it: the header and units, and the titles.
    headings: frozenset[tuple[str, ...]] = frozenset()
    titles: frozenset[tuple[str, ...]] = frozenset()


class _Line(NamedTuple):
    start: int
    end: int
    cells: list[str]
    comment: bool


def signature(cells: Sequence[str], digits: bool = True) -> tuple[str, ...]:
    names = (plain(cell) for cell in trimmed(cells))
    return tuple(names if digits else (re.sub(r"\d+", "0", name) for name in names))


def find_layout(lines: list[str], wanted: Collection[str]) -> Layout | None:
    """From a file's first lines. Names in ``wanted`` settle which line is the header."""
    names = {plain(name) for name in wanted}
    sample = max((_Sample(lines, mark, names) for mark in _SEPARATORS), key=_Sample.plausibility)
    return sample.layout() if sample.body else None


class _Sample:
    """The first lines, as one separator would split them."""

    def __init__(self, lines: list[str], separator: str, wanted: set[str]) -> None:
        self.text, self.separator, self.wanted = lines, separator, wanted
        self.lines = [
            _Line(start, end, self._cells(text), is_comment(text))
            for start, end, text, _ in records(lines, separator)
            if not is_blank(text)
        ]
        rows = [line.cells for line in self.lines if not line.comment]
        self.rows = rows or [line.cells for line in self.lines]
        body = [row for row in self.rows if any(map(is_number, _ends(row)))] or self.rows
        self.width = Counter(map(len, reversed(body))).most_common(1)[0][0] if body else 0
        self.body = [row for row in body if len(row) == self.width]

    def _cells(self, text: str) -> list[str]:
        cells = split(text, self.separator)
        if is_comment(text) and plain(cells[0]) not in self.wanted:
            cells = split(text.lstrip("# "), self.separator)  # numpy.savetxt's header is a comment
        return [cell.strip() for cell in cells]

    def plausibility(self) -> tuple[int, bool, bool]:
        """The right separator puts most digits in numeric cells, and fits the header too."""
        digits = sum(
            sum(map(str.isdigit, cell))
            for row in self.rows[-8:]
            for cell in row[:8192]
            if len(row) >= self.filled and is_number(cell)
        )
        above = list(takewhile(lambda row: row is not self.body[0], self.rows)) if self.body else []
        return digits, not above or any(map(self._fits, above)), self.width > 1

    @cached_property
    def numeric(self) -> list[int]:
        return [
            column
            for column, cells in enumerate(zip(*self.body[-5:], strict=True))
            if sum(map(is_number, cells)) >= max(1, sum(map(is_text, cells)))
        ]

    @cached_property
    def filled(self) -> int:
        """The width without the columns that trailing separators make."""
        return max(len(trimmed(row)) for row in self.body) if self.body else 0

    def layout(self) -> Layout:
        worded = any(
            row[0] and not row[0][0].isdigit() and is_text(row[0]) for row in self.body[1:]
        )
        worded &= 0 not in self.numeric
        if (header := self._header()) is None:
            return Layout(self.separator, self._after_title(), self.width, self.filled, worded)
        names = trimmed(header.cells)
        if self._lacks_index(names):
            names.insert(0, "")
        width, fewest = max(self.width, len(names)), max(self.filled, len(names))
        if self._hits(names) and len(header.cells) < self.filled and names[0]:
            width = fewest = len(names)  # the rows are too long, and the first will say so
        position = self.lines.index(header)
        units = [line for line in self.lines[position + 1 :][:1] if self._is_units(line.cells)]
        # Among whole numbers, a header of 0,1,2 that recurs further down is as likely to be a row.
        repeatable = [header] if self._has_fractions or not _counts_up(header.cells) else []
        return Layout(
            self.separator,
            (units or [header])[0].end,
            width,
            fewest,
            worded,
            (*names, *[""] * (width - len(names))),
            frozenset(signature(line.cells) for line in repeatable + units),
            frozenset(signature(line.cells, digits=False) for line in self.lines[:position]),
        )

    def _header(self) -> _Line | None:
        first = next((line for line in self.lines if not line.comment), None)
        if first and self._is_numbered(first.cells):
            return first
        above: list[_Line] = []
        for line in self.lines:
            # After a title, "2024,7,," may be a detail of it. A whole row never is.
            titled = line is not first or len(line.cells) == 1 < self.width
            if not line.comment and self._is_row(line.cells, whole=titled):
                break
            above.append(line)
        named = [line for line in above if self._is_names(line.cells)]
        # Names for more columns than the rows have are a header still, of rows that are too short.
        named = [line for line in named if self._fits(line.cells)] or [
            line
            for line in named
            if not line.comment and (len(line.cells) > self.width or self._hits(line.cells))
        ]
        if not named:
            return None
        best = max(named, key=self._merit)
        # An earlier log with other columns must not pass for a title.
        for line, below in pairwise(above[: above.index(best) + 1]):
            names = set(signature(line.cells))
            shared = 2 * len(names & set(signature(best.cells))) > len(names)
            if (
                shared
                and not line.comment
                and below is not best
                and any(map(is_number, below.cells))
            ):
                return line
        return best

    def _merit(self, line: _Line) -> tuple[int, bool, int, int]:
        """Ranks possible headers: column names vary more than a title, group names or units."""
        variety = len(set(line.cells) - {""})
        place = line.start if line.comment else -line.start
        return self._hits(line.cells), not line.comment, variety, place

    def _hits(self, cells: list[str]) -> int:
        return len(self.wanted & set(map(plain, cells)))

    def _measured(self, cells: list[str]) -> list[str]:
        return [cells[column] for column in self.numeric if column < len(cells)]

    def _is_row(self, cells: list[str], whole: bool) -> bool:
        measured = self._measured(cells)
        if whole and not (self.filled <= len(cells) and all(measured)):
            return False
        return any(measured) and not any(map(is_text, measured)) and not self._is_names(cells)

    def _is_names(self, cells: list[str]) -> bool:
        """Whether they name columns, unlike a padded title or "12:00:01,NO LOCK,NO LOCK"."""
        if any(is_text(cell) and plain(cell) in self.wanted for cell in cells) and self._fits(
            cells
        ):
            return not any(map(is_number, cells)) or not self._recurs(cells)
        measured = self._measured(cells) if self.numeric and len(cells) >= self.filled else cells
        words = [cell for cell in measured if is_text(cell)]
        numbers = [cell for cell in measured if is_number(cell)]
        if not words or (len(words) > 1 and len(set(words)) == 1) or self._recurs(cells):
            return False
        if any(re.fullmatch(r"#[A-Z/0]+[!?]|[\d:./TZ +-]*\d:\d[\d:./TZ +-]*", c) for c in cells):
            return False
        if len(numbers) >= len(words) and not _are_bins(numbers):
            return False
        return 2 * sum(map(bool, cells[1:])) >= min(len(cells), self.filled) - 1

    def _recurs(self, cells: list[str]) -> bool:
        """Whether one of its words stands in the same column of a row with numbers."""
        others = (row for row in self.body if row != cells and any(map(is_number, _ends(row))))
        return any(
            a == b and is_text(a) for row in others for a, b in zip(row, cells, strict=False)
        )

    def _is_units(self, cells: list[str]) -> bool:
        parts = [
            re.split(r"[/·*^²³\d]", cell.strip("[]() ").replace("µ", "μ"))[0] for cell in cells
        ]
        known = any(map(_UNIT.fullmatch, self._measured(parts)))
        return known and not any(map(is_number, cells)) and not self._recurs(cells)

    def _is_numbered(self, cells: list[str]) -> bool:
        """A first row of numbers can be names: the model's own, or pandas' 0, 1, 2..."""
        if not self._fits(cells):
            return False
        if 2 * self._hits(cells) > len(self.wanted) and all(map(is_number, filter(None, cells))):
            return True
        names = [cell for cell in cells if cell]
        if not names or names[0] != "0" or not _counts_up(names):
            return False
        # pandas writes 1.0 in a column of fractions, so a bare 1 there shows another writer.
        for column in zip(*(row for row in self.body if row != cells), strict=True):
            if any(map(str.isdigit, column)) and any("." in cell for cell in column):
                return False
        return self._has_fractions or len(names) > 3

    @cached_property
    def _has_fractions(self) -> bool:
        return any(cell and not cell.isdigit() for row in self.body[1:4] for cell in row)

    def _fits(self, cells: list[str]) -> bool:
        """A header may lack the name of an index column, or differ by trailing separators."""
        if len(cells) >= self.filled:
            return len(trimmed(cells)) <= self.width
        return self._lacks_index(cells)

    def _lacks_index(self, names: list[str]) -> bool:
        lacks = len(names) == self.filled - 1 and self.width > 2 and all(names)
        return lacks and _counts_up([row[0] for row in self.body])

    def _after_title(self) -> int:
        """Without a header, only an empty line sets a title apart from the rows."""
        rows = [line for line in self.lines if not line.comment]
        end = 0
        for line, below in pairwise(rows):
            if any(map(is_number, line.cells)) or len(trimmed(line.cells)) >= self.filled:
                break
            if any(is_blank(text) for text in self.text[line.end : below.start]):
                end = below.start
                break
        return end


def _ends(row: list[str]) -> list[str]:
    return row[:_SAMPLED_COLUMNS] + row[-_SAMPLED_COLUMNS:]


def _counts_up(cells: list[str]) -> bool:
    first = 0 if cells[0] == "0" else 1
    return cells == [str(number) for number in range(first, first + len(cells))]


def _are_bins(numbers: list[str]) -> bool:
    """Names such as 0, 1 or 2400, 2405, 2410."""
    values = [float(cell) for cell in numbers if re.fullmatch(r"-?\d+(\.\d+)?", cell)]
    steps = [b - a for a, b in pairwise(values)]
    even = len(steps) > 1 and max(steps) - min(steps) < 0.01 * abs(steps[0])
    rising = len(steps) > 7 and (min(steps) > 0 or max(steps) < 0)
    return numbers == ["0", "1"] or even or rising
