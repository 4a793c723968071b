"""Run the search's work on every core, with the same result on any number of them."""

import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

from threadpoolctl import threadpool_limits

from tinysec.support import workers
from tinysec.support.progress import track


def quietly[T](job: Callable[[], T]) -> T:
    with (
        threadpool_limits(1),  # the order of a threaded sum depends on the number of threads
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        return job()


def run[T](description: str, jobs: Sequence[Callable[[], T]]) -> list[T]:
    with workers.results((partial(quietly, job) for job in jobs), n_jobs=-1) as results:
        return list(track(results, description, len(jobs)))
