"""Thumb-2 instructions whose values are named ``$like_this``, and what their order depends on.

One text may hold a *bundle* that must stay together. ``A; B`` is an IT with its instructions.
``A || B`` are two loads that the caller knows to lie in different banks, and so share a cycle.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

VALUE = re.compile(r"\$\w+")
_LOADS = {1: "b", 2: "h", 4: ""}
_MOST_OFFSET = 4095
_SHIFTED = re.compile(r"(\$\w+), (?:lsl|lsr|asr|ror) #\d+$")
_PLACE = re.compile(r"\[(\$\w+|sp)(?:, #(\d+))?\]$")
_SETS_FLAGS = ("cmp", "cmn", "tst", "adds", "subs", "orrs", "ands")
_NO_RESULT = ("cmp", "cmn", "tst", "str", "bcs")
_DSP = ("uqadd16", "uqsub16", "uadd16", "uqadd8", "uqsub8", "uadd8", "sel", "uxth", "uxtb16")
_FIELD = ("pkhbt", "pkhtb", "ubfx", "usat", "uxtab16")

# The least cycles from each kind of result to each use of it.
_USES = ("late", "base", "index", "shifted", "beside shifted", "stored", "branch", "memory")
_DISTANCES = {
    "late": (1, 2, 2, 2, 1, 0, 0, 0),
    "word": (1, 2, 3, 2, 2, 0, 0, 0),
    "slow": (2, 3, 3, 3, 2, 0, 0, 0),
    "write-back": (0, 1, 1, 1, 0, 0, 0, 0),
    "store": (0, 0, 0, 0, 0, 0, 0, 4),
    "indexed store": (0, 0, 0, 0, 0, 0, 0, 0),  # it seldom is to the word that is read next
}


@dataclass(frozen=True)
class Instruction:
    text: str
    unit: str
    reads: Mapping[str, str]  # each with its use
    writes: Mapping[str, str]  # each with its kind
    values: tuple[str, ...]  # those that need a register, the result last
    word: tuple[str, int] | None  # that it loads, from a base


def distance(kind: str, use: str) -> int:
    return _DISTANCES[kind][_USES.index(use)]


def parse(bundle: str) -> list[Instruction]:
    return [
        _parse(text, bundle.startswith("it") and place > 0)
        for place, text in enumerate(re.split(r"; | \|\| ", bundle))
    ]


def _parse(text: str, predicated: bool) -> Instruction:
    mnemonic, operands = text.split()[0], VALUE.findall(text)
    results = [] if mnemonic.startswith(_NO_RESULT) else operands[:1]
    reads = dict.fromkeys(
        operands[0 if predicated or mnemonic == "movt" else len(results) :], "late"
    )
    unit, kind, word, writes = "alu", "late", None, dict[str, str]()
    if "[" in text:
        address = text[text.index("[") :]
        base, *index = re.findall(r"\$\w+|\bsp\b", address)
        place = _PLACE.match(address)
        reads |= dict.fromkeys(index, "index") | ({} if base == "sp" else {base: "base"})
        writes |= {base: "write-back"} if address.endswith("!") or "], " in address else {}
        slot = [address if place else "[sp]"] if base == "sp" else []
        if mnemonic.startswith("str"):
            unit, reads[operands[0]] = "multiple" if mnemonic == "strd" else "store", "stored"
            writes |= dict.fromkeys(slot, "store" if place else "indexed store")
        else:
            unit, kind = "load", "slow" if re.match("ldrs?[bh](..)?$", mnemonic) else "word"
            reads |= dict.fromkeys(slot, "memory")
            word = (base, int(place[2] or 0) // 4) if place else None
    elif mnemonic in _FIELD or (_SHIFTED.search(text) and mnemonic not in _DSP):
        unit = "field" if mnemonic in _FIELD else "shifted"
        reads = dict.fromkeys(reads, "beside shifted") | {operands[-1]: "shifted"}
    elif mnemonic in _DSP:
        unit = "dsp"
    elif mnemonic == "bcs":
        unit, reads["flags"] = "branch", "branch"
    kind = "slow" if mnemonic.startswith(("uq", "usat", "mul", "mla")) else kind
    values = tuple(dict.fromkeys([*(name for name in reads if name[0] == "$"), *results]))
    writes |= dict.fromkeys(results, kind)
    if mnemonic in _SETS_FLAGS or mnemonic.startswith("uadd"):
        writes["flags" if mnemonic in _SETS_FLAGS else "ge"] = "late"
    if predicated or mnemonic in ("adc", "sel"):
        reads["ge" if mnemonic == "sel" else "flags"] = "late"
    return Instruction(text, unit, reads, writes, values, word)


def can_pair(older: Instruction, younger: Instruction) -> bool:
    if younger.unit in ("dsp", "field", "multiple") or older.unit == "multiple":
        return False
    if (older.unit, younger.unit) == ("field", "shifted"):
        return False
    if older.word and younger.word and older.word[0] == younger.word[0]:
        return (older.word[1] - younger.word[1]) % 2 == 1
    return older.unit != younger.unit or older.unit in ("alu", "load")


def may_share_a_bank(older: Instruction, younger: Instruction) -> bool:
    known = older.word and younger.word and older.word[0] == younger.word[0]
    return older.unit == younger.unit == "load" and not known


def constant(register: str, value: int) -> list[str]:
    low = [f"movw {register}, #{value & 0xFFFF}"]
    return low + [f"movt {register}, #{value >> 16}"] * (value > 0xFFFF)


def offset(value: str, base: str, distance: int) -> list[str]:
    if abs(distance) <= _MOST_OFFSET:
        return [f"{'sub' if distance < 0 else 'add'}w {value}, {base}, #{abs(distance)}"]
    verb = "sub" if distance < 0 else "add"
    return [*constant(value, abs(distance)), f"{verb} {value}, {base}, {value}"]


def load(value: str, base: str, index: str, width: int, stride: int = 0, sign: str = "") -> str:
    """``sign`` is "s" to extend it. Elements lie ``stride`` bytes apart, or side by side."""
    shift = (stride or width).bit_length() - 1
    scale = f", lsl #{shift}" if shift else ""
    return f"ldr{sign * (width < 4)}{_LOADS[width]} {value}, [{base}, {index}{scale}]"


def load_at(value: str, base: str, distance: int, width: int = 4) -> list[str]:
    if distance <= _MOST_OFFSET:
        return [f"ldr{_LOADS[width]} {value}, [{base}, #{distance}]"]
    return [*constant(value, distance), f"ldr{_LOADS[width]} {value}, [{base}, {value}]"]
