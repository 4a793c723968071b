"""The conversion to int16 as one short loop, for code that may be cold.

A turn takes four features in 16 cycles, or in 22 if they are scattered. It goes from the last to
the first, so that a remainder needs only its own loads, and then enters the loop.
"""

from tinysec.codegen.asm import CORE_REGISTERS, Assembler
from tinysec.codegen.asm.thumb import offset
from tinysec.ir import Array
from tinysec.targets.cores import Core

TURN = 4  # features; the tables repeat their last to fill a turn
_TURN_BYTES = 24  # of the format table
# The instructions of a line issue together. Features are in s0 to s3, and addends in s4 to s7.
_IN_ORDER = """
    pld [$table, #-96]; vldr s6, [$table, #-12]
    pld [$row, #-64]; vldr s7, [$table, #-8]
"""
_SCATTERED = """
    ldrh $c, [$columns, #-4]; pld [$table, #-96]
    ldrh $d, [$columns, #-2]; ldrh $a, [$columns, #-8]
    ldrh $b, [$columns, #-6]; subs $columns, #8
    add $c, $row, $c, lsl #2; vldr s6, [$table, #-12]
    add $d, $row, $d, lsl #2; vldr s7, [$table, #-8]
    add $a, $row, $a, lsl #2; vldr s2, [$c]
    add $b, $row, $b, lsl #2; vldr s3, [$d]
    vldr s0, [$a]; pld [$c, #-64]
    vldr s1, [$b]; pld [$columns, #-32]
"""
_CONVERT = """
    vadd.f32 s2, s2, s6; vldr s4, [$table, #-24]
    vadd.f32 s3, s3, s7; vldr s5, [$table, #-20]
    vadd.f32 s0, s0, s4; ldr $known, [$table, #-4]
    vadd.f32 s1, s1, s5; vmov $c, s2
    vmov $d, s3; cmp $out, $end
    vmov $a, s0; subw $table, $table, #24
    pkhbt $both, $c, $d, lsl #16; vmov $b, s1
    pkhtb $c, $d, $c, asr #16; eor $both, $both, #0x80008000
    pkhbt $d, $a, $b, lsl #16; str $both, [$out, #4]
    usada8 $check, $c, $known, $check; ldr $known, [$table, #8]
    pkhtb $a, $b, $a, asr #16; eor $d, $d, #0x80008000
    usada8 $check, $a, $known, $check; str $d, [$out], #-8
"""


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.strip().splitlines()]


def looped_conversion(columns: Array, in_order: bool, core: Core) -> list[str]:
    """``uint32_t f(int16_t *out, const float *features, const uint32_t *table, columns)``."""
    asm = Assembler(core, CORE_REGISTERS, end="r0", row="r1", table="r2", columns="r3")
    if in_order:
        asm.release("$columns")
    count, turns = len(columns), -(-len(columns) // TURN)
    # The first lines of data are asked for at once, to arrive while the code does.
    asm.add(*offset("$table", "$table", _TURN_BYTES * turns), "pld [$table, #-4]")
    if in_order:
        asm.add(*offset("$row", "$row", 4 * (int(columns[0]) + count // TURN * TURN)))
        asm.add("pld [$row, #-4]")
    else:
        asm.add(*offset("$columns", "$columns", 2 * TURN * turns), "pld [$columns, #-4]")
    asm.add(*offset("$out", "$end", 2 * TURN * (turns - 1)), "mov $check, #0", "pld [$table, #-36]")
    if not in_order:
        asm.add("1:", *_lines(_SCATTERED), *_lines(_CONVERT), "bne 1b")
    else:
        if left := count % TURN:
            asm.add(*(f"vldr s{i}, [$row, #{4 * min(i, left - 1)}]" for i in range(TURN)), "b 2f")
        asm.add("1:", "vldmdb $row!, {s0-s3}", *["2:"] * bool(left), *_lines(_IN_ORDER))
        asm.add(*_lines(_CONVERT), "bne 1b")
    asm.add("mov $end, $check")
    return asm.function()
