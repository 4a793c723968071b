"""Model files: pickle, joblib, skops and detector.json."""

import bz2
import gzip
import io
import lzma
import pickletools
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

lazy from skops.io import get_untrusted_types, loads

from tinysec.errors import TinysecError
from tinysec.importers import import_model, one_estimator
from tinysec.importers.step import class_path
from tinysec.ir import Model
from tinysec.progress import note
from tinysec.readers import allowed, versions
from tinysec.readers.unpickle import Unpickler
lazy from tinysec.estimators.detector import from_json

MAX_BYTES = 1 << 30  # after decompression

_SAVE = "Save the fitted estimator with pickle.dump, joblib.dump or skops.io.dump."
_TRUNCATED = "is truncated: it ends in the middle of the model. Copy or save it again."
_SKOPS_LEFTOVERS = (
    r"sklearn\.(metrics|model_selection|feature_selection|neural_network|compose|_loss)\."
    r"|functools\.partial"
)


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    return inflater.decompress(data, MAX_BYTES + 1)


def _through(opener: Callable[..., Any]) -> Callable[[bytes], bytes]:
    return lambda data: bytes(opener(io.BytesIO(data)).read(MAX_BYTES + 1))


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


def load_model(path: Path) -> Model:
    return ModelFile(path).model()


class ModelFile:
    """A file is told by its content, which is read once. No code of the file's is run."""

    saved_with: str | None = None  # the release of scikit-learn, unless it is the installed one

    def __init__(self, *paths: Path) -> None:
        """Several files are the steps of one pipeline."""
        self._paths = paths
        self.stem = stem_of(paths[-1])

        self.estimator  # noqa: B018

    def model(self) -> Model:
        return import_model(self.estimator)

    @cached_property
    def estimator(self) -> Any:
        """With its real classes."""
        return one_estimator([_read(path) for path in self._paths])


def stem_of(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def is_mlflow(path: Path) -> bool:
    return (path / "MLmodel").is_file()


def _read(path: Path) -> Any:
    with _naming(path):
        data = _contents(path)
        return _from_json(data) if re.match(rb"(\xef\xbb\xbf)?\s*\{", data) else _load(data, path)


class _Unreadable(Exception):
    """Its message continues a sentence that starts with the file's name."""


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except _Unreadable as error:
        raise TinysecError(f"{path} {error}") from error


def _from_json(data: bytes) -> Any:
    try:
        return from_json(data)
    except TinysecError as error:
        raise _Unreadable(f"cannot be used. {error}") from error


def _contents(path: Path) -> bytes:
    if path.is_dir():
        raise _Unreadable("is a folder. Name a model file.")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    if data == b"":
        raise _Unreadable(f"is empty. {_SAVE} Close the file before you use it.")
    for magic, decompress in _COMPRESSED.items():
        if data and re.match(magic, data):
            try:
                data = decompress(data)
            except EOFError:
                raise _Unreadable(_TRUNCATED) from None
            except (OSError, zlib.error, lzma.LZMAError) as error:
                raise _Unreadable(f"is damaged ({error}). Copy or save it again.") from error
            break
    if data is None or len(data) > MAX_BYTES:
        raise _Unreadable(f"is larger than {MAX_BYTES >> 30} GiB, the limit for a model.")
    for magic, what in _OTHER_FORMATS.items():
        if re.match(magic, data):
            raise _Unreadable(f"is {what}")
    return data


def _load(data: bytes, path: Path) -> Any:
    zipped = data.startswith(b"PK\x03\x04")
    if not zipped and not _starts_as_pickle(data):
        text = re.fullmatch(rb"[^\x00-\x08]*", data[:1000])
        what = "text, such as a CSV table (data goes after --data)" if text else "in another format"
        raise _Unreadable(f"is not a pickle, joblib or skops model: it is {what}. {_SAVE}")
    refused: list[str] = []
    estimator, failure = None, None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        stream = io.BytesIO(data)
        try:
            estimator = _from_skops(data, refused) if zipped else Unpickler(stream, refused).load()
        except _Unreadable:
            raise
        except Exception as error:  # a damaged stream can fail in any way
            failure = error
    if refused:
        raise _refusal(estimator, refused)
    if failure and not zipped and stream.tell() >= len(data):
        raise _Unreadable(_TRUNCATED)
    saved_with = versions.saved_with(caught, data if failure else b"")
    if failure and saved_with:
        raise versions.refusal(path, saved_with, "it does not load")
    if failure:
        raise _Unreadable(f"is damaged ({failure!r}). Copy or save it again.") from failure
    _require_estimator(estimator)
    if saved_with:
        versions.confirm(estimator, path, saved_with)
        note(versions.confirmation(path, saved_with))
    return estimator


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


def _from_skops(data: bytes, refused: list[str]) -> Any:
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    except zipfile.BadZipFile:
        raise _Unreadable(_TRUNCATED) from None
    if not any(member.filename == "schema.json" for member in members):
        raise _Unreadable(f"is an archive, such as .npz data, but not a skops model. {_SAVE}")
    if sum(member.file_size for member in members) > MAX_BYTES:
        raise _Unreadable(f"unpacks to more than {MAX_BYTES >> 30} GiB, the limit for a model.")
    unknown = get_untrusted_types(data=data)
    refused += [path for path in unknown if not (allowed.is_needed(path) or _is_genuine(path))]
    return None if refused else loads(data, trusted=unknown)


def _is_genuine(path: str) -> bool:
    """skops builds leftovers for real, so a name has to be defined where it says it is."""
    if not allowed.is_leftover(path) or not re.match(_SKOPS_LEFTOVERS, path):
        return False
    return class_path(allowed.resolve(path)) == path


def _refusal(estimator: Any, refused: list[str]) -> Exception:
    names = ", ".join(dict.fromkeys(refused))
    message = (
        f"refers to {names}, which tinysec does not load: a model file may name only known "
        "classes, so that it cannot run code. Nothing in it was run."
    )
    if "sklearn" in sys.modules and hasattr(estimator, "fit"):
        try:
            import_model(estimator)
        except TinysecError as error:  # says where in the pipeline it stands
            return _Unreadable(f"{message}\n{error}")
        except Exception:  # a stand-in where a real value should be
            pass
    return _Unreadable(f"{message} Save the model without it.")


def _require_estimator(loaded: Any) -> None:
    if isinstance(loaded, dict | list | tuple):
        items = loaded.items() if isinstance(loaded, dict) else enumerate(loaded)
        inside = [f"[{key!r}] is a {type(v).__name__}" for key, v in items if hasattr(v, "fit")]
        found = f" ({'; '.join(inside[:4])})" if inside else ""
        raise _Unreadable(
            f"holds a {type(loaded).__name__}, not a model{found}. Save the estimator alone, "
            "with any scaler in front of it in a Pipeline."
        )
