"""Every family gives the host's bits under instrumenting flags, with a 16-bit int and on Helium."""

import re
import subprocess

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import tinysec
from tests.export.families import CMSIS_NN, FAMILIES, family
from tests.export.programs import (
    COMPILERS,
    HERE,
    M7,
    M55,
    SECTIONS,
    printed_on_host,
    printed_on_qemu,
    run,
    write_program,
)
from tests.forest.forests import clouds
from tests.host import STRICT, cmsis_nn_arguments

TRAP = "-fsanitize=undefined -fsanitize-undefined-trap-on-error"
EVERY_HOOK = "-fstack-protector-all --coverage -pg -finstrument-functions"
PIC = "-fPIC -msingle-pic-base -mno-pic-data-is-text-relative"
# Between them, they hold every kind of assembly.
WITH_ASSEMBLY = ("two_classes", "linear", "six_classes", "rbf", "straight", "linked", "iq")
BUILDS = [
    ("gcc", f"-O2 {EVERY_HOOK} -fsanitize-coverage=trace-pc"),
    ("gcc", f"-O0 {EVERY_HOOK} -mpure-code"),
    ("gcc", f"-Os -flto -fstack-protector-strong -fno-omit-frame-pointer {TRAP}"),
    ("gcc", f"-O1 {PIC}"),
    ("clang", f"-O1 {EVERY_HOOK} -fsanitize-coverage=trace-pc"),
    ("clang", f"-O0 -fstack-protector-all -mexecute-only {TRAP}"),
]
EACH_FLAG = [
    (compiler, f"{level} {flags}")
    for compiler in COMPILERS
    for level in ("-O0", "-O2")
    for flags in [
        *EVERY_HOOK.split(),
        *("-fstack-protector-strong", "-fno-omit-frame-pointer", "-mpure-code", "-fPIC", "-flto"),
        TRAP,
    ]
]


@pytest.fixture(scope="module")
def on_host(tmp_path_factory, require):
    require("gcc")
    exports = [family(name) for name in FAMILIES]
    lines = printed_on_host(exports, tmp_path_factory.mktemp("host"))
    return dict(zip(FAMILIES, lines, strict=True))


@pytest.mark.parametrize(
    ("compiler", "flags", "names"),
    [
        *((*build, WITH_ASSEMBLY) for build in BUILDS),
        *(pytest.param(*build, FAMILIES, marks=pytest.mark.slow) for build in BUILDS + EACH_FLAG),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_flags_change_no_answer(compiler, flags, names, on_host, emulator, require, tmp_path):
    require(COMPILERS[compiler].split()[0], *["ld.lld"] * (compiler == "clang" and "lto" in flags))
    files = write_program([family(name) for name in names], tmp_path)
    assert printed_on_qemu(files, tmp_path, compiler, flags) == [on_host[name] for name in names]


@pytest.mark.parametrize(
    ("compiler", "flags", "is_kept"),
    [
        ("gcc", "-ffixed-r9", False),  # or this test could not fail
        ("gcc", "-ffixed-r9 -DTINYSEC_PORTABLE", True),
        ("gcc", PIC, True),
        ("clang", "-frwpi", True),
    ],
)
def test_a_reserved_r9_is_left_alone(compiler, flags, is_kept, require, tmp_path):
    command = [*COMPILERS[compiler].split(), *M7.split(), *flags.split(), "-O1", "-S", "-o", "-"]
    require(command[0])
    files = write_program([family(name) for name in ("rbf", "linked", "iq")], tmp_path)
    assembly = "".join(run([*command, file], tmp_path) for file in files)
    # Whatever changes r9 must restore it, with a list of registers.
    restores = re.findall(r"(?:pop|ldm).*\{.*(?:r9|r[4-8]-(?:r1\d|fp))", assembly)
    first_operands = re.findall(r"^\s*(?!str|cmp)[a-z][\w.]*\s+r9,", assembly, re.M)
    assert (restores + first_operands == []) is is_kept


AVR = ("avr-gcc", "-mmcu=atmega2560", "-Os", *SECTIONS)
TOO_LARGE_FOR_AVR = {"large_forest"}


@pytest.fixture(scope="module")
def simavr(tmp_path_factory, require):
    require("avr-gcc", "simavr", "gcc")
    folder = tmp_path_factory.mktemp("simavr")
    run(["gcc", HERE / "simulate_avr.c", "-lsimavr", "-o", "simulate"], folder)
    return folder / "simulate"


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in TOO_LARGE_FOR_AVR])
def test_a_16_bit_int_changes_no_answer(name, on_host, simavr, tmp_path):
    """Signed overflow traps, so that it shows even where it changes no class."""
    files = write_program([family(name)], tmp_path)
    run([*AVR, *STRICT, "-Wno-conversion", "-fsyntax-only", files[0]], tmp_path)
    traps = ["-fsanitize=signed-integer-overflow,shift", "-fsanitize-undefined-trap-on-error"]
    memory = "-Wl,--gc-sections,--defsym=__stack=0xFFF0,--defsym=__DATA_REGION_LENGTH__=0xF000"
    run([*AVR, "-std=c99", *traps, *files, HERE / "on_avr.c", memory, "-lm", "-o", "elf"], tmp_path)
    run(["avr-objcopy", "-O", "binary", "-j", ".text", "-j", ".data", "elf", "image"], tmp_path)
    assert run([simavr, "image"], tmp_path).splitlines() == [on_host[name]]


