"""One frame of the spectrogram in Thumb-2: window, FFT, power, pooling and logarithm.

``void f(const int16_t *iq, int32_t *bins, const int32_t *table, uint16_t *column)`` is four loops,
one for each pass. A turn of a loop does four butterflies, and reads on through ``table()``.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tinysec.codegen.asm import Assembler, Builder
from tinysec.ir import Array
from tinysec.ir import spectral_fixed as fixed
from tinysec.ir.spectral import COLUMNS, FFT_SIZE, ROWS
from tinysec.targets.cores import Core

TURNS = 16
_IQ, _BINS, _TABLE = "$iq", "$bins", "$table"
_REGISTERS = (*(f"r{i}" for i in range(3, 13)), "lr", "r0")
_END, _COLUMN, _LOG_TABLE, _FRAME_BYTES = 0, 4, 8, 12  # on the stack
_POINT, _TWIDDLES = 8, 24  # bytes of a complex value, and of a butterfly's three twiddles
_ROW_BYTES = 2 * COLUMNS


class Complex(NamedTuple):
    real: str
    imaginary: str


# Takes the accumulator (if any), a value, and which of the twiddle's cosine (0) and sine (1) to
# multiply it by, and whether to subtract the product.
Twiddle = Callable[[str | None, str, int, bool], str]


def sections() -> dict[str, Array]:
    """The parts of the table, in the order that the passes read them."""
    last = fixed.twiddles(64).reshape(4, TURNS, -1).swapaxes(0, 1).reshape(TURNS, -1)
    first_cell = fixed.row_of(4 * np.arange(TURNS)) % TURNS * _ROW_BYTES
    return {
        "window": fixed.window().reshape(4, -1).T,
        "second": fixed.twiddles(4),
        "third": fixed.twiddles(16),
        "fourth": np.column_stack([last, first_cell, np.full(TURNS, fixed.OCTAVE)]),
        "log": fixed.log_table(),
    }


def table() -> Array:
    return np.concatenate([part.ravel() for part in sections().values()], dtype=np.int32)


class _Turn(Builder):
    """The body of one loop."""

    def plus(self, a: str, b: str) -> str:
        return self.compute("add.w", a, b)

    def minus(self, a: str, b: str) -> str:
        return self.compute("sub.w", a, b)

    def mirror(self, total: str, first: str) -> str:
        """``first - second`` from ``first + second``, so that ``second`` is never formed."""
        return self.compute("rsb.w", total, first, "lsl #1")

    def product(self, total: str | None, x: str, factor: str, subtract: bool) -> str:
        if total is None:
            assert not subtract
            return self.compute("smmul", x, factor)
        return self.compute("smmls" if subtract else "smmla", x, factor, total)

    def point(self, at: int) -> Complex:
        return Complex(self.load(_BINS, at), self.load(_BINS, at + 4))

    def stored_twiddle(self, at: int) -> Twiddle:
        factor = cache(lambda which: self.load(_TABLE, at + 4 * which))
        return lambda total, x, which, subtract: self.product(total, x, factor(which), subtract)

    def known_twiddle(self, pair: list[int], factor: Callable[[int], str]) -> Twiddle:
        """Zero costs nothing, one is a shift, and twiddles of equal size share a register."""

        def multiply(total: str | None, x: str, which: int, subtract: bool) -> str:
            value = -pair[which] if subtract else pair[which]
            if total is None and value == fixed.UNIT_TWIDDLE:
                return self.compute("asr.w", x, "#2")
            if total is not None and value == 0:
                return total
            if total is not None and value == fixed.UNIT_TWIDDLE:
                return self.compute("add.w", total, x, "asr #2")
            return self.product(total, x, factor(abs(value)), value < 0)

        return multiply

    def butterfly(self, at: int, stride: int, twiddles: list[Twiddle]) -> Iterator[tuple[int, str]]:
        """Yields each word of the result, and where it belongs."""

        def rotated(total: str | None, x: Complex, twiddle: Twiddle, part: int) -> str:
            return twiddle(twiddle(total, x[part], 0, False), x[1 - part], 1, part == 1)

        b = self.point(at + stride)
        first = [rotated(None, b, twiddles[0], part) for part in (0, 1)]
        d = self.point(at + 3 * stride)
        outer, inner = [], []
        for part in (0, 1):
            outer.append(rotated(first[part], d, twiddles[2], part))
            inner.append(self.mirror(outer[part], first[part]))
        c = self.point(at + 2 * stride)
        for part in (0, 1):
            a = self.load(_BINS, at + 4 * part)
            even = rotated(a, c, twiddles[1], part)
            odd = self.mirror(even, a)
            yield from self.outputs(at, stride, part, (even, odd, outer[part], inner[1 - part]))

    def outputs(
        self, at: int, stride: int, part: int, terms: tuple[str, str, str, str]
    ) -> Iterator[tuple[int, str]]:
        even, odd, outer, inner = terms
        at += 4 * part
        yield at, self.plus(even, outer)
        yield at + 2 * stride, self.minus(even, outer)
        yield at + (3 if part else 1) * stride, self.plus(odd, inner)
        yield at + (1 if part else 3) * stride, self.minus(odd, inner)

    def keep(self, words: Iterator[tuple[int, str]]) -> None:
        for at, value in words:
            self.store(value, _BINS, at)


def _first_pass(turn: _Turn) -> int:
    """The window's products go straight into the butterflies, which need no twiddles."""
    quarter = FFT_SIZE // 4

    def windowed(point: int, lower: int) -> Iterator[tuple[str, str]]:
        inputs = [
            (turn.load(_TABLE, 16 * point + 4 * i), turn.load(_IQ, 4 * (point + quarter * i)))
            for i in (lower, lower + 2)
        ]
        for half in "bt":
            first = turn.compute(f"smulw{half}", *inputs[0])
            total = turn.compute(f"smlaw{half}", *inputs[1], first)
            yield total, turn.mirror(total, first)

    for point in range(4):
        outer, inner = zip(*windowed(point, 1), strict=True)
        for part, (even, odd) in enumerate(windowed(point, 0)):
            terms = even, odd, outer[part], inner[1 - part]
            turn.keep(turn.outputs(_POINT * point, _POINT * quarter, part, terms))
    turn.advance(_IQ, 16)
    turn.advance(_TABLE, 64)
    return 4 * _POINT


