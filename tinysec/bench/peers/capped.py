"""Call a converter in a process of its own, where it can run out of time or stack harmlessly."""

import pickle
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tinysec.bench.cache import remembered
from tinysec.bench.peers.peer import CannotTake
from tinysec.run import process
from tinysec.support.errors import TinysecError

CPU_SECONDS = 60  # for a conversion, and again for each compilation
_OUT_OF_TIME = ("CPU time limit exceeded", "killed by signal 24")  # SIGXCPU
_STACK_BYTES = 256 << 20
_RECURSION_LIMIT = 200_000  # m2cgen nests one call deeper for each term of a sum


def ran_out_of_time(error: TinysecError) -> bool:
    return any(sign in str(error) for sign in _OUT_OF_TIME)


def convert(package: str, call: Callable[..., str], *arguments: Any) -> tuple[str, float]:
    """The C that ``call`` returns, and its processor time without the imports. Cached."""
    outcome = remembered(_convert_apart, package, call, arguments, key=version(package))
    if outcome is None:
        raise CannotTake(f"its conversion did not end in {CPU_SECONDS} s")
    code, seconds = outcome
    return code, seconds


def _convert_apart(package: str, call: Any, arguments: Any) -> Any:
    with tempfile.TemporaryDirectory(prefix="tinysec-") as scratch:
        file = Path(scratch, "exchange")
        file.write_bytes(pickle.dumps((package, call, arguments)))
        # -P keeps the working folder's files from being imported.
        command = [sys.executable, "-P", "-m", __name__, str(file)]
        try:
            process.run(command, what=f"The conversion by {package}", timeout=30 * CPU_SECONDS)
        except TinysecError as error:
            if ran_out_of_time(error):
                return None
            raise
        return pickle.loads(file.read_bytes())


def _serve(file: Path) -> None:
    package, call, arguments = pickle.loads(file.read_bytes())
    import_module(package)
    start = time.process_time()
    hard_limit = resource.getrlimit(resource.RLIMIT_CPU)[1]
    resource.setrlimit(resource.RLIMIT_CPU, (round(start) + CPU_SECONDS, hard_limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.setrecursionlimit(_RECURSION_LIMIT)
    threading.stack_size(_STACK_BYTES)
    with ThreadPoolExecutor(1) as thread:
        code = thread.submit(call, *arguments).result()
    file.write_bytes(pickle.dumps((code, time.process_time() - start)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
