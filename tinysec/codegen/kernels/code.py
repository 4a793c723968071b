"""What a program adds to an export. The emitter wraps it in a header and a source file."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from tinysec.ir import Array
from tinysec.ir.bundle import Layer
from tinysec.support import assets
from tinysec.targets.cores import Core, load_core

CHUNK_BYTES = 32 * 1024  # arrays are split near this size, so that they can spread over memories


@dataclass(frozen=True)
class Context:
    name: str  # the prefix of every symbol
    fast_bytes: int  # how many bytes of constants the zero-wait memory can take
    flash_bytes: int = 0  # of which a kernel may spend a share on its mean speed
    recipe: str | None = None  # as the user gave it; for trees it weighs speed against size
    core: Core = field(default_factory=load_core)
    needs_scores: bool = False  # behind every answer, so no kernel may give the class alone
    placement: str = "board"
    optimize: str = "speed"

    def render(self, template: str, /, **values: Any) -> str:
        """Fill a template, in which ``name`` and ``NAME`` are the two prefixes."""
        return assets.render(template, name=self.name, NAME=self.name.upper(), **values)


@dataclass(frozen=True, eq=False)
class Constant:
    """A ``static const`` array, covered by the CRC. Its dtype gives its C type."""

    symbol: str
    values: Array
    heat: float = 1.0  # expected reads of each byte in one inference
    align: int = 8
    description: str = ""  # what it holds, printed above it for a reviewer


@dataclass(frozen=True)
class Addresses:
    """A constant table of addresses, which the self-test checks against a copy."""

    symbol: str
    type: str  # of an entry
    entries: tuple[str, ...]  # C expressions
    condition: str = ""  # for the preprocessor, if only some builds read the table
    public: bool = False


@dataclass(frozen=True)
class Field:
    """A member of ``NAME_workspace_t``."""

    declaration: str  # without the semicolon
    bytes: int


@dataclass(frozen=True)
class Code:
    """Parts add up in order. The whole must define the entry points of its interface,
    and ``static int NAME_known_answers(NAME_workspace_t *ws)``, which returns 1
    if the arithmetic gives the answers that the reference gave.
    """

    constants: tuple[Constant, ...] = ()
    workspace: tuple[Field, ...] = ()
    types: str = ""  # header text before NAME_workspace_t
    comments: tuple[tuple[str, str], ...] = ()  # by entry point, in place of its usual one
    source: str = ""  # follows the prelude and the constants
    layers: tuple[Layer, ...] = ()
    code_bytes: int = 0  # an estimate from above of the machine code, for placement
    includes: tuple[str, ...] = ()  # headers of the C file, with their quotes or brackets
    addresses: tuple[Addresses, ...] = ()  # a table that `source` defined would go unchecked
    details: Mapping[str, Any] = field(default_factory=dict)  # JSON values for the manifest
    scratch: Mapping[str, int] = field(default_factory=dict)  # least lengths of shared buffers

    def __add__(self, other: Code) -> Code:
        summed = {
            part.name: getattr(self, part.name) + getattr(other, part.name)
            for part in fields(self)
            if part.name not in ("details", "scratch")
        }
        scratch = Counter(self.scratch) | Counter(other.scratch)
        return Code(**summed, details={**self.details, **other.details}, scratch=scratch)


def c_type(dtype: Any) -> str:
    return "float" if np.dtype(dtype) == np.float32 else f"{np.dtype(dtype).name}_t"


def c_comment(text: str) -> str:
    """Users' text, made safe inside a block comment."""
    safe = "".join(c if c.isprintable() and c != "\\" else " " for c in text)
    return safe.replace("*/", "* /").replace("/*", "/ *").replace("?", "? ").rstrip()


def noise(index: Array) -> Array:
    """The prelude's ``NAME_noise``: pseudo-random uint32 words, for self-test inputs."""
    word = (np.asarray(index, np.uint32) + np.uint32(1)) * np.uint32(0x9E3779B1)
    word = (word ^ (word >> np.uint32(15))) * np.uint32(0x85EBCA6B)
    return np.asarray(word ^ (word >> np.uint32(13)))


def digest(values: Iterable[int]) -> int:
    """The prelude's ``NAME_digest``, applied to each value in turn, starting from zero."""
    state = 0
    for value in map(int, values):
        state = ((state * 31 + value) * 31 + (value >> 32)) & 0xFFFFFFFF
    return state
