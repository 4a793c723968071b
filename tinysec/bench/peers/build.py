"""Compile a peer at each of its settings, within a cap on processor time. Objects are cached."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from tinysec.bench.cache import digest_of, remembered, stopwatch
from tinysec.bench.peers.capped import CPU_SECONDS, ran_out_of_time
from tinysec.bench.peers.peer import CannotTake, Peer, PeerCode, Task, render
from tinysec.ir.interface import Role, interface_of
from tinysec.run import process, toolchain
from tinysec.run.image.model import compile_sources
from tinysec.support.errors import TinysecError
from tinysec.targets.cores import load_core

_GCC = "arm-none-eabi-gcc"
_COMMON = ("-w", "-ffast-math", "-ffunction-sections", "-fdata-sections")
_LIKE_GCC = ("--target=arm-none-eabi", "-fshort-enums", "-fomit-frame-pointer")
# Lets the adapter link alone, with the peer's entry points left undefined.
_HEADER_ONLY = """\
add_library(peer INTERFACE)
target_include_directories(peer INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
"""


@dataclass(frozen=True)
class Built:
    settings: str
    model_object: Path
    fixed_input: bool
    seconds: float


@cache
def compilers() -> dict[str, tuple[str, list[str]]]:
    """The version and the command of gcc, and of the newest clang if there is one."""
    commands = {"gcc": [str(toolchain.require(_GCC))]}
    names = [*(f"clang-{major}" for major in range(30, 13, -1)), "clang"]
    if clang := next(filter(None, map(shutil.which, names)), None):
        libc = process.run([_GCC, "-print-file-name=libc.a"], what="Finding newlib").strip()
        commands["clang"] = [clang, *_LIKE_GCC, f"-isystem{Path(libc).parents[1] / 'include'}"]
    return {
        name: (toolchain.version_of(Path(command[0])), [*command, *_COMMON])
        for name, command in commands.items()
    }


def settings_of(peer: Peer, code: PeerCode, task: Task) -> list[str]:
    allowed = tuple(compilers()) if task.clang else "gcc"
    return [settings for settings in code.settings or peer.settings if settings.startswith(allowed)]


def builds(peer: Peer, task: Task, code: PeerCode | None = None) -> Iterator[Built]:
    """The peer at each of its settings. Raises ``CannotTake`` if the first takes too long."""
    code = code or peer.convert(task)
    interface = interface_of(task.model, "peer")
    roles = [Role.RESET, Role.SIDE, Role.INFER]
    roles += [Role.CONVERT, Role.INFER_FIXED] if code.fixed_input else []
    entries = tuple(entry for entry in interface.entry_points if entry.role in roles)
    interface = replace(interface, entry_points=entries)
    header = render("peer.h.j2", code=code, model=task.model, interface=interface)
    headers = {**code.headers, "peer.h": header}
    project = {**headers, "CMakeLists.txt": _HEADER_ONLY}
    adapter = compile_sources(project, "peer", interface, core=task.core)
    target = load_core(task.core)["compiler"]["flags"].split()
    # A library's objects do not depend on the model, so all models share them.
    shared = {name: text for name, text in code.headers.items() if name.startswith("cmsis")}
    units = [("peer.c", {**headers, "peer.c": code.source})]
    units += [(str(file), shared) for file in code.library]
    for attempt, settings in enumerate(settings_of(peer, code, task)):
        compiler, *flags = settings.split()
        version, command = compilers()[compiler]
        command = [*command, *target, *flags, "-I.", *(f"-I{folder}" for folder in code.includes)]
        key = version, digest_of(*code.library)
        compiled = [remembered(_compile, command, *unit, key=key) for unit in units]
        objects = [content for content, _ in compiled if content]
        if len(objects) == len(units):
            seconds = code.seconds + sum(seconds for _, seconds in compiled)
            yield Built(settings, _link(adapter, objects, target), code.fixed_input, seconds)
        elif not attempt:
            raise CannotTake(f"its C did not compile in {CPU_SECONDS} s")


def _compile(command: list[str], source: str, files: Mapping[str, str]) -> tuple[bytes, float]:
    """The object, which is empty if time ran out, and the processor time that it took."""
    capped = "sh", "-c", f'ulimit -S -c 0; ulimit -S -t {CPU_SECONDS}; LC_ALL=C exec "$@"', "sh"
    with tempfile.TemporaryDirectory(prefix="tinysec-") as scratch:
        folder = Path(scratch)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        whole = *capped, *command, "-c", source, "-o", "unit.o"
        try:
            with stopwatch() as seconds:
                process.run(whole, what="Compiling a peer", timeout=30 * CPU_SECONDS, cwd=folder)
        except TinysecError as error:
            if not ran_out_of_time(error):
                raise
            return b"", CPU_SECONDS
        return (folder / "unit.o").read_bytes(), seconds[0]


def _link(adapter: Path, objects: list[bytes], target: list[str]) -> Path:
    """Like an export's ``model.o``, it holds what the adapter can reach and nothing else."""
    inputs = {f"{n}.o": content for n, content in enumerate([adapter.read_bytes(), *objects])}

    def make(folder: Path) -> None:
        for name, content in inputs.items():
            (folder / name).write_bytes(content)
        listed = process.run(["arm-none-eabi-nm", "-g", "--defined-only", adapter], what="nm")
        roots = [f"-u{line.split()[-1]}" for line in listed.splitlines()]
        linker = _GCC, *target, "-r", "-nostdlib", "-Wl,--gc-sections", *roots
        command = *linker, *inputs, "-lm", "-lc", "-lgcc", "-o", "model.o"
        process.run(command, what="Linking a peer", cwd=folder)
        for name in inputs:
            (folder / name).unlink()

    return toolchain.cached("peers", [compilers()["gcc"][0], *inputs.values()], make) / "model.o"
