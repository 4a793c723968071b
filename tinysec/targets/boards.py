"""Board descriptions: what placement, the linker script, the timing model and the firmware read."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

from tinysec.support.assets import BOARDS
from tinysec.support.errors import TinysecError
from tinysec.support.options import DEFAULT_BOARD
from tinysec.targets.cores import DEFAULT_CORE, Core
from tinysec.targets.schema import Estimate, Size, convert, require

VERSION = 2  # it only adds keys to version 1, so one reader takes both
CACHE_LINE = 32  # bytes
FLASH = "flash"  # every board has this memory; the others are RAM
MOST_MEMORIES = 8
_CHIPS = Path(__file__).with_name("chips")
_LEAST_BYTES = 8192
_MAX_FILE_BYTES = 1 << 20
_MAX_BASES = 16
# What a memory is if its name starts so, unless the file says otherwise.
_IMPLIED_BY_NAME = {
    "itcm": {"holds": ["code"], "zero_wait": True},
    "dtcm": {"holds": ["data"], "zero_wait": True},
}

Content = Literal["code", "data"]
# Text ends up in C, CMake and emulator scripts, so each kind has a pattern and an example.
Name = Annotated[str, r"[\w .,()+\xa0-\U0010ffff-]{1,64}", "my-board"]
Pin = Annotated[str, r"(P[A-K](\d|1[0-5]))?", "PD8"]


@dataclass(frozen=True)
class Memory:
    origin: int
    size: Size
    holds: tuple[Content, ...] = ("code", "data")
    zero_wait: bool = False  # otherwise it lies behind the caches
    # Core cycles to fill a cache line, and the least between two lines.
    line_fill: Estimate | None = None
    line_interval: Estimate | None = None

    def __post_init__(self) -> None:
        require(self.size >= _LEAST_BYTES, "needs a size of 8 KiB or more")
        require(self.end <= 1 << 32, "must end within the 32-bit address space")
        require(
            self.origin % CACHE_LINE == self.size % CACHE_LINE == 0, "needs whole 32-byte lines"
        )

    @property
    def end(self) -> int:
        return self.origin + self.size

    @property
    def tier(self) -> str:
        """A RAM's name in the options that cap it, and in an export's section macros."""
        if not self.zero_wait:
            return "axi"
        return "dtcm" if "data" in self.holds else "itcm"


@dataclass(frozen=True)
class Cache:
    size: Size
    ways: int

    def __post_init__(self) -> None:
        require(
            self.ways > 0 and self.size == self.sets * self.ways * CACHE_LINE,
            "needs a size of 32 bytes x ways x sets",
        )
        require(self.sets.bit_count() == 1, "needs a number of sets that is a power of two")

    @property
    def sets(self) -> int:
        return self.size // (self.ways * CACHE_LINE)


@dataclass(frozen=True)
class Caches:
    instruction: Cache
    data: Cache


@dataclass(frozen=True)
class Chip:
    device_id: int = 0
    supply: str = ""
    pyocd_target: Annotated[str, r"\w*", "stm32h743xx"] = ""
    stlink_board_ids: tuple[Annotated[str, r"\w{4}", "0836"], ...] = ()
    renode_platform: Annotated[str, r"[\w./-]*", "platforms/boards/nucleo_h753zi.repl"] = ""


@dataclass(frozen=True)
class Oscillator:
    kind: Literal["internal", "crystal", "bypass"]
    hz: int


@dataclass(frozen=True)
class OperatingPoint:
    core_hz: int
    min_revision: int = 0
    voltage_scale: int = 1
    flash_wait_states: int = 0
    timing: Mapping[str, Estimate] = field(default_factory=dict)


@dataclass(frozen=True)
class Serial:
    uart: Annotated[str, r"\w*", "USART3"] = ""
    tx: Pin = ""
    rx: Pin = ""
    alternate_function: int | None = None
    baud: int = 0


@dataclass(frozen=True)
class Leds:
    passed: Pin = ""
    busy: Pin = ""
    failed: Pin = ""


@dataclass(frozen=True)
class Board:
    name: Name
    core: Core
    memories: Mapping[str, Memory]
    caches: Caches
    clock_hz: int = 0  # by default, that of the first speed
    timing: Mapping[str, Estimate] = field(default_factory=dict)
    # Only the firmware needs the rest.
    speeds: tuple[OperatingPoint, ...] = ()
    chip: Chip = Chip()
    oscillator: Oscillator | None = None
    serial: Serial = Serial()
    leds: Leds = Leds()

    def __post_init__(self) -> None:
        clocks = [speed.core_hz for speed in self.speeds]
        require(all(a > b for a, b in pairwise(clocks)), "needs its speeds fastest first")
        object.__setattr__(self, "clock_hz", self.clock_hz or max(clocks, default=0))
        require(self.clock_hz >= 100_000, "needs a clock_hz in hertz, such as 216_000_000")
        for name in self.memories:
            require(
                re.fullmatch(r"[a-z][a-z0-9_]{0,31}", name),
                f"needs memory names in lower case, such as sram1, not {name!r}",
            )
        require(FLASH in self.memories, f"needs a memory named {FLASH}")
        require(self.rams("data"), "needs a RAM that holds data")
        require(len(self.memories) <= MOST_MEMORIES, f"has over {MOST_MEMORIES} memories")
        for low, high in pairwise(sorted(self.memories, key=lambda n: self.memories[n].origin)):
            fits = self.memories[low].end <= self.memories[high].origin
            require(fits, f"has memories that overlap: {low} and {high}")

    def rams(self, content: Content) -> list[str]:
        """Those that hold ``content``, in the order of filling: zero-wait ones, then as listed."""
        names = [n for n, memory in self.memories.items() if n != FLASH and content in memory.holds]
        return sorted(names, key=lambda name: not self.memories[name].zero_wait)

    @property
    def stack_memory(self) -> str:
        return self.rams("data")[0]

    @property
    def main_memory(self) -> str:
        """Where a project's variables lie by default: the first cached RAM, if there is one."""
        return min(self.rams("data"), key=lambda name: self.memories[name].zero_wait)

    @property
    def code_memory(self) -> str | None:
        """The zero-wait RAM that is for code alone."""
        return next((n for n in self.rams("code") if self.memories[n].tier == "itcm"), None)

    @property
    def parameters(self) -> dict[str, Estimate]:
        """The timing parameters that the board sets, at ``clock_hz``."""
        of_memories = {
            f"{name}_{key}": value
            for name, memory in self.memories.items()
            for key in ("line_fill", "line_interval")
            if (value := getattr(memory, key))
        }
        of_speed = self.at(self.clock_hz).speeds[0].timing if self.speeds else {}
        return {**of_speed, **of_memories, **self.timing}

    def at(self, clock_hz: int) -> Board:
        """This board running at the listed speed that is nearest to ``clock_hz``."""
        nearest = min(self.speeds, key=lambda speed: abs(speed.core_hz - clock_hz))
        return replace(self, clock_hz=nearest.core_hz, speeds=(nearest,))


