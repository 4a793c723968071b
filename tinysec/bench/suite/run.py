"""Export every workload, and bench it beside its peers."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import sklearn

from tinysec.bench.cache import remembered
from tinysec.bench.compare import OUT_OF_RANGE
from tinysec.bench.result import FAILED, BenchResult
from tinysec.bench.run import footprint, run_bench
from tinysec.bench.suite.waiting import Waits, measure_waits
from tinysec.bench.suite.workloads import Workload, fit
from tinysec.compiler import compile_model
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.passes.gate import agreement
from tinysec.support import workers
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    results: Mapping[str, BenchResult]  # by placement
    format: str
    least_flash_bytes: int
    agreement_out_of_range: float  # of the export with the least flash
    waits: Waits | None


def run_suite(
    workloads: Sequence[Workload], placements: Sequence[str], jobs: int, waits: bool
) -> Iterator[Outcome]:
    work = (partial(_run, workload, placements, waits) for workload in workloads)
    with workers.results(work, jobs, batch_size=1) as outcomes:
        yield from outcomes


def _exports(fitted: Any, rows: Array, purposes: Sequence[str]) -> dict[str, Bundle]:
    """The export for each placement, and for "size". Equal options compile once."""
    options = {
        "flash": Options(),
        "board": Options(placement="board"),
        "size": Options(optimize="size"),
    }
    compiled = cache(partial(compile_model, fitted, rows))
    return {purpose: compiled(options[purpose]) for purpose in purposes}


def _run(workload: Workload, placements: Sequence[str], waits: bool) -> Outcome:
    split = workload.load()
    fitted = remembered(fit, workload.estimator, split.train, split.labels, key=sklearn.__version__)
    try:
        with redirect_stderr(io.StringIO()):
            exports = _exports(fitted, split.train, [*placements, "size"])
            results = {
                name: run_bench(exports[name], split.test, compare=True, clang=True)
                for name in placements
            }
        peers = [peer for result in results.values() for peer in result.peers or ()]
        for peer in peers:
            if peer.status.startswith(FAILED):  # its absence would flatter us
                raise TinysecError(
                    f"{peer.name} {peer.status}. `tinysec bench --compare` says more."
                )
        smallest, raised = exports["size"], split.test * float(OUT_OF_RANGE)
        return Outcome(
            workload,
            results,
            exports[placements[0]].program.format,
            footprint(smallest, Options(), worst_case=False)[0],
            agreement(smallest.model.evaluate(raised).index, smallest.run(raised).index),
            measure_waits(fitted, split.train, peers) if waits else None,
        )
    except TinysecError as error:
        raise TinysecError(f"{workload.name}: {error}") from error
