"""The assembly of a float shortcut, which leaves close calls and far rows to the integers."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np

from tinysec.codegen.kernels.assembly import IN_FLASH, LINE_BYTES, asm_text, prefetch_lines
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.straight import FLOAT_REGISTERS, Writer
from tinysec.ir import Array
from tinysec.ir.activations import Decide
from tinysec.ir.bundle import Layer
from tinysec.ir.shortcut import GROUP, UNROLLED, Shortcut, add_up, group_share

_TURN = (UNROLLED + 1) // 2
_UNSCORED = 0x80000000  # the upper half of INT64_MIN, which no sum reaches
_INFINITY = 0x7F800000
_FEATURES, _TABLE, _LEAD = "%[features]", "%[table]", "%[lead]"


def shortcut_code(columns: Array, decide: Decide, context: Context, prefetch: str) -> Code:
    """Defines ``NAME_shortcut``, for cores with an FPU."""
    assert decide.shortcut is not None
    name = context.name
    if_positive = decide.rule.evaluate(np.array([[1]])).index[0]
    writer = _Sum(decide.shortcut, columns.tolist(), sign=-1 if if_positive else 1)
    lines = list(_prefetching(writer.assembly(), prefetch))
    span = 2 * (_INFINITY - writer.least)
    spare_bits = max(span.bit_length() - 8, 0)  # so that it is an immediate
    source = context.render(
        "network/shortcut.c.j2",
        assembly=asm_text(lines),
        spare=writer.spare,
        moves=writer.features.at,
        floats=FLOAT_REGISTERS,
        span=span >> spare_bits << spare_bits,
    )
    description = f"{len(columns)} floats x 1, float weights"
    return Code(
        constants=(Constant(f"{name}_shortcut_table", writer.constants),),
        source=source,
        layers=(Layer("shortcut", description, (f"{name}_predict",), len(columns)),),
        code_bytes=4 * len(lines) + 64,
    )


def _prefetching(lines: list[str], condition: str) -> Iterator[str]:
    conditions = {_TABLE: condition, _FEATURES: condition and IN_FLASH}
    for line in lines:
        load = re.search(r"\[(%\[\w+]), #(\d+)]", line)
        if load and int(load[2]) % LINE_BYTES == 0:
            yield from prefetch_lines(
                load[1], int(load[2]), LINE_BYTES, conditions.get(load[1], "")
            )
        yield line


class _Sum(Writer):
    """Leaves the sum's sign bit, which is the class, in place of the table, and its lead."""

    def __init__(self, op: Shortcut, columns: list[int], sign: int) -> None:
        self.op, self.columns, self.sign = op, columns, sign
        self.loops = len(columns) > UNROLLED
        self.indexed = self.loops and bool((np.diff(columns) != 1).any())
        self.subtracts = op.offset != 0
        self.subtracts[:] |= self.loops and self.subtracts.any()
        self.least = int(np.float32(op.margin).view(np.uint32)) + 1
        self.spare = ["first", "second", "third"] * self.indexed
        super().__init__([f"%[{name}]" for name in ("bits", *self.spare)], _FEATURES, _TABLE)
        self.gain = self.number(op.gain.max()) if op.gain.max() > 1 else ""
        self.total = self.number(sign * op.bias)
        self.share = self.number(group_share(len(columns))) if len(columns) > GROUP else ""

    def assembly(self) -> list[str]:
        count = len(self.columns)
        lines = self._loop() if self.loops else []
        if self.share:
            self._groups(range(count // _TURN * _TURN * self.loops, count))
        else:
            self.total = add_up(chain([self.total], map(self._term, range(count))), self._add)
        return [
            *lines,
            *self.lines(),
            # These fill the slots that the last addition leaves.
            "mov %[bits], #0",
            "str %[bits], [%[sums]]",
            f"mov %[bits], #{_UNSCORED}",
            "str %[bits], [%[sums], #4]",
            f"movw {_LEAD}, #{2 * self.least & 0xFFFF}",
            f"movt {_LEAD}, #{2 * self.least >> 16}",
            f"vmov %[bits], {self.total}",
            f"lsr {_TABLE}, %[bits], #31",
            f"rsb {_LEAD}, {_LEAD}, %[bits], lsl #1",
        ]

    def _loop(self) -> list[str]:
        """Writes the first turn, and adds the constants of the others in the same order."""
        turns, op = len(self.columns) // _TURN, self.op
        self._move_to(0)
        lines = [*self.lines(), f"movw {_LEAD}, #{turns}", ".balign 8", "1:"]
        self._groups(range(_TURN))
        self._move_to(_TURN)
        lines += [*self.lines(), f"subs.w {_LEAD}, {_LEAD}, #1", "bne.w 1b"]
        parts = [4 * np.array(self.columns, np.uint32)] * self.indexed
        parts += [op.offset.view(np.uint32)] * bool(self.subtracts.any())
        records = np.column_stack([*parts, (self.sign * op.weights).view(np.uint32)])
        self.words += records[_TURN : turns * _TURN].ravel().tolist()
        self.table.at = 4 * len(self.words)
        self.features.at += 4 * (turns - 1) * _TURN * (not self.indexed)
        return lines

    def _move_to(self, feature: int) -> None:
        self.move(self.table, 4 * len(self.words))
        if not self.indexed:
            self.move(self.features, 4 * (self.columns[0] + feature))

    def _groups(self, features: range) -> None:
        for first in range(0, len(features), GROUP):
            group = add_up(map(self._term, features[first : first + GROUP]), self._add)
            self._add(self.total, self.calculate("vmul", group, self.share, keep=True))

    def _add(self, left: str, right: str) -> str:
        return self.calculate("vadd", left, right)

    def _term(self, i: int) -> str:
        if self.indexed:
            distance = self.word(4 * self.columns[i])
            address = self.block.compute("alu", "add.w {0}, {1}, {2}", "ll", _FEATURES, distance)
            x = self.load_float(address, 0)
        else:
            x = self.feature(self.columns[i])
        if self.subtracts[i]:
            x = self.calculate("vsub", x, self.number(self.op.offset[i]))
        if self.op.gain[i] > 1:
            x = self.calculate("vmul", x, self.gain, keep=True)
        return self.calculate("vmul", x, self.number(self.sign * self.op.weights[i]))
