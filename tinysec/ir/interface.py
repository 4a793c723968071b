"""An export's C entry points, described once for the header, the adapter and the reports."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple
lazy import tomllib

import numpy as np

from tinysec.ir import spectral
from tinysec.ir.graph import Model
from tinysec.ir.types import Format, Type
from tinysec.support import assets

# The file of templates/interfaces for each input and result.
# Firmware reports its entry's position, so new entries go last.
INTERFACES = {
    (Format.FLOAT, Format.CLASS): "classifier",
    (Format.READINGS, Format.CLASS): "detector",
    (Format.IQ, Format.CLASS): "stream",
}
KINDS = tuple(INTERFACES.values())


class Role(StrEnum):
    RESET = "reset"
    SIDE = "side"  # takes the part of a row that is not streamed
    INFER = "infer"
    CONVERT = "convert"
    INFER_FIXED = "infer_fixed"
    MODEL = "model"  # the part of INFER that follows a front end
    PROBABILITIES = "probabilities"
    SCORES = "scores"
    SELF_TEST = "self_test"
    OTHER = "other"


class Columns(NamedTuple):
    """Adjacent values of a row that have one type."""

    dtype: str
    width: int


@dataclass(frozen=True, kw_only=True)
class EntryPoint:
    name: str
    role: Role = Role.OTHER
    returns: str = "void"
    parameters: str
    arguments: str = ""  # what firmware/model/adapter.c passes, if it calls this one
    condition: str = ""  # for the preprocessor, if only some builds have it
    comment: str = ""

    @property
    def prototype(self) -> str:
        return f"{self.returns} {self.name}({self.parameters});".replace("* ", "*")


@dataclass(frozen=True, kw_only=True)
class Interface:
    kind: str
    kind_number: int
    result: Format
    row: tuple[Columns, ...]
    row_bytes: int
    row_seconds: float | None = None  # of signal, for a row that is streamed in blocks
    state: str  # the C type that the entry points work on
    stateful: bool = False  # whether it carries anything from row to row
    variables: str = ""  # C declarations that the arguments need
    types: str = ""  # header text before the prototypes
    entry_points: tuple[EntryPoint, ...]

    def find(self, role: Role) -> EntryPoint | None:
        return next((entry for entry in self.entry_points if entry.role == role), None)

    @property
    def timed(self) -> tuple[str, str]:
        """The function that answers a row, and the one that leaves out reading the row."""
        whole, rest = self.find(Role.INFER), self.find(Role.MODEL) or self.find(Role.INFER_FIXED)
        assert whole and rest
        return whole.name, rest.name

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> Interface:
        entries = (
            EntryPoint(**entry | {"role": Role(entry.get("role", Role.OTHER))})
            for entry in fields["entry_points"]
        )
        typed: dict[str, Any] = {
            "result": Format(fields["result"]),
            "row": tuple(map(Columns._make, fields["row"])),
            "entry_points": tuple(entries),
        }
        return cls(**fields | typed)


def describe(name: str, row: Type, result: Type, probabilities: bool = False) -> Interface:
    kind = INTERFACES[row.format, result.format]
    values = {"row": row, "result": result, "probabilities": probabilities, "spectral": spectral}
    text = assets.render(f"interfaces/{kind}.toml.j2", name=name, NAME=name.upper(), **values)
    fields = tomllib.loads(text)
    derived = {
        "kind": kind,
        "kind_number": KINDS.index(kind),
        "result": result.format,
        "row_bytes": sum(np.dtype(dtype).itemsize * width for dtype, width in fields["row"]),
    }
    return Interface.parse(fields | derived)


def interface_of(model: Model, name: str = "model") -> Interface:
    return describe(name, model.input, model.result, model.link is not None)
