"""What a bench finds. The field names are the JSON keys."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from operator import attrgetter
from typing import Any

from tinysec.timing.profile import CycleBreakdown

MEASURED = "ok"  # the status of a peer that ran
FAILED = "failed: "  # starts the status of one that should have run, and did not


@dataclass(frozen=True)
class Spread:
    """Over the timed rows, for one inference."""

    min: int
    mean: float
    max: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread:
        return cls(round(min(values)), round(sum(values) / len(values), 2), round(max(values)))


@dataclass(frozen=True)
class Range:
    """The mean at the two ends of the timing model's unknown parameters."""

    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Speed:
    """One program in one placement: nominal parameters and warm caches, unless a name says not."""

    instructions: Spread
    cycles: Spread
    cycles_range: Range
    cycles_cold: Spread
    cycles_cold_range: Range
    latency_us: float
    # None for a peer that takes floats only.
    instructions_fixed_input: Spread | None = None
    cycles_fixed_input: Spread | None = None
    cycles_fixed_input_range: Range | None = None


@dataclass(frozen=True)
class LayerCost(CycleBreakdown):
    """Means for one inference. The four causes add up to ``cycles``."""

    name: str
    description: str
    macs: int


@dataclass(frozen=True)
class PeerBuild:
    """A peer at one of its settings. The figures are means, from float input."""

    settings: str  # the compiler, and its flags
    flash_bytes: int
    instructions: float
    cycles: float
    cycles_cold: float
    cycles_zero_wait: float


@dataclass(frozen=True, kw_only=True)
class PeerResult:
    """Cycles, instructions and flash each come from the build that does best on that figure."""

    name: str
    status: str  # MEASURED, or why the peer cannot take the model
    is_tool: bool = True
    is_converter: bool = False
    settings: str | None = None  # of the fastest warm build, as are the agreement and the RAM
    rows: int | None = None
    agreement: float | None = None
    agreement_out_of_range: float | None = None  # a classifier's, on rows raised by 30 dB
    flash_bytes: int | None = None
    flash_bytes_cold: int | None = None  # of the build that gave cycles_cold
    ram_bytes: int | None = None
    stack_bytes: int | None = None
    toolchain_seconds: float | None = None  # processor time to convert and compile
    speed: Speed | None = None
    zero_wait: Speed | None = None
    builds: tuple[PeerBuild, ...] = ()

    def best(self, figure: str) -> PeerBuild:
        return min(self.builds, key=attrgetter(figure))

    def to_json(self) -> dict[str, Any]:
        return _flattened(self)


@dataclass(frozen=True, kw_only=True)
class BenchResult:
    name: str
    kind: str
    entry_points: tuple[str, str]  # the functions behind `cycles` and `cycles_fixed_input`
    backend: str
    board: str
    clock_hz: int
    emulator: str
    placement: str
    source: str = "modelled"
    rows: int
    timed_rows: int
    synthetic: bool  # whether the rows were made up, for want of data
    shrunk: str | None = None  # how a budget changed the model
    agreement: float
    bit_exact: bool
    speed: Speed
    cycles_worst_case: int
    loops_bounded_by_runs: list[str]  # not by the code's structure, so the worst case assumes them
    flash_bytes: int  # of a program that only classifies
    flash_bytes_with_self_test: int
    ram_bytes: int
    stack_bytes: int
    stack_bound_bytes: int
    memory: dict[str, int]  # bytes of the model in each of the board's memories
    layers: list[LayerCost]
    # A stream's latency in its two halves, and over the duration of a patch.
    front_end_us: float | None = None
    model_us: float | None = None
    real_time_share: float | None = None
    # With a comparison: the export with all code and data in zero-wait memory, and the peers.
    zero_wait: Speed | None = None
    peers: list[PeerResult] | None = None

    @property
    def latency_us(self) -> float:
        return self.speed.latency_us

    def to_json(self) -> dict[str, Any]:
        flat = _flattened(self)
        if self.peers is None:
            return {key: flat[key] for key in flat if key not in ("peers", "zero_wait")}
        return flat | {"peers": [peer.to_json() for peer in self.peers]}


def _flattened(result: BenchResult | PeerResult) -> dict[str, Any]:
    """The result's fields, with those of its speed among them."""
    flat = asdict(result)
    speed = flat.pop("speed") or dict.fromkeys(Speed.__dataclass_fields__)
    return flat | speed
