"""Run jobs through joblib, in worker processes that never outlive us."""

import os
import shutil
import signal
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import joblib
lazy import psutil

from tinysec.support.signals import unwinding

_WATCH_SECONDS = 0.2


@contextmanager
def results[T](
    jobs: Iterable[Callable[[], T]], n_jobs: int | None, *, ordered: bool = True, **options: Any
) -> Iterator[Iterator[T]]:
    """The jobs' results as they come. Leaving the block early ends the jobs and their children."""
    with unwinding():
        parallel = joblib.Parallel(
            n_jobs,
            return_as="generator" if ordered else "generator_unordered",
            initializer=_start_worker,
            initargs=(os.getpid(), _scratch(os.getpid()).name),
            **options,
        )
        coming = parallel(joblib.delayed(job)() for job in jobs)
        try:
            yield coming
        finally:
            with warnings.catch_warnings(action="ignore"):  # that results go unused
                coming.close()


@cache
def _scratch(_owner: int) -> tempfile.TemporaryDirectory[str]:
    """A worker that is killed cannot remove its temporary files, so they all go in here."""
    return tempfile.TemporaryDirectory(prefix="tinysec-", ignore_cleanup_errors=True)


def _start_worker(parent: int, scratch: str) -> None:
    tempfile.tempdir = scratch
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to act on
    threading.Thread(target=_end_with, args=(parent, scratch), daemon=True).start()


def _end_with(parent: int, scratch: str) -> None:
    """For a parent that had no chance to end us: it was killed, or we were idle between jobs."""
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(parent)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
