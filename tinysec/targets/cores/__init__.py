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

    def nominal(self, parameter: str) -> int:
        value = self["parameters"][parameter]
        return int(value["nominal"] if isinstance(value, dict) else value)

    def latency(self, result: str, use: str) -> int:
        """The least cycles from a kind of result to a use of it."""
        return int(self["latency"][result][self["latency"]["uses"].index(use)])

    @cache  # noqa: B019 (a core is loaded once, and never freed)
    def can_pair(self, older: str, younger: str) -> bool:
        """Whether instructions of those two units can issue in one cycle."""
        rules, both = self["pairing"], {older, younger}
        are_floats = all(unit.startswith(("fp_", "double_")) for unit in both)
        return not (
            both.intersection(rules["alone"])
            or younger in rules["older_slot_only"]
            or any(both.issubset(group) for group in rules["exclusive"])
            or (are_floats and both.intersection(rules["integer_partner_only"]))
            or [older, younger] in rules["never"]
        )


def builtin_cores() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


@cache
def load_core(name: str = DEFAULT_CORE) -> Core:
    if name not in builtin_cores():
        raise TinysecError(f"There is no core {name!r}. Use {', '.join(builtin_cores())}.")
    return Core(name, tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8")))
