"""Every form of the walk, on the host and on the emulated Cortex-M7, against scikit-learn."""

import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from tests.forest.forests import (
    FLASH_FORMS,
    FORMS,
    awkward_rows,
    compiled,
    random_forest,
    sklearn_index,
    sklearn_proba,
)
from tests.host import STRICT, assert_bit_exact
from tinysec.bench import run_bench
from tinysec.bench.harness import QemuProgram
from tinysec.codegen.kernels.forest import kernel, leaves
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import compile_bundle, heat_of, pack_rows
from tinysec.support.options import Options
from tinysec.targets.boards import load_board


@cache
def built(form):
    if form in FLASH_FORMS:
        build, marks = FLASH_FORMS[form]
        model, x = build()
        bundle = compiled(model)
        assert all(mark in bundle.sources["model.c"] for mark in ("model_nodes", *marks))
        return model, bundle, awkward_rows(bundle, x)
    build, options, wanted = FORMS[form]
    model, x = build()
    plans, pack_leaves = [], kernel.pack_leaves
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "pack_leaves", lambda plan: plans.append(plan) or pack_leaves(plan))
        bundle = compiled(model, placement="board", **options)
    owners = plans[0], pack_leaves(plans[0])
    found = {key: next(getattr(it, key) for it in owners if hasattr(it, key)) for key in wanted}
    assert found == wanted
    return model, bundle, awkward_rows(bundle, x)


def assert_right_on_emulator(model, bundle, rows):
    model_object = compile_bundle(bundle, Options())
    layout = lay_out(model_object, heat_of(bundle.manifest), load_board(), Options(), "tcm")
    program = QemuProgram(model_object, layout)
    for fixed_input in (False, True):
        replies = program.answer(pack_rows(bundle.manifest, rows), fixed_input)
        assert replies.self_test == 0
        np.testing.assert_array_equal(replies.answers.index, sklearn_index(model, rows))


@pytest.mark.parametrize("form", FORMS | FLASH_FORMS)
def test_portable_walk(form, require):
    require("gcc")
    model, bundle, rows = built(form)
    ran = assert_bit_exact(bundle, rows)
    np.testing.assert_array_equal(ran.index, sklearn_index(model, rows))
    np.testing.assert_allclose(ran.proba, sklearn_proba(model, rows), atol=1e-6)


@pytest.mark.parametrize("form", FORMS | FLASH_FORMS)
def test_assembly_walk(form, emulator):
    assert_right_on_emulator(*built(form))


@pytest.mark.parametrize("form", ["queued", "queued, straight"])
def test_sums_that_saturate_still_give_the_winner(form, emulator, monkeypatch):
    model, _, rows = built(form)
    monkeypatch.setattr(leaves, "queued_unit", lambda *_: 255)
    assert_right_on_emulator(model, compiled(model, placement="board", **FORMS[form][1]), rows)


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed >= 12)) for seed in range(150)]
)
def test_forests_of_random_shape(seed, emulator):
    model, x, options = random_forest(seed)
    bundle = compiled(model, **options)
    noise = np.random.default_rng(seed).normal(size=(400, x.shape[1])).astype(np.float32)
    assert_right_on_emulator(model, bundle, np.vstack([awkward_rows(bundle, x, 300), noise]))


@pytest.mark.parametrize(
    "form", ["straight", "sparse, mixed", "queued", "packed, in place", "flash, rows"]
)
def test_ordinary_rows_need_no_exact_walk_and_every_loop_is_bounded(form, emulator):
    """Right answers alone would not show it if the assembly always gave up."""
    _, bundle, rows = built(form)
    result = run_bench(bundle, rows[:100])
    cycles = {layer.name: layer.cycles for layer in result.layers}
    assert cycles.get("exact walk", 0) < cycles["trees"] / 2
    assert result.speed.cycles_cold.max <= result.cycles_worst_case
    assert result.loops_bounded_by_runs == []


@pytest.mark.parametrize("form", ["linked", "narrow", "lone tree", "flash, lists"])
def test_assembly_walk_needs_no_optimiser_and_no_frame_register(form, emulator):
    model, bundle, rows = built(form)
    project = bundle.sources["CMakeLists.txt"]
    project += "target_compile_options(model PRIVATE -O0 -fno-omit-frame-pointer)\n"
    sources = {**bundle.sources, "CMakeLists.txt": project}
    assert_right_on_emulator(model, replace(bundle, sources=sources), rows)


@pytest.mark.parametrize(
    "form", ["lone tree", "straight", "queued", "sparse", "narrow", "flash, rows", "flash, wide"]
)
@pytest.mark.parametrize(
    "compiler",
    [
        "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -O3",
        "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0plus -O1",
        "clang --target=thumbv7em-none-eabi -mcpu=cortex-m7 -ffreestanding -O0",
        "clang --target=thumbv7em-none-eabi -mcpu=cortex-m7 -ffreestanding -O2",
    ],
)
def test_builds_without_warnings(form, compiler, require, tmp_path):
    require(compiler.split()[0])
    built(form)[1].write(tmp_path)
    subprocess.run([*compiler.split(), *STRICT, "-c", "model.c"], cwd=tmp_path, check=True)
