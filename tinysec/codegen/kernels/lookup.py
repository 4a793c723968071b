"""The kernel of a piecewise polynomial: tanh, or the exponential of an RBF SVM."""

from tinysec.codegen.asm import CORE_REGISTERS, Assembler
from tinysec.codegen.kernels.assembly import asm_statements
from tinysec.codegen.kernels.code import Code
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.ir.activations import Lookup

_CODE_BYTES = 768


def _code(op: Lookup, context: LayerContext) -> Code:
    end = (len(op.table) << op.fraction_bits) - 1
    is_tuned = op.bits == 16 and not op.odd and op.shift >= 2 and context.width < 2**16
    assembly = asm_statements(_assembly(op, end, context)) if is_tuned else ""
    return Code(
        source=context.render("lookup", op=op, end=end, assembly=assembly),
        layers=context.report(f"{'tanh' if op.odd else 'exp'}, {context.width} wide", "usual"),
        code_bytes=_CODE_BYTES,
        scratch={"hidden": context.width},
    )


def _assembly(op: Lookup, end: int, context: LayerContext) -> list[str]:
    """A software pipeline of three stages: shift a sum, fetch its segment, and interpolate."""
    turn = [
        (2, "smlatb $y, $segment, $fraction, $half"),
        (1, f"orr.w $position, $low, $high, lsl #{32 - op.shift}"),
        (0, "ldr.w $high, [$sums, #4]"),
        (0, "ldr $low, [$sums], #8"),
        (1, f"usat $position, #{end.bit_length()}, $position"),
        (0, "adds.w $low, $low, $norm_low"),
        (2, f"add.w $y, $segment, $y, asr #{op.fraction_bits}"),
        (0, "adc.w $high, $high, $norm_high"),
        (0, f"lsr.w $low, $low, #{op.shift}"),
        (2, "strh $y, [$out], #2"),
        (0, f"ssat $high, #{op.shift}, $high"),
        (1, f"lsr.w $y, $position, #{op.fraction_bits}"),
        (1, f"ubfx $fraction, $position, #0, #{op.fraction_bits}"),
        (1, "ldr.w $segment, [$table, $y, lsl #2]"),
    ]
    asm = Assembler(context.core, CORE_REGISTERS, out="r0", sums="r1", table="r2", norm="r3")
    asm.add("ldrd $norm_low, $norm_high, [$norm]", f"mov.w $half, #{1 << op.fraction_bits - 1}")
    asm.release("$norm")
    asm.add(f"movw $left, #{context.width}")
    asm.add(*(line for started in (0, 1) for stage, line in turn if stage <= started))
    asm.add(".balign 8", "1:", *(line for _, line in turn), "subs.w $left, $left, #1", "bne.w 1b")
    return asm.function()


LOOKUP = Kernel("lookup", Lookup, _code, pack=lambda op, at: (at.constant("table", op.table),))
