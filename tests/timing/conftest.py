import subprocess
from pathlib import Path

import pytest

from tinysec.run import qemu
from tinysec.run.elf import Elf
from tinysec.timing import memory_map
from tinysec.timing.profiler import Profiler

HERE = Path(__file__).parent
CPU = ["-mcpu=cortex-m7", "-mthumb", "-mfpu=fpv5-d16", "-mfloat-abi=hard"]


@pytest.fixture(scope="session")
def link(emulator, tmp_path_factory):
    """link(c=..., s=...): an ELF for mps2-an500, from C and assembly text."""

    def build(*flags, c="", s=""):
        folder = tmp_path_factory.mktemp("program")
        (folder / "main.c").write_text(c)
        (folder / "routines.s").write_text(f".syntax unified\n.thumb\n.text\n{s}\n")
        command = ["arm-none-eabi-gcc", *CPU, "-O2", "-nostartfiles", "--specs=nosys.specs"]
        command += ["-T", HERE / "start.ld", HERE / "start.c", "main.c", "routines.s", *flags]
        subprocess.run([*command, "-lm", "-o", "program.elf"], cwd=folder, check=True)
        return folder / "program.elf"

    return build


@pytest.fixture(scope="session")
def trace():
    """trace(path, functions, ...): a profiler that has seen the whole run."""

    def run(path, functions, memory=None, **options):
        elf = Elf.load(path)
        profiler = Profiler(elf, functions, memory or memory_map.zero_wait(), **options)
        assert qemu.run(elf, profiler.feed).status == 0
        return profiler

    return run
