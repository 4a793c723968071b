"""Export every workload, and bench it beside its peers."""

import io
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from functools import partial

import sklearn

from tinysec.bench.cache import remembered
from tinysec.bench.result import FAILED, BenchResult
from tinysec.bench.run import run_bench
from tinysec.bench.suite.waiting import Waits, measure_waits
from tinysec.bench.suite.workloads import Workload, fit
from tinysec.compiler import compile_model
from tinysec.support import workers
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    result: BenchResult
    format: str
    waits: Waits


def run_suite(workloads: Sequence[Workload], jobs: int) -> Iterator[Outcome]:
    work = (partial(_run, workload) for workload in workloads)
    with workers.results(work, jobs, batch_size=1) as outcomes:
        yield from outcomes


def _run(workload: Workload) -> Outcome:
    split = workload.load()
    fitted = remembered(fit, workload.estimator, split.train, split.labels, key=sklearn.__version__)
    try:
        with redirect_stderr(io.StringIO()):
            bundle = compile_model(fitted, split.train, Options())
            result = run_bench(bundle, split.test, compare=True)
        waits = measure_waits(fitted, split.train, result.peers or ())
    except TinysecError as error:
        raise TinysecError(f"{workload.name}: {error}") from error
    for peer in result.peers or ():
        if peer.status.startswith(FAILED):  # its absence would flatter us
            raise TinysecError(
                f"{workload.name}: {peer.name} {peer.status}. `tinysec bench --compare` says more."
            )
    return Outcome(workload, result, bundle.program.format, waits)
