"""The lines of a text table: where a record ends, and what its cells look like."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

SPACES = " "  # as a separator: any run of blanks
MISSING = ("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?")
MAX_CELL_LINES = 200

# But not #N/A, #DIV/0!, #12 or a column named #.
_COMMENT = re.compile(r'\s*(```|"?sep=.?"?$|#(?!N/A|[A-Z/0]+[!?]|\d|[,;\t|]))')


def _numeral(point: str, group: str) -> str:
    marks = group + "'\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
    whole = rf"[1-9]\d{{0,2}}([{marks}]\d{{3}})+|\d+"
    return rf"[+-]?((({whole})([{point}]\d*)?|[{point}]\d+)(e[+-]?\d+)?|inf|infinity)"


NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}  # by decimal mark
_NUMBER = re.compile("|".join(NUMERALS.values()), re.I)


class TextRecord(NamedTuple):
    """One line, or several if a quoted cell has line breaks."""

    start: int
    end: int
    text: str
    unclosed: bool = False  # it opens a quote that is never closed, or only in another row


def plain(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.strip().replace("\N{MINUS SIGN}", "-")))


def is_text(cell: str) -> bool:
    return not is_number(cell) and cell.strip().casefold() not in MISSING


def is_blank(line: str) -> bool:
    return not line.strip(' \t,;|"\x1a')


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def split(text: str, separator: str) -> list[str]:
    if '"' not in text:
        return text.split(None if separator == SPACES else separator)
    text = text.strip() if separator == SPACES else text
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell of over 128 KiB, or a line break outside quotes
        return [text]


def trimmed(cells: Sequence[str]) -> list[str]:
    """Without spaces around the cells, or the empty cells at the end."""
    kept = [cell.strip() for cell in cells]
    while kept and not kept[-1]:
        kept.pop()
    return kept


def ends_in_quotes(text: str, separator: str) -> bool:
    return '"' in text and bool(_open_quote(separator).fullmatch(text))


@cache
def _open_quote(separator: str) -> re.Pattern[str]:
    opened, mark = r' *+"(?:[^"]++|"")*+', re.escape(separator)
    return re.compile(rf'(?:(?:{opened}"|(?! *"))[^{mark}]*+{mark})*+{opened}')


def records(lines: Sequence[str], separator: str, width: int | None = None) -> Iterator[TextRecord]:
    """``width`` is the fewest cells that a row has, where that is known."""
    end = 0
    for start, line in enumerate(lines):
        if start < end:
            continue
        if ends_in_quotes(line, separator):
            record = _continued(lines, start, separator, width)
            end = record.end
            yield record
        else:
            yield TextRecord(start, start + 1, line)


def _continued(lines: Sequence[str], start: int, separator: str, width: int | None) -> TextRecord:
    unclosed = TextRecord(start, start + 1, lines[start], unclosed=True)
    if is_comment(lines[start]):
        return unclosed
    for end in range(start + 2, min(len(lines), start + MAX_CELL_LINES) + 1):
        if not ends_in_quotes('"' + lines[end - 1], separator):
            text = "\n".join(lines[start:end])
            needed = (width or len(split(text, separator))) - 1
            # If two of its lines could each be a row, the quotes are strays.
            rows = sum(line.count(separator) >= needed for line in lines[start:end])
            closed = re.match(rf'(?:[^"]|"")*+" *({re.escape(separator)}|$)', lines[end - 1])
            return unclosed if rows > 1 or not closed else TextRecord(start, end, text)
    return unclosed
