"""Run a board's flash image on Renode, with its UART on a pseudo-terminal.

Renode's socket terminal and its monitor port listen on every interface, so neither is used.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO

import numpy as np

from tinysec.run import link, process, trace
from tinysec.run.stm32h7 import require_firmware
from tinysec.support import assets, progress
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import FLASH, Board

INSTALL_HINT = "micromamba create -p .venv/renode -c conda-forge renode-cli"
REVISION_V = 0x2003
_COMMAND_SECONDS = 300
_ANSWER_SECONDS = 120
_POLL_SECONDS = 0.01
_COMPLAINT = re.compile(
    r"There was an error|No such command|Could not tokenize|Fatal error|Errors during"
)
_RECORDER = assets.FIRMWARE / "renode" / "Recorder.cs"
_CHUNK_BYTES = 1 << 20


def find() -> Path:
    """Renode's launcher: from $TINYSEC_RENODE, this environment's ``renode`` folder, or PATH."""
    given = os.environ.get("TINYSEC_RENODE")
    for place in [Path(given)] if given else [Path(sys.prefix, "renode")]:
        for launcher in (place / "bin" / "renode", place / "renode", place):
            if launcher.is_file():
                return launcher.absolute()
    if given:
        raise TinysecError(
            f"TINYSEC_RENODE is {given}, but Renode is not there. "
            "Set it to Renode's launcher, its folder or its conda prefix, or unset it."
        )
    if found := shutil.which("renode"):
        return Path(found).absolute()
    raise TinysecError(
        f"Renode was not found. Install it with `{INSTALL_HINT}`, or put your own on the PATH, "
        "or name it in TINYSEC_RENODE."
    )


def version() -> str:
    launcher = find()
    output = process.run([launcher, "--version"], what="Renode", env=_environment(launcher))
    return output.strip().partition("\n")[0]


def _conda_home(launcher: Path) -> Path | None:
    home = launcher.resolve().parents[1] / "share" / "renode-cli"
    return home if home.is_dir() else None


def _environment(launcher: Path) -> dict[str, str]:
    ours = {"DOTNET_EnableDiagnostics": "0", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}
    if home := _conda_home(launcher):  # what activating that prefix would set
        prefix = home.parents[1]
        ours |= {"CONDA_PREFIX": str(prefix), "DOTNET_ROOT": str(prefix / "lib" / "dotnet")}
    return os.environ | ours


class Renode:
    """A running Renode, driven through its console."""

    def __init__(self, running: subprocess.Popen[bytes], folder: Path, log: IO[bytes]) -> None:
        self._process = running
        self._folder = folder
        self._log = log
        self._numbers = count(1)
        self._has_recorder = False
        self.port = ""

    def check(self) -> None:
        if (status := self._process.poll()) is not None:
            self._log.seek(0)
            output = self._log.read().decode(errors="replace")
            raise TinysecError(f"Renode ended ({process.ending(status)}):\n{process.tail(output)}")

    def command(self, *lines: str) -> str:
        """Run monitor commands, and return what they printed."""
        assert self._process.stdin
        marker = f"tinysec-done-{next(self._numbers)}"
        self._log.seek(0, os.SEEK_END)
        script = self._folder / "commands.resc"
        script.write_text("\n".join(lines) + "\n", encoding="utf-8")
        try:
            typed = f'include {_quoted(script)}\necho "{marker}"\n'
            self._process.stdin.write(typed.encode())
        except BrokenPipeError:
            self._process.wait()
        output, deadline = "", time.monotonic() + _COMMAND_SECONDS
        while not (done := re.search(rf"^\s*{marker}\s", output, re.MULTILINE)):
            self.check()
            if time.monotonic() > deadline:
                raise TinysecError(f"Renode hung for {_COMMAND_SECONDS} s:\n{process.tail(output)}")
            time.sleep(_POLL_SECONDS)
            output += self._log.read().decode(errors="replace")
        if _COMPLAINT.search(output):
            raise TinysecError(
                f"Renode refused a command; tinysec needs 1.16 or later:\n{process.tail(output)}"
            )
        return output[: done.start()]

    def boot(
        self, image: bytes, board: Board, setup: Iterable[str] | None = None, *, start: bool = True
    ) -> None:
        """Power up a new board whose flash holds ``image``. Its UART appears at ``port``."""
        number = next(self._numbers)
        binary, terminal = self._folder / f"{number}.bin", self._folder / f"uart{number}"
        binary.write_bytes(image)
        flash = require_firmware(board).memories[FLASH].origin
        self.command(
            "Clear",
            "logLevel 3",
            "mach create",
            f"machine LoadPlatformDescription @{board.chip.renode_platform}",
            *(chip_registers(board) if setup is None else setup),
            f'emulation CreateUartPtyTerminal "terminal" {_quoted(terminal)}',
            f"connector Connect sysbus.{board.serial.uart.lower()} terminal",
            'emulation SetGlobalQuantum "0.01"',
            f"sysbus LoadBinary {_quoted(binary)} {flash:#x}",
            f"sysbus.cpu VectorTableOffset {flash:#x}",
            *(["start"] if start else []),
        )
        self.port = str(terminal)

    @contextmanager
    def connected(self, board: Board) -> Iterator[link.SerialLink]:
        """This line loses nothing, but the emulator is slow."""
        with link.opened(self.port, board.serial.baud) as port:
            yield link.SerialLink(port, first_wait=30, patience=_ANSWER_SECONDS, watch=self.check)

    @contextmanager
    def tracing(self, listener: trace.Listener, skip: range = range(0)) -> Iterator[None]:
        """Record the block, but for code in ``skip``, and then pass the trace on in chunks."""
        self.command("pause", *self._recording(skip), "start")
        yield
        self.command("pause", "sysbus.cpu StopRecording", "start")
        self._pass_on(listener)

    def trace_for(self, seconds: float, listener: trace.Listener) -> None:
        """Run a paused board for some of its own time, and pass the trace on."""
        run = f'emulation RunFor "{seconds:f}"'
        self.command(*self._recording(range(0)), run, "sysbus.cpu StopRecording")
        self._pass_on(listener)

    def _recording(self, skip: range) -> list[str]:
        include = [] if self._has_recorder else [f"include {_quoted(_RECORDER)}"]
        self._has_recorder = True
        path = _quoted(self._folder / "trace")
        return [*include, f"sysbus.cpu StartRecording {path} {skip.start:#x} {skip.stop:#x}"]

    def _pass_on(self, listener: trace.Listener) -> None:
        path = self._folder / "trace"
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                listener(np.frombuffer(chunk, np.uint64))
        path.unlink()


def chip_registers(board: Board, revision: int = REVISION_V) -> list[str]:
    """Two registers that Renode leaves at zero, with which the firmware would stay at 64 MHz."""
    return [
        'sysbus Tag <0x58024804 4> "PWR_CSR1" 0x2000',
        f'sysbus Tag <0x5C001000 4> "DBGMCU_IDCODE" {revision << 16 | board.chip.device_id:#x}',
    ]


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


@contextmanager
def emulated(image: bytes, board: Board) -> Iterator[tuple[link.SerialLink, Renode]]:
    """A board that has booted ``image``, and the link to it."""
    with ExitStack() as stack:
        with progress.working("Starting Renode"):
            renode = stack.enter_context(started())
            renode.boot(image, board)
            connection = stack.enter_context(renode.connected(board))
        yield connection, renode


@contextmanager
def started() -> Iterator[Renode]:
    if sys.platform == "win32":
        raise TinysecError("Renode's pseudo-terminals need Linux or macOS. Run tinysec under WSL.")
    launcher = find()
    with tempfile.TemporaryDirectory(prefix="tinysec-renode-") as scratch:
        folder = Path(scratch)
        log = folder / "log"
        # Renode's settings, history and temporary files stay out of the user's own.
        env = _environment(launcher) | {"XDG_CONFIG_HOME": scratch, "TMPDIR": scratch}
        with (
            log.open("wb") as writing,
            log.open("rb") as reading,
            process.started(
                [launcher, "--console", "--disable-gui", "--plain"],
                cwd=_conda_home(launcher) or folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=writing,
                stderr=subprocess.STDOUT,
                bufsize=0,
            ) as running,
        ):
            yield Renode(running, folder, reading)
