"""The kernel that decides one score in floats. Close calls and outliers go to the integers."""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain

import numpy as np

from tinysec.codegen.asm import FLOAT_REGISTERS, Assembler
from tinysec.codegen.asm.thumb import constant
from tinysec.codegen.kernels.assembly import asm_text
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.shortcut_bound import (
    GROUP,
    UNROLLED,
    Shortcut,
    add_up,
    find_shortcut,
    group_share,
)
from tinysec.codegen.kernels.straight import ROW, TABLE, Writer
from tinysec.ir import Array, Graph
from tinysec.ir.activations import Decide
from tinysec.ir.bundle import Layer
from tinysec.ir.inputs import Gather

_TURN = (UNROLLED + 1) // 2
_UNSCORED = 0x80000000  # the upper half of INT64_MIN, which no sum reaches
_INFINITY = 0x7F800000
_OPERANDS = {"row": "%[features]", "table": "%[table]", "lead": "%[lead]", "sums": "%[sums]"}


@dataclass(frozen=True, kw_only=True)
class NetworkContext(Context):
    """What a kernel for a whole network knows."""

    prefetch: str  # the preprocessor condition under which constants miss the cache, if any
    samples: Array | None = field(compare=False)  # ordinary rows, after the graph's Gather


@lru_cache(maxsize=1)
def _shortcut(graph: Graph, context: NetworkContext) -> Shortcut | None:
    if context.needs_scores or context.samples is None:
        return None
    return find_shortcut(graph, context.samples)


def _code(graph: Graph, context: NetworkContext) -> Code:
    """Its constants come from the same pass as its instructions, in the order of their use."""
    name, columns, shortcut = context.name, graph.one(Gather).columns, _shortcut(graph, context)
    assert shortcut is not None
    if_positive = graph.one(Decide).rule.evaluate(np.array([[1]])).index[0]
    writer = _Sum(shortcut, columns.tolist(), -1 if if_positive else 1, context)
    lines = writer.assembly()
    span = 2 * (_INFINITY - writer.least)
    spare_bits = max(span.bit_length() - 8, 0)  # so that it is an immediate
    source = context.render(
        "network/shortcut.c.j2",
        assembly=asm_text(lines),
        spare=writer.spare,
        moves=writer.moved[ROW],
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


SHORTCUT = Kernel[Graph, NetworkContext](
    "shortcut", Graph, _code, supports=lambda graph, context: bool(_shortcut(graph, context))
)


class _Sum(Writer):
    """Leaves the sum's sign bit, which is the class, in place of the table, and its lead."""

    def __init__(self, op: Shortcut, columns: list[int], sign: int, context: NetworkContext):
        self.op, self.columns, self.sign = op, columns, sign
        self.loops = len(columns) > UNROLLED
        self.indexed = self.loops and bool((np.diff(columns) != 1).any())
        self.subtracts = op.offset != 0
        self.subtracts[:] |= self.loops and self.subtracts.any()
        self.least = int(np.float32(op.margin).view(np.uint32)) + 1
        self.spare = ["first", "second", "third"] if self.indexed else []
        registers = [f"%[{name}]" for name in ("bits", *self.spare)]
        super().__init__(
            Assembler(context.core, registers, aligned=True, **_OPERANDS), context.prefetch
        )
        self.gain = self.number(op.gain.max()) if op.gain.max() > 1 else ""
        self.total = self.number(sign * op.bias)
        self.share = self.number(group_share(len(columns))) if len(columns) > GROUP else ""

    def assembly(self) -> list[str]:
        count = len(self.columns)
        if self.share:
            self._groups(range(self._loop() if self.loops else 0, count))
        else:
            self.total = add_up(chain([self.total], map(self._term, range(count))), self._add)
        self.store(self.compute("mov", "#0"), "$sums", 0, "str")
        self.store(self.compute("mov", f"#{_UNSCORED}"), "$sums", 4, "str")
        self.lines += constant("$lead", 2 * self.least)
        bits = self.compute("vmov", self.total)
        self.emit("lsr", TABLE, bits, "#31")
        self.emit("rsb", "$lead", "$lead", bits, "lsl #1")
        self.schedule()
        return self.asm.lines

    def _loop(self) -> int:
        """Writes one turn, and the constants of all. Gives how many features they sum."""
        turns, op, carried = (
            len(self.columns) // _TURN,
            self.op,
            (self.gain, self.total, self.share),
        )
        self._move_to(0)
        self.schedule(*carried)
        self.asm.add(f"movw $lead, #{turns}", ".balign 8", "1:")
        self._groups(range(_TURN))
        self._move_to(_TURN)
        self.lines.append("subs.w $lead, $lead, #1")
        self.schedule(*carried)
        self.asm.add("bne.w 1b")
        parts = [4 * np.array(self.columns, np.uint32)] if self.indexed else []
        if self.subtracts.any():
            parts.append(op.offset.view(np.uint32))
        records = np.column_stack([*parts, (self.sign * op.weights).view(np.uint32)])
        self.words += records[_TURN : turns * _TURN].ravel().tolist()
        self.moved[TABLE] = 4 * len(self.words)
        if not self.indexed:
            self.moved[ROW] += 4 * (turns - 1) * _TURN
        return turns * _TURN

    def _move_to(self, feature: int) -> None:
        self.move(TABLE, 4 * len(self.words))
        if not self.indexed:
            self.move(ROW, 4 * (self.columns[0] + feature))

    def _groups(self, features: range) -> None:
        for first in range(0, len(features), GROUP):
            group = add_up(map(self._term, features[first : first + GROUP]), self._add)
            scaled = self.compute("vmul.f32", group, self.share)
            self.emit("vadd.f32", self.total, self.total, scaled)

    def _add(self, left: str, right: str) -> str:
        return self.compute("vadd.f32", left, right)

    def _term(self, i: int) -> str:
        if self.indexed:
            x = self.load(self.compute("add.w", ROW, self.word(4 * self.columns[i])), 0, "vldr")
        else:
            x = self.feature(self.columns[i])
        if self.subtracts[i]:
            x = self.compute("vsub.f32", x, self.number(self.op.offset[i]))
        if self.op.gain[i] > 1:
            x = self.compute("vmul.f32", x, self.gain)
        return self.compute("vmul.f32", x, self.number(self.sign * self.op.weights[i]))
