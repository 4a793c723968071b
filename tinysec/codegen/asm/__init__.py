"""The back end: Thumb-2 on virtual registers, scheduled for a core and given real ones."""

from tinysec.codegen.asm.assembler import CORE_REGISTERS, FLOAT_REGISTERS, Assembler
from tinysec.codegen.asm.builder import Builder
from tinysec.codegen.asm.instructions import VALUE

__all__ = ["CORE_REGISTERS", "FLOAT_REGISTERS", "VALUE", "Assembler", "Builder"]
