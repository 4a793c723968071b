"""The worst-case cycles and the stack bound."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from tinysec.bench.bounds import worst_case_of
from tinysec.bench.harness import QemuProgram
from tinysec.compiler import compile_model
from tinysec.run import qemu
from tinysec.run.elf import Elf
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import compile_bundle, heat_of, pack_rows
from tinysec.support.options import Options
from tinysec.targets.boards import load_board
from tinysec.timing import memory_map, stack, worst_case
from tinysec.timing.graph import UnboundedError
from tinysec.timing.profiler import Profiler

INPUT = 0x6000_0000
SOURCE = f"""
#define INPUT (*(volatile int *){INPUT})
#define KEEP __attribute__((noipa))
volatile int sink;
KEEP void repeat(int n) {{ while (n--) sink = n * n; }}
KEEP void rare_loop(void) {{
    repeat(20); if (INPUT == 50) {{ repeat(9); if (INPUT > 9) repeat(300); }}
}}
KEEP void labelled(void) {{
    for (int n = INPUT; n > 0; n--) {{ __asm__ volatile("walk_at_most_50_%=:" ::); sink = n; }}
}}
KEEP void unlabelled(void) {{ for (int n = INPUT; n > 0; n--) sink = n; }}
KEEP void cases(void) {{
    switch (INPUT) {{ case 0: sink = 1; case 1: sink = 2; break; case 2: sink = 5; case 3: sink = 9;
        case 4: sink = 0; break; case 5: sink = 4; case 50: repeat(90); }}
}}
KEEP void deep(void) {{ volatile char room[1000]; room[0] = 1; repeat(1); sink = room[0]; }}
KEEP void sometimes_deep(void) {{ if (INPUT == 50) deep(); sink = 0; }}
KEEP int recursive(int n) {{ return n < 2 ? n : sink + recursive(n - 1) * recursive(n - 2); }}
KEEP void growing(int n) {{ volatile char room[n]; room[0] = 1; }}
KEEP void pointed(void (*f)(void)) {{ f(); sink = 1; }}
int main(void) {{ rare_loop(); labelled(); unlabelled(); cases(); }}
"""


@pytest.fixture(scope="module")
def elf(link):
    return Elf.load(link(c=SOURCE))


def run(elf, value, listener):
    qemu.run(elf, listener, load={INPUT: value.to_bytes(4, "little")})


def bound_from_an_easy_input(elf, function):
    memory = memory_map.as_if_on_board(load_board())
    return worst_case.bound(elf, function, memory, lambda elf, _, listener: run(elf, 3, listener))


@pytest.mark.parametrize(("function", "slack"), [("rare_loop", 1.2), ("labelled", 2.5)])
def test_the_bound_covers_a_path_that_no_run_took(elf, function, slack):
    worst = bound_from_an_easy_input(elf, function)
    profiler = Profiler(elf, [function], memory_map.as_if_on_board(load_board()))
    run(elf, 50, profiler.feed)
    slowest = profiler.finish()[function].calls[0].cold.nominal
    assert slowest <= worst.cycles <= slack * slowest
    assert worst.guessed_loops == ()


def test_a_loop_that_nothing_bounds_is_named(elf):
    (place,) = bound_from_an_easy_input(elf, "unlabelled").guessed_loops
    assert "unlabelled+" in place


def test_the_stack_bound_takes_the_deepest_path(elf):
    assert stack.bound(elf, "repeat") == 0
    assert 1000 < stack.bound(elf, "deep") < stack.bound(elf, "sometimes_deep") <= 1040
    assert stack.bound(elf, "cases") <= 8


@pytest.mark.parametrize(
    ("function", "message"),
    [("recursive", "recursive"), ("growing", "computed amount"), ("pointed", "computed address")],
)
def test_code_with_no_bound_is_refused(elf, function, message):
    with pytest.raises(UnboundedError, match=message):
        stack.bound(elf, function)


def awkward_rows(x):
    """Blends, which fall near the boundaries, then rows far out of range, NaN and infinity."""
    generator = np.random.default_rng(0)
    share = generator.random((len(x), 1))
    rows = share * x + (1 - share) * x[::-1]
    rows[::3] *= 10 ** generator.uniform(-3, 30, (len(rows[::3]), 1))
    rows[::7, -1], rows[::11, 0], rows[::13, 2] = 1e30, np.nan, np.inf
    return rows


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "placement", "slack"),
    [
        (LogisticRegression(), "board", 1.5),
        (MLPClassifier((24, 12), max_iter=60, random_state=0), "board", 1.5),
        (RandomForestClassifier(20, max_depth=7, random_state=0), "board", 4),
        (RandomForestClassifier(20, max_depth=7, random_state=0), "flash", 4.5),
    ],
    ids=["lr", "mlp", "forest", "forest in flash"],
)
def test_no_input_of_an_export_passes_its_bounds(emulator, estimator, placement, slack):
    x, y = make_classification(400, 16, n_informative=8, n_classes=3, random_state=0)
    options = Options(placement=placement)
    bundle = compile_model(estimator.fit(x, y), x, options)
    model_object = compile_bundle(bundle, options)
    layout = lay_out(model_object, heat_of(bundle.manifest), load_board(), options, placement)
    program, function = QemuProgram(model_object, layout), f"{bundle.manifest.name}_predict"
    worst = worst_case_of(program, bundle, x[:4])

    packed = pack_rows(bundle.manifest, awkward_rows(x))
    profiler = Profiler(program.elf, [function], program.memory, ranges=False)
    program.trace(packed, False, profiler.feed)
    slowest = max(call.cold.nominal for call in profiler.finish()[function].calls)
    assert slowest <= worst.cycles <= slack * slowest
    assert worst.guessed_loops == ()
    assert 0 < program.answer(packed).stack_bytes <= stack.bound(program.elf, "tinysec_infer")
