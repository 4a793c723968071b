"""Run a program on QEMU's machine for a core, and stream its trace."""

import os
import re
import selectors
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
lazy import fcntl

import numpy as np

from tinysec.run import process, toolchain
from tinysec.run.elf import Elf
from tinysec.run.semihosting import Debugger
from tinysec.run.trace import ACCESS, Chunk, Listener
from tinysec.support import assets
from tinysec.support.errors import TinysecError
from tinysec.targets.cores import DEFAULT_CORE, Core, load_core

BULK_BYTES = 16 << 20

# The first release of each version of the plugin interface.
_PLUGIN_VERSIONS = {(7, 2): 1, (9, 0): 2, (9, 1): 3, (9, 2): 4, (10, 1): 5, (11, 0): 6, (11, 1): 7}
_CHUNK_BYTES = 1 << 18
_KEPT_LOG_BYTES = 1 << 14
_ASLEEP_SECONDS = 15
_SPINNING_EVENTS = 20_000_000

# QEMU's log of exceptions (-d int). Numbers 3 to 6 are the faults.
_FAULT = re.compile(
    rb"Taking exception \d+ \[([^]\n]*)\][^\n]*\n((?:\.\.\.[^\n]*\n){0,8}?)"
    rb"\.\.\.taking pending \w+ exception [3-6]\n(?:[^\n]*\n){0,2}?\.\.\.loaded new PC (\w+)\n"
)
_EXIT = re.compile(r"semihosting call 0x(18|20)\b")


class EndlessError(TinysecError):
    """The program did not end, and was stopped."""


@dataclass(frozen=True)
class Exit:
    """What the program wrote to UART 0 and to the semihosting console, and its exit status."""

    uart: bytes
    console: bytes
    status: int


def emulated_memories(core: Core) -> tuple[range, range, range]:
    """The machine's memories for code and for data, each with its mirror, and its bulk RAM."""
    qemu = core["qemu"]
    code, ram = (range(qemu[key], qemu[key] + 2 * qemu["ram_bytes"]) for key in ("code", "ram"))
    return code, ram, range(qemu["bulk"], qemu["bulk"] + BULK_BYTES)


def _check_addresses(elf: Elf, core: Core) -> None:
    memories, qemu = emulated_memories(core), core["qemu"]
    stored = [(s.load_address, s.load_address + s.size - 1) for s in elf.sections if s.data]
    if all(first != qemu["code"] for first, _ in stored) or not all(
        any(first in memory and last in memory for memory in memories) for first, last in stored
    ):
        raise TinysecError(
            f"{elf.path} is not linked for QEMU's {qemu['machine']}. Put the vectors and code at "
            f"{qemu['code']:#x} and the RAM at {qemu['ram']:#x} ({qemu['ram_bytes'] >> 20} MB of "
            "each), or link it for the board's flash."
        )


def plugin_version(banner: str) -> int:
    found = re.search(r"version (\d+)\.(\d+)", banner)
    release = (int(found[1]), int(found[2])) if found else (0, 0)
    if release < min(_PLUGIN_VERSIONS):
        hint = toolchain.install_hint("qemu-system-arm")
        raise TinysecError(f"QEMU 7.2 or later is needed, not '{banner}'. Install it with: {hint}")
    return max(version for first, version in _PLUGIN_VERSIONS.items() if first <= release)


def plugin(version: int) -> Path:
    """The recording plugin, built for one version of QEMU's interface."""
    source = assets.FIRMWARE / "plugin" / "trace.c"
    flags = ["-O2", "-shared", "-fPIC", f"-DPLUGIN_VERSION={version}"]
    if sys.platform == "darwin":
        flags += ["-undefined", "dynamic_lookup"]

    def make(folder: Path) -> None:
        command: process.Command = [toolchain.require("cc"), *flags, source, "-o", "trace.so"]
        process.run(command, what="Building QEMU's trace plugin", cwd=folder)

    return toolchain.cached("plugins", [source.read_bytes(), *flags], make) / "trace.so"


def run(
    elf: Elf,
    on_trace: Listener | None = None,
    *,
    core: str = DEFAULT_CORE,
    load: Mapping[int, bytes] | None = None,
    timeout: float = 600,
) -> Exit:
    """Run until the semihosting exit. ``load`` puts data at addresses before the start."""
    if sys.platform == "win32":
        raise TinysecError(f"Tracing needs Linux or macOS. Run: {toolchain.TOOLS['cc'].windows}.")
    _check_addresses(elf, load_core(core))
    machine = load_core(core)["qemu"]["machine"]
    version = plugin_version(toolchain.version("qemu-system-arm"))
    reader, writer = os.pipe()
    with (
        os.fdopen(reader, "rb", 0) as trace,
        os.fdopen(writer, "wb", 0) as trace_source,
        tempfile.TemporaryDirectory(prefix="tinysec-") as scratch,
    ):
        # QEMU's option syntax gives meaning to commas, so it is told only our own file names.
        folder = Path(scratch)
        (folder / "program.elf").symlink_to(elf.path.resolve())
        command: list[str | Path] = [
            *(toolchain.require("qemu-system-arm"), "-M", machine, "-kernel", "program.elf"),
            *("-nodefaults", "-display", "none", "-no-reboot", "-serial", "file:uart"),
            *("-S", "-gdb", "stdio", "-semihosting-config", "enable=on,target=gdb,userspace=on"),
            *("-d", "int"),
        ]
        if on_trace:
            (folder / "trace.so").symlink_to(plugin(version))
            command += ["-plugin", f"./trace.so,fd={writer}"]
        for address, content in (load or {}).items():
            (folder / f"{address:x}.bin").write_bytes(content)
            command += ["-device", f"loader,file={address:x}.bin,addr={address},force-raw=on"]
        _widen(reader)
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with process.started(command, cwd=folder, pass_fds=[writer], bufsize=0, **pipes) as qemu:
            trace_source.close()
            watch = _Watch(elf, qemu, on_trace)
            status = watch.follow(trace, timeout)
        return Exit((folder / "uart").read_bytes(), bytes(watch.debugger.console), status)


