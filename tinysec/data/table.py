"""A table from any supported source, as columns that convert on demand."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pandas import Series, isna, to_numeric
lazy from pyarrow.parquet import ParquetFile

from tinysec.data.lines import plain
from tinysec.data.samples import is_recording
from tinysec.ir import Array
from tinysec.support.errors import TinysecError, listed
lazy from tinysec.data.delimited import read_blocks, without_blank_rows
lazy from tinysec.frontend.files.stored import Stored
lazy from tinysec.frontend.files.unpickle import Unpickler

MAX_BYTES = 4 << 30
CHUNK_ROWS = 1 << 18
NPZ_VERSION = 1  # of the data sets that tinysec writes itself
_DECORATED = re.compile(r"\(?[+-]?(\d+[.,]\d+ ?|\d+ )\D{1,8}|\(\d+\)")  # 9.5 dB, (9.5), 9.5-
_OTHER_FILES = {
    rb"\x80[\x02-\x05]": "a pickle",
    rb"(?s)(RIF[FX]|RF64)....WAVE": "a recording",
    rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\[': "JSON",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed with something other than gzip",
}

Parser = Callable[[Any], tuple[Array, Array]]  # cells to their values, and which are not numbers


def _parse(cells: Any) -> tuple[Array, Array]:
    if cells.dtype.kind in "biuf":
        return cells, np.zeros(len(cells), bool)
    if cells.dtype.kind not in "OUST":  # dates, complex numbers
        return np.full(len(cells), np.nan), np.ones(len(cells), bool)
    objects = Series(cells, dtype=object)
    numeric = to_numeric(objects, errors="coerce").notna().to_numpy()
    values = np.full(len(cells), np.nan)
    values[numeric] = objects[numeric].astype(float)  # to_numeric may miss the last digit
    return values, np.isnan(values) & ~isna(cells)


def as_text(cells: Array) -> Array:
    """Of any type, such as bytes or lists. A missing cell is empty."""

    def spelled(cell: Any) -> str:
        if isinstance(cell, bytes):
            return cell.decode(errors="replace")
        return "" if cell is None or (isinstance(cell, float) and np.isnan(cell)) else str(cell)

    text = np.array(list(map(spelled, cells)), str) if cells.dtype.kind in "OS" else cells
    return np.char.strip(text.astype(str))


@dataclass
class DataTable:
    source: str  # for messages
    names: tuple[str, ...] | None  # None without a header
    columns: Sequence[Any] | Array  # numpy arrays, or Arrow text
    parse: Parser = _parse
    extras: dict[str, Array] = field(default_factory=dict)  # an .npz's arrays beside X
    first_row: int = 1
    _parsed: dict[int, tuple[Array, Array]] = field(default_factory=dict)

    @property
    def width(self) -> int:
        return len(self.columns)

    def title(self, column: int) -> str:
        name = self.names[column] if self.names else ""
        return repr(name) if name else f"column {column + 1}"

    def titles(self, columns: Sequence[int]) -> str:
        return listed([self.title(column) for column in columns])

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for column, name in enumerate(self.names or ()):
            found.setdefault(plain(name), []).append(column)
        return found

    def find(self, name: str) -> int | None:
        """The column of that name; failing that, the one that differs only in case or spaces."""
        alike = self._by_name.get(plain(name), [])
        found = [c for c in alike if self.names and self.names[c] == name.strip()] or alike
        if any(not np.array_equal(self.values(found[0]), self.values(c)) for c in found[1:]):
            raise TinysecError(
                f"{self.source} has {len(found)} different columns named {name!r}. Keep one."
            )
        return found[0] if found else None

    def require(self, name: str) -> int:
        """As ``find``. Without a header, columns are numbered from 1, or from -1 at the end."""
        if (column := self.find(name)) is not None:
            return column
        if (
            self.names is None
            and re.fullmatch(r"-?[1-9]\d*", name)
            and abs(int(name)) <= self.width
        ):
            return int(name) - 1 if int(name) > 0 else self.width + int(name)
        if self.names is None:
            raise TinysecError(
                f"{self.source} has no header, so no column {name!r}. Give its number, from 1."
            )
        raise TinysecError(
            f"{self.source} has no column {name!r}. It has {self.titles(range(self.width))}."
        )

    def _numbers(self, column: int) -> tuple[Array, Array]:
        if column not in self._parsed:
            values, bad = self.parse(self.columns[column])
            if bad.any():
                words = np.char.lower(self._text(column))
                true, false = words == "true", words == "false"
                values = np.where(true | false, true, values)
                bad = bad & ~true & ~false
            self._parsed[column] = values, bad
        return self._parsed[column]

    def _text(self, column: int) -> Array:
        return as_text(np.asarray(self.columns[column]))

    def is_text(self, column: int) -> bool:
        """More words than numbers. A few words, or units in the cells, are faults of a number."""
        values, bad = self._numbers(column)
        if bad.sum() <= (~np.isnan(values)).sum():
            return False
        return not all(map(_DECORATED.fullmatch, self._text(column)[bad][:20]))

    def is_empty(self, column: int) -> bool:
        values, bad = self._numbers(column)
        return not bad.any() and bool(np.isnan(values).all())

    def numbers(self, column: int) -> Array:
        values, bad = self._numbers(column)
        if bad.any():
            row = int(bad.argmax())
            cell = str(self._text(column)[row])
            problem = "is not a number. Correct it, or leave the cell empty"
            if self.first_row + row == 1:
                problem += ". If the line gives units, remove it"
            if re.fullmatch(r"[+-]?[\d.,]+", cell):
                problem = "has an unclear decimal mark. Use one mark throughout, and no grouping"
            raise TinysecError(
                f"{self.source}, data row {self.first_row + row}, {self.title(column)}: "
                f"{cell[:40]!r} {problem}."
            )
        return values

    def values(self, column: int) -> Array:
        """As labels are wanted: whole numbers, other numbers, or text."""
        cells = self.columns[column]
        if isinstance(cells, np.ndarray) and cells.dtype.kind in "biu":
            return cells
        values, bad = self.parse(cells)
        if bad.any():
            return self._text(column)
        whole = np.all((values == np.round(values)) & (np.abs(values) < 2**53))
        return values.astype(np.int64) if whole else values

    def matrix(self, columns: Sequence[int | None], absent: float = np.nan) -> Array:
        if isinstance(self.columns, np.ndarray) and list(columns) == list(range(self.width)):
            return self.columns.T  # keeps its type, and needs no copy
        out = np.empty((len(columns), len(self.columns[0])))
        for place, column in enumerate(columns):
            out[place] = absent if column is None else self.numbers(column)
        return np.ascontiguousarray(out.T)


def read_table(path: Path, wanted: Collection[str] = ()) -> DataTable:
    """The format is told by the content. Names in ``wanted`` help to find a text file's header."""
    if path.stat().st_size > MAX_BYTES:
        raise TinysecError(f"{path} is larger than {MAX_BYTES >> 30} GiB. Give a sample of it.")
    if (reader := _reader(path)) is None:
        return _filled(_read_text(path, wanted))
    with _reading(path):
        return reader(path)


