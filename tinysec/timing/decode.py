"""Turn one Thumb-2 instruction into the facts that its timing depends on."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import capstone

from tinysec.run.elf import Elf
from tinysec.timing.isa import (
    FLAGS,
    FP_FLAGS,
    GE_FLAGS,
    LR,
    NO_REGISTER,
    PC,
    S0,
    SP,
    Access,
    Flags,
    Flow,
    Result,
    Unit,
    Use,
)

_REGISTERS: dict[str, tuple[int, ...]] = {
    **{f"r{n}": (n,) for n in range(13)},
    **{"sp": (SP,), "lr": (LR,), "pc": (PC,)},
    **{f"s{n}": (S0 + n,) for n in range(32)},
    **{f"d{n}": (S0 + 2 * n, S0 + 2 * n + 1) for n in range(16)},
}
_LARGER_CORES = re.compile(r"\b(q\d+|d1[6-9]|d[23]\d)\b")  # registers that the Cortex-M7 lacks
_CONDITION = "eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_DISASSEMBLER = capstone.Cs(
    capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8
)
_DISASSEMBLER.syntax = capstone.CS_OPT_SYNTAX_NOREGNAME


@dataclass
class DecodedInstruction:
    """The fields of isa.INSTRUCTION, which says what each means, and the instruction's text."""

    address: int
    size: int
    mnemonic: str
    operands: str
    encoding: int = 0
    unit: Unit = Unit.UNKNOWN
    result: Result = Result.LATE
    flags: Flags = Flags.KEPT
    flow: Flow = Flow.NEXT
    target: int = 0
    tested: int = NO_REGISTER
    flushes: bool = False
    it_state: int = 0
    access: Access = Access.NONE
    width: int = 0
    words: int = 0
    is_float: bool = False
    is_sum: bool = False
    base: int = NO_REGISTER
    index: int = NO_REGISTER
    scale: int = 1
    offset: int = 0
    is_relative: bool = False
    writes_back: bool = False
    advance: int = 0
    has_literal: bool = False
    literal: int = 0
    is_top_half: bool = False
    reads: list[int] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)

    @property
    def text(self) -> str:
        return f"{self.mnemonic} {self.operands}".strip()

    def read(self, use: Use, *operands: tuple[int, ...]) -> None:
        for register in (r for operand in operands for r in operand if r != PC):
            self.reads.append(register)
            self.uses.append(use)

    def write(self, *operands: tuple[int, ...]) -> None:
        self.writes += [register for operand in operands for register in operand]


Operands = list[tuple[int, ...]]
Rule = Callable[[DecodedInstruction, str, Operands], None]
_RULES: list[tuple[re.Pattern[str], Rule]] = []


