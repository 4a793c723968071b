"""Build dataclasses from TOML tables, checking each value against its field's annotation."""

import difflib
import math
import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from tinysec.support.errors import TinysecError
from tinysec.support.options import parse_size
from tinysec.targets.cores import Core, load_core

Size = Annotated[int, "size"]


def require(holds: object, message: str) -> None:
    if not holds:
        raise ValueError(message)


@dataclass(frozen=True)
class Estimate:
    """A timing parameter and the range that it may lie in. A measured one has no range."""

    nominal: float
    low: float
    high: float

    def __post_init__(self) -> None:
        require(self.low <= self.nominal <= self.high, "needs low <= nominal <= high")


def convert(value: Any, kind: Any, where: str) -> Any:
    """Check a TOML value against a type annotation, and build it."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Size:
        try:
            return convert(parse_size(value) if isinstance(value, str) else value, int, where)
        except TinysecError as error:
            raise ValueError(f'{where} must be a size, such as "64KiB"') from error
    if origin is Union:  # with None, which TOML cannot write
        return convert(value, arguments[0], where)
    if origin is Annotated:
        matches = isinstance(value, str) and re.fullmatch(arguments[1], value)
        require(bool(matches), f'{where} must be text like "{arguments[2]}", not {value!r}')
    elif origin is Literal:
        require(
            value in arguments and type(value) is type(arguments[0]),
            f"{where} must be one of {', '.join(map(repr, arguments))}, not {value!r}",
        )
    elif origin is tuple:
        require(isinstance(value, list | tuple), f"{where} must be a list")
        return tuple(convert(v, arguments[0], f"{where}[{i}]") for i, v in enumerate(value))
    elif origin is Mapping:
        require(isinstance(value, dict), f"{where} must be a table")
        return {key: convert(v, arguments[1], f"{where}.{key}") for key, v in value.items()}
    elif kind is Core:
        return load_core(convert(value, str, where))
    elif is_dataclass(kind):
        if kind is Estimate and not isinstance(value, dict):
            value = dict.fromkeys(("nominal", "low", "high"), value)
        return _record(value, kind, where)
    elif kind in (str, bool):
        require(
            type(value) is kind, f"{where} must be {'text' if kind is str else 'true or false'}"
        )
    else:
        number = type(value) in (int, float) and 0 <= value < math.inf and kind(value) == value
        what = "whole number" if kind is int else "number"
        require(number, f"{where} must be a {what} from 0 up, not {value!r}")
        return kind(value)
    return value


def _record(table: Any, kind: Any, where: str) -> Any:
    require(isinstance(table, dict), f"{where} must be a table")
    prefix = f"{where}." if where else ""
    hints = get_type_hints(kind, include_extras=True)
    for key in sorted(table.keys() - hints.keys()):
        known = difflib.get_close_matches(key, hints, 1) or list(hints)
        raise ValueError(f"{prefix}{key} is not a known key (use {', '.join(known)})")
    for member in fields(kind):
        optional = member.default is not MISSING or member.default_factory is not MISSING
        require(optional or member.name in table, f"{prefix}{member.name} is missing")
    values = {key: convert(value, hints[key], prefix + key) for key, value in table.items()}
    try:
        return kind(**values)
    except ValueError as error:
        raise ValueError(f"{where or 'it'} {error}") from error
