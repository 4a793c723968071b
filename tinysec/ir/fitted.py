"""What a model remembers of the rows that it was fitted on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tinysec.ir.graph import Array, Op
from tinysec.ir.real import Clip, Impute, Rescale, Select


@dataclass(frozen=True, eq=False)
class Fitted:
    """Of each column; NaN where nothing is known. It holds training rows, so it is never stored."""

    centre: Array
    spread: Array  # about one standard deviation
    decimal: Array  # whether the values were decimals that float32 does not hold
    examples: Array  # [rows, columns]: support vectors

    @classmethod
    def unknown(cls, width: int, examples: int = 0) -> Fitted:
        centre, spread = np.full((2, width), np.nan)
        return cls(centre, spread, np.zeros(width, bool), np.full((examples, width), np.nan))

    @classmethod
    def joined(cls, views: Iterable[Fitted | None], width: int) -> Fitted:
        """The first view that knows a column speaks for it."""
        whole = cls.unknown(width)
        for view in filter(None, views):
            new = ~whole.known
            whole = cls(
                np.where(new, view.centre, whole.centre),
                np.where(new, view.spread, whole.spread),
                np.where(new, view.decimal, whole.decimal),
                whole.examples if len(whole.examples) else view.examples,
            )
        return whole

    @property
    def known(self) -> Array:
        return np.asarray(np.isfinite(self.centre) & np.isfinite(self.spread))

    def before(self, ops: Sequence[Op], width: int) -> Fitted | None:
        """The same, of the ``width`` columns that ``ops`` take. None if they mix columns."""
        source, gain, shift = np.arange(width), np.ones(width), np.zeros(width)
        for op in ops:
            if isinstance(op, Select):
                source, gain, shift = source[op.columns], gain[op.columns], shift[op.columns]
            elif isinstance(op, Rescale):
                gain, shift = gain / op.divide * op.multiply, op.evaluate(shift)
            elif isinstance(op, Impute):
                gain = np.where(op.indicator, 0, gain)
            elif not isinstance(op, Clip):
                return None
        kept = np.flatnonzero(gain)
        source, gain, shift = source[kept], gain[kept], shift[kept]
        raw = Fitted.unknown(width, len(self.examples))
        raw.centre[source] = (self.centre[kept] - shift) / gain
        raw.spread[source] = self.spread[kept] / np.abs(gain)
        raw.decimal[source] = self.decimal[kept]
        raw.examples[:, source] = (self.examples[:, kept] - shift) / gain
        return raw

    def rows(self, guesses: Array, rng: np.random.Generator) -> Array:
        """``guesses`` with all that is known put in: normal noise, and some of the examples."""
        noise = self.centre + self.spread * rng.standard_normal(guesses.shape)
        rows = np.where(self.known, noise, guesses)
        examples = rng.permutation(self.examples)[: len(rows) // 2]
        rows[: len(examples)] = np.where(np.isnan(examples), rows[: len(examples)], examples)
        return rows
