"""A study's jobs through joblib, here or on a Dask cluster, resumed after an interruption."""

import json
import shutil
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import joblib
from threadpoolctl import threadpool_limits
lazy from distributed import Client

from tinysec import __version__
from tinysec.support import assets, workers
from tinysec.support.errors import TinysecError
from tinysec.support.files import OutputFolder, replacing
from tinysec.support.progress import note, track

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Runner:
    checkpoints: Path

    def run[Key: Hashable, Result](
        self, stage: str, jobs: Mapping[Key, Callable[[], Result]]
    ) -> dict[Key, Result]:
        """Start the jobs in order. The stage and the ``repr`` of a key name a checkpoint."""
        paths = {key: self.checkpoints / joblib.hash((stage, repr(key))) for key in jobs}
        results = {key: joblib.load(path) for key, path in paths.items() if path.exists()}
        if results:
            note(f"{stage}: resuming, with {len(results)} of {len(jobs)} jobs done.")
        waiting = [key for key in jobs if key not in results]
        if not waiting:
            return results
        work = (partial(_work, key, jobs[key]) for key in waiting)
        with workers.results(work, n_jobs=-1, ordered=False, batch_size=1) as finished:
            for key, result in track(finished, stage, len(waiting)):
                results[key] = result
                with replacing(paths[key]) as scratch:
                    joblib.dump(result, scratch)
        return {key: results[key] for key in jobs}


def _work[Key: Hashable, Result](key: Key, job: Callable[[], Result]) -> tuple[Key, Result]:
    # The order of a threaded sum depends on the thread count, and results must not.
    with threadpool_limits(1):
        return key, job()


def write_study(
    destination: OutputFolder,
    settings: Any,
    scheduler: str | None,
    study: Callable[[Runner], tuple[dict[str, Any], str]],
) -> dict[str, Any]:
    """Run a study, which gives its results and its page, and write both."""
    destination.check(["results.json", "report.html"])
    with running(destination.path, settings, scheduler) as runner:
        results, page = study(runner)
        text = json.dumps(results, indent=1, allow_nan=False) + "\n"
        destination.write({"results.json": text, "report.html": page})
    return results


@contextmanager
def running(output: Path, settings: Any, scheduler: str | None) -> Iterator[Runner]:
    """Checkpoints stay in the user's cache until a run with this output and settings succeeds."""
    name = joblib.hash((__version__, str(output.resolve()), repr(settings)))
    with ExitStack() as stack:
        if scheduler:
            stack.enter_context(_client(scheduler))
        # Jobs carry large models, and joblib renews a worker that has grown. Neither is a fault.
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph|A worker stopped while")
        stack.enter_context(joblib.parallel_config("dask" if scheduler else "loky"))
        checkpoints = assets.cache_dir("studies", name)
        yield Runner(checkpoints)
    shutil.rmtree(checkpoints)


def _client(scheduler: str) -> Any:
    try:
        return Client(scheduler, timeout=_CONNECT_SECONDS)
    except ImportError as error:
        raise TinysecError("--scheduler needs Dask: pip install 'dask[distributed]'.") from error
    except (OSError, ValueError) as error:
        raise TinysecError(
            f"Cannot reach a Dask scheduler at {scheduler} ({error}). "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from error
