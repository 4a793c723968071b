"""Each kernel and its portable twin give the reference's bits, at every tail and loop shape."""

import numpy as np
import pytest

from tests.host import assert_bit_exact
from tests.network.graphs import awkward_rows, random_bundle
from tinysec.bench.run import run_bench
from tinysec.ir.decide import Argmax, Vote
from tinysec.ir.dense import SUM_LIMIT, Dense, lane_weights

SCATTERED = np.sort(np.random.default_rng(0).choice(2000, 171, replace=False)).tolist()
CASES = {
    "int16": ("int16", range(3, 304), (9, 520, 7, 2, 14, 700, 1, 3, 4, 5)),
    "int16, few features": ("int16", [2], (6, 300, 3)),
    "int16, scattered features": ("int16", [0, 1, 300, 301, 1999], (11, 2)),
    "int16, many scattered features": ("int16", SCATTERED, (2,)),
    "fused, one row": ("int16", range(5, 306), (1,)),
    "fused, one step": ("int16", range(203), (1,), ("step",)),
    "fused, one addend": ("int16", range(131), (1,), ("step", "offset")),
    "short, one addend": ("short", range(9), (2,), ("step", "offset"), Argmax(baseline=True)),
    "short, scattered": ("short", [1, 2, 4, 5, 9, 400, 5001], (13,), (), Argmax(last_wins=True)),
    "short, deep": ("short", range(5), (13, 3, 8, 2, 7), (), Argmax(baseline=True)),
    "short, votes": ("short", range(6), (3,), (), Vote(3)),
    "short, two steps": ("short", range(3, 40), (15, 1), (), Argmax(baseline=True)),
    "one pass": ("one pass", range(256), (5,)),
    "one pass, with a tail": ("one pass", range(403), (6,)),
    "lanes": ("lanes", range(130), (8, 333, 130, 17, 600, 6, 12, 3), ("step", "offset")),
    "int32": ("int32", range(1, 72), (5, 141, 6, 1, 333, 3)),
    "sparse": ("sparse", range(150), (250, 700, 9)),
    "sparse32": ("sparse32", range(149), (9,)),
    "s8": ("s8", range(37), (7, 13, 4)),
    "s16": ("s16", range(601), (61, 5, 3)),
}


@pytest.fixture(scope="module", params=CASES)
def bundle(request):
    return random_bundle(*CASES[request.param], fast_bytes=0 if request.param == "lanes" else 2**17)


def test_the_portable_twin_is_bit_exact(bundle):
    ran = assert_bit_exact(bundle, awkward_rows(bundle))
    assert (ran.index[19:21] == -1).all()
    assert len(np.unique(ran.scores[:8], axis=0)) > 4  # the layers pass their inputs on


def test_the_tuned_kernel_is_bit_exact(bundle, emulator):
    assert run_bench(bundle, awkward_rows(bundle), timed_rows=1).bit_exact


def test_sparse_cases_use_the_sparse_kernel():
    layers = random_bundle(*CASES["sparse"]).manifest.layers
    assert all("sparse" in layer.description for layer in layers if layer.macs)


@pytest.mark.parametrize("weight_bits", [8, 4])
def test_lane_weights_are_within_half_a_digit(weight_bits):
    target = np.random.default_rng(1).uniform(-28000, 28000, (50, 64))
    assert np.abs(lane_weights(target, weight_bits) - target).max() <= 2 ** (15 - weight_bits)


def test_the_bound_is_reached_by_the_worst_input():
    layer = Dense(np.full((1, 4096), -32768, np.int16), np.array([7]), 16, 16)
    assert layer.bound == 4096 * 2**30 + 7 < SUM_LIMIT
