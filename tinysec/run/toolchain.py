"""Find the outside tools, and build CMake projects in the user's cache."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tinysec.run import process
from tinysec.support import assets
from tinysec.support.errors import TinysecError
from tinysec.targets.cores import DEFAULT_CORE, load_core

TOOLCHAIN_FILE = assets.FIRMWARE / "arm-none-eabi.cmake"
_KEPT_BUILDS = 64
_IN_USE_SECONDS = 3600
_BUILD_SECONDS = 1800


@dataclass(frozen=True)
class Tool:
    """What a tool is for, and the command that installs it on each system."""

    purpose: str
    debian: str
    macos: str
    windows: str


_WSL = "wsl --install, then set tinysec up inside WSL as on Ubuntu"
TOOLS = {
    "arm-none-eabi-gcc": Tool(
        "compiles for the Cortex-M7",
        "sudo apt-get install gcc-arm-none-eabi libnewlib-arm-none-eabi",
        "brew install --cask gcc-arm-embedded",
        "winget install Arm.GnuArmEmbeddedToolchain",
    ),
    "cmake": Tool(
        "drives the build",
        "sudo apt-get install cmake ninja-build",
        "brew install cmake ninja",
        "winget install Kitware.CMake Ninja-build.Ninja",
    ),
    "qemu-system-arm": Tool(
        "emulates the Cortex-M7", "sudo apt-get install qemu-system-arm", "brew install qemu", _WSL
    ),
    "cc": Tool(
        "builds the plugin that records QEMU's trace",
        "sudo apt-get install gcc libc6-dev",
        "xcode-select --install",
        _WSL,
    ),
}


def install_hint(name: str) -> str:
    tool = TOOLS[name]
    return {"darwin": tool.macos, "win32": tool.windows}.get(sys.platform, tool.debian)


def require(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    raise TinysecError(
        f"{name}, which {TOOLS[name].purpose}, is not on the PATH. "
        f"Install it with: {install_hint(name)}"
    )


def version(name: str) -> str:
    """The first line of the tool's ``--version``."""
    return version_of(require(name))


@cache
def version_of(tool: Path) -> str:
    output = process.run([tool, "--version"], what=f"{tool.name} --version", timeout=60)
    return output.partition("\n")[0].strip()


def compiler_flags(core: str) -> str:
    """The core's, and those that the toolchain file adds."""
    added = re.search(r'C_FLAGS_INIT "\S+(.*)"', TOOLCHAIN_FILE.read_text(encoding="utf-8"))
    assert added
    return f"{load_core(core)['compiler']['flags']}{added[1]}"


def _contents(paths: Iterable[Path]) -> Iterator[bytes]:
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                yield os.fsencode(file)
                yield file.read_bytes()


def cached(kind: str, key: Iterable[str | bytes], make: Callable[[Path], None]) -> Path:
    """The cache's folder for ``key``. ``make`` fills a new one, which appears whole or never."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(hashlib.sha256(_encoded(part)).digest())
    parent = assets.cache_dir(kind)
    folder = parent / digest.hexdigest()[:24]
    if not folder.is_dir():
        _forget_oldest(parent)
        with tempfile.TemporaryDirectory(dir=parent, prefix="unfinished-") as scratch:
            draft = Path(scratch, "draft")
            draft.mkdir()
            make(draft)
            assets.publish(draft, folder)
    folder.touch()
    return folder


def _encoded(content: str | bytes) -> bytes:
    return content.encode(errors="surrogateescape") if isinstance(content, str) else content


def _forget_oldest(parent: Path) -> None:
    try:
        used = sorted((folder.stat().st_mtime, folder) for folder in parent.iterdir())
    except FileNotFoundError:  # another process is tidying
        return
    for when, folder in used[:-_KEPT_BUILDS]:
        if time.time() - when > _IN_USE_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)


def build(
    files: Mapping[str, str | bytes],
    definitions: Mapping[str, str | Path] | None = None,
    depends: Iterable[Path] = (),
    core: str = DEFAULT_CORE,
) -> Path:
    """Cross-build the CMake project made of ``files``, and return its build folder.

    ``depends`` lists the files and folders elsewhere that the project reads.
    """
    cmake = require("cmake")
    flags = load_core(core)["compiler"]["flags"]
    cross = {"CMAKE_TOOLCHAIN_FILE": TOOLCHAIN_FILE.as_posix(), "TINYSEC_CORE_FLAGS": flags}
    options = [f"-D{name}={value}" for name, value in {**cross, **(definitions or {})}.items()]
    generator = "Ninja" if shutil.which("ninja") else "Unix Makefiles"
    # These are meant for the host's compiler, and would change the result behind the key's back.
    host_flags = ("CFLAGS", "CXXFLAGS", "ASMFLAGS", "LDFLAGS", "CMAKE_BUILD_TYPE")
    env = {name: value for name, value in os.environ.items() if name not in host_flags}

    def make(folder: Path) -> None:
        for name, content in files.items():
            path = folder / "source" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_encoded(content))
        for what, arguments in (
            ("Configuring the build", ["-S", "source", "-B", "build", "-G", generator, *options]),
            ("The build", ["--build", "build", "--parallel", str(os.cpu_count() or 1)]),
        ):
            process.run([cmake, *arguments], what=what, timeout=_BUILD_SECONDS, cwd=folder, env=env)

    sources = [part for item in sorted(files.items()) for part in item]
    key = [version("arm-none-eabi-gcc"), *options, *sources, *_contents([TOOLCHAIN_FILE, *depends])]
    return cached("builds", key, make) / "build"
