"""Splits on sets of categories, rewritten as splits on thresholds.

A feature's k categories cut its axis into 2k + 1 cells: each category, and the gaps around them.
A value in a gap is an unknown category, which goes where NaN goes. So NaN stays with the first gap.
"""

from numbers import Real
from typing import Any

import numpy as np

from tinysec.frontend.importers.step import StepContext
from tinysec.ir import Array
from tinysec.ir.forest import NO_CHILD

MAX_ADDED_NODES = 250_000  # about 2 MiB of flash
_NUMERIC, _BITSET, _HASH = range(3)
_GAP_WEIGHT = 1e-3  # no training row is in a gap, but pruning divides by a leaf's weight


def _categories(model: Any, step: StepContext) -> dict[int, Array]:
    """Each categorical feature's values, in the order of their codes."""
    if getattr(model, "is_categorical_", None) is None:
        return {}
    found = {}
    features = np.flatnonzero(model.is_categorical_).tolist()
    for feature, stored in zip(features, model._categorical_encoder.categories_, strict=True):
        known = [value for value in stored.tolist() if value == value]
        if not all(isinstance(v, Real) and float(np.float32(float(v))) == v for v in known):
            raise step.refusal(
                f"its categorical feature {feature} has categories that are not float32 numbers. "
                "Number them with small whole numbers, and fit it again."
            )
        found[feature] = np.array(known, np.float32)
    return found


class Rewriter:
    """A subtree is repeated for each run of neighbouring cells that leads to it."""

    def __init__(self, model: Any, step: StepContext) -> None:
        self.categories, self.step, self.spare = _categories(model, step), step, MAX_ADDED_NODES

    def rewrite(self, nodes: Array) -> tuple[Array, Array]:
        """The new nodes, and the old node that each stands for."""
        self.spare += len(nodes)
        left, right, feature, kind = (
            nodes[name].tolist() for name in ("left_child", "right_child", "feature", "split_kind")
        )
        sides: dict[int, Array] = {}
        origin: list[int] = []
        share: list[float] = []  # of the old node's training rows
        rights: dict[int, int] = {}
        cuts: dict[int, float] = {}
        whole = {f: (0, 2 * len(values) + 1) for f, values in self.categories.items()}
        pending = [(0, whole, 1.0, -1)]
        while pending:
            node, cells, part, parent = pending.pop()
            here, f = len(origin), feature[node]
            below = []
            if left[node] != NO_CHILD and kind[node] == _NUMERIC:
                below = [(left[node], cells, part), (right[node], cells, part)]
            elif left[node] != NO_CHILD:
                if node not in sides:
                    sides[node] = self._goes_left(nodes[node])
                low, high = cells[f]
                side = sides[node][low:high]
                changes = np.flatnonzero(side[1:] != side[:-1]) + low + 1
                if not len(changes):
                    pending.append((left[node] if side[0] else right[node], cells, part, parent))
                    continue
                cut = int(changes[len(changes) // 2])
                cuts[here] = self._threshold(f, cut)
                for span in ((low, cut), (cut, high)):
                    fraction = _weight(*span) / _weight(low, high)
                    below.append((node, cells | {f: span}, part * fraction))
            origin.append(node)
            share.append(part)
            rights[parent] = here
            if below:
                pending += [(*below[1], here), (*below[0], -1)]
            self._pay()
        del rights[-1]
        result = nodes[origin]
        splits = np.array(list(rights), np.intp)
        result["left_child"][splits] = splits + 1
        result["right_child"][splits] = list(rights.values())
        result["threshold"][list(cuts)] = list(cuts.values())
        result["missing_go_to_left"][list(cuts)] = True
        result["split_kind"][list(cuts)] = _NUMERIC
        samples = result["weighted_n_node_samples"]
        samples *= share
        for split in sorted(rights, reverse=True):
            samples[split] = samples[split + 1] + samples[rights[split]]
        return result, np.array(origin)

    def _pay(self) -> None:
        self.spare -= 1
        if self.spare < 0:
            raise self.step.refusal(
                f"its categorical splits need over {MAX_ADDED_NODES:,} more nodes as thresholds. "
                "Fit it with a lower max_depth or n_estimators, or without categorical_features."
            )

    def _threshold(self, feature: int, cell: int) -> float:
        """The greatest float32 below the cell."""
        value = self.categories[feature][(cell - 1) // 2]
        return float(np.nextafter(value, np.float32(-np.inf)) if cell % 2 else value)

    def _goes_left(self, node: Any) -> Array:
        codes = np.arange(len(self.categories[node["feature"]]), dtype=np.uint32)
        words = node["left_cat_bitset"]
        side = np.full(2 * len(codes) + 1, bool(node["missing_go_to_left"]))
        if node["split_kind"] == _BITSET:
            side[1::2] = words[codes // 32] >> codes % 32 & 1
        elif node["split_kind"] == _HASH:  # extra trees store a seed for the hash "lowbias32"
            mixed = codes ^ words[0]
            for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
                mixed = (mixed ^ mixed >> shift) * np.uint32(factor)
            side[1::2] = mixed & 1
        else:
            raise self.step.refusal("it has a kind of split that is new. Upgrade tinysec.")
        return side


def _weight(low: int, high: int) -> float:
    return high // 2 - low // 2 + _GAP_WEIGHT * ((high + 1) // 2 - (low + 1) // 2)