def read_parts(path: Path, wanted: Collection[str]) -> Iterator[DataTable]:
    """As ``read_table``, in parts, so that text and Parquet may have any length."""
    if (reader := _reader(path)) is None:
        for file, block in read_blocks(path, wanted):
            yield DataTable(str(path), file.layout.header, block.columns, file.numerals.read)
    elif reader is _read_parquet:
        with _reading(path), ParquetFile(path) as stored:
            for batch in stored.iter_batches(CHUNK_ROWS):
                yield _from_arrow(batch, str(path))
    else:
        yield read_table(path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Around a library that decodes a binary file, which damage can make fail in any way."""
    try:
        yield
    except TinysecError:
        raise
    except Exception as error:
        cause = (
            "it holds Python objects"
            if "Python objects" in str(error) or "allow_pickle" in str(error)
            else f"it is damaged ({str(error).strip()[:200]})"
        )
        raise TinysecError(
            f"Cannot read {path}: {cause}. Save it again, with arrays of numbers or text."
        ) from error


def as_table(data: Any, source: str = "the data") -> DataTable:
    """From a DataFrame, an array or a sparse matrix."""
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        numbered = list(data.columns) == list(range(data.shape[1]))
        names = None if numbered else tuple(str(name).strip() for name in data.columns)
        return _filled(DataTable(source, names, [column.to_numpy() for _, column in data.items()]))
    try:
        array = np.asarray(data.toarray() if hasattr(data, "toarray") else data)
    except ValueError as error:
        raise TinysecError(f"The rows of {source} differ in length.") from error
    if array.dtype.names:
        if any(array[name].ndim != 1 for name in array.dtype.names):
            raise TinysecError(f"{source} has arrays in its cells. Give each value a column.")
        return _filled(DataTable(source, array.dtype.names, [array[n] for n in array.dtype.names]))
    if array.ndim == 0:
        raise TinysecError(f"{source} is not a table. Give an array of [rows, features].")
    flat = array.reshape(len(array), int(np.prod(array.shape[1:])))
    return _filled(DataTable(source, None, flat.T if flat.dtype.kind in "biuf" else list(flat.T)))


def _filled(table: DataTable) -> DataTable:
    if not table.width or not len(table.columns[0]):
        raise TinysecError(f"{table.source} has no rows of data.")
    return table


def _reader(path: Path) -> Callable[[Path], DataTable] | None:
    if path.is_fifo() or path.is_char_device():
        raise TinysecError(f"{path} is a pipe or a device. Save the table to a file first.")
    if path.is_dir():
        raise TinysecError(f"{path} is a folder. Name a table in it.")
    with path.open("rb") as file:
        magic = file.read(64)
    kinds = (kind for start, kind in _OTHER_FILES.items() if re.match(start, magic))
    if kind := "a recording" if is_recording(path) else next(kinds, None):
        raise TinysecError(f"{path} is {kind}, not a table. Give CSV, Parquet, .npy or .npz.")
    readers = {b"\x93NUMPY": _read_npy, b"PK\x03\x04": _read_npz, b"PAR1": _read_parquet}
    return next((read for start, read in readers.items() if magic.startswith(start)), None)


def _read_npy(path: Path) -> DataTable:
    array = np.load(path, mmap_mode="r")
    if array.offset + array.nbytes < path.stat().st_size:
        raise TinysecError(f"{path} goes on after its first array. Save the rows as one array.")
    return as_table(array, str(path))


def _read_npz(path: Path) -> DataTable:
    with np.load(path) as archive:
        if "xl/workbook.xml" in archive:
            raise TinysecError(f"{path} is an Excel workbook. Save the sheet as CSV UTF-8.")
        if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
            raise TinysecError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB. Give a sample.")
        if not any(name.endswith(".npy") for name in archive.zip.namelist()):
            raise TinysecError(f"{path} is a zip archive without arrays. Unpack it.")
        keys = list(archive)
        if "tinysec_version" in keys and (version := archive["tinysec_version"]) > NPZ_VERSION:
            raise TinysecError(
                f"{path} is a data set of format {version}, and this tinysec reads format "
                f"{NPZ_VERSION}. Upgrade tinysec."
            )
        main = next((key for key in ("X", "x") if key in keys), keys[0] if len(keys) == 1 else None)
        if main is None:
            raise TinysecError(f"{path} has no array named X. It has {listed(keys)}.")
        table = as_table(_member(archive, main), str(path))
        for key in keys:
            try:
                if key != main and (extra := _member(archive, key)).ndim:
                    if extra.dtype == object and all(isinstance(v, Real) for v in extra.flat):
                        extra = np.array(extra.tolist())
                    table.extras[key] = extra.ravel() if extra.size == len(extra) else extra
            except ValueError:
                if key in ("y", "group"):  # other arrays of objects are none of our business
                    raise
    return table


def _member(archive: Any, key: str) -> Array:
    try:
        return np.asarray(archive[key])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
        # Text from pandas is an array of objects: a pickle, after a header of one line.
        data = archive.zip.read(f"{key}.npy")
        stored = Stored(len(data))
        try:
            array = Unpickler(io.BytesIO(data[data.index(b"\n", 12) + 1 :]), stored).load()
        except Exception:  # a damaged stream can fail in any way
            raise error from None
        if stored.refused or not isinstance(array, np.ndarray):
            raise
        return array


def _read_parquet(path: Path) -> DataTable:
    with ParquetFile(path) as file:
        return _from_arrow(file.read(), str(path))


def _from_arrow(stored: Any, source: str) -> DataTable:
    index = (stored.schema.pandas_metadata or {}).get("index_columns", [])
    names = tuple(
        "" if name in index and name[:2] == "__" else name for name in stored.column_names
    )
    columns = [column.to_numpy(zero_copy_only=False) for column in stored.columns]
    return _filled(DataTable(source, names, columns))


def _read_text(path: Path, wanted: Collection[str]) -> DataTable:
    blocks, size = [], 0
    for file, block in read_blocks(path, wanted):
        blocks.append(block)
        header, parse = file.layout.header, file.numerals.read
        size += block.nbytes - 3 * len(block) * block.num_columns  # as text: no 4-byte offsets
        if size > MAX_BYTES:
            raise TinysecError(f"{path} unpacks to over {MAX_BYTES >> 30} GiB. Give a sample.")
    if not blocks:
        return DataTable(str(path), None, [])
    return DataTable(str(path), header, without_blank_rows(pa.concat_tables(blocks)).columns, parse)
