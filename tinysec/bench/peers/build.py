"""Compile a peer, within a cap on processor time. The outcome is cached."""

import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tinysec.bench.cache import digest_of, remembered, stopwatch
from tinysec.bench.peers.capped import CPU_SECONDS, ran_out_of_time
from tinysec.bench.peers.peer import CannotTake, Peer, Task, render
from tinysec.ir.interface import Role, interface_of
from tinysec.run import toolchain
from tinysec.run.image.model import TOOLCHAIN_FILE, compile_sources
from tinysec.support.errors import TinysecError


@dataclass(frozen=True)
class Built:
    settings: str
    model_object: Path
    fixed_input: bool
    seconds: float


def builds(peer: Peer, task: Task) -> Iterator[Built]:
    """The peer at each of its settings. Raises ``CannotTake`` if none builds."""
    code = peer.convert(task)
    interface = interface_of(task.model, "peer")
    roles = [Role.RESET, Role.SIDE, Role.INFER]
    roles += [Role.CONVERT, Role.INFER_FIXED] if code.fixed_input else []
    entries = tuple(entry for entry in interface.entry_points if entry.role in roles)
    interface = replace(interface, entry_points=entries)
    header = render("peer.h.j2", code=code, model=task.model, interface=interface)
    tools = toolchain.version("arm-none-eabi-gcc"), digest_of(TOOLCHAIN_FILE, *code.library)
    for attempt, settings in enumerate(code.settings or peer.settings):
        files = {
            **code.headers,
            "peer.c": code.source,
            "peer.h": header,
            "capped.sh": render("capped.sh.j2", cpu_seconds=CPU_SECONDS),
            "CMakeLists.txt": render("build.cmake.j2", code=code, flags=settings),
        }
        library, compiling = remembered(_compile, files, key=tools)
        if library is None and not attempt:
            raise CannotTake(f"its C did not compile in {CPU_SECONDS} s")
        if library is not None:
            built: dict[str, str | bytes] = {**code.headers, "peer.h": header, "libpeer.a": library}
            built["CMakeLists.txt"] = render("built.cmake.j2", code=code)
            model_object = compile_sources(built, "peer", interface)
            yield Built(settings, model_object, code.fixed_input, code.seconds + compiling)


def _compile(files: Mapping[str, str]) -> tuple[bytes | None, float]:
    try:
        return compile_library(files, "peer")
    except TinysecError as error:
        if not ran_out_of_time(error):
            raise
        return None, CPU_SECONDS


def compile_library(files: Mapping[str, str], name: str) -> tuple[bytes, float]:
    """A CMake project's static library, and the processor time of building it from nothing."""
    unique = {"unique": os.urandom(16).hex()}  # or the cache would answer, in no time
    with stopwatch() as seconds:
        folder = toolchain.build(
            {**files, **unique}, {"CMAKE_TOOLCHAIN_FILE": TOOLCHAIN_FILE.as_posix()}
        )
    library = (folder / f"lib{name}.a").read_bytes()
    shutil.rmtree(folder.parent)
    return library, seconds[0]
