"""One program that runs any exports, on the host or on an emulated core."""

import subprocess
from pathlib import Path

import numpy as np

from tests.host import has_proba
from tinysec.codegen.emit.literals import c_initializer

HERE = Path(__file__).parent
M7 = "-mcpu=cortex-m7 -mthumb -mfpu=fpv5-d16 -mfloat-abi=hard"
M55 = "-mcpu=cortex-m55 -mthumb -mfloat-abi=hard"
COMPILERS = {
    "gcc": "arm-none-eabi-gcc",
    "clang": "clang --target=thumbv7em-none-eabihf -ffreestanding -fshort-enums",
}
SECTIONS = ("-ffunction-sections", "-fdata-sections")


def write_program(exports, folder):
    """Its C files. It prints a line for each export, through the platform's ``put``."""
    files = []
    for bundle, rows in exports:
        interface, name = bundle.manifest.interface, bundle.manifest.name
        for file in (f"{name}.c", f"{name}.h"):
            (folder / file).write_text(bundle.sources[file], encoding="utf-8")
        words = c_initializer(rows.view(np.uint32)) if interface.kind != "stream" else 0
        (folder / f"run_{name}.c").write_text(
            f'#include "{name}.h"\n#define API(x) {name}_##x\n#define MACRO(x) {name.upper()}_##x\n'
            f"#define IS_{interface.kind.upper()}\n#define HAS_PROBA {int(has_proba(bundle))}\n"
            f"#define N_ROWS {len(rows)}\n#define ROWS {' '.join(str(words).split())}\n"
            f'#include "{HERE / "run.c"}"\n'
        )
        files += [folder / f"{name}.c", folder / f"run_{name}.c"]
    calls = [f"{bundle.manifest.name}_run" for bundle, _ in exports]
    (folder / "all.c").write_text(
        "".join(f"void {call}(void);\n" for call in calls)
        + f"void run_all(void) {{ {''.join(f'{call}(); ' for call in calls)}}}\n"
    )
    return [*files, folder / "all.c"]


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, (done.stdout + done.stderr)[-3000:]
    return done.stdout


def printed_on_host(exports, folder, *arguments):
    """What the program prints here, where it must pass its self-tests and match the reference."""
    files = write_program(exports, folder)
    run(["gcc", "-std=c99", *files, HERE / "on_host.c", *arguments, "-o", "host"], folder)
    lines = run([folder / "host"], folder).splitlines()
    for (bundle, rows), line in zip(exports, lines, strict=True):
        self_test, *answers = (part.split() for part in line.split(";"))
        assert int(self_test[0], 16) == 0
        if bundle.manifest.interface.kind != "stream":
            expected = bundle.run(rows).index.astype(np.uint32).tolist()
            assert [int(words[0], 16) for words in answers] == expected
    return lines


def printed_on_qemu(files, folder, compiler, flags, core=M7, machine="mps2-an500"):
    command = [*COMPILERS[compiler].split(), *core.split(), *flags.split(), *SECTIONS]
    run([*command, "-c", *files], folder)
    objects = [file.with_suffix(".o").name for file in files]
    gcc = ["arm-none-eabi-gcc", *core.split()]
    if "-flto" in flags and compiler == "gcc":
        run([*command, "-r", "-flinker-output=nolto-rel", *objects, "-o", "merged.o"], folder)
        objects = ["merged.o"]
    elif "-flto" in flags:
        run(["ld.lld", "-r", *objects, "-o", "merged.o"], folder)
        objects = ["merged.o"]
    run([*gcc, "-w", "-O2", "-c", HERE / "on_qemu.c"], folder)
    link = ["-nostartfiles", "-T", HERE / "qemu.ld", "-Wl,--gc-sections", "-o", "program"]
    run([*gcc, *objects, "on_qemu.o", *link], folder)
    console = ["-chardev", "file,id=out,path=out", "-semihosting-config", "enable=on,chardev=out"]
    quiet = ["-display", "none", "-monitor", "none", "-serial", "none"]
    run(["qemu-system-arm", "-M", machine, *quiet, *console, "-kernel", "program"], folder)
    return (folder / "out").read_text().splitlines()
