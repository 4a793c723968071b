"""Processor cores, each described by a TOML file in this folder."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from tinysec.support.errors import TinysecError

DEFAULT_CORE = "cortex-m7"
_FOLDER = Path(__file__).parent


@dataclass(frozen=True)
class Core:
    """``core["latency"]`` is that table of the core's file."""

    name: str
    tables: Mapping[str, Any] = field(compare=False, repr=False)

    def __getitem__(self, table: str) -> Any:
        return self.tables[table]


def builtin_cores() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


@cache
def load_core(name: str = DEFAULT_CORE) -> Core:
    if name not in builtin_cores():
        raise TinysecError(f"There is no core {name!r}. Use {', '.join(builtin_cores())}.")
    return Core(name, tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8")))
