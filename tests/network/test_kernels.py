"""Every kernel record gives the reference's bits, in portable C and in assembly.

The cases have odd sizes, every tail and loop shape, and rows at and beyond the range. On the host
the sanitisers watch the buffers' ends; on the emulator guard bytes around the workspace do.
"""

from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import tinysec
from tests.export.programs import printed_on_qemu, write_program
from tests.host import assert_bit_exact, cmsis_nn_arguments
from tests.network.graphs import awkward_rows, random_bundle
from tinysec.bench.run import run_bench
from tinysec.codegen.kernels.kernel import Kernel
from tinysec.codegen.kernels.layers import LAYER_KERNELS
from tinysec.codegen.kernels.network import QUICK_FROM_FLOATS, QUICK_FROM_INTEGERS
from tinysec.ir.decide import Argmax, Vote
from tinysec.ir.dense import SUM_LIMIT, Dense, lane_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def random(*arguments, **options):
    return partial(random_bundle, *arguments, **options)


in_flash = partial(random, placement="flash")


def fitted(*steps, features=7):
    x, y = make_classification(61, features, random_state=0)
    return lambda: tinysec.compile(make_pipeline(*steps).fit(x, y), x).bundle


SCATTERED = np.sort(np.random.default_rng(0).choice(2000, 171, replace=False)).tolist()
ALIKE, BASELINE = ("step", "offset"), Argmax(baseline=True)
# Each is named after a kernel that it must use.
CASES = {
    "convert, loop": random("int16", range(5, 306), (1,)),
    "convert, one step": random("int16", range(203), (1,), ("step",)),
    "convert, one addend": random("int16", range(131), (1,), ALIKE),
    "convert, scattered": random("int16", [0, 1, 1999, 300, 301], (11, 2)),
    "convert, many scattered": random("int16", SCATTERED, (2,)),
    "blocks, int16": random("int16", range(3, 304), (9, 520, 7, 2, 14, 700, 1, 3, 4, 5)),
    "blocks, int8": random("lanes", range(130), (8, 333, 130, 17, 600, 6, 12, 3), ALIKE, None, 0),
    "blocks, int32": random("int32", range(1, 72), (5, 141, 6, 1, 333, 3)),
    "convert, in flash": in_flash("int16", range(5, 306), (1,)),
    "convert, scattered in flash": in_flash("bounded", SCATTERED, (2,), (), BASELINE),
    "loop, int16": in_flash("int16", range(3, 42), (9, 70, 7, 2, 14, 200, 1, 3, 4, 5)),
    "loop, int32": in_flash("int32", range(1, 72), (5, 141, 1, 6, 7, 2)),
    "loop, 32-bit sums": in_flash("bounded", range(2), (36, 5, 11, 90, 2, 23, 1, 6, 130, 4, 9)),
    "loop, last wins": in_flash("bounded", range(8), (12,), (), Argmax(last_wins=True)),
    "loop, last of 64 bits wins": in_flash("int16", range(7), (7,), (), Argmax(last_wins=True)),
    "loop, votes": in_flash("bounded", [1, 4, 5], (15,), (), Vote(6, break_ties=True)),
    "narrow": random("int16", [2], (6, 300, 3)),
    "sparse, int16": random("sparse", range(150), (250, 700, 9)),
    "sparse, int32": random("sparse32", range(149), (9,)),
    "cmsis_nn, s8": random("s8", range(37), (7, 13, 4)),
    "cmsis_nn, s16": random("s16", range(601), (61, 5, 3)),
    "short_floats, one addend": random("short", range(9), (2,), ALIKE, BASELINE),
    "short_floats, scattered": random(
        "short", [1, 2, 4, 5, 9, 400, 5001], (13,), (), Argmax(last_wins=True)
    ),
    "short_floats, deep": random("short", range(5), (13, 3, 8, 2, 7), (), BASELINE),
    "short_floats, votes": random("short", range(6), (3,), (), Vote(3)),
    "short": random("short", range(3, 40), (15, 1), (), BASELINE),
    "shortcut": fitted(LogisticRegression(), features=35),
    "distance": fitted(SVC()),
    "lookup": fitted(MLPClassifier((5,), "tanh", max_iter=20, random_state=0)),
    "raise": fitted(SVC(kernel="poly", coef0=1), features=21),
    "clamp": fitted(PCA(5), MinMaxScaler(clip=True), LogisticRegression()),
    "project": fitted(PCA(3), DecisionTreeClassifier(random_state=0)),
}


def kernel_of(case):
    return case.partition(",")[0]


@pytest.fixture(scope="module", params=CASES)
def bundle(request):
    used, generate = set(), Kernel.generate
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Kernel, "generate", lambda it, *on: used.add(it.name) or generate(it, *on))
        bundle = CASES[request.param]()
    assert kernel_of(request.param) in used
    return bundle


def test_every_kernel_has_a_case():
    kernels = (*LAYER_KERNELS, *QUICK_FROM_INTEGERS, *QUICK_FROM_FLOATS)
    assert {kernel.name for kernel in kernels} == set(map(kernel_of, CASES))


def test_the_portable_c_is_bit_exact(bundle):
    ran = assert_bit_exact(bundle, awkward_rows(bundle))
    assert (ran.index[19:21] == -1).all()
    # The layers pass their inputs on. The one score of trees is their class.
    assert len(np.unique(ran.scores[:8], axis=0)) > (1 if ran.scores.max() == 1 else 4)


def test_the_assembly_is_bit_exact(bundle, emulator):
    assert run_bench(bundle, awkward_rows(bundle), timed_rows=1).bit_exact


def test_the_assembly_leaves_the_guard_bytes(bundle, emulator, tmp_path):
    rows, flags = awkward_rows(bundle), "-O1"
    files = write_program([(bundle, rows)], tmp_path)
    if arguments := cmsis_nn_arguments(bundle):
        _, _, headers, *library = arguments
        files, flags = files + library, f"{flags} -isystem {headers}"
    (line,) = printed_on_qemu(files, tmp_path, "gcc", flags)
    assert line.count(";") == len(rows) and "!" not in line


@pytest.mark.parametrize("weight_bits", [8, 4])
def test_lane_weights_are_within_half_a_digit(weight_bits):
    target = np.random.default_rng(1).uniform(-28000, 28000, (50, 64))
    assert np.abs(lane_weights(target, weight_bits) - target).max() <= 2 ** (15 - weight_bits)


def test_the_bound_is_reached_by_the_worst_input():
    layer = Dense(np.full((1, 4096), -32768, np.int16), np.array([7]), 16, 16)
    assert layer.bound == 4096 * 2**30 + 7 < SUM_LIMIT
