"""A recording in any format: its samples as counts, and its annotations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinysec.ir import Array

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
