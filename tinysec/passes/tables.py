"""Piecewise polynomials for tanh and for two to a negative power."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tinysec.ir import Array


@dataclass(frozen=True, eq=False)
class Curve:
    table: Array
    fraction_bits: int
    input_step: float
    output_step: float
    odd: bool


def tanh_curve(bits: int, short: bool) -> Curve:
    return _fit(np.tanh, 16 if bits == 32 else 8, 1, bits, short, odd=True)


def decay_curve(bits: int, short: bool) -> Curve:
    return _fit(lambda t: np.exp2(-t), 32 if bits == 32 else 16, 0, bits, short, odd=False)


def _fit(
    function: Callable[[Array], Array], end: int, limit: int, bits: int, short: bool, odd: bool
) -> Curve:
    """Lines are within 6e-5 and cubics within 4e-8. Both are exact at zero and at the far end.

    A ``short`` table of 16 bits has a few cubics in place of the lines, and is within 1e-4.
    """
    wide = bits == 32
    segments, fraction_bits = (256, 23) if wide else (32, 19) if short else (512, 15)
    nodes = np.array([0, 0.25, 0.75, 1] if wide or short else [0, 1])
    # Rounding a cubic's terms may take it a few units past one.
    one = 2**30 if wide else 2 ** (bits - 1) - (8 if short else 1)
    values = function((np.arange(segments)[:, None] + nodes) * end / segments)
    values[-1] = limit
    values = values * one if wide or short else np.rint(values * one)
    table = np.linalg.solve(np.vander(nodes, increasing=True), values.T).T
    return Curve(
        table=np.rint(table).astype(np.int32 if wide else np.int16),
        fraction_bits=fraction_bits,
        input_step=end / (segments << fraction_bits),
        output_step=1 / one,
        odd=odd,
    )
