"""Compile the model's hot loops. With NUMBA_DISABLE_JIT=1 they run as plain Python."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

from tinysec.support import assets

F = TypeVar("F", bound=Callable[..., Any])

# An element of a record array, or the array. Compiled code reaches its fields as attributes.
Record = Any
Records = Any

# Numba notices a change only in a function's own file, and these functions span several.
_MODULES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
_SOURCES = b"".join(text for text in _MODULES if b"tinysec.timing.jit" in text)
_CACHE = assets.cache_dir("numba", hashlib.sha256(_SOURCES).hexdigest()[:16])
# No reference counts and no checks for division by zero: each costs much in so tight a loop.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def entry_point[F: Callable[..., Any]](function: F) -> F:
    """A function that Python calls. Its machine code is kept in the user's cache."""
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_CACHE)
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = usual


def helper[F: Callable[..., Any]](function: F) -> F:
    """A function that only compiled code calls. It allocates nothing."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(F, numba.njit(**_OPTIONS, **options)(function))


def layout(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def records(dtype: np.dtype[Any], count: int) -> Records:
    return np.zeros(count, np.dtype((np.record, dtype))).view(np.recarray)


def grown(old: Records, count: int) -> Records:
    """``old``, or a copy with zeros after it, so that it has at least ``count`` rows."""
    if count <= len(old):
        return old
    new = np.zeros((2 * count, *old.shape[1:]), old.dtype).view(type(old))
    new[: len(old)] = old
    return new
