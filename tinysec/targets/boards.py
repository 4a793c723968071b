"""Board descriptions: what the linker script, placement, firmware and timing model all read."""

import difflib
import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, astuple, dataclass, field, fields, is_dataclass, replace
from itertools import pairwise, product
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from tinysec.support.assets import BOARDS
from tinysec.support.errors import TinysecError
from tinysec.support.options import DEFAULT_BOARD, parse_size
from tinysec.targets.cores import Core, load_core

VERSION = 1
CACHE_LINE = 32  # bytes, on every Cortex-M7
INTERNAL_HZ = 64_000_000
_MAX_FILE_BYTES = 1 << 20
_MAX_BASES = 16

# Text ends up in C, CMake and emulator scripts, so each kind has a pattern and an example.
Size = Annotated[int, "size"]
Name = Annotated[str, r"[\w .,()+\xa0-\U0010ffff-]{1,64}", "my-board"]
Pin = Annotated[str, r"P[A-K](\d|1[0-5])", "PD8"]
OptionalPin = Annotated[str, r"(P[A-K](\d|1[0-5]))?", "PB0"]
Uart = Literal["USART1", "USART2", "USART3", "UART4", "UART5", "USART6", "UART7", "UART8"]

# Where each memory lies on an STM32H742/743/750/753: (origin, greatest size).
_CHIP_MEMORIES = {
    "itcm": (0x0000_0000, 64 << 10),
    "dtcm": (0x2000_0000, 128 << 10),
    "axi": (0x2400_0000, 512 << 10),
    "flash": (0x0800_0000, 2 << 20),
}
# By voltage scale: the greatest core clock, and the greatest bus clock at 0, 1, ... wait states.
_SCALE_LIMITS_MHZ = {0: (480, (70, 140, 210, 225, 240)), 1: (400, (70, 140, 210, 225))}


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise ValueError(message)


