"""Remember slow results between runs, and time the work that is done."""

import ast
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import joblib

from tinysec.support import assets

T = TypeVar("T")
_CACHE_BYTES = "1G"
_NAME_FIELDS = ("id", "attr", "arg", "name")


def remembered[T](call: Callable[..., T], *arguments: Any, key: object = None) -> T:
    """``call(*arguments)``, or what it gave before. ``key`` is whatever else it depends on."""
    digest = joblib.hash((call.__module__, call.__name__, arguments, key))
    result: T = _store()(digest, partial(call, *arguments))
    return result


def _evaluate(digest: str, call: Callable[[], Any]) -> Any:
    return call()


@cache
def _store() -> Any:
    memory = joblib.Memory(assets.cache_dir("results"), verbose=0, compress=1)
    memory.reduce_size(_CACHE_BYTES)
    return memory.cache(_evaluate, ignore=["call"])


def digest_of(*paths: Path) -> str:
    """Of the source files at or under ``paths``, to tell when a result is stale."""
    files = [file for path in paths for file in (sorted(path.rglob("*")) or [path])]
    sources = [file for file in files if not file.is_dir() and "__pycache__" not in file.parts]
    return str(joblib.hash([file.read_bytes() for file in sources]))


def digest_of_logic(*modules: Path) -> str:
    """Of Python files, whatever their names for things, their imports, prose and layout."""
    numbers: dict[object, int] = {}
    tokens: list[object] = []
    for module in modules:
        code = ast.parse(module.read_bytes()).body
        for statement in (s for s in code if not isinstance(s, ast.Import | ast.ImportFrom)):
            for node in ast.walk(statement):
                if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
                    node.value.value = None  # a docstring, which the walk has yet to reach
                name = next((getattr(node, f) for f in _NAME_FIELDS if hasattr(node, f)), None)
                value = node.value if isinstance(node, ast.Constant) else None
                tokens.append((type(node).__name__, numbers.setdefault(name, len(numbers)), value))
    return str(joblib.hash(repr(tokens)))


@contextmanager
def stopwatch() -> Iterator[list[float]]:
    """Afterwards, the list holds the processor time of this process and its children."""
    start, elapsed = sum(os.times()[:4]), list[float]()
    yield elapsed
    elapsed.append(sum(os.times()[:4]) - start)
