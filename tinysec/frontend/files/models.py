"""Model files: pickle, joblib, skops, MLflow folders and detector.json."""

import bz2
import gzip
import io
import lzma
import pickletools
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

lazy import yaml

from tinysec.frontend.files import versions
from tinysec.frontend.files.skops_file import SCHEMA, SkopsFile
from tinysec.frontend.files.stored import Oversized, Stored
from tinysec.frontend.files.unpickle import Unpickler
from tinysec.frontend.importers import import_model, one_estimator
from tinysec.frontend.importers.registry import SUPPORTED
from tinysec.frontend.importers.step import DAMAGE, VERSION, damage, release
from tinysec.support.errors import TinysecError
lazy from tinysec.estimators import detector_file
lazy from tinysec.estimators.detector import AdaptiveThreshold

MAX_BYTES = 1 << 30  # after decompression
_FREE_BYTES, _MAX_RATIO = 16 << 20, 10_000  # what a small file may unpack to
_USUAL_RATIO = 16  # compression beyond this earns a file no more work
_MLFLOW = "MLmodel"

_SAVE = "Save the fitted estimator with pickle.dump, joblib.dump or skops.io.dump."
_TRUNCATED = "is truncated: it ends in the middle of the model. Copy or save it again."
_OVERSIZED = "describes far more data than its size allows. Save it again, without compression."


def _inflate(data: bytes, size: int) -> bytes:
    """Each joblib.dump to an open file adds a stream."""
    result = bytearray()
    while data and len(result) < size:
        inflater = zlib.decompressobj()
        result += inflater.decompress(data, size - len(result))
        data = inflater.unused_data
    return bytes(result)


def _through(opener: Callable[..., Any]) -> Callable[[bytes, int], bytes]:
    return lambda data, size: bytes(opener(io.BytesIO(data)).read(size))


_COMPRESSED = {
    rb"\x78[\x01\x5e\x9c\xda]": _inflate,
    rb"\x1f\x8b": _through(gzip.open),
    rb"BZh[1-9]": _through(bz2.open),
    rb"\xfd7zXZ|\x5d\x00": _through(lzma.open),
}
_OTHER_FORMATS = {
    rb"\x93NUMPY": "a NumPy array, not a model. Data goes after --data.",
    rb"PAR1": "a Parquet table, not a model. Data goes after --data.",
    rb"\x04\x22\x4d\x18": "compressed with lz4. Save it with joblib.dump(..., compress=3).",
    rb"version https://git-lfs": "a Git LFS pointer, not the model. Run `git lfs pull`.",
}


class ModelFile:
    """A file is told by its content, which is read once. No code of the file's is run.

    Several files are the steps of one pipeline.
    """

    def __init__(self, *paths: Path) -> None:
        self.stem = stem_of(paths[-1])
        objects: list[Any] = []
        held = [_read(path, objects) for path in paths]
        with warnings.catch_warnings(action="ignore"):
            estimator = one_estimator(held, in_order=True) if len(held) > 1 else held[0]
            self.model = import_model(estimator)
        # The release of scikit-learn, unless it is the installed one.
        self.saved_with = versions.other_version(objects)
        # With the installed classes, if they can stand in for those of that release.
        self.estimator = estimator if versions.predicts_as_saved(estimator) else None


def stem_of(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def is_mlflow(path: Path) -> bool:
    return (path / _MLFLOW).is_file()


def _read(path: Path, objects: list[Any]) -> Any:
    if path.is_dir():
        with _naming(path):
            path = _in_mlflow_folder(path)
    with _naming(path):
        size = path.stat().st_size
        limit = min(MAX_BYTES, _FREE_BYTES + _MAX_RATIO * size)
        _check_size(size, limit)
        data = _contents(path, limit)
        if re.match(rb"(\xef\xbb\xbf)?\s*\{", data):
            try:
                return AdaptiveThreshold.of(detector_file.loads(data))
            except TinysecError as error:
                raise _Unreadable(f"cannot be used. {error}") from error
        stored = Stored(min(len(data), _USUAL_RATIO * size))
        with warnings.catch_warnings(action="ignore"):
            held = _load(data, stored, limit)
        objects += stored.objects
        return held


def _in_mlflow_folder(folder: Path) -> Path:
    if not is_mlflow(folder):
        raise _Unreadable(f"is a folder with no {_MLFLOW}. Name a model file or an MLflow folder.")
    try:
        flavors = yaml.safe_load((folder / _MLFLOW).read_bytes())["flavors"]
        if "sklearn" not in flavors:
            raise _Unreadable("holds no scikit-learn model. Save one with mlflow.sklearn.")
        path: Path = folder / flavors["sklearn"]["pickled_model"]
    except (yaml.YAMLError, LookupError, TypeError, RecursionError) as error:
        raise _Unreadable(f"has a damaged {_MLFLOW}. Copy or save it again.") from error
    if path.parent != folder:
        raise _Unreadable("names a model outside the folder. Name that file itself.")
    return path


class _Unreadable(Exception):
    """Its message continues a sentence that starts with the file's name."""


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except _Unreadable as error:
        raise TinysecError(f"{path} {error}") from error


def _check_size(size: int, limit: int) -> None:
    if size > MAX_BYTES:
        raise _Unreadable(f"holds more than {MAX_BYTES >> 30} GiB, the limit for a model.")
    if size > limit:
        raise _Unreadable(_OVERSIZED)


def _contents(path: Path, limit: int) -> bytes:
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if data == b"":
        raise _Unreadable(f"is empty. {_SAVE} Close the file before you use it.")
    for magic, decompress in _COMPRESSED.items():
        if re.match(magic, data):
            try:
                data = decompress(data, limit + 1)
            except EOFError:
                raise _Unreadable(_TRUNCATED) from None
            except (OSError, zlib.error, lzma.LZMAError) as error:
                raise _Unreadable(f"is damaged ({error}). Copy or save it again.") from error
            break
    _check_size(len(data), limit)
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, data):
            raise _Unreadable(f"is {what}")
    return data


