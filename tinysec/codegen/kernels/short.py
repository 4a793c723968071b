"""A small network as straight-line assembly with 32-bit sums, from its input to its argmax.

A sum, a unit or a feature that does not fit sets the sticky Q flag, and the row is then run again
by the general kernels. Any other row gets the same bits as they would give it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from tinysec.codegen.kernels.assembly import asm_text
from tinysec.codegen.kernels.code import Code, Constant, Context
from tinysec.codegen.kernels.inputs import format_table
from tinysec.codegen.kernels.straight import FLOAT_REGISTERS, Writer
from tinysec.ir import Array, Graph, Op
from tinysec.ir.activations import Decide, Narrow
from tinysec.ir.bundle import Layer
from tinysec.ir.decide import Argmax
from tinysec.ir.dense import Dense
from tinysec.ir.inputs import Gather, Quantize

_SUMS, _ROW, _TABLE = "r0", "r1", "r2"
_UNSAVED = ["r3", "r12"]
_SAVED = [f"r{i}" for i in range(4, 12)]
_BLOCK_ROWS = 6
_COPIED_PAIRS = 256  # of weights; beyond this, a second copy that converts saves too little

Source = Callable[[], Iterator[int]]  # gives each pair of a layer's inputs, in a register


def short_code(graph: Graph, context: Context, from_floats: bool) -> dict[str, Code]:
    """Defines ``NAME_short`` if the graph has short sums, and maybe ``NAME_short_floats``."""
    gather, inputs, *ops, decide = graph.ops
    if not (isinstance(decide, Decide) and all(map(_is_short, ops))):
        return {}
    assert isinstance(gather, Gather) and isinstance(inputs, Quantize)
    layers = [op for op in ops if isinstance(op, Dense)]
    narrows = [op for op in ops if isinstance(op, Narrow)]
    pairs = sum(_pairs(layer.weights).size for layer in layers)
    converts = from_floats and not gather.changes_numbers and pairs <= _COPIED_PAIRS
    shape = " x ".join(map(str, [len(inputs.step), *(len(layer.bias) for layer in layers)]))
    macs = sum(layer.weights.size for layer in layers)
    paths = {}
    for floats in (False, True)[: 1 + converts]:
        writer = _Network(layers, narrows, decide)
        source = writer.from_floats(gather.columns, inputs) if floats else writer.from_integers()
        lines = writer.assembly(source)
        step, entry = ("short_floats", "predict") if floats else ("short", "predict_fixed")
        symbol = f"{context.name}_{step}"
        description = f"{shape}{' from floats' * floats}, int16 weights"
        paths[step] = Code(
            constants=(Constant(f"{symbol}_table", writer.constants),),
            source=context.render(
                "network/short.c.j2",
                symbol=symbol,
                floats=FLOAT_REGISTERS * floats,
                assembly=asm_text(lines),
                is_argmax=isinstance(decide.rule, Argmax),
            ),
            layers=(Layer(step, description, (f"{context.name}_{entry}",), macs),),
            code_bytes=4 * len(lines),
        )
    return paths


def _is_short(op: Op) -> bool:
    if isinstance(op, Dense):
        return op.short and bool(np.abs(op.bias).max() < 2**31)
    return isinstance(op, Narrow) and 0 <= op.shift < 32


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

    def __init__(self, layers: Sequence[Dense], narrows: Sequence[Narrow], decide: Decide) -> None:
        self.layers, self.narrows, self.rule = layers, narrows, decide.rule
        self.blocks = [_blocks(len(layer.bias), 2) for layer in layers[:-1]]
        self.blocks.append(_blocks(len(layers[-1].bias), 1))
        rows = max(len(block) for blocks in self.blocks for block in blocks)
        # Beside the sums: a pair of inputs and its weights, and the argmax or the conversion.
        self.saved = _SAVED[: rows + rows % 2 + 2]
        self.stack = 0
        self.best = self.winner = -1
        super().__init__(_UNSAVED + self.saved, _ROW, _TABLE)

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
            self.block.add("alu", "mov {0}, {1}", (_TABLE,), "l", self.winner)
        # The scheduler takes the stack to be aligned to 8 bytes, so registers are saved in pairs.
        saved = ", ".join([_SUMS, _ROW] * bool(self.features.at) + self.saved)
        stack = self.stack + self.stack % 8
        return [
            f"push {{{saved}}}",
            *[f"subw sp, sp, #{stack}"] * bool(stack),
            "mov r3, #0",
            "msr APSR_nzcvq, r3",
            *self.lines(),
            *[f"addw sp, sp, #{stack}"] * bool(stack),
            "mrs r3, APSR",
            f"pop {{{saved}}}",
        ]

    def from_integers(self) -> Source:
        return partial(self._loaded, _ROW, range(0, 2 * self.layers[0].weights.shape[1], 4))

    def from_floats(self, columns: Array, op: Quantize) -> Source:
        """The first block of rows converts the features, and keeps them if there are others."""
        first_pass = self._converted(columns.tolist(), format_table(op))
        return self._passes(first_pass, range(0, 2 * len(columns), 4))

    def _passes(self, first: Iterator[int], kept: Sequence[int]) -> Source:
        passes = [first]
        return lambda: passes.pop() if passes else self._loaded("sp", kept)

    def _loaded(self, base: str, offsets: Sequence[int]) -> Iterator[int]:
        return (self.block.load(base, offset) for offset in offsets)

    def _push(self, pair: int) -> int:
        self.block.store(pair, "sp", self.stack)
        self.stack += 4
        return self.stack - 4

    def _converted(self, columns: list[int], table: Array) -> Iterator[int]:
        """As in ``convert``: the low halves are the integers, and the high ones must be known."""
        block, addends = self.block, table[:, :2].view(np.float32).ravel()
        shared = self.number(addends[0]) if np.ptp(addends) == 0 else None

        def rounded(pair: int) -> list[str]:
            return [
                self.calculate(
                    "vadd",
                    self.feature(columns[i]),
                    shared or self.number(addends[i]),
                    bool(shared),
                )
                for i in range(2 * pair, min(2 * pair + 2, len(columns)))
            ]

        ahead, check = rounded(0), block.value()
        for pair, known in enumerate(table[:, 2].tolist()):
            now, ahead = ahead, rounded(pair + 1)
            halves = [self.bits(number) for number in now]
            even, odd = halves[0], halves[-1]
            high = block.compute("field", "pkhtb {0}, {1}, {2}, asr #16", "aa", odd, even)
            low = block.compute("field", "pkhbt {0}, {1}, {2}, lsl #16", "ma", even, odd)
            operands = high, self.word(known)
            if pair:
                self.update("saturate", "usada8 {0}, {2}, {3}, {0}", "cll", check, *operands)
            else:
                block.add("saturate", "usad8 {0}, {1}, {2}", (check,), "ll", *operands)
            self.update("alu", "eor {0}, {0}, #0x80008000", "l", low)
            if len(self.blocks[0]) > 1:
                self._push(low)
            yield low
        self.update("saturate", "usat {0}, #0, {0}", "a", check)

    def _sums(self, layer: Dense, blocks: list[range], source: Source) -> Iterator[list[int]]:
        weights, bias = _pairs(layer.weights).tolist(), layer.bias.tolist()
        for rows in blocks:
            sums: list[int] = []
            for column, pair in enumerate(source()):
                for i, row in enumerate(rows):
                    if not column:
                        sums.append(self.word(bias[row]))
                    word = self.word(weights[row][column])
                    self.update("multiply", "smlad {0}, {2}, {3}, {0}", "cmm", sums[i], word, pair)
            yield sums

    def _narrowed(self, sums: list[int], op: Narrow) -> int:
        """One or two sums as a pair of units."""
        for total in sums:
            if op.relu:
                self.update("alu_shift", "bic {0}, {0}, {0}, asr #31", "a", total)
            if op.shift != 16:
                shift = f", asr #{op.shift}" * bool(op.shift)
                self.update("saturate", f"ssat {{0}}, #16, {{0}}{shift}", "a", total)
        if op.shift == 16:
            self.update("field", "pkhtb {0}, {2}, {0}, asr #16", "aa", sums[0], sums[-1])
        elif len(sums) > 1:
            self.update("field", "pkhbt {0}, {0}, {2}, lsl #16", "ma", *sums)
        return sums[0]

    def _score(self, total: int, row: int) -> None:
        block, rule = self.block, self.rule
        block.store(total, _SUMS, 8 * row)
        block.store(block.compute("shift", "asr {0}, {1}, #31", "l", total), _SUMS, 8 * row + 4)
        if not isinstance(rule, Argmax):
            return
        if not row:
            self.winner, self.best = block.compute("alu", "mov {0}, #0"), total
            if not rule.baseline:
                return
            block.add("alu", "cmp {1}, #0", ("flags",), "l", total)
        else:
            block.add("alu", "cmp {1}, {2}", ("flags",), "ll", total, self.best)
        wins, index = "ge" if rule.last_wins else "gt", row + rule.baseline
        lead = f"mov{wins} {{0}}, #{index}"
        is_last = row == len(self.layers[-1].bias) - 1
        if row and not is_last:
            text = f"itt {wins}; mov{wins} {{1}}, {{4}}; {lead}"
            changed = (self.winner, self.best)
            block.add("select", text, changed, "ccll", *changed, total, "flags")
            return
        self.update("select", f"it {wins}; {lead}", "cl", self.winner, "flags")
        if not is_last:
            self.update("alu_shift", "bic {0}, {0}, {0}, asr #31", "a", total)