def _second_pass(turn: _Turn) -> int:
    known = fixed.twiddles(4)
    offsets = {value: 4 * i for i, value in enumerate(known.ravel().tolist())}
    diagonal = int(known[2, 0, 0])  # every block but the first needs it, so it stays loaded

    @cache
    def factor(block: int | None, size: int) -> str:
        shared = size == diagonal and block is not None
        return factor(None, size) if shared else turn.load(_TABLE, offsets[size])

    for block, pairs in enumerate(known.tolist()):
        twiddles = [turn.known_twiddle(pair, partial(factor, block)) for pair in pairs]
        turn.keep(turn.butterfly(64 * _POINT * block, 16 * _POINT, twiddles))
    return _POINT


def _third_pass(turn: _Turn) -> int:
    for point in range(4):
        twiddles = [turn.stored_twiddle(_POINT * i) for i in range(3)]
        turn.keep(turn.butterfly(_POINT * point, 4 * _POINT, twiddles))
    turn.advance(_TABLE, _TWIDDLES)
    return 16 * _POINT


def _fourth_pass(turn: _Turn) -> int:
    """Four butterflies give the sixteen bins of four rows. The last stays in registers."""
    span = ROWS * _POINT
    for block in range(4):
        twiddles = [turn.stored_twiddle(_TWIDDLES * block + _POINT * i) for i in range(3)]
        words = turn.butterfly(span * block, _POINT, twiddles)
        if block < 3:
            turn.keep(words)
    held = dict(words)
    powers = []
    for row in range(4):
        power = turn.value(), turn.value()
        for i, at in enumerate(span * b + _POINT * row + p for b in (3, 0, 1, 2) for p in (0, 4)):
            x = held[at] if at in held else turn.load(_BINS, at)
            turn.emit("smlal" if i else "smull", *power, x, x)
        powers.append(_normalised(turn, *power))
    _store_cells(turn, powers)
    turn.advance(_TABLE, 4 * _TWIDDLES + 8)
    return 4 * _POINT


def _normalised(turn: _Turn, low: str, high: str) -> tuple[str, str]:
    """A power's bits below its leading one, and its exponent. The second count is for high = 0."""
    zeros = turn.compute("clz", high)
    length = turn.compute("rsb.w", zeros, "#32")
    upper, lower = turn.compute("lsl.w", high, zeros), turn.compute("lsr.w", low, length)
    top = turn.compute("orr.w", upper, lower)
    zeros = turn.compute("clz", top)
    top = turn.compute("lsl.w", top, zeros)
    exponent = turn.minus(length, zeros)
    bits = fixed.MANTISSA_BITS
    return turn.compute("ubfx", top, f"#{31 - bits}", f"#{bits}"), exponent


def _store_cells(turn: _Turn, powers: list[tuple[str, str]]) -> None:
    logs, octave = turn.load("sp", _LOG_TABLE), turn.load(_TABLE, 4 * _TWIDDLES + 4)
    cells = []
    for mantissa, exponent in powers:
        fraction = turn.compute("ldr.w", f"[{logs}, {mantissa}, lsl #2]")
        cells.append(turn.compute("mla", exponent, octave, fraction))
    lower = turn.plus(turn.load("sp", _COLUMN), turn.load(_TABLE, 4 * _TWIDDLES))
    upper = turn.plus(lower, f"#{ROWS // 2 * _ROW_BYTES}")
    for row, cell in enumerate(cells):
        clamped = turn.compute("usat", f"#{fixed.CELL_BITS}", cell, f"asr #{fixed.LOG_BITS}")
        turn.store(clamped, upper if row < 2 else lower, row % 2 * TURNS * _ROW_BYTES, "strh.w")


@cache
def assembly(core: Core) -> tuple[str, ...]:
    sizes = {name: 4 * part.size for name, part in sections().items()}
    asm = Assembler(core, _REGISTERS, aligned=True, iq="r0", bins="r1", table="r2", column="r3")
    logs = f"addw $logs, $table, #{sum(sizes.values()) - sizes['log']}"
    start = [f"str $column, [sp, #{_COLUMN}]", logs, f"str $logs, [sp, #{_LOG_TABLE}]"]
    for body in (_first_pass, _second_pass, _third_pass, _fourth_pass):
        turn, keep = _Turn(), [_IQ] if body is _first_pass else []
        step = body(turn)
        turn.advance(_BINS, step)
        turn.emit("cmp.w", _BINS, turn.load("sp", _END))
        start += [f"addw $end, $bins, #{TURNS * step}", f"str $end, [sp, #{_END}]"]
        asm.schedule(start, keep)
        asm.add(".balign 8", "1:")
        asm.schedule(turn.lines, keep)
        asm.add("bne.w 1b")
        start = [f"subw $bins, $bins, #{TURNS * step}"]
        if body is _second_pass:
            start.append(f"adds $table, $table, #{sizes['second']}")
    enter, leave = f"sub sp, #{_FRAME_BYTES}", f"add sp, #{_FRAME_BYTES}"
    return ("push {r4-r11, lr}", enter, *asm.lines, leave, "pop {r4-r11, pc}")