def _widen(pipe: int) -> None:
    """A deep pipe lets QEMU run on while the model works."""
    if sys.platform == "linux":
        with suppress(PermissionError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4 * _CHUNK_BYTES)


class _Watch:
    """Serves a running QEMU, and turns each bad ending into an error."""

    def __init__(self, elf: Elf, qemu: subprocess.Popen[bytes], on_trace: Listener | None):
        assert qemu.stdin and qemu.stdout and qemu.stderr
        self.debugger = Debugger(qemu.stdin)
        self._elf, self._qemu, self._on_trace = elf, qemu, on_trace
        self._requests, self._messages = qemu.stdout, qemu.stderr
        self._log = self._part_event = b""
        self._fault: re.Match[bytes] | None = None
        self._recent: Chunk = np.zeros(0, np.uint64)
        self._spinning = 0

    def follow(self, trace: IO[bytes], timeout: float) -> int:
        deadline = time.monotonic() + timeout
        os.set_blocking(self._messages.fileno(), False)
        with selectors.DefaultSelector() as selector:
            for pipe in (self._messages, self._requests, trace):
                selector.register(pipe, selectors.EVENT_READ)
            with suppress(BrokenPipeError):  # QEMU has ended, and its log says why
                self.debugger.resume()
            while selector.get_map():
                ready = selector.select(min(deadline - time.monotonic(), _ASLEEP_SECONDS))
                if time.monotonic() > deadline:
                    raise self._endless(f"did not end within {timeout:g} s")
                if not ready and self._on_trace:
                    raise self._endless(f"ran no instruction for {_ASLEEP_SECONDS} s")
                for key, _ in ready:
                    if not self._serve(key.fileobj, key.fd):
                        selector.unregister(key.fileobj)
        return self._ending()

    def _serve(self, pipe: object, descriptor: int) -> bool:
        """Handle what one pipe holds. Returns whether it is still open."""
        if pipe is self._messages:
            return self._read_log()
        data = os.read(descriptor, _CHUNK_BYTES)
        if pipe is self._requests:
            with suppress(BrokenPipeError):
                self.debugger.receive(data)
        else:
            self._read_log()  # so that a fault is known before its handler's trace is passed on
            self._read_events(data)
        return bool(data)

    def _read_log(self) -> bool:
        while text := self._messages.read(_CHUNK_BYTES):
            self._log = self._log[-_KEPT_LOG_BYTES:] + text
            if not self._fault and (fault := _FAULT.search(self._log)):
                self._fault = fault
                self._qemu.terminate()  # a clean exit, which writes out the end of the trace
        return text is None

    def _read_events(self, data: bytes) -> None:
        data = self._part_event + data
        events = np.frombuffer(data, np.uint64, len(data) // 8)
        self._part_event = data[events.nbytes :]
        if not len(events):
            return
        if self._fault:
            self._recent = np.concatenate([self._recent[-64:], events])
            self._report_fault(self._fault, at_end=False)
            return
        self._recent = events
        spins = events[0] == events[-1] and bool((events == events[0]).all())
        self._spinning = self._spinning + len(events) if spins else 0
        if self._spinning > _SPINNING_EVENTS:
            raise self._endless("is stuck in an empty loop")
        if self._on_trace:
            self._on_trace(events)

    def _executed(self) -> Chunk:
        return self._recent[self._recent < ACCESS]

    def _report_fault(self, fault: re.Match[bytes], *, at_end: bool) -> None:
        executed = self._executed()
        entries = np.flatnonzero(executed[1:] == int(fault[3], 16) & ~1)
        if not len(entries) and not at_end:
            return
        # QEMU may have been stopped before the handler began.
        last = executed[entries[0] if len(entries) else -1 :][:1]
        place = f" at {self._elf.describe(int(last[0]))}" if len(last) else ""
        details = [line[3:] for line in fault[2].decode().splitlines() if "CFSR" in line]
        raise TinysecError(
            f"The program faulted{place}: {' '.join([fault[1].decode(), *details])}. Check its "
            "pointers and stack, and that it enables the FPU before it uses one."
        )

    def _endless(self, how: str) -> TinysecError:
        executed = self._executed()
        place = f", last seen at {self._elf.describe(int(executed[-1]))}" if len(executed) else ""
        return EndlessError(
            f"The program {how}{place}, and was stopped. "
            "It must end through the semihosting exit call."
        )

    def _ending(self) -> int:
        status = self._qemu.wait()
        log = self._log.decode(errors="replace")
        if self._fault:
            self._report_fault(self._fault, at_end=True)
        if "Lockup" in log:
            raise TinysecError(
                "The program faulted, and the core locked up. Check its vector table and stack."
            )
        if status < 0 or not _EXIT.search(log):
            raise TinysecError(
                f"QEMU failed ({process.ending(status)}). It must be 7.2 or later, and built with "
                f"plugins; `tinysec doctor` shows which one is used.\n{process.tail(log)}"
            )
        return status
