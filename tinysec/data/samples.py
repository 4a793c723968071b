"""Where a recording's samples are, and how to read a block of them as counts."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinysec.ir import Array
from tinysec.ir.spectral import FULL_SCALE
from tinysec.support.errors import TinysecError

RAW_FORMATS = {"cfile": "cf32", "fc32": "cf32", "fc64": "cf64", "sc16": "ci16", "sc8": "ci8"}
RAW_FORMATS |= {name: name for name in ("cf32", "cf64", "ci16", "cs16", "ci8", "cs8", "cu8")}


def is_recording(path: Path) -> bool:
    """By its name alone, and only for names that a table never has."""
    suffix = path.suffix.lower()[1:]
    return suffix in ("sigmf", "sigmf-meta", "sigmf-data", "wav", "iq", *RAW_FORMATS)


class Annotation(NamedTuple):
    start: int
    samples: int
    label: str | None
    side: tuple[float, ...] | None


@dataclass(frozen=True)
class Source:
    """``read(first, size)`` yields [size, I and Q] in counts, from sample ``first`` to the end."""

    files: tuple[Path, ...]
    samples: int
    read: Callable[[int, int], Iterator[Array]]
    sample_rate: float | None = None
    annotations: tuple[Annotation, ...] = ()


def as_pairs(values: Array) -> Array:
    """[samples, 1 or 2] to [samples, 2]: a real signal has no Q."""
    return values if values.shape[1] == 2 else np.hstack([values, np.zeros_like(values)])


@dataclass(frozen=True)
class Datatype:
    """A sample format, named as in SigMF."""

    number: np.dtype[np.generic]
    parts: int

    @classmethod
    def parse(cls, name: str) -> Datatype:
        match = re.fullmatch(r"([cr])(f32|f64|[ius](?:8|16|32))(_le|_be)?", name.strip().lower())
        if not match:
            raise TinysecError(
                f"Unknown sample format {name!r}. Name one as SigMF does, such as ci16_le, "
                "cf32_le, cu8 or ri16_be."
            )
        kind, bits = match[2][0].replace("s", "i"), int(match[2][1:])
        order = ">" if match[3] == "_be" else "<"
        return cls(np.dtype(f"{order}{kind}{bits // 8}"), 2 if match[1] == "c" else 1)

    @property
    def size(self) -> int:
        return self.parts * self.number.itemsize

    def decode(self, data: bytes) -> Array:
        """Each format's full scale becomes that of int16."""
        values = np.frombuffer(data, self.number).reshape(-1, self.parts)
        if self.number.kind == "i" and self.number.itemsize == 2:
            return as_pairs(values.astype(np.int16))
        full = 1 if self.number.kind == "f" else 2 ** (8 * self.number.itemsize - 1)
        # An unsigned converter's zero lies between its two middle codes.
        zero = full - 0.5 if self.number.kind == "u" else 0
        with np.errstate(all="ignore"):
            return as_pairs((values.astype(np.float64) - zero) * (FULL_SCALE / full))

    def count(self, size: int, name: object) -> int:
        """The whole samples in ``size`` bytes. A capture may well stop within one."""
        if size < 0:
            raise TinysecError(f"{name} is shorter than its metadata says. Copy it again.")
        return size // self.size

    def reader(
        self, path: Path, offset: int, samples: int
    ) -> Callable[[int, int], Iterator[Array]]:
        def read(first: int, size: int) -> Iterator[Array]:
            with path.open("rb") as file:
                file.seek(offset + first * self.size)
                for start in range(first, samples, size):
                    wanted = min(size, samples - start) * self.size
                    if len(data := file.read(wanted)) < wanted:
                        raise TinysecError(f"{path} ends early. Copy it again.")
                    yield self.decode(data)

        return read
