"""How far an export leads its peers, comparing like with like."""

from collections.abc import Iterator
from dataclasses import dataclass

from tinysec.bench.result import BenchResult, Range, Speed

_WARM_FIGURES = {"float": "cycles", "fixed": "cycles_fixed_input"}


@dataclass(frozen=True)
class Lead:
    """The fastest peer's cycles over ours, for one kind of input in one placement."""

    placement: str
    input: str
    peer: str
    ours: float
    theirs: float
    low: float  # the ratio at each end of the timing model's ranges, against the fastest there
    high: float

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def loses_in_range(self) -> bool:
        return min(self.low, self.ratio, self.high) < 1


def leads(result: BenchResult, tools: bool = True, cold: bool = False) -> Iterator[Lead]:
    """Against the tools, or else against the code that is tuned by hand."""
    rivals = [peer for peer in result.peers or () if peer.is_tool == tools]
    for placement, field in {result.placement: "speed", "tcm": "zero_wait"}.items():
        for kind, figure in ({"float": "cycles_cold"} if cold else _WARM_FIGURES).items():
            ours = _figures(getattr(result, field), figure)
            theirs = {p.name: f for p in rivals if (f := _figures(getattr(p, field), figure))}
            if ours and theirs:
                fastest = min(theirs, key=lambda name: theirs[name][0])
                low = min(ends.low for _, ends in theirs.values()) / ours[1].low
                high = min(ends.high for _, ends in theirs.values()) / ours[1].high
                yield Lead(placement, kind, fastest, ours[0], theirs[fastest][0], low, high)


def _figures(speed: Speed | None, figure: str) -> tuple[float, Range] | None:
    cycles = getattr(speed, figure, None)
    return (cycles.mean, getattr(speed, f"{figure}_range")) if cycles else None
