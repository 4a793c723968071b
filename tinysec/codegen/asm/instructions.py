"""Thumb-2 instructions on virtual registers, and the dependences that their order must respect.

An instruction is its assembly text, with ``$name`` for a virtual register; ``$fp_name`` is one of
the FPU's. ``A; B`` is an IT block, which stays together. ``A || B`` are two loads that the writer
knows to lie in different banks. Units, results and uses are named as in the cores' descriptions.

Two memory accesses are taken to alias only if their base and offset are written the same.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

VALUE = re.compile(r"\$\w+")
FLOAT_PREFIX = "$fp_"
_ADDRESS = re.compile(r"\[(?P<base>[^],]+)(?:, (?:#(?P<offset>-?\d+)|(?P<index>[^],]+)[^]]*))?]")
_SHIFTED = re.compile(r", (lsl|lsr|asr|ror) #\d+$")
_CONDITION = "eq|ne|cs|hs|cc|lo|mi|pl|hi|ls|ge|lt|gt|le"
_SETS_FLAGS = re.compile(r"cmp|cmn|tst|(add|adc|sub|sbc|rsb|and|orr|eor|bic|mov|ls[lr]|asr)s")


class _Class(NamedTuple):
    mnemonics: str
    unit: str
    result: str = "late"
    uses: tuple[str, ...] = ("late",)  # of the sources in order; the last stands for the rest
    results: int = 1
    accumulates: bool = False  # whether it reads its results too


_PRODUCT = ("multiplier", "multiplier", "accumulator")
_CLASSES = (
    _Class(r"(add|sub|mov)[sw]?", "adder"),
    _Class(r"(adc|sbc|rsb|and|orr|orn|eor|bic|mvn)s?", "alu"),
    _Class(r"cmp|cmn|tst|nop|it[te]*", "alu", results=0),
    _Class(r"movt", "alu", accumulates=True),
    _Class(r"(lsl|lsr|asr|ror)s?", "shift"),
    _Class(r"[su]xt(b|h|b16)|clz|sel|[su](add|sub)(8|16)", "dsp"),
    _Class(r"u?q(add|sub)(8|16)?|usada?8", "dsp", "saturated", ("late", "late", "accumulator")),
    _Class(r"[su]bfx|pkhtb", "field", uses=("shifter",)),
    _Class(r"pkhbt|[su]xta(b|h|b16)", "field", uses=("beside_shifter", "shifter")),
    _Class(r"rev|rbit", "field", "reversed", ("shifter",)),
    _Class(r"[su]sat", "field", "saturated", ("shifter",)),
    _Class(
        r"mul|ml[as]|smm(ul|la|ls)|sm(ul|la)[btw][bt]|sm(ua|la)d", "multiply", "product", _PRODUCT
    ),
    _Class(r"[su]mull", "multiply", "product", _PRODUCT, results=2),
    _Class(r"[su]mlal|smlald", "multiply", "product", _PRODUCT, results=2, accumulates=True),
    _Class(r"[su]div", "divide", uses=("multiplier",)),
    _Class(r"ldr", "load", "word_load"),
    _Class(r"ldrs?[bh]", "load", "narrow_load"),
    _Class(r"vldr", "fp_load", "fp_load"),
    _Class(r"str[bh]?", "store", uses=("stored",), results=0),
    _Class(r"strd", "store_multiple", uses=("stored",), results=0),
    _Class(r"vmov", "fp_move", uses=("transfer",)),
    _Class(r"vadd|vsub", "fp_add", "fp_arithmetic", ("fp_operand",)),
    _Class(r"vmul", "fp_other", "fp_arithmetic", ("fp_operand",)),
    _Class(rf"b({_CONDITION})", "branch", results=0),
)


@dataclass(frozen=True)
class Instruction:
    """What it reads and writes are virtual registers, "flags", "ge" and memory addresses."""

    text: str
    unit: str
    reads: tuple[tuple[str, str], ...] = ()  # each with its use
    writes: Mapping[str, str] = field(default_factory=dict)  # each with its kind of result
    word: tuple[str, int | None] | None = None  # that it loads: a base, and words from it if known
    predicated: bool = False

    @property
    def values(self) -> list[str]:
        return list(dict.fromkeys(VALUE.findall(self.text)))


def parse(lines: Iterable[str]) -> Iterator[Instruction]:
    for line in lines:
        if " || " in line:
            for bank, text in enumerate(line.split(" || ")):
                yield replace(_parse(text, False), word=(line, bank))
        else:
            for place, text in enumerate(line.split("; ")):
                yield _parse(text, predicated=place > 0)


@cache
def _class_of(mnemonic: str) -> _Class:
    for known in _CLASSES:
        if re.fullmatch(known.mnemonics, mnemonic):
            return known
    raise ValueError(f"the scheduler has no class for {mnemonic}")


def _parse(text: str, predicated: bool) -> Instruction:
    mnemonic = text.split()[0].partition(".")[0]
    mnemonic = mnemonic[:-2] if predicated else mnemonic
    _, unit, result, uses, count, accumulates = _class_of(mnemonic)
    operands = VALUE.findall(text.partition("[")[0])
    results, sources = operands[:count], operands[count:]
    if unit in ("adder", "alu") and _SHIFTED.search(text):
        unit, uses = "alu_shift", ("beside_shifter",) * (len(sources) - 1) + ("shifter",)
    elif unit in ("adder", "alu") and mnemonic[-1] not in "wt" and _has_shifted_constant(text):
        unit = "alu_shift"
    reads = [(name, uses[min(i, len(uses) - 1)]) for i, name in enumerate(sources)]
    writes, word = dict.fromkeys(results, result), None
    if accumulates or predicated:
        reads += [(name, "accumulator") for name in results]
    if address := _ADDRESS.search(text):
        base, offset, index = address["base"], int(address["offset"] or 0), address["index"]
        reads += [(base, "base"), (index, "index")] if index else [(base, "base")]
        if address.end() < len(text):
            writes[base] = "write_back"
        place = f"[{base}]" if index else f"[{base}, {offset}]"
        if results:
            # An indexed load seldom reads the word just stored, so it is ordered but does not wait.
            reads.append((place, "order" if index else "memory"))
            word = base, None if index else offset // 4
        else:
            writes[place] = "store"
    if _SETS_FLAGS.fullmatch(mnemonic):
        writes["flags"] = "late"
    if re.fullmatch(r"[su](add|sub)(8|16)", mnemonic):
        writes["ge"] = "late"
    if predicated or mnemonic.startswith(("adc", "sbc", "sel")):
        reads.append(("ge" if mnemonic == "sel" else "flags", "late"))
    if unit == "branch":
        reads.append(("flags", "order"))
    return Instruction(text, unit, tuple(reads), writes, word, predicated)


def _has_shifted_constant(text: str) -> bool:
    """Whether its immediate is neither a byte nor a repeated byte, and so takes the shifter."""
    found = re.search(r"#(\w+)$", text)
    return found is not None and (value := int(found[1], 0)) > 0xFF and value % 0x10001 != 0
