"""A small network as straight-line assembly with 32-bit sums, from its input to its argmax.

A sum, a unit or a feature that does not fit sets the sticky Q flag, and the row is then run again
by the general kernels. Any other row gets the same bits as they would give it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from tinysec.codegen.asm import FLOAT_REGISTERS, Assembler
from tinysec.codegen.kernels.assembly import asm_text
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.convert import checked_pair, format_table
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.straight import ROW, TABLE, Writer
from tinysec.ir import Array, Graph, Op
from tinysec.ir.activations import Decide, Narrow
from tinysec.ir.bundle import Layer
from tinysec.ir.decide import Argmax
from tinysec.ir.dense import Dense, has_short_sums
from tinysec.ir.inputs import Gather, Quantize
from tinysec.targets.cores import Core

_UNSAVED = ["r3", "r12"]
_SAVED = [f"r{i}" for i in range(4, 12)]
_BLOCK_ROWS = 6
_COPIED_PAIRS = 256  # of weights; beyond this, a second copy that converts saves too little

Source = Callable[[], Iterator[str]]  # gives each pair of a layer's inputs, in a register


def _layers(graph: Graph) -> list[Dense]:
    return [op for op in graph.ops if isinstance(op, Dense)]


def _supports(graph: Graph, context: Context) -> bool:
    if context.placement == "flash":  # a cold call would fetch each instruction to run it once
        return False
    shapes = [layer.weights.shape for layer in _layers(graph)]
    return all(map(_is_short, graph.span(Gather, Quantize)[1].ops)) and has_short_sums(shapes)


def _is_short(op: Op) -> bool:
    if isinstance(op, Dense):
        return op.bits == op.weight_bits == 16 and bool(np.abs(op.bias).max() < 2**31)
    return isinstance(op, Decide) or (isinstance(op, Narrow) and 0 <= op.shift < 32)


def _supports_floats(graph: Graph, context: Context) -> bool:
    if not _supports(graph, context) or graph.one(Gather).changes_numbers:
        return False
    return sum(_pairs(layer.weights).size for layer in _layers(graph)) <= _COPIED_PAIRS


def _code(graph: Graph, context: Context, from_floats: bool = False) -> Code:
    """Its constants come from the same pass as its instructions, in the order of their use."""
    writer, inputs = _Network(graph, context.core), graph.one(Quantize)
    shape = " x ".join(map(str, [len(inputs.step), *(len(op.bias) for op in writer.layers)]))
    if from_floats:
        step, entry, shape = "short_floats", "predict", f"{shape} from floats"
        source = writer.from_floats(graph.one(Gather).columns, inputs)
    else:
        step, entry, source = "short", "predict_fixed", writer.from_integers()
    lines, symbol = writer.assembly(source), f"{context.name}_{step}"
    macs = sum(layer.weights.size for layer in writer.layers)
    return Code(
        constants=(Constant(f"{symbol}_table", writer.constants),),
        source=context.render(
            "network/short.c.j2",
            symbol=symbol,
            floats=FLOAT_REGISTERS if from_floats else (),
            assembly=asm_text(lines),
            is_argmax=isinstance(writer.rule, Argmax),
        ),
        layers=(Layer(step, f"{shape}, int16 weights", (f"{context.name}_{entry}",), macs),),
        code_bytes=4 * len(lines),
    )


SHORT = Kernel("short", Graph, _code, supports=_supports)
SHORT_FLOATS = Kernel[Graph, Context](
    "short_floats", Graph, partial(_code, from_floats=True), supports=_supports_floats
)


def _pairs(weights: Array) -> Array:
    return np.pad(weights, ((0, 0), (0, weights.shape[1] % 2))).astype("<i2", order="C").view("<u4")


def _blocks(rows: int, together: int) -> list[range]:
    """Of about one size, with ``together`` rows never parted."""
    groups = -(-rows // together)
    count = -(-groups * together // _BLOCK_ROWS)
    edges = [min(-(-groups * i // count) * together, rows) for i in range(count + 1)]
    return [range(edges[i], edges[i + 1]) for i in range(count)]


class _Network(Writer):
    """Hidden values wait on the stack. The winner ends in the table's register."""

    def __init__(self, graph: Graph, core: Core) -> None:
        self.layers, self.rule = _layers(graph), graph.one(Decide).rule
        self.narrows = [op for op in graph.ops if isinstance(op, Narrow)]
        self.blocks = [_blocks(len(layer.bias), 2) for layer in self.layers[:-1]]
        self.blocks.append(_blocks(len(self.layers[-1].bias), 1))
        self.stack, self.best = 0, ""
        rows = max(len(block) for blocks in self.blocks for block in blocks)
        # Beside the sums: a pair of inputs and its weights, and the argmax or the conversion.
        # Registers are saved in pairs, which keeps the stack aligned to 8 bytes.
        self.saved = _SAVED[: rows + rows % 2 + 2]
        given = {"sums": "r0", "row": "r1", "table": "r2"}
        super().__init__(Assembler(core, _UNSAVED + self.saved, aligned=True, **given))

    def assembly(self, source: Source) -> list[str]:
        for i, narrow in enumerate(self.narrows):
            units = (
                self._narrowed(sums[j : j + 2], narrow)
                for sums in self._sums(self.layers[i], self.blocks[i], source)
                for j in range(0, len(sums), 2)
            )
            # The next layer would wait for the last pair, so that one stays in its register.
            offsets = list(map(self._push, islice(units, (len(self.layers[i].bias) - 1) // 2)))
            (last,) = units
            first_pass = chain(self._loaded("sp", offsets), [last])
            kept = [*offsets, self._push(last)] if len(self.blocks[i + 1]) > 1 else []
            source = self._passes(first_pass, kept)
        row = 0
        for sums in self._sums(self.layers[-1], self.blocks[-1], source):
            for total in sums:
                self._score(total, row)
                row += 1
        if isinstance(self.rule, Argmax):
            self.emit("mov", TABLE, "$winner")
        self.schedule()
        lines = ["mov r3, #0", "msr APSR_nzcvq, r3", *self.asm.lines]
        if stack := self.stack + self.stack % 8:
            lines = [f"subw sp, sp, #{stack}", *lines, f"addw sp, sp, #{stack}"]
        listed = ", ".join(["r0", "r1", *self.saved] if self.moved[ROW] else self.saved)
        return [f"push {{{listed}}}", *lines, "mrs r3, APSR", f"pop {{{listed}}}"]

    def from_integers(self) -> Source:
        return partial(self._loaded, ROW, range(0, 2 * self.layers[0].weights.shape[1], 4))

    def from_floats(self, columns: Array, op: Quantize) -> Source:
        """The first block of rows converts the features, and keeps them if there are others."""
        first_pass = self._converted(columns.tolist(), format_table(op))
        return self._passes(first_pass, range(0, 2 * len(columns), 4))

    def _passes(self, first: Iterator[str], kept: Sequence[int]) -> Source:
        passes = [first]
        return lambda: passes.pop() if passes else self._loaded("sp", kept)

    def _loaded(self, base: str, offsets: Sequence[int]) -> Iterator[str]:
        return (self.load(base, offset) for offset in offsets)

    def _push(self, pair: str) -> int:
        self.store(pair, "sp", self.stack)
        self.stack += 4
        return self.stack - 4

    def _converted(self, columns: list[int], table: Array) -> Iterator[str]:
        addends = table[:, :2].view(np.float32).ravel()
        shared = self.number(addends[0]) if np.ptp(addends) == 0 else None

        def rounded(pair: int) -> list[str]:
            return [
                self.compute("vadd.f32", self.feature(column), shared or self.number(addends[i]))
                for i, column in enumerate(columns[2 * pair : 2 * pair + 2], 2 * pair)
            ]

        ahead = rounded(0)
        for pair, known in enumerate(table[:, 2].tolist()):
            now, ahead = ahead, rounded(pair + 1)
            both = checked_pair(self, now, partial(self.word, known), first=not pair)
            if len(self.blocks[0]) > 1:
                self._push(both)
            yield both
        self.emit("usat", "$check", "#0", "$check")  # sets Q unless it is 0

    def _sums(self, layer: Dense, blocks: list[range], source: Source) -> Iterator[list[str]]:
        weights, bias = _pairs(layer.weights).tolist(), layer.bias.tolist()
        for rows in blocks:
            sums: list[str] = []
            for column, pair in enumerate(source()):
                for i, row in enumerate(rows):
                    if not column:
                        sums.append(self.word(bias[row]))
                    self.emit("smlad", sums[i], self.word(weights[row][column]), pair, sums[i])
            yield sums

    def _narrowed(self, sums: list[str], op: Narrow) -> str:
        """One or two sums as a pair of units."""
        for total in sums:
            if op.relu:
                self.emit("bic", total, total, total, "asr #31")
            if op.shift != 16:
                self.emit("ssat", total, "#16", f"{total}, asr #{op.shift}" if op.shift else total)
        if op.shift == 16:
            self.emit("pkhtb", sums[0], sums[-1], sums[0], "asr #16")
        elif len(sums) > 1:
            self.emit("pkhbt", sums[0], *sums, "lsl #16")
        return sums[0]

    def _score(self, total: str, row: int) -> None:
        self.store(total, "$sums", 8 * row)
        self.store(self.compute("asr", total, "#31"), "$sums", 8 * row + 4)
        if not isinstance(rule := self.rule, Argmax):
            return
        if not row:
            self.best = total
            self.emit("mov", "$winner", "#0")
            if not rule.baseline:
                return
        self.emit("cmp", total, self.best if row else "#0")
        wins = "ge" if rule.last_wins else "gt"
        lead = f"mov{wins} $winner, #{row + rule.baseline}"
        is_last = row == len(self.layers[-1].bias) - 1
        if row and not is_last:
            self.lines.append(f"itt {wins}; mov{wins} {self.best}, {total}; {lead}")
            return
        self.lines.append(f"it {wins}; {lead}")
        if not is_last:  # the baseline's score is 0
            self.emit("bic", total, total, total, "asr #31")
