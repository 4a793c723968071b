"""Chains that read the same row, merged into one chain that gives their outputs side by side."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinysec.frontend.importers.step import StepContext
from tinysec.ir import Array, Op
from tinysec.ir.real import Activation, Affine, Clip, Impute, Power, Radial, Rescale, Select

MAX_WEIGHTS = 1 << 26

# The fields with which each per-feature op leaves a column alone.
_NEUTRAL: dict[type[Op], tuple[float | bool, ...]] = {
    Impute: (False, np.nan, 0.0, False),
    Rescale: (0.0, 1.0, 1.0, 0.0),
    Clip: (-np.inf, np.inf),
}


@dataclass
class _Branch:
    pending: list[Op]
    columns: Array  # where its values are in the merged row

    def take(self, kind: type[Op]) -> Op | None:
        return self.pending.pop(0) if self.pending and type(self.pending[0]) is kind else None


def merge(chains: Sequence[Sequence[Op]], step: StepContext) -> tuple[list[Op], Select]:
    """The merged ops, and the selection of the chains' outputs from what those give.

    Work that several chains share, such as a scaler or a support vector, is done once.
    """
    branches = [_Branch(list(chain), np.arange(step.width)) for chain in chains]
    ops: list[Op] = []
    while True:
        for branch in branches:
            while isinstance(select := branch.take(Select), Select):
                branch.columns = branch.columns[select.columns]
        heads = {type(branch.pending[0]) for branch in branches if branch.pending}
        if not heads:
            return ops, Select(np.concatenate([branch.columns for branch in branches]))
        if kind := next((kind for kind in _NEUTRAL if kind in heads), None):
            ops += _per_feature(kind, branches)
        elif Affine in heads:
            ops += _affine(branches, step)
        else:
            ops += _uniform(heads.pop(), branches, step)


def _deduplicate(outputs: list[Array], branches: list[_Branch]) -> Array:
    """Each row defines an output column. Keeps the distinct rows, and renumbers the columns."""
    distinct: dict[bytes, tuple[int, Array]] = {}
    for branch, rows in zip(branches, outputs, strict=True):
        found = [distinct.setdefault(row.tobytes(), (len(distinct), row))[0] for row in rows]
        branch.columns = np.array(found, np.intp)
    return np.array([row for _, row in distinct.values()])


def _per_feature(kind: type[Op], branches: list[_Branch]) -> list[Op]:
    neutral = _NEUTRAL[kind]
    outputs = []
    for branch in branches:
        op = branch.take(kind)
        fields = [value for _, value in op.items()] if op else neutral
        outputs.append(np.column_stack(np.broadcast_arrays(branch.columns, *fields)))
    sources, *merged = _deduplicate(outputs, branches).T
    typed = (field.astype(type(value)) for field, value in zip(merged, neutral, strict=True))
    return [Select(sources.astype(np.intp)), kind(*typed)]


def _outputs(branch: _Branch) -> int:
    op = next(iter(branch.pending), None)
    return len(op.bias if isinstance(op, Affine) else branch.columns)


def _affine(branches: list[_Branch], step: StepContext) -> list[Op]:
    used = np.unique(np.concatenate([branch.columns for branch in branches]))
    if len(used) * sum(map(_outputs, branches)) > MAX_WEIGHTS:
        raise step.refusal(f"its parts need over {MAX_WEIGHTS:,} weights. Give it fewer columns.")
    outputs = []
    for branch in branches:
        op, count = branch.take(Affine), len(branch.columns)
        affine = op if isinstance(op, Affine) else Affine(np.eye(count), np.zeros(count))
        weights = np.zeros((len(used), len(affine.bias)))
        np.add.at(weights, np.searchsorted(used, branch.columns), affine.weights.T)
        outputs.append(np.column_stack([weights.T, affine.bias]))
    merged = _deduplicate(outputs, branches)
    return [Select(used), Affine(merged[:, :-1].copy(), merged[:, -1].copy())]


def _uniform(kind: type[Op], branches: list[_Branch], step: StepContext) -> list[Op]:
    """An op that cannot leave a column alone, so every branch has to apply it."""
    ops = [branch.take(kind) for branch in branches]
    first, inputs = ops[0], branches[0].columns
    if isinstance(first, Activation | Power) and len(set(map(str, ops))) == 1:
        return [first]
    radial = [op for op in ops if isinstance(op, Radial)]
    same_inputs = all(np.array_equal(branch.columns, inputs) for branch in branches)
    if len(radial) == len(ops) and same_inputs and len({op.gamma for op in radial}) == 1:
        centres = _deduplicate([op.centres for op in radial], branches)
        return [Select(inputs), Radial(centres, radial[0].gamma)]
    raise step.refusal(
        "its parts differ in their kernels, activations or inputs, so they cannot share one "
        "chain. Put searches and other steps outside it."
    )
