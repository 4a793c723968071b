"""The kernel that decides one score in floats. Close calls and outliers go to the integers."""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, groupby

import numpy as np
from numpy.typing import ArrayLike

from tinysec.codegen.asm import FLOAT_REGISTERS, Assembler
from tinysec.codegen.asm.thumb import constant, offset
from tinysec.codegen.kernels.assembly import LINE_BYTES, asm_text
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.shortcut_bound import (
    CHAINED_SHARE,
    CHAINED_UNROLLED,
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
_CHAINED_TURN = 6  # features are in s4 to s9, and their constants in s10 to s15
_AHEAD = 64  # bytes by which its prefetches lead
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
    return find_shortcut(graph, context.samples, compact=context.placement == "flash")


def _code(graph: Graph, context: NetworkContext) -> Code:
    """Its constants come from the same pass as its instructions, in the order of their use."""
    name, columns, shortcut = context.name, graph.one(Gather).columns, _shortcut(graph, context)
    assert shortcut is not None
    if_positive = graph.one(Decide).rule.evaluate(np.array([[1]])).index[0]
    writer = (_ChainedSum if shortcut.chained else _Sum)(
        shortcut, columns.tolist(), -1 if if_positive else 1, context
    )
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
        constants=(
            Constant(
                f"{name}_shortcut_table",
                writer.constants,
                align=LINE_BYTES if shortcut.chained else 8,
            ),
        ),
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
        self.turn = GROUP if context.placement == "flash" else _TURN

    def _add_up(self) -> None:
        op, count = self.op, len(self.columns)
        self.gain = self.number(op.gain.max()) if op.gain.max() > 1 else ""
        self.total = self.number(self.sign * op.bias)
        self.share = self.number(group_share(count)) if count > GROUP else ""
        if self.share:
            self._groups(range(self._loop() if self.loops else 0, count))
        else:
            self.total = add_up(chain([self.total], map(self._term, range(count))), self._add)

    def assembly(self) -> list[str]:
        self._add_up()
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
            len(self.columns) // self.turn,
            self.op,
            (self.gain, self.total, self.share),
        )
        self._move_to(0)
        self.schedule(*carried)
        self.asm.add(f"movw $lead, #{turns}", ".balign 8", "1:")
        self._groups(range(self.turn))
        self._move_to(self.turn)
        self.lines.append("subs.w $lead, $lead, #1")
        self.schedule(*carried)
        self.asm.add("bne.w 1b")
        parts = [4 * np.array(self.columns, np.uint32)] if self.indexed else []
        if self.subtracts.any():
            parts.append(op.offset.view(np.uint32))
        records = np.column_stack([*parts, (self.sign * op.weights).view(np.uint32)])
        self.words += records[self.turn : turns * self.turn].ravel().tolist()
        self.moved[TABLE] = 4 * len(self.words)
        if not self.indexed:
            self.moved[ROW] += 4 * (turns - 1) * self.turn
        return turns * self.turn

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


class _ChainedSum(_Sum):
    """The same in the least code. The three running sums are s0 to s2, and the gain is s3."""

    def assembly(self) -> list[str]:
        op, count, asm = self.op, len(self.columns), self.asm
        turns = count // _CHAINED_TURN if count > CHAINED_UNROLLED else 0
        self.subtracts[:] |= bool(turns) and self.subtracts.any()
        self._store([0 if turns else self.sign * op.bias, 0, 0, op.gain.max()])
        # The row's address stays as it is, for the integers. $bits walks along the row.
        asm.add("pld [$table]", *offset("$bits", ROW, 4 * self.columns[0]), "pld [$bits]")
        asm.add("vldmia $table!, {s0-s3}", "pld [$table, #16]")
        chunks = [range(i, min(i + _CHAINED_TURN, count)) for i in range(0, count, _CHAINED_TURN)]
        lines = [self._chunk(chunk) for chunk in chunks]
        if turns:
            asm.add("pld [$table, #48]", f"mov $lead, #{turns}", "1:", *lines[0])
            asm.add(*[f"pld [$table, #{_AHEAD - 32}]"] * bool(self.subtracts[0]))
            asm.add("subs $lead, #1", "bne 1b")
        asm.add(*chain(*lines[turns:]))
        asm.add("mov $bits, #0", f"mov $lead, #{_UNSCORED}", "strd $bits, $lead, [$sums]")
        asm.add(*constant("$lead", 2 * self.least))
        if turns:
            self._store([self.sign * op.bias, CHAINED_SHARE])
            asm.add(_constants(2), *(f"vmla.f32 s10, s{i}, s11" for i in range(3)))
        else:
            asm.add("vadd.f32 s0, s0, s1", "vadd.f32 s10, s0, s2")
        asm.add("vmov $bits, s10", "lsrs $table, $bits, #31", "rsb $lead, $lead, $bits, lsl #1")
        return asm.lines

    def _store(self, values: ArrayLike) -> None:
        self.words += np.asarray(values, np.float32).view(np.uint32).tolist()

    def _chunk(self, features: range) -> list[str]:
        op, columns = self.op, self.columns
        home = {i: f"s{4 + i - features[0]}" for i in features}
        lines = []
        # Each run of adjacent columns takes one load.
        for _, same in groupby(features, lambda i: columns[i] - i):
            first, *_ = run = list(same)
            if gap := first and columns[first] - columns[first - 1] - 1:
                lines += offset("$bits", "$bits", 4 * gap)
            lines.append(f"vldmia $bits!, {{{', '.join(home[i] for i in run)}}}")
        if subtracted := [i for i in features if self.subtracts[i]]:
            self._store(op.offset[subtracted])
            lines.append(_constants(len(subtracted)))
            lines += (f"vsub.f32 {home[i]}, {home[i]}, s{k}" for k, i in enumerate(subtracted, 10))
        lines += (f"vmul.f32 {home[i]}, {home[i]}, s3" for i in features if op.gain[i] > 1)
        self._store(self.sign * op.weights[features])
        products = (f"vmla.f32 s{i % 3}, {home[i]}, s{k}" for k, i in enumerate(features, 10))
        ahead = _AHEAD if len(columns) > CHAINED_UNROLLED else _AHEAD // 2
        prefetches = [f"pld [{pointer}, #{ahead - 4}]" for pointer in (TABLE, "$bits")]
        is_last = features.stop == len(columns)
        return [*lines, _constants(len(features)), *prefetches * (not is_last), *products]


def _constants(count: int) -> str:
    return f"vldmia $table!, {{{', '.join(f's{10 + i}' for i in range(count))}}}"
