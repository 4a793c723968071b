"""The kernel that turns float features into a network's integer input.

In the assembly, adding a feature's addend leaves its int16 in the low half of the float. The high
half is a known constant unless the feature is out of range or NaN, so the differences from those
constants add up to a range check.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from tinysec.codegen.asm import CORE_REGISTERS, Assembler, Builder
from tinysec.codegen.kernels.assembly import asm_statements
from tinysec.codegen.kernels.code import Code, Constant, c_comment
from tinysec.codegen.kernels.convert_loop import TURN, looped_conversion
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layer_context import LayerContext
from tinysec.codegen.kernels.straight import ROW, TABLE, Writer
from tinysec.ir import Array, Graph
from tinysec.ir.inputs import Gather, Quantize

_DOCUMENTED_NAME = 60
_CODE_BYTES = 1792
_UNROLLED_FEATURES = 128
_TURN_PAIRS = 32
_WIDE_FEATURES = 256  # from here on, code is small beside the tables
_RECORD_BYTES = 12  # of a pair in the format table
_REGISTERS = 6  # beside the arguments and the loop's; more would cost more to save than they gain
_CARRIED = ("$fp_even", "$fp_odd")


def _rules(gather: Gather) -> dict[str, Array]:
    rules = {name: values for name, values in gather.items() if name != "columns"}
    return {name: values for name, values in rules.items() if np.isfinite(values).any()}


def _is_contiguous(columns: Array) -> bool:
    return bool((np.diff(columns) == 1).all())


def _pack(op: Graph, context: LayerContext) -> tuple[Constant, ...]:
    gather, group = op.one(Gather), TURN if context.compact else 2
    tables = {name: values.view(np.uint32) for name, values in _rules(gather).items()}
    tables["format"] = format_table(op.one(Quantize), group)
    if not _is_contiguous(columns := gather.columns):
        tables["columns"] = np.pad(columns, (0, -len(columns) % group), "edge").astype(np.uint16)
    return tuple(context.constant(name, table) for name, table in tables.items())


def _code(op: Graph, context: LayerContext) -> Code:
    gather, inputs = op.one(Gather), op.one(Quantize)
    columns, lines = gather.columns, []
    if inputs.bits == 16 and not gather.has_rules:
        lines = (
            looped_conversion(columns, _is_contiguous(columns), context.core)
            if context.compact
            else _Conversion(columns, format_table(inputs), context).assembly()
        )
    source = context.render(
        "convert",
        rules=_rules(gather),
        first=int(columns[0]) if _is_contiguous(columns) else None,
        rescales_fours=len(columns) >= (_WIDE_FEATURES if context.compact else 4),
        assembly=lines and asm_statements(lines),
    )
    description = f"{len(columns)} floats to int{inputs.bits}"
    layers = context.report(description, "convert", "out_of_range")
    return Code(source=source, layers=layers, code_bytes=_CODE_BYTES + 4 * len(lines))


CONVERT = Kernel("convert", Graph, _code, _pack)  # of a Gather and a Quantize


def documented_inputs(conversion: Graph, names: Sequence[str] | None) -> list[tuple[object, ...]]:
    """``names`` are the features', if this input is the public one; else it is not documented."""
    gather, inputs = conversion.one(Gather), conversion.one(Quantize)
    return [
        (column, c_comment(names[column][:_DOCUMENTED_NAME]), offset, step, _rules_text(*rule))
        for column, *rule, offset, step in zip(
            *(values.tolist() for _, values in gather.items()),
            inputs.offset.tolist(),
            inputs.step.tolist(),
            strict=True,
        )
        if names is not None
    ]


def input_type(conversion: Graph, names: Sequence[str] | None, context: LayerContext) -> str:
    documented = documented_inputs(conversion, names)
    return context.render("input_type", features=documented, overrun=context.overrun)


def _rules_text(nan_fill: float, sentinel: float, fill: float, low: float, high: float) -> str:
    rules = [
        (f"NaN reads as {nan_fill:.9g}", [nan_fill]),
        (f"{sentinel:.9g} reads as {fill:.9g}", [sentinel]),
        (f"clip to [{low:.9g}, {high:.9g}]", [low, high]),
    ]
    return "".join(f"; {rule}" for rule, values in rules if np.isfinite(values).any())


def format_table(op: Quantize, group: int = 2) -> np.ndarray:
    """32 bits: each feature's offset and 1 / step.

    Fewer: for each pair of features, their addends and the upper halves of their rounders.
    The last feature is repeated, to fill a ``group``.
    """
    if op.bits == 32:
        return np.column_stack([op.offset, np.ldexp(np.float32(1), -op.step)]).view(np.uint32)
    addends, rounders = (
        np.pad(values, (0, -len(values) % group), "edge").view(np.uint32).reshape(-1, 2)
        for values in (op.addend, op.rounder)
    )
    return np.column_stack([addends, rounders[:, 0] >> 16 | rounders[:, 1] & 0xFFFF0000])


