"""Small changes to an integer graph that let its tables shrink."""

from dataclasses import replace

import numpy as np

from tinysec.ir import Graph
from tinysec.ir.forest_keys import SumLeaves
from tinysec.ir.inputs import OFFSET_BITS, Quantize, ScaleToFit
from tinysec.ir.leaf_counts import counts_of, shares_of


def for_least_flash(inputs: Quantize) -> ScaleToFit:
    """Offsets move onto a coarse grid, by a small part of the range's headroom, to fit a byte."""
    unit = np.ldexp(1.0, inputs.step + inputs.bits - OFFSET_BITS)
    offset = (np.rint(inputs.offset / unit) * unit).astype(np.float32)
    return ScaleToFit(offset, inputs.step, inputs.bits)


def with_counted_leaves(graph: Graph) -> Graph:
    """Shares as the C works them out from counts, which moves none by more than 2**-44."""
    trees, leaves, decide = graph.ops
    assert isinstance(leaves, SumLeaves)
    if (counts := counts_of(leaves.values)) is None:
        return graph
    return Graph((trees, replace(leaves, values=shares_of(counts)), decide))
