"""A file's text, whether or not it is compressed with gzip."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import filterfalse
from pathlib import Path
from typing import IO, Any

import chardet

from tinysec.support.errors import TinysecError

MAX_LINE = 1 << 24
# Left to choose among all code pages, chardet takes a lone ° or µ for Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_SAMPLE = 1 << 16


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rb") as file:
            # ASCII says nothing of the encoding, and the first "ä" may come late.
            pieces = iter(lambda: file.read(_SAMPLE) + file.readline(_SAMPLE), b"")
            sample = next(filterfalse(bytes.isascii, pieces), b"")
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise _not_text(path)
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise _not_text(path) from error
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise TinysecError(f"{path} is a damaged gzip file ({error}). Copy it again.") from error


def read_lines(file: IO[str], path: Path, size: int = 0) -> str:
    """About ``size`` characters, up to the end of a line."""
    text, rest = file.read(size), file.readline(MAX_LINE)
    if "\0" in text or "\0" in rest:
        raise TinysecError(
            f"{path} has zero bytes, so it is damaged or not text. Save the table as CSV UTF-8; "
            "or give a Parquet, .npy or .npz file."
        )
    if len(rest) == MAX_LINE:
        raise TinysecError(f"{path} has a line longer than {MAX_LINE >> 20} MiB.")
    return (text + rest).replace("\ufeff", "")  # each of several joined files brings its mark


def _not_text(path: Path) -> TinysecError:
    return TinysecError(
        f"{path} is not all UTF-8, UTF-16 or Windows-1252 text. Save the table as CSV UTF-8; or "
        "give a Parquet, .npy or .npz file."
    )