def memory_title(name: str) -> str:
    return {"axi": "AXI SRAM", FLASH: FLASH}.get(name, name.upper())


def builtin_boards() -> list[str]:
    return sorted(path.parent.name for path in BOARDS.glob("*/board.toml"))


def load_board(name_or_path: str | Path = DEFAULT_BOARD) -> Board:
    """A built-in board by name, or the board that a TOML file describes."""
    path = _locate(str(name_or_path), Path())
    try:
        table = {"core": DEFAULT_CORE} | _read(path, _MAX_BASES)
        defaults = convert(table["core"], Core, "core")["board"]
        if isinstance(memories := table.get("memories"), dict):
            implied = {name: _IMPLIED_BY_NAME.get(name[:4], {}) for name in memories}
            defaults = defaults | {"memories": implied}
        board: Board = convert(_merge(defaults, table), Board, "")
    except ValueError as error:
        raise TinysecError(f"Board file {path}: {error}. See docs/board-files.md.") from error
    return board


def _locate(name: str, folder: Path) -> Path:
    if name.lower() in builtin_boards():
        return BOARDS / name.lower() / "board.toml"
    path = folder / name
    if path.is_dir():
        path /= "board.toml"
    if not path.is_file():
        raise TinysecError(
            f"There is no board {name!r}. Use {', '.join(builtin_boards())} or a TOML file's path. "
            "An export that was made for a board file needs that file again, as --board."
        )
    return path


def _read(path: Path, bases_left: int) -> dict[str, Any]:
    require(path.stat().st_size <= _MAX_FILE_BYTES, "it is over 1 MiB, so it is no board file")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise TinysecError(f"Board file {path} is not TOML in UTF-8: {error}.") from error
    version = table.pop("version", None)
    require(type(version) is int and version > 0, f"it needs the line `version = {VERSION}`")
    require(version <= VERSION, f"version {version} needs a newer tinysec")
    require("name" in table, "name is missing")
    if "base" not in table:
        return table
    require(bases_left > 0, "its bases form a loop")
    name = convert(table.pop("base"), str, "base")
    chips = {chip.stem: chip for chip in _CHIPS.glob("*.toml")}
    base = chips.get(name.lower()) or _locate(name, path.parent)
    return _merge(_read(base, bases_left - 1), table)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for key in base.keys() & changes.keys():
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            merged[key] = _merge(base[key], changes[key])
    return merged