def _rule(names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        _RULES.append((re.compile(names), rule))
        return rule

    return register


@cache
def _rule_for(name: str) -> Rule | None:
    return next((rule for names, rule in _RULES if names.fullmatch(name)), None)


def decode(elf: Elf, address: int) -> DecodedInstruction:
    """The instruction at ``address``. Its unit is UNKNOWN if the model has no rule for it."""
    code = elf.read(address, 4)
    found = next(_DISASSEMBLER.disasm_lite(code, address, 1), None) if code else None
    if found is None:
        return DecodedInstruction(address, 2, f"0x{code.hex()}" if code else "(not in the ELF)", "")
    it = DecodedInstruction(*found)
    it.encoding = int.from_bytes(code[:2], "little") << 16 | int.from_bytes(code[2:], "little")
    name = it.mnemonic.partition(".")[0]
    is_vector = it.encoding >> 24 in (0xEF, 0xFF) or _LARGER_CORES.search(it.operands)
    if (rule := _rule_for(name)) and not is_vector:
        it.is_float = name.startswith("v")
        rule(it, name, _registers(it.operands))
    if PC in it.writes:
        it.writes.remove(PC)
        returns = it.base == SP or (name == "mov" and it.reads == [LR])
        it.flow = Flow.RETURN if returns else Flow.COMPUTED_JUMP
    it.is_relative = it.base == PC
    if it.is_relative:
        it.base, it.offset = NO_REGISTER, it.offset + ((address + 4) & ~3)
        if it.unit == Unit.LOAD and it.width == 4:
            it.has_literal, it.literal = True, elf.word(it.offset)
    return it


def _registers(text: str) -> Operands:
    return [_REGISTERS[word] for word in re.findall(r"\w+", text) if word in _REGISTERS]


def _number(text: str) -> int:
    """The last immediate in the text, or 0."""
    numbers = re.findall(r"#(-?\w+)", text)
    return int(numbers[-1], 0) if numbers else 0


def _sets_flags(it: DecodedInstruction) -> None:
    it.flags = Flags.SET_OUTSIDE_IT if it.size == 2 else Flags.SET


def _has_shifted_constant(it: DecodedInstruction) -> bool:
    """A modified immediate that is neither a byte nor a repeated byte."""
    return (
        it.size == 4 and it.encoding & 0xFA00_8000 == 0xF000_0000 and it.encoding & 0x400_4000 > 0
    )


@_rule(r"(add|sub|mov|adc|sbc|rsb|and|orr|orn|eor|bic|mvn)s?|(add|sub|mov)w|cmp|cmn|tst|teq")
def _arithmetic(it: DecodedInstruction, name: str, operands: Operands) -> None:
    operation, has_immediate = name[:3], "#" in it.operands
    shift = re.search(r"lsl|lsr|asr|ror|rrx", it.operands)
    if operation in ("cmp", "cmn", "tst", "teq"):
        it.flags, sources = Flags.SET, operands
    else:
        it.write(operands[0])
        is_short_form = it.operands.count(",") == 1 and operation not in ("mov", "mvn")
        sources = operands if is_short_form else operands[1:]
        if name.endswith("s"):
            _sets_flags(it)
    if shift:
        it.unit = Unit.ALU_SHIFT
        it.read(Use.BESIDE_SHIFTER, *sources[:-1])
        it.read(Use.SHIFTER, sources[-1])
    else:
        plain = Unit.ADDER if operation in ("add", "sub", "mov") else Unit.ALU
        it.unit = Unit.ALU_SHIFT if _has_shifted_constant(it) else plain
        it.read(Use.LATE, *sources)
    if operation in ("adc", "sbc") or "rrx" in it.operands:
        it.read(Use.LATE, (FLAGS,))
    if operation in ("add", "sub", "mov") and (not shift or shift[0] == "lsl"):
        sign = -1 if operation == "sub" else 1
        it.is_sum = len(sources) < 2 or (PC,) not in sources
        it.base, it.index = [*(source[0] for source in sources), NO_REGISTER, NO_REGISTER][:2]
        it.scale = sign << _number(it.operands) if shift else sign
        it.offset = sign * _number(it.operands) if has_immediate and not shift else 0


@_rule("adr")
def _address(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.is_sum, it.base, it.offset = Unit.ADDER, True, PC, _number(it.operands)
    it.write(operands[0])


@_rule("movt")
def _top_half(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.is_top_half, it.offset = Unit.ALU, True, _number(it.operands) << 16
    it.read(Use.ACCUMULATOR, operands[0])  # it pairs with the MOVW before it
    it.write(operands[0])


@_rule(r"(lsl|lsr|asr|ror|rrx)s?")
def _shift(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit = Unit.SHIFT
    it.write(operands[0])
    if name.startswith("rrx"):
        it.unit = Unit.ALU
        it.read(Use.LATE, operands[1], (FLAGS,))
    else:
        it.read(Use.LATE, *(operands if it.operands.count(",") == 1 else operands[1:]))
    if len(name) == 4:
        _sets_flags(it)


@_rule(r"nop|yield|sev|csdb|pli|it[te]{0,3}")
def _hint(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit = Unit.ALU
    if name.startswith("it"):
        it.it_state = it.encoding >> 16 & 0xFF


@_rule(r"[su]xt(b|h|b16)|clz|sel|q(add|sub)|(s|u|q|uq|sh|uh)(add8|add16|sub8|sub16|asx|sax)")
def _parallel(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit = Unit.DSP
    it.write(operands[0])
    it.read(Use.LATE, *operands[1:])
    if name == "sel":
        it.read(Use.LATE, (GE_FLAGS,))
    elif "q" in name:
        it.result = Result.SATURATED
    elif re.match(r"[su](add|sub|asx|sax)", name):
        it.write((GE_FLAGS,))


@_rule(r"usada?8")
def _absolute_differences(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.result = Unit.DSP, Result.SATURATED
    it.write(operands[0])
    it.read(Use.LATE, *operands[1:3])
    it.read(Use.ACCUMULATOR, *operands[3:])


@_rule(r"[su]bfx|bfi|bfc|pkh(bt|tb)|[su]xta(b|h|b16)|rev|rev16|revsh|rbit|[su]sat(16)?|qd(add|sub)")
def _field(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit = Unit.FIELD
    it.write(operands[0])
    if name == "bfc":
        it.read(Use.LATE, operands[0])
        return
    others = operands[:1] if name == "bfi" else operands[1:-1]
    it.read(Use.SHIFTER if name == "pkhtb" else Use.BESIDE_SHIFTER, *others)
    it.read(Use.SHIFTER, operands[-1])
    if name.startswith("r"):
        it.result = Result.REVERSED
    elif "sat" in name or name.startswith("qd"):
        it.result = Result.SATURATED


@_rule(r"muls?|ml[as]|smm(ul|la|ls)r?|sm(ul|la)[btw][bt]|sm(ua|us|la|ls)dx?")
def _multiply(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.result = Unit.MULTIPLY, Result.PRODUCT
    it.write(operands[0])
    it.read(Use.MULTIPLIER, *operands[1:3])
    it.read(Use.ACCUMULATOR, *operands[3:])
    if name == "muls":
        _sets_flags(it)


@_rule(r"[su]m(ull|lal)|umaal|smlal[bt][bt]|sml[as]ldx?")
def _long_multiply(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.result = Unit.MULTIPLY, Result.PRODUCT
    it.write(*operands[:2])
    it.read(Use.MULTIPLIER, *operands[2:])
    if not name.endswith("mull"):
        it.read(Use.ACCUMULATOR, *operands[:2])


@_rule("[su]div")
def _divide(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit = Unit.DIVIDE
    it.write(operands[0])
    it.read(Use.MULTIPLIER, *operands[1:])


def _addressing(it: DecodedInstruction) -> Operands:
    """Read the bracketed address, and return the operands before it."""
    data, _, rest = it.operands.partition("[")
    inside, _, after = rest.partition("]")
    base, *index = _registers(inside)
    it.base = base[0]
    it.read(Use.BASE, base)
    it.read(Use.INDEX, *index)
    if index:
        it.index, it.scale = index[0][0], 1 << _number(inside)
    else:
        it.offset = _number(inside)
    it.writes_back = bool(after)
    it.advance = _number(rest) if after else 0
    return _registers(data)


def _transfer(it: DecodedInstruction, is_load: bool, data: Operands) -> None:
    it.words = sum(map(len, data))
    if is_load:
        it.access = Access.READ
        word = Result.WORD_LOAD if it.width == 4 else Result.NARROW_LOAD
        it.result = Result.FP_LOAD if it.is_float else word
        it.unit = Unit.FP_LOAD if it.is_float else Unit.LOAD
        it.write(*data)
    else:
        it.access = Access.WRITE
        it.unit = Unit.FP_STORE if it.is_float else Unit.STORE
        it.read(Use.STORED, *data)
    if it.words > 1:
        it.unit = Unit.LOAD_MULTIPLE if is_load else Unit.STORE_MULTIPLE


@_rule(r"(ldr|str)(s?[bh]?t?|d|ex[bh]?)|vldr|vstr")
def _load_or_store(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.width = 1 if "b" in name else 2 if "h" in name else 4
    data = _addressing(it)
    if name.startswith("strex"):
        it.result = Result.NARROW_LOAD  # its status comes from the memory system
        it.write(data.pop(0))
    _transfer(it, "ld" in name, data)


@_rule(r"v?(ldm|stm)(ia|db)?|v?(push|pop)|f(ld|st)m(ia|db)x")
def _multiple(it: DecodedInstruction, name: str, operands: Operands) -> None:
    on_stack = name.endswith(("push", "pop"))
    it.base, it.width = SP if on_stack else operands.pop(0)[0], 4
    it.read(Use.BASE, (it.base,))
    _transfer(it, "ldm" in name or "pop" in name, operands)
    it.unit = Unit.LOAD_MULTIPLE if it.access == Access.READ else Unit.STORE_MULTIPLE
    descends = "db" in name or "push" in name
    it.offset = -4 * it.words if descends else 0
    it.writes_back = on_stack or "!" in it.operands
    it.advance = (it.offset or 4 * it.words) if it.writes_back else 0


@_rule("pldw?")
def _preload(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.access, it.width = Unit.PRELOAD, Access.PREFETCH, 1
    _addressing(it)


@_rule(rf"b({_CONDITION})?|cbn?z|bl")
def _branch(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.target = Unit.BRANCH, _number(it.operands) & 0xFFFF_FFFF
    it.flow = Flow.CALL if name == "bl" else Flow.JUMP
    if name == "bl":
        it.write((LR,))
    elif name != "b":
        it.tested = operands[0][0] if operands else FLAGS


@_rule("bl?x")
def _branch_to_register(it: DecodedInstruction, name: str, operands: Operands) -> None:
    if not operands:  # BLX to an address would enter the Arm state, which this core lacks
        return
    it.unit = Unit.BRANCH
    it.read(Use.LATE, operands[0])
    if name == "blx":
        it.flow = Flow.COMPUTED_CALL
        it.write((LR,))
    else:
        it.flow = Flow.RETURN if operands[0] == (LR,) else Flow.COMPUTED_JUMP


@_rule("tb[bh]")
def _table_branch(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.flow, it.access = Unit.TABLE_BRANCH, Flow.COMPUTED_JUMP, Access.READ
    it.width, it.words = 1 if name == "tbb" else 2, 1
    _addressing(it)


@_rule(r"v?mrs|v?msr|dsb|dmb|isb|p?ssbb|cpsi[de]|clrex|bkpt|svc|wf[ei]|dbg")
def _system(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.flushes = Unit.SYSTEM, name == "isb"
    status = (FP_FLAGS,) if it.is_float else (FLAGS, GE_FLAGS)
    if name.endswith("mrs"):
        it.read(Use.LATE, status)
        it.write(operands[0] if operands else (FLAGS,))
    elif name.endswith("msr"):
        it.read(Use.LATE, *operands)
        it.write(status)
    elif name == "svc":
        it.flow = Flow.COMPUTED_CALL


@_rule("vmov")
def _float_move(it: DecodedInstruction, name: str, operands: Operands) -> None:
    it.unit, it.result = Unit.FP_MOVE, Result.FP_ARITHMETIC
    to_core = operands[0][0] < S0
    if "#" in it.operands:
        it.unit = Unit.DOUBLE_OTHER if "f64" in it.mnemonic else Unit.FP_IMMEDIATE
        it.write(operands[0])
    elif ".f" in it.mnemonic:
        it.unit = Unit.DOUBLE_OTHER if "f64" in it.mnemonic else Unit.FP_MOVE
        it.write(operands[0])
        it.read(Use.FP_OPERAND, operands[1])
    else:
        it.unit = Unit.SYSTEM if len(operands) > 2 else Unit.FP_MOVE
        it.result = Result.LATE if to_core else Result.FP_ARITHMETIC
        it.write(*(operand for operand in operands if (operand[0] < S0) == to_core))
        it.read(Use.TRANSFER, *(operand for operand in operands if (operand[0] < S0) != to_core))


_FLOAT_UNITS = {  # single precision, double precision
    "v(add|sub)": (Unit.FP_ADD, Unit.DOUBLE_ADD),
    "vn?mul": (Unit.FP_OTHER, Unit.DOUBLE_MULTIPLY),
    "vfn?m[as]": (Unit.FP_FMA, Unit.DOUBLE_FMA),
    "vn?ml[as]": (Unit.FP_MLA, Unit.DOUBLE_FMA),
    "vdiv": (Unit.FP_DIVIDE, Unit.DOUBLE_DIVIDE),
    "vsqrt": (Unit.FP_ROOT, Unit.DOUBLE_DIVIDE),
    "vabs|vneg|vsel(eq|ge|gt|vs)": (Unit.FP_MOVE, Unit.DOUBLE_OTHER),
    "vcmpe?|vcvt[abmnprt]?|vrint[amnprxz]|v(max|min)nm": (Unit.FP_OTHER, Unit.DOUBLE_OTHER),
}


@_rule("|".join(_FLOAT_UNITS))
def _float_arithmetic(it: DecodedInstruction, name: str, operands: Operands) -> None:
    single, double = next(u for names, u in _FLOAT_UNITS.items() if re.fullmatch(names, name))
    it.unit, it.result = double if "f64" in it.mnemonic else single, Result.FP_ARITHMETIC
    if name.startswith("vcmp"):
        it.result, operands = Result.FP_FLAGS, [(FP_FLAGS,), *operands]
    it.write(operands[0])
    it.read(Use.FP_OPERAND, *operands[1:])
    if single == Unit.FP_FMA:
        it.result = Result.FP_FMA
        it.read(Use.FMA_ACCUMULATOR, operands[0])
    elif single == Unit.FP_MLA:
        it.result = Result.FP_MLA
        it.read(Use.MLA_ACCUMULATOR, operands[0])
    elif name.startswith("vsel"):
        it.read(Use.LATE, (FLAGS,))