def checked_pair(
    block: Builder, rounded: Sequence[str], known: Callable[[], str], first: bool
) -> str:
    """Two int16 from one or two floats with their addends. ``$check`` stays 0 if they fit."""
    halves = [block.compute("vmov", number) for number in rounded]
    even, odd = halves[0], halves[-1]
    high = block.compute("pkhtb", odd, even, "asr #16")
    low = block.compute("pkhbt", even, odd, "lsl #16")
    if first:
        block.emit("usad8", "$check", high, known())
    else:
        block.emit("usada8", "$check", high, known(), "$check")
    return block.compute("eor.w", low, "#0x80008000")


class _Conversion(Writer):
    """``uint32_t f(int16_t *out, const float *features, const uint32_t *table, columns)``."""

    def __init__(self, columns: Array, table: Array, context: LayerContext) -> None:
        self.columns, self.loops = columns.tolist(), len(columns) > _UNROLLED_FEATURES
        self.indexed = self.loops and not _is_contiguous(columns)
        registers = CORE_REGISTERS[: _REGISTERS + self.loops + 3 * self.indexed]
        given = {"out": "r0", "row": "r1", "table": "r2", "columns": "r3"}
        super().__init__(
            Assembler(context.core, registers, aligned=False, **given), context.prefetch
        )
        # What all pairs share is loaded once.
        self.addend = self.read(TABLE, 0, "vldr") if np.ptp(table[:, :2]) == 0 else ""
        self.known = self.read(TABLE, 8) if np.ptp(table[:, 2]) == 0 else ""

    def assembly(self) -> list[str]:
        pairs, done = -(-len(self.columns) // 2), 0
        ahead = self._rounded(0, _CARRIED)
        if self.loops:
            turns = (len(self.columns) // 2 - 1) // _TURN_PAIRS
            self.lines += ["mov.w $check, #0", f"movw $turns, #{turns}"]
            self._move_to(0)
            self._schedule("$turns", *_CARRIED)
            self.asm.add(".balign 8", "1:")
            self._convert(range(_TURN_PAIRS), ahead, _CARRIED)
            self._move_to(_TURN_PAIRS)
            self.lines.append("subs.w $turns, $turns, #1")
            self._schedule("$turns", *_CARRIED)
            self.asm.add("bne.w 1b")
            done = turns * _TURN_PAIRS
            self.moved |= self._places(done)
        self._convert(range(done, pairs), ahead)
        self._schedule()
        self.asm.add("mov $out, $check")
        return self.asm.function()

    def _places(self, pair: int) -> dict[str, int]:
        """Of the pointers at the start of a turn, which loads one pair ahead."""
        places = {"$out": 4 * pair, TABLE: _RECORD_BYTES * (pair + 1)}
        if self.indexed:
            return places | {"$columns": 4 * (pair + 1)}
        return places | {ROW: 4 * self.columns[0] + 8 * (pair + 1)}

    def _move_to(self, pair: int) -> None:
        for pointer, byte in self._places(pair).items():
            self.move(pointer, byte)

    def _schedule(self, *carried: str) -> None:
        shared = [self.addend, self.known, "$columns" if self.indexed else ""] if carried else []
        self.schedule("$check", *carried, *shared, table_lines=2)

    def _rounded(self, pair: int, into: Sequence[str] = ()) -> list[str]:
        rounded = []
        for side, column in enumerate(self.columns[2 * pair : 2 * pair + 2]):
            if self.indexed:
                index = self.read("$columns", 4 * pair + 2 * side, "ldrh.w")
                x = self.load(self.compute("add.w", ROW, index, "lsl #2"), 0, "vldr")
            else:
                x = self.feature(column)
            addend = self.addend or self.read(TABLE, _RECORD_BYTES * pair + 4 * side, "vldr")
            rounded.append(into[side] if into else self.value("$fp_"))
            self.emit("vadd.f32", rounded[-1], x, addend)
        return rounded

    def _known(self, pair: int) -> str:
        return self.known or self.read(TABLE, _RECORD_BYTES * pair + 8, "ldr")

    def _convert(self, pairs: range, ahead: list[str], carried: Sequence[str] = ()) -> None:
        for pair in pairs:
            now, ahead = ahead, self._rounded(pair + 1, carried if pair == pairs[-1] else ())
            both = checked_pair(
                self, now, partial(self._known, pair), first=not (pair or self.loops)
            )
            store = "str.w" if len(now) == 2 else "strh.w"
            self.store(both, "$out", 4 * pair - self.moved["$out"], store)
