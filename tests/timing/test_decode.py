import random
import re
import subprocess
from pathlib import Path

import pytest

from tinysec.run.elf import Elf, ElfSection
from tinysec.timing.decode import decode
from tinysec.timing.isa import FLAGS, FP_FLAGS, GE_FLAGS, S0, Flow, Unit

# The text, the unit, the registers read and the registers written.
CASES = [
    ("adds r0, r1", "ADDER", {0, 1}, {0}),
    ("add r0, r1, #0x3f00", "ALU_SHIFT", {1}, {0}),
    ("adc r0, r1, r2, rrx", "ALU_SHIFT", {1, 2, FLAGS}, {0}),
    ("mvn r0, r1, lsl #3", "ALU_SHIFT", {1}, {0}),
    ("bfi r0, r1, #4, #8", "FIELD", {0, 1}, {0}),
    ("pkhtb r0, r1, r2, asr #16", "FIELD", {1, 2}, {0}),
    ("usub8 r0, r1, r2", "DSP", {1, 2}, {0, GE_FLAGS}),
    ("sel r0, r1, r2", "DSP", {1, 2, GE_FLAGS}, {0}),
    ("smlawt r0, r1, r2, r3", "MULTIPLY", {1, 2, 3}, {0}),
    ("smmlsr r0, r1, r2, r3", "MULTIPLY", {1, 2, 3}, {0}),
    ("smlsldx r0, r1, r2, r3", "MULTIPLY", {0, 1, 2, 3}, {0, 1}),
    ("umaal r0, r1, r2, r3", "MULTIPLY", {0, 1, 2, 3}, {0, 1}),
    ("umull r0, r1, r2, r3", "MULTIPLY", {2, 3}, {0, 1}),
    ("ldrsh r0, [r1, r2, lsl #1]", "LOAD", {1, 2}, {0}),
    ("strexb r0, r1, [r2]", "STORE", {1, 2}, {0}),
    ("strd r0, r1, [r2, #-8]!", "STORE_MULTIPLE", {0, 1, 2}, set()),
    ("vldmia r0!, {d1-d2}", "LOAD_MULTIPLE", {0}, {S0 + n for n in (2, 3, 4, 5)}),
    ("vmov r0, r1, d1", "SYSTEM", {S0 + 2, S0 + 3}, {0, 1}),
    ("vmov s2, r1", "FP_MOVE", {1}, {S0 + 2}),
    ("vcmpe.f32 s1, #0", "FP_OTHER", {S0 + 1}, {FP_FLAGS}),
    ("vmrs APSR_nzcv, fpscr", "SYSTEM", {FP_FLAGS}, {FLAGS}),
    ("vselgt.f32 s0, s1, s2", "FP_MOVE", {S0 + 1, S0 + 2, FLAGS}, {S0}),
    ("vcvtb.f32.f16 s0, s1", "FP_OTHER", {S0 + 1}, {S0}),
    ("vrintm.f64 d0, d1", "DOUBLE_OTHER", {S0 + 2, S0 + 3}, {S0, S0 + 1}),
    ("vfnms.f32 s0, s1, s2", "FP_FMA", {S0, S0 + 1, S0 + 2}, {S0}),
    ("mrs r1, primask", "SYSTEM", {FLAGS, GE_FLAGS}, {1}),
    ("mrs r1, xpsr", "SYSTEM", {FLAGS, GE_FLAGS}, {1}),
    ("msr basepri_max, r1", "SYSTEM", {1}, {FLAGS, GE_FLAGS}),
    ("msr APSR_nzcvqg, r1", "SYSTEM", {1}, {FLAGS, GE_FLAGS}),
    ("cpsid i", "SYSTEM", set(), set()),
    ("dmb ish", "SYSTEM", set(), set()),
    ("udf #0", "UNKNOWN", set(), set()),
]
RETURNS = ["bx lr", "pop {r4, pc}", "ldr pc, [sp], #4", "mov pc, lr"]


@pytest.fixture(scope="module")
def assembled(link):
    texts = [case[0] for case in CASES] + RETURNS
    lines = "\n".join(f"case{number}: {text}" for number, text in enumerate(texts))
    elf = Elf.load(link(c="int main(void) {}", s=lines))
    return {text: decode(elf, elf.symbol(f"case{n}").address) for n, text in enumerate(texts)}


@pytest.mark.parametrize(("text", "unit", "reads", "writes"), CASES, ids=[c[0] for c in CASES])
def test_unit_and_registers(assembled, text, unit, reads, writes):
    it = assembled[text]
    assert (it.unit.name, set(it.reads), set(it.writes)) == (unit, reads, writes)


def test_every_form_of_return(assembled):
    assert {assembled[text].flow for text in RETURNS} == {Flow.RETURN}


def unknown_in(path):
    """By objdump, which can tell instructions from the data between them."""
    listing = subprocess.check_output(["arm-none-eabi-objdump", "-d", path], text=True)
    found = re.findall(r"^ *(\w+):\t([0-9a-f ]+)\t(?!\.|udf)([a-z].*)", listing, re.MULTILINE)
    distinct = {code: (int(address, 16), text) for address, code, text in found}
    assert len(distinct) > 200
    elf = Elf.load(path)
    return [text for address, text in distinct.values() if not decode(elf, address).unit]


def test_all_that_the_libraries_use_is_known(link):
    path = link(
        c="""#include <math.h>
             #include <setjmp.h>
             #include <stdio.h>
             #include <stdlib.h>
             #include <string.h>
             void *volatile used[] = {snprintf, strtod, qsort, memmove, strcmp, strlen, longjmp,
                                      pow, tgamma, sinf, erff, lround, fmax, fma, floorf, lldiv};
             int main(void) {}"""
    )
    assert unknown_in(path) == []


def test_all_that_clang_emits_is_known(link, require, tmp_path):
    require("clang")
    kinds = {"c": "signed char", "h": "unsigned short", "i": "int", "l": "long long"}
    kinds |= {"f": "float", "d": "double"}
    body = """for (int k = 0; k < n; k++) { a[k] = a[k] * b[k] + (b[k] > 3 ? a[k] / b[k] : -b[k]);
              switch (n ^ k) { case 1: a[1]++; case 2: a[5]--; break; case 3: case 7: *a = 0;
                               case 4: a[2] *= 5; } }"""
    source = "".join(
        f"void with_{x}{y}({kinds[x]} *a, {kinds[y]} *b, int n) {{ {body} }}"
        for x in kinds
        for y in kinds
    )
    source += "int atomic(_Atomic int *p) { return ++*p; }"
    target = ["--target=thumbv7em-none-eabihf", "-mcpu=cortex-m7", "-fshort-enums", "-Ofast"]
    command = ["clang", *target, "-c", "-x", "c", "-", "-o", tmp_path / "clang.o"]
    subprocess.run(command, input=source, text=True, check=True)
    assert unknown_in(link(tmp_path / "clang.o", "-Wl,-z,noexecstack", c="int main(void) {}")) == []


def test_any_bytes_decode_or_are_unknown():
    generator = random.Random(0)
    units = set()
    for _ in range(20_000):
        code = generator.randrange(0xE000, 0x10000).to_bytes(2, "little") + generator.randbytes(2)
        units.add(decode(Elf(Path(), (ElfSection("", 0, 0, 4, False, True, code),), ()), 0).unit)
    assert {Unit.UNKNOWN, Unit.LOAD, Unit.FP_ADD} <= units
