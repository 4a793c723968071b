"""Let a wide first layer of five or six rows take them in one pass, if its sums allow."""

from dataclasses import replace

import numpy as np

from tinysec.ir import Graph
from tinysec.ir.dense import ONE_PASS_ROWS, ONE_PASS_TURN, Dense
from tinysec.passes.probes import Probes

_ROWS = 64  # of each set of probes
_HEADROOM = 1.25  # for the sums within a turn, and for new rows
_MOST_REPEATED = 0.02  # of rows; each takes twice as long


def with_one_pass(graph: Graph, probes: Probes) -> Graph:
    gather, inputs, dense, *rest = graph.ops
    if not (isinstance(dense, Dense) and dense.weight_bits == dense.bits == 16):
        return graph
    rows, columns = dense.weights.shape
    if rows not in ONE_PASS_ROWS or columns < 2 * ONE_PASS_TURN or dense.is_sparse:
        return graph
    values = Graph((inputs,)).evaluate(probes.sample(_ROWS)).values.astype(np.float32)
    turns = [slice(first, first + ONE_PASS_TURN) for first in range(0, columns, ONE_PASS_TURN)]
    sums = np.hstack([values[:, turn] @ dense.weights[:, turn].T for turn in turns])
    overflows = _HEADROOM * np.abs(sums).max(axis=1) >= 2**31
    fits = bool(overflows.mean() <= _MOST_REPEATED)
    return Graph((gather, inputs, replace(dense, one_pass=fits), *rest))