def pll_for(source_hz: int, core_hz: int) -> tuple[int, int, int]:
    """The PLL's divider, input range and multiplier, for an output that is then halved."""
    for divider in sorted(range(1, 64), key=lambda divider: abs(source_hz / divider - 4e6)):
        step, remainder = divmod(source_hz, divider)
        if not remainder and 2e6 <= step < 16e6 and 2 * core_hz % step == 0:
            return divider, (step // 1_000_000).bit_length() - 1, 2 * core_hz // step
    raise ValueError(f"needs a core_hz that the PLL can make from {source_hz:,} Hz: {core_hz:,}")


@dataclass(frozen=True)
class Estimate:
    """A timing parameter and the range that it may lie in. A measured one has no range."""

    nominal: float
    low: float
    high: float

    def __post_init__(self) -> None:
        _require(self.low <= self.nominal <= self.high, "needs low <= nominal <= high")


@dataclass(frozen=True)
class Memory:
    origin: int
    size: Size

    @property
    def end(self) -> int:
        return self.origin + self.size


@dataclass(frozen=True)
class Cache:
    size: Size
    ways: int

    def __post_init__(self) -> None:
        _require(
            self.ways > 0 and self.size == self.sets * self.ways * CACHE_LINE,
            "needs a size of 32 bytes x ways x sets",
        )
        _require(self.sets.bit_count() == 1, "needs a number of sets that is a power of two")

    @property
    def sets(self) -> int:
        return self.size // (self.ways * CACHE_LINE)


@dataclass(frozen=True)
class Caches:
    instruction: Cache
    data: Cache


@dataclass(frozen=True)
class Chip:
    device_id: int
    supply: Literal["ldo"]  # the only one that the firmware sets up
    pyocd_target: Annotated[str, r"\w+", "stm32h743xx"]
    stlink_board_ids: tuple[Annotated[str, r"\w{4}", "0836"], ...]
    renode_platform: Annotated[str, r"[\w./-]+", "platforms/boards/nucleo_h753zi.repl"]

    def __post_init__(self) -> None:
        _require(
            self.device_id == 0x450,
            "needs device_id 0x450: the firmware starts only the STM32H742, H743, H750 and H753",
        )


@dataclass(frozen=True)
class Oscillator:
    kind: Literal["internal", "crystal", "bypass"]
    hz: int

    def __post_init__(self) -> None:
        if self.kind == "internal":
            _require(self.hz == INTERNAL_HZ, "needs hz = 64_000_000 for the internal oscillator")
        else:
            _require(4_000_000 <= self.hz <= 48_000_000, "needs hz from 4 to 48 MHz")


@dataclass(frozen=True)
class Speed:
    core_hz: int
    min_revision: int
    voltage_scale: Literal[0, 1]
    flash_wait_states: int
    timing: Mapping[str, Estimate] = field(default_factory=dict)

    def __post_init__(self) -> None:
        top, bus_limits = _SCALE_LIMITS_MHZ[self.voltage_scale]
        _require(
            100e6 <= self.core_hz <= top * 1e6,
            f"needs core_hz from 100 to {top} MHz at voltage scale {self.voltage_scale}",
        )
        _require(
            self.voltage_scale > 0 or self.min_revision >= 0x2000,
            "needs min_revision 0x2003 at voltage scale 0, which revision Y lacks",
        )
        least = sum(self.core_hz / 2 > limit * 1e6 for limit in bus_limits)
        _require(least <= self.flash_wait_states <= 7, f"needs {least} to 7 flash_wait_states")


@dataclass(frozen=True)
class Serial:
    uart: Uart
    tx: Pin
    rx: Pin
    alternate_function: int
    baud: int

    def __post_init__(self) -> None:
        _require(self.alternate_function <= 15, "needs an alternate_function from 0 to 15")
        _require(9600 <= self.baud <= 2_000_000, "needs a baud rate from 9,600 to 2,000,000")


@dataclass(frozen=True)
class Leds:
    passed: OptionalPin = ""
    busy: OptionalPin = ""
    failed: OptionalPin = ""


@dataclass(frozen=True)
class Board:
    name: Name
    chip: Chip
    memories: Mapping[str, Memory]  # itcm, dtcm, axi and flash
    oscillator: Oscillator
    speeds: tuple[Speed, ...]
    caches: Caches
    serial: Serial
    leds: Leds = Leds()
    timing: Mapping[str, Estimate] = field(default_factory=dict)  # wins over a speed's own

    def __post_init__(self) -> None:
        _require(
            self.memories.keys() == _CHIP_MEMORIES.keys(),
            f"needs exactly the memories {', '.join(_CHIP_MEMORIES)}",
        )
        for name, (origin, size) in _CHIP_MEMORIES.items():
            memory = self.memories[name]
            _require(
                memory.origin == origin and 8192 <= memory.size <= size and memory.size % 32 == 0,
                f"needs memories.{name} at {origin:#010x}, with 8 to {size >> 10} KiB "
                "in whole 32-byte lines",
            )
        _require(
            bool(self.speeds) and all(a.core_hz > b.core_hz for a, b in pairwise(self.speeds)),
            "needs one or more speeds, fastest first",
        )
        for speed, source_hz in product(self.speeds, (self.oscillator.hz, INTERNAL_HZ)):
            pll_for(source_hz, speed.core_hz)
        pins = [pin for pin in (self.serial.tx, self.serial.rx, *astuple(self.leds)) if pin]
        _require(len(set(pins)) == len(pins), "needs a different pin for each line and LED")
        _require(not {"PA13", "PA14"} & set(pins), "must leave PA13 and PA14 to the debug probe")

    @property
    def core(self) -> Core:
        return load_core()

    @property
    def clock_hz(self) -> int:
        return self.speeds[0].core_hz

    @property
    def parameters(self) -> dict[str, Estimate]:
        """The timing parameters that the board sets, at ``clock_hz``."""
        return {**self.speeds[0].timing, **self.timing}

    def at(self, clock_hz: int) -> Board:
        """This board running at the listed speed that is nearest to ``clock_hz``."""
        nearest = min(self.speeds, key=lambda speed: abs(speed.core_hz - clock_hz))
        return replace(self, speeds=(nearest,))


def builtin_boards() -> list[str]:
    return sorted(path.parent.name for path in BOARDS.glob("*/board.toml"))


def load_board(name_or_path: str | Path = DEFAULT_BOARD) -> Board:
    """A built-in board by name, or the board that a TOML file describes."""
    path = _locate(str(name_or_path), Path())
    try:
        return parse_board(_read(path, _MAX_BASES))
    except ValueError as error:
        raise TinysecError(f"Board file {path}: {error}. See docs/boards.md.") from error


def parse_board(table: Mapping[str, Any]) -> Board:
    """A board from plain data, such as ``dataclasses.asdict`` gives. Raises ValueError."""
    board: Board = _convert(table, Board, "")
    return board


def _locate(name: str, folder: Path) -> Path:
    if name.lower() in builtin_boards():
        return BOARDS / name.lower() / "board.toml"
    path = folder / name
    if path.is_dir():
        path /= "board.toml"
    if not path.is_file():
        raise TinysecError(
            f"There is no board {name!r}. Use {', '.join(builtin_boards())} or a TOML file's path."
        )
    return path


def _read(path: Path, bases_left: int) -> dict[str, Any]:
    _require(path.stat().st_size <= _MAX_FILE_BYTES, "it is over 1 MiB, so it is no board file")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise TinysecError(f"Board file {path} is not TOML in UTF-8: {error}.") from error
    version = table.pop("version", None)
    _require(type(version) is int and version > 0, f"it needs the line `version = {VERSION}`")
    _require(version <= VERSION, f"version {version} needs a newer tinysec")
    _require("name" in table, "name is missing")
    if "base" not in table:
        return table
    _require(bases_left > 0, "its bases form a loop")
    base = _locate(_convert(table.pop("base"), str, "base"), path.parent)
    return _merge(_read(base, bases_left - 1), table)


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = base | changes
    for key in base.keys() & changes.keys():
        if isinstance(base[key], dict) and isinstance(changes[key], dict):
            merged[key] = _merge(base[key], changes[key])
    return merged


def _convert(value: Any, kind: Any, where: str) -> Any:
    """Check a TOML value against a type annotation, and build it."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Size:
        try:
            return _convert(parse_size(value) if isinstance(value, str) else value, int, where)
        except TinysecError as error:
            raise ValueError(f'{where} must be a size, such as "64KiB"') from error
    if origin is Annotated:
        matches = isinstance(value, str) and re.fullmatch(arguments[1], value)
        _require(bool(matches), f'{where} must be text like "{arguments[2]}", not {value!r}')
    elif origin is Literal:
        _require(
            value in arguments and type(value) is type(arguments[0]),
            f"{where} must be one of {', '.join(map(repr, arguments))}, not {value!r}",
        )
    elif origin is tuple:
        _require(isinstance(value, list | tuple), f"{where} must be a list")
        return tuple(_convert(v, arguments[0], f"{where}[{i}]") for i, v in enumerate(value))
    elif origin is Mapping:
        _require(isinstance(value, dict), f"{where} must be a table")
        return {key: _convert(v, arguments[1], f"{where}.{key}") for key, v in value.items()}
    elif is_dataclass(kind):
        if kind is Estimate and not isinstance(value, dict):
            value = dict.fromkeys(("nominal", "low", "high"), value)
        return _record(value, kind, where)
    elif kind is str:
        _require(isinstance(value, str), f"{where} must be text")
    else:
        number = type(value) in (int, float) and 0 <= value < math.inf and kind(value) == value
        what = "whole number" if kind is int else "number"
        _require(number, f"{where} must be a {what} from 0 up, not {value!r}")
        return kind(value)
    return value


def _record(table: Any, kind: Any, where: str) -> Any:
    _require(isinstance(table, dict), f"{where} must be a table")
    prefix = f"{where}." if where else ""
    hints = get_type_hints(kind, include_extras=True)
    for key in sorted(table.keys() - hints.keys()):
        known = difflib.get_close_matches(key, hints, 1) or list(hints)
        raise ValueError(f"{prefix}{key} is not a known key (use {', '.join(known)})")
    for member in fields(kind):
        optional = member.default is not MISSING or member.default_factory is not MISSING
        _require(optional or member.name in table, f"{prefix}{member.name} is missing")
    values = {key: _convert(value, hints[key], prefix + key) for key, value in table.items()}
    try:
        return kind(**values)
    except ValueError as error:
        raise ValueError(f"{where or 'it'} {error}") from error
