"""Damage to any constant of any family is reported, and never followed."""

import pytest
from elftools.elf.elffile import ELFFile

from tests.export.families import CMSIS_NN, FAMILIES, family
from tests.export.programs import M7, printed_on_qemu, run, write_program
from tests.host import cmsis_nn_arguments

# On QEMU the constants lie in RAM. Bits are flipped at each section's ends and in its middle.
FLIP = """
#include "{name}.h"
extern volatile uint8_t {symbols};
static volatile uint8_t *const starts[] = {{ {starts} }};
static const uint32_t sizes[] = {{ {sizes} }};
static {name}_workspace_t ws;
void put(char);

static int32_t scrubbed(void)
{{
    {name}_scrub_t scrub = {{ 0, 0, 0 }};
    int32_t status;
    while ((status = {name}_scrub(&scrub, 101)) == 0) {{}}
    return status;
}}

void run_all(void)
{{
    for (uint32_t i = 0; i < sizeof sizes / 4; i++) {{
        const uint32_t size = sizes[i], places[] = {{ 0, 3 % size, size / 2, size - 1 }};
        int is_seen = 1;
        for (int k = 0; k < 8; k++) {{
            starts[i][places[k / 2]] ^= k % 2 ? 0x80 : 0x04;
            is_seen &= scrubbed() == -1 && {name}_self_test(&ws) == 1;
            starts[i][places[k / 2]] ^= k % 2 ? 0x80 : 0x04;
        }}
        put(is_seen && scrubbed() == 1 && {name}_self_test(&ws) == 0 ? 'y' : 'n');
        put('\\n');
    }}
}}
"""


@pytest.mark.parametrize("name", [*FAMILIES, "s8"])
def test_a_flipped_bit_in_any_read_only_section_is_found(name, emulator, tmp_path):
    bundle, rows = family(name)
    source = write_program([(bundle, rows)], tmp_path)[0]
    _, _, headers, *library = cmsis_nn_arguments(bundle) if name in CMSIS_NN else [tmp_path] * 3
    flags = f"-O2 -fdata-sections -isystem {headers}"
    gcc = ["arm-none-eabi-gcc", *M7.split(), *flags.split(), "-ffunction-sections"]
    run([*gcc, "-c", source, "-o", "plain.o"], tmp_path)
    with (tmp_path / "plain.o").open("rb") as file:
        sections = {s.name: s.data_size for s in ELFFile(file).iter_sections()}
    sections = {key: size for key, size in sections.items() if key.startswith(".rodata") and size}
    assert len(sections) >= len(bundle.manifest.constants) + 3
    marks = [f"--add-symbol=at{i}={section}:0,global" for i, section in enumerate(sections)]
    run(["arm-none-eabi-objcopy", *marks, "plain.o", "marked.o"], tmp_path)
    starts = [f"at{i}" for i in range(len(sections))]
    (tmp_path / "flip.c").write_text(
        FLIP.format(
            name=name,
            symbols="[], ".join(starts) + "[]",
            starts=", ".join(starts),
            sizes=", ".join(map(str, sections.values())),
        )
    )
    files = [tmp_path / "flip.c", tmp_path / "marked.o", *library]
    verdicts = printed_on_qemu(files, tmp_path, "gcc", flags)
    assert dict(zip(sections, verdicts, strict=True)) == dict.fromkeys(sections, "y")
