"""What the kernels for trees share: their context, and their self-test."""

from dataclasses import dataclass

import numpy as np

from tinysec.codegen.kernels.code import Context, digest, noise
from tinysec.ir import Array
from tinysec.ir.forest_keys import SIGN, KeyedPlurality, KeyedTrees, SumLeaves, floats_of

_TRIALS = 4  # of the self-test


@dataclass(frozen=True, kw_only=True)
class TreeContext(Context):
    """A kernel fuses the walk with the two ops after it, so that it can exit early."""

    leaves: SumLeaves
    decision: KeyedPlurality
    feature_names: tuple[str, ...] | None  # None after a projection


def known_answers(trees: KeyedTrees, slots: Array, context: TreeContext) -> str:
    """The self-test, on keys that are noise over the range of the thresholds."""
    thresholds = trees.threshold[trees.leaf < 0]
    low, high = (int(thresholds.min()), int(thresholds.max())) if len(thresholds) else (SIGN, SIGN)
    width, step = int(slots.max(initial=0)) + 1, (high - low) >> 16
    keys = low + (noise(np.arange(_TRIALS * width)) >> 16).reshape(_TRIALS, width) * step
    rows = np.zeros((_TRIALS, trees.feature.max() + 1), np.float32)
    rows[:, trees.columns] = floats_of(keys[:, slots])
    sums = context.leaves.evaluate(trees.evaluate(rows))
    expected = digest(np.column_stack([context.decision.evaluate(sums).index, sums]).ravel())
    values = {"trials": _TRIALS, "width": width, "low": low, "step": step, "expected": expected}
    return context.render("forest/known_answers.c.j2", **values)
