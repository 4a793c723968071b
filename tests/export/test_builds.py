"""Exports as users build them: any compiler, core and level, from C++, and several at once."""

import subprocess

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import tinysec
from tests.host import STRICT, run_on_host

CORES = {
    "m7": ("-mcpu=cortex-m7", "-mfpu=fpv5-d16", "-mfloat-abi=hard"),
    "m4": ("-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16", "-mfloat-abi=softfp"),
    "m4-soft": ("-mcpu=cortex-m4", "-mfloat-abi=soft"),
    "m0plus": ("-mcpu=cortex-m0plus",),
}
CLANG_FOR_ARM = ("--target=thumbv7em-none-eabihf", "-ffreestanding")
BUILDS = [
    ("gcc", "host", "-O3"),
    ("clang", "host", "-O1"),
    ("clang", "m7", "-O0"),
    ("clang", "m7", "-O2"),
    ("arm-none-eabi-gcc", "m7", "-O0"),
    ("arm-none-eabi-gcc", "m7", "-O3"),
    ("arm-none-eabi-gcc", "m4", "-O1"),
    ("arm-none-eabi-gcc", "m4-soft", "-Os"),
    ("arm-none-eabi-gcc", "m0plus", "-O0"),
    ("arm-none-eabi-gcc", "m0plus", "-O2"),
]


@pytest.fixture(scope="module")
def exports(wine):
    def network(activation):
        return MLPClassifier((48,), activation, learning_rate_init=0.02, tol=0.1, random_state=0)

    def fitted(*steps):
        return make_pipeline(*steps).fit(wine.x, wine.y)

    forest = RandomForestClassifier(5, random_state=0)
    two = np.asarray(wine.y) == np.asarray(wine.y)[0]
    models = {
        "linear": (wine.model, None),
        "binary": (make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(wine.x, two), None),
        "relu": (fitted(StandardScaler(), network("relu")), None),
        "rbf": (fitted(StandardScaler(), SVC(break_ties=True)), None),
        "poly": (fitted(SimpleImputer(), MinMaxScaler(clip=True), SVC(kernel="poly")), None),
        "lanes": (fitted(StandardScaler(), network("relu")), "int8+4"),
        "tanh": (fitted(StandardScaler(), network("tanh")), None),
        "trees": (fitted(forest), None),
        "projected": (fitted(PCA(3), RandomForestClassifier(3, random_state=0)), None),
    }
    return {
        name: tinysec.compile(model, data=wine.x, name=name, recipe=recipe).bundle
        for name, (model, recipe) in models.items()
    }


@pytest.fixture(scope="module")
def sources(exports, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    for bundle in exports.values():
        for name, text in bundle.sources.items():
            (folder / name).write_text(text, encoding="utf-8")
    return folder


def build(command, folder):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not result.returncode and not result.stderr, result.stderr[:2000]


@pytest.mark.parametrize(("compiler", "core", "level"), BUILDS)
def test_exports_build_without_warnings(sources, require, compiler, core, level):
    require(compiler)
    target = [] if core == "host" else ["-mthumb", *CORES[core]]
    target += CLANG_FOR_ARM if compiler == "clang" and target else ()
    build([compiler, *STRICT, *target, level, "-c", *sources.glob("*.c")], sources)


def test_fused_multiply_adds_change_no_bit(exports, wine):
    rows = np.vstack([wine.x, wine.x * 1000])
    for bundle in (exports["linear"], exports["tanh"]):
        plain = run_on_host(bundle, rows, flags=("-std=c99", "-ffp-contract=off"))
        fused = run_on_host(bundle, rows, flags=("-O2", "-march=native", "-ffp-contract=fast"))
        for left, right in zip(plain, fused, strict=True):
            np.testing.assert_array_equal(left, right)


def test_all_link_into_one_cpp_program(exports, sources, require, tmp_path):
    require("g++")
    includes = "".join(f'#include "{name}.h"\n' for name in exports)
    tests = "".join(
        f"static {name}_workspace_t {name}; failed |= {name}_self_test(&{name});\n"
        for name in exports
    )
    (tmp_path / "main.cpp").write_text(
        f"{includes}int main() {{ int failed = 0; {tests} return failed; }}"
    )
    build(["gcc", "-std=c99", "-c", *sources.glob("*.c")], tmp_path)
    build(
        ["g++", *STRICT[1:], "-I", sources, "main.cpp", *tmp_path.glob("*.o"), "-o", "all"],
        tmp_path,
    )
    build([tmp_path / "all"], tmp_path)


SCRUB = """
#include <stdio.h>
#include "linear.h"
int main(void) {
    static linear_workspace_t ws;
    linear_scrub_t scrub = {0, 0, 0};
    int calls = 1, status;
    while ((status = linear_scrub(&scrub, 7)) == 0) calls++;
    printf("%d %d %d %d", calls, status, linear_scrub(&scrub, 1 << 20), linear_self_test(&ws));
    return 0;
}
"""


@pytest.mark.parametrize(("flipped", "statuses"), [(False, [1, 1, 0]), (True, [-1, -1, 1])])
def test_the_sliced_crc_reads_every_byte(exports, tmp_path, flipped, statuses):
    bundle = exports["linear"]
    bundle.write(tmp_path)
    if flipped:
        head, marker, tail = bundle.sources["linear.c"].partition("0x0,")
        assert marker
        (tmp_path / "linear.c").write_text(f"{head}0x4,{tail}", encoding="utf-8")
    (tmp_path / "main.c").write_text(SCRUB)
    build(["gcc", "-O2", "main.c", "linear.c", "-o", "scrub"], tmp_path)
    calls, *seen = map(int, subprocess.check_output([tmp_path / "scrub"]).split())
    assert seen == statuses
    assert 0 <= 7 * calls - sum(constant.bytes for constant in bundle.manifest.constants) < 128
