"""The options of every command that compiles."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tinysec.support.errors import TinysecError

BACKENDS = ("tinysec", "cmsis-nn")
# flash: as a project without linker lines. board: in its fast memories. tcm: all zero-wait
# whatever the size, which only the bench can do.
PLACEMENTS = ("flash", "board", "tcm")
GOALS = ("speed", "size")
DEFAULT_BOARD = "nucleo-h743zi2"
DEFAULT_AGREEMENT = 0.995
DEFAULT_F1_LOSS = 1.0

_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("km", 1)
    for suffix in ("", "b", "ib")
}
_TIME_UNITS = {"ns": 1e-3, "us": 1.0, "\N{GREEK SMALL LETTER MU}s": 1.0, "ms": 1e3, "s": 1e6}


@dataclass(frozen=True)
class Options:
    name: str = "model"
    board: str = DEFAULT_BOARD  # a built-in name, or the path of a TOML file
    backend: str = BACKENDS[0]
    placement: str = PLACEMENTS[0]
    optimize: str = GOALS[0]
    cmsis_nn: Path | None = None
    min_agreement: float = DEFAULT_AGREEMENT
    max_latency_us: float | None = None
    max_flash: int | None = None
    max_f1_loss: float = DEFAULT_F1_LOSS  # in points, to meet a budget
    # Caps, in bytes, on what the model may take of zero-wait RAM for data and for code, and of
    # cached RAM.
    dtcm: int | None = None
    itcm: int | None = None
    axi: int | None = None
    recipe: str | None = None  # forces one number format, by its name in passes.recipes
    enforce: bool = True  # whether missing the gate is a refusal, or only reported

    def __post_init__(self) -> None:
        for what, choices in ("backend", BACKENDS), ("placement", PLACEMENTS), ("optimize", GOALS):
            if (given := getattr(self, what)) not in choices:
                raise TinysecError(f"Unknown {what} {given!r}. Use {' or '.join(choices)}.")
        if not 0 < self.min_agreement <= 1:
            raise TinysecError(
                f"The least agreement is a share above 0 and up to 1, such as {DEFAULT_AGREEMENT}; "
                f"got {self.min_agreement}."
            )
        if any(limit is not None and not limit > 0 for limit in self.budgets):
            raise TinysecError("Nothing fits a budget of zero. Give a time or a size above zero.")
        if not self.max_f1_loss >= 0:
            raise TinysecError(f"The loss of macro F1 is 0 points or more; got {self.max_f1_loss}.")

    @property
    def budgets(self) -> tuple[float | None, int | None]:
        return self.max_latency_us, self.max_flash

    @property
    def caps(self) -> dict[str, int | None]:
        return {"dtcm": self.dtcm, "itcm": self.itcm, "axi": self.axi}


def _quantity(text: str, units: Mapping[str, float], example: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e-?\d+)?|\.\d+)\s*(\w*)\s*", text.casefold())
    if not match or match[2] not in units or not math.isfinite(float(match[1])):
        raise TinysecError(f"Cannot read {text!r}. Write it like {example}.")
    return float(match[1]) * units[match[2]]


def parse_size(text: str) -> int:
    """Bytes. As on a data sheet, KB and KiB both mean 1,024."""
    return int(_quantity(text, _SIZE_UNITS, "64KiB, 1.5MiB or 4096"))


def parse_duration(text: str) -> float:
    """Microseconds."""
    return _quantity(text, _TIME_UNITS, "50us or 1.2ms")
