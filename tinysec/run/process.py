"""Run outside programs so that they fail clearly and never outlive us."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tinysec.support.errors import TinysecError
from tinysec.support.signals import unwinding

Command = Sequence[str | Path]
_TAIL_LINES = 25


def tail(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_TAIL_LINES:])


@contextmanager
def started(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program. Leaving the block, for any reason, ends it and its children."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with unwinding():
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
    with (
        unwinding(),
        # For the temporary files of a compiler that we have to kill.
        tempfile.TemporaryDirectory(prefix="tinysec-", ignore_cleanup_errors=True) as scratch,
        started(
            command, cwd=cwd, env={**(env or os.environ), "TMPDIR": scratch}, **pipes
        ) as process,
    ):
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