@pytest.mark.parametrize("compiler", [AVR, ("clang", "--target=msp430", "-ffreestanding")])
def test_what_16_bit_addresses_cannot_reach_does_not_compile(compiler, require, tmp_path):
    require(compiler[0])
    x, y = clouds(9000, 2, 20)
    sparse = LogisticRegression().fit(x, y)
    sparse.coef_[:, :-3] = 0  # only its row is too large
    for bundle in (family("large_forest")[0], tinysec.compile(sparse).bundle):
        source = tmp_path / bundle.manifest.name
        bundle.write(source)
        done = subprocess.run(
            [*compiler, "-std=c99", "-E", *source.glob("*.c")], capture_output=True, text=True
        )
        assert done.returncode and "too large" in done.stderr


@pytest.mark.parametrize("recipe", CMSIS_NN)
def test_cmsis_nn_on_helium(recipe, emulator, tmp_path):
    exports = [family(recipe)]
    _, _, headers, *library = arguments = cmsis_nn_arguments(exports[0][0])
    expected = printed_on_host(exports, tmp_path, *arguments)
    files = [*write_program(exports, tmp_path), *library]
    flags = f"-O2 -isystem {headers}"
    assert printed_on_qemu(files, tmp_path, "gcc", flags, M55, "mps3-an547") == expected
    listing = ["arm-none-eabi-gcc", *M55.split(), *flags.split(), "-S", "-o", "-", library[-1]]
    assert re.search("vmlad?av", run(listing, tmp_path))  # Helium's dot product


def test_a_call_that_cmsis_nn_refuses_gives_no_class(emulator, tmp_path):
    """Its Helium build wants kernel sums, which an export built without Helium does not pass."""
    bundle, rows = family("s8")
    _, _, headers, *library = cmsis_nn_arguments(bundle)
    files = write_program([(bundle, rows)], tmp_path)
    files[0].write_text("#undef __ARM_FEATURE_MVE\n" + files[0].read_text())
    flags = f"-O2 -isystem {headers}"
    (line,) = printed_on_qemu([*files, *library], tmp_path, "gcc", flags, M55, "mps3-an547")
    self_test, *answers = (part.split() for part in line.split(";"))
    assert int(self_test[0], 16) == 2
    assert np.unique([words[:2] for words in answers]).tolist() == ["ffffffff"]
