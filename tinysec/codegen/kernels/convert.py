"""Assembly that converts pairs of floats to int16, and stores them or multiplies by them.

Adding a feature's addend leaves its integer in the low half of the float. The high half is a
known constant unless the feature is out of range or NaN, so the differences add up to a check.
Four pairs are in flight: one is loaded, one added, one moved to core registers, and one used.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinysec.codegen.kernels.assembly import IN_FLASH, LINE_BYTES, add_constant, prefetch_lines
from tinysec.ir import Array

UNROLLED_FEATURES = 128
_TURN_PAIRS = 32
_DEPTH = 3
_VLDR_REACH = 1020
_REGISTERS = {
    "out": "r0",
    "features": "r1",
    "table": "r2",
    "columns": "r3",
    "check": "r4",
    "y0": "r5",
    "y1": "r6",
    "low": "r12",
    "high": "lr",
    "turns": "r7",
    "at0": "r8",
    "at1": "r9",
}
FUSED_OPERANDS = ("y0", "y1", "low", "high", "known", "check", "turns")


def needs_index(columns: list[int]) -> bool:
    """Whether the features are too many for straight-line code, and too scattered for a loop."""
    return len(columns) > UNROLLED_FEATURES and bool((np.diff(columns) != 1).any())


def storing_assembly(columns: list[int], table: Array, prefetch: str) -> list[str]:
    """``uint32_t f(int16_t *out, const float *features, const uint32_t *table, columns)``."""
    saved = "r4-r10" if len(columns) > UNROLLED_FEATURES else "r4-r6"
    names = _REGISTERS | {"known": "r10" if needs_index(columns) else "r3"}
    body = [line.format(**names) for line in _Pipeline(columns, table, prefetch).lines()]
    return [f"push {{{saved}, lr}}", *body, "mov r0, r4", f"pop {{{saved}, pc}}"]


def fused_assembly(columns: list[int], table: Array, prefetch: str) -> list[str]:
    """Inline assembly that adds each pair, times the weights that end its record, to the sum."""
    operands = ("features", "table", "sum", "top", *FUSED_OPERANDS)
    names = {name: f"%[{name}]" for name in operands}
    return [line.format(**names) for line in _Pipeline(columns, table, prefetch).lines()]


@dataclass
class _Pipeline:
    """A pair's record in the table: two addends, the known high halves, and any weights."""

    columns: list[int]
    table: Array  # without weights, the integers are stored
    prefetch: str
    base: int = 0  # the byte of the features that their pointer is at
    skipped: int = 0  # the pairs that the other pointers have moved past

    @property
    def pairs(self) -> int:
        return -(-len(self.columns) // 2)

    @property
    def multiplies(self) -> bool:
        return int(self.table.shape[1]) > 3

    @property
    def record_bytes(self) -> int:
        return int(self.table[0].nbytes)

    @cached_property
    def indexed(self) -> bool:
        return needs_index(self.columns)

    @cached_property
    def one_addend(self) -> bool:
        """What all pairs share is loaded once."""
        return bool((self.table[:, :2] == self.table[0, 0]).all())

    @cached_property
    def one_step(self) -> bool:
        return bool((self.table[:, 2] == self.table[0, 2]).all())

    def lines(self) -> list[str]:
        lines = self._indices(0)
        lines += ["vldr s2, [{table}]"] * self.one_addend
        lines += ["ldr.w {known}, [{table}, #8]"] * self.one_step
        steps = range(self.pairs + _DEPTH)
        if len(self.columns) > UNROLLED_FEATURES:
            turns = (len(self.columns) // 2 - _DEPTH - 1) // _TURN_PAIRS
            lines += ["mov.w {check}, #0", f"movw {{turns}}, #{turns}"]
            lines += self._move_to(0, force=True)
            lines += self._steps(steps[:_DEPTH])
            moves = {"table": self.record_bytes} | ({} if self.multiplies else {"out": 4})
            moves |= {"columns": 4} if self.indexed else {"features": 8}
            lines += [".balign 8", "1:"]
            lines += self._steps(steps[_DEPTH:][:_TURN_PAIRS])
            lines.append("subs.w {turns}, {turns}, #1")
            lines += [f"add.w {{{r}}}, {{{r}}}, #{n * _TURN_PAIRS}" for r, n in moves.items()]
            lines.append("bne.w 1b")
            self.skipped = turns * _TURN_PAIRS
            self.base += 8 * self.skipped
            steps = steps[_DEPTH + self.skipped :]
        return lines + self._steps(steps)

    def _steps(self, steps: range) -> list[str]:
        lines: list[str] = []
        for step in steps:
            at = self.record_bytes * (step - self.skipped)
            streams = self.multiplies or not (self.one_addend and self.one_step)
            if (
                streams
                and (past := at % (2 * LINE_BYTES)) < self.record_bytes
                and step < self.pairs
            ):
                lines += prefetch_lines("{table}", at - past, 2 * LINE_BYTES, self.prefetch)
            if self.prefetch and not self.indexed and step % 4 == 2 and step < self.pairs:
                ahead = self._address(2 * step) - self.base
                lines += prefetch_lines("{features}", min(ahead, _VLDR_REACH), LINE_BYTES, IN_FLASH)
            lines += self._step(step, aligned=len(lines) % 2 == 0)
        return lines

    def _address(self, feature: int) -> int:
        return 4 * self.columns[min(feature, len(self.columns) - 1)]

    def _move_to(self, feature: int, force: bool = False) -> Iterator[str]:
        distance = self._address(feature) - self.base
        if (force or distance > _VLDR_REACH) and distance and not self.indexed:
            yield from add_constant("{features}", "{features}", distance)
            self.base += distance

    def _indices(self, pair: int) -> list[str]:
        if not self.indexed or pair >= self.pairs:
            return []
        at = 4 * (pair - self.skipped)
        return [f"ldrh.w {{at{side}}}, [{{columns}}, #{at + 2 * side}]" for side in range(2)]

    def _load_feature(self, pair: int, side: int, register: str) -> Iterator[str]:
        if self.indexed:
            yield f"vldr {register}, [{{at{side}}}]"
            yield from self._indices(pair + 1)[side : side + 1]
        else:
            yield from self._move_to(2 * pair + side)
            yield f"vldr {register}, [{{features}}, #{self._address(2 * pair + side) - self.base}]"

    def _step(self, step: int, aligned: bool) -> list[str]:
        """Loads are kept apart, so that they never meet in a bank. PKH and USADA8 need slot 0."""
        use, move, add, load = (0 <= step - age < self.pairs for age in (3, 2, 1, 0))
        done = step - _DEPTH - self.skipped
        used, loaded = self.record_bytes * done, self.record_bytes * (step - self.skipped)
        new, old = 4 * (step % 2), 4 * (1 - step % 2)  # loads alternate between s0-3 and s4-7

        def only(wanted: bool, *lines: str) -> list[str]:
            return list(lines) * wanted

        x0, x1 = (list(self._load_feature(step, i, f"s{new + i}")) if load else [] for i in (0, 1))
        own = load and not self.one_addend
        a0, a1 = (only(own, f"vldr s{new + 2 + i}, [{{table}}, #{loaded + 4 * i}]") for i in (0, 1))
        addends = ("s2", "s2") if self.one_addend else (f"s{old + 2}", f"s{old + 3}")
        add0, add1 = (only(add, f"vadd.f32 s{8 + i}, s{old + i}, {addends[i]}") for i in (0, 1))
        move0, move1 = (only(move, f"vmov {{y{i}}}, s{8 + i}") for i in (0, 1))
        high = only(use, "pkhtb {high}, {y1}, {y0}, asr #16")
        low = only(use, "pkhbt {low}, {y0}, {y1}, lsl #16")
        known = only(use and not self.one_step, f"ldr.w {{known}}, [{{table}}, #{used + 8}]")
        check = only(use, "usada8 {check}, {high}, {known}, {check}")
        if step == _DEPTH and len(self.columns) <= UNROLLED_FEATURES:
            check = ["usad8 {check}, {high}, {known}"]
        sign = only(use, "eor.w {low}, {low}, #0x80008000")
        spent = "{high}" if move else "{y0}"
        weights = only(use and self.multiplies, f"ldr.w {spent}, [{{table}}, #{used + 12}]")
        sink = only(use, f"smlald {{sum}}, {{top}}, {spent}, {{low}}")
        if not self.multiplies:
            store = "str" if 2 * (step - _DEPTH) + 1 < len(self.columns) else "strh"
            sink = only(use, f"{store}.w {{low}}, [{{out}}, #{4 * done}]")
        if use and not move:  # the last steps have no loads to fill their slots with
            return high + known + low + weights + check + sign + sink
        if use and not load:
            return high + known + low + move0 + check + move1 + weights + sign + add0 + add1 + sink
        # With little to load, the features' loads move up to partner the first instructions.
        loads = [part for part in (known, a0, a1, x0, x1) if part]
        loads += [[]] * (5 - len(loads))
        head: list[str] = []
        if load and self.indexed:
            head = [f"add.w {{at{i}}}, {{features}}, {{at{i}}}, lsl #2" for i in (0, 1)]
        for first, partner in zip((high, low), loads, strict=False):
            head += first + partner if aligned else partner + first
        third = loads[2] or move0
        head += check + third if aligned else third + check
        middle = move0 * bool(loads[2]) + loads[3] + move1 + weights + add0 + sign
        return head + middle + loads[4] + add1 + sink