def _load(data: bytes, stored: Stored, limit: int) -> Any:
    zipped = data.startswith(b"PK\x03\x04")
    if not zipped and not _starts_as_pickle(data):
        text = re.fullmatch(rb"[^\x00-\x08]*", data[:1000])
        what = "text, such as a CSV table (data goes after --data)" if text else "in another format"
        raise _Unreadable(f"is not a pickle, joblib or skops model: it is {what}. {_SAVE}")
    stream = io.BytesIO(data)
    try:
        held = _from_skops(stream, stored, limit) if zipped else _from_pickles(stream, stored)
        stored.weigh(held)
    except _Unreadable:
        raise
    except Oversized, MemoryError:
        raise _Unreadable(_OVERSIZED) from None
    except Exception as error:  # a damaged stream can fail in any way
        if stored.refused:
            raise _Unreadable(
                f"{_names(stored)} Its model is not supported.\n{SUPPORTED}"
            ) from error
        if not zipped and stream.tell() >= len(data):
            raise _Unreadable(_TRUNCATED) from error
        raise _Unreadable(f"is damaged ({error!r:.200}). Copy or save it again.") from error
    return _restored(held, stored)


def _restored(held: Any, stored: Stored) -> Any:
    try:
        for item in {id(item): item for item in stored.objects}.values():
            if hasattr(item, VERSION) and not versions.OLDEST <= release(item) < (2,):
                raise _Unreadable(
                    f"was saved with scikit-learn {getattr(item, VERSION)}, and tinysec reads 1.2 "
                    "and the later 1.x releases. Fit it again with one of those."
                )
            versions.restore(item)
        estimator = one_estimator(held)
        if stored.refused:
            import_model(estimator)  # says where in the pipeline the fault stands
    except DAMAGE as error:
        raise _Unreadable(f"cannot be used: {damage(error)}") from error
    except TinysecError as error:
        cause = _names(stored) if stored.refused else "cannot be used."
        raise _Unreadable(f"{cause}\n{error}") from error
    if stored.refused:
        raise _Unreadable(f"{_names(stored)} The model does not need it: save it without.")
    return estimator


def _names(stored: Stored) -> str:
    names = ", ".join(list(dict.fromkeys(stored.refused))[:8])
    return f"refers to {names}, which tinysec does not load. Nothing in it was run."


def _from_pickles(stream: io.BytesIO, stored: Stored) -> Any:
    """Several dumps to one file are read as a tuple."""
    end = len(stream.getvalue().rstrip(b"\0 \r\n"))
    held = []
    while stream.tell() < end:
        held.append(Unpickler(stream, stored).load())
    return held[0] if len(held) == 1 else tuple(held)


def _starts_as_pickle(data: bytes) -> bool:
    """Protocols 0 and 1 have no signature, so text such as "class,x" has to be told from them."""
    if re.match(rb"\x80[\x02-\x05]|\x80\Z|ccopy_reg\n", data):
        return True
    try:
        for _ in pickletools.genops(data):
            pass
    except ValueError:
        return False
    return data.rstrip().endswith(b".")


def _from_skops(stream: io.BytesIO, stored: Stored, limit: int) -> Any:
    try:
        archive = zipfile.ZipFile(stream)
    except zipfile.BadZipFile:
        raise _Unreadable(_TRUNCATED) from None
    if SCHEMA not in archive.namelist():
        raise _Unreadable(f"is an archive, such as .npz data, but not a skops model. {_SAVE}")
    _check_size(sum(member.file_size for member in archive.infolist()), limit)
    return SkopsFile(archive, stored).load()
