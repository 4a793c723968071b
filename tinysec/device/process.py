"""Run outside programs so that they fail clearly and never outlive us."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tinysec.errors import TinysecError

Command = Sequence[str | Path]
_TAIL_LINES = 25


def tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_TAIL_LINES:])


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Python dies of SIGTERM and SIGHUP without running ``finally`` blocks, unless told to."""
    taken = []
    if sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        fatal = (signal.SIGTERM, signal.SIGHUP)
        taken = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, lambda received, _frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def started(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program. Leaving the block, for any reason, ends it and its children."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with _unwinding_on_signals():
        try:
            process = subprocess.Popen(command, start_new_session=True, **options)
        except OSError as error:
            raise TinysecError(
                f"Cannot start {command[0]}: {error.strerror}. Run `tinysec doctor`."
            ) from error
        with process:
            try:
                yield process
            finally:
                if sys.platform == "win32":
                    process.kill()
                else:
                    with suppress(ProcessLookupError, PermissionError):  # already gone
                        os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def run(
    command: Command,
    *,
    what: str,
    timeout: float = 600,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Run a program to its end, and return what it printed. ``what`` names the step in errors."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with started(command, cwd=cwd, env=env, **pipes) as process:
        try:
            output = process.communicate(timeout=timeout)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise TinysecError(
                f"{what} did not end within {timeout:g} s, so {command[0]} was stopped."
            ) from None
    if process.returncode:
        raise TinysecError(f"{what} failed ({ending(process.returncode)}):\n{tail(output)}")
    return output


def ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"killed by signal {-status}"
