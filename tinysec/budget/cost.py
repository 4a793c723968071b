"""What an export costs on the bench, and how that compares with the budget."""

from dataclasses import dataclass

from tinysec.bench import footprint, run_bench
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.support.options import Options
from tinysec.targets.boards import load_board

_CONFIRMING_ROWS = 32


@dataclass(frozen=True)
class Footprint:
    flash_bytes: int
    latency_us: float | None  # the modelled worst case, where it was asked for

    def load(self, options: Options) -> float:
        """The largest share of a budget that it takes. Up to 1, it fits."""
        spent = [(self.latency_us, options.max_latency_us), (self.flash_bytes, options.max_flash)]
        return max((used or 0) / limit for used, limit in spent if limit is not None)


def _cost(flash_bytes: int, cycles: int | None, options: Options) -> Footprint:
    return Footprint(flash_bytes, cycles and cycles / load_board(options.board).clock_hz * 1e6)


def measure(bundle: Bundle, options: Options) -> Footprint:
    timed = options.max_latency_us is not None
    return _cost(*footprint(bundle, options, timed, bundle.sample_rows(2)), options)


def confirm(bundle: Bundle, rows: Array, options: Options) -> Footprint:
    """A whole bench, which also checks the answers on the emulator."""
    result = run_bench(bundle, rows[:: -(-len(rows) // _CONFIRMING_ROWS)], options, timed_rows=2)
    return _cost(result.flash_bytes, result.cycles_worst_case, options)
