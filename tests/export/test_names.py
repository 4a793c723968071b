"""An export's name hides no other header, and its header names each feature and class."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import tinysec
from tests.export.families import family
from tests.export.programs import run
from tests.host import STRICT

TAKEN = """
    Arduino arduino SPI Wire main MAIN Math stdnoreturn FreeRTOS FreeRTOSConfig task cmsis_os2
    core_cm7 arm_math stm32h7xx stm32h743xx stm32h7xx_hal stm32f4xx_hal_conf system_stm32h7xx gpio
    mbed con
"""
FREE = "model jam rf m net detector stream stm32_model arm_pose core_temp main_engine can_ids"


@pytest.mark.parametrize("name", TAKEN.split())
def test_a_name_that_hides_a_header_is_refused_and_a_stem_is_changed(name, wine, tmp_path):
    with pytest.raises(tinysec.TinysecError, match=f"clashes with .* Try '{name}_model'"):
        tinysec.compile(wine.model, name=name)
    (file := tmp_path / f"{name}.pkl").write_bytes(pickle.dumps(_tree(["a"], [0, 1])))
    assert f"{name}_model.h" in tinysec.compile(file).bundle.sources


@pytest.mark.parametrize("name", FREE.split())
def test_other_names_are_kept(name):
    assert f"{name}.h" in tinysec.compile(_tree(["a"], [0, 1]), name=name).bundle.sources


def _tree(columns, labels):
    x = pd.DataFrame(np.arange(len(labels))[:, None] * np.ones(len(columns)), columns=columns)
    return DecisionTreeClassifier().fit(x, labels)


@pytest.fixture
def check(tmp_path, require):
    """That C and C++ compile the export, and give each constant its value."""
    require("gcc", "g++")

    def check(bundle, **values):
        name = bundle.manifest.name
        bundle.write(tmp_path / "out")
        lines = [f"typedef char is_{k}[{k} == {v} ? 1 : -1];\n" for k, v in values.items()]
        (tmp_path / "use.c").write_text(f'#include "out/{name}.h"\n{"".join(lines)}')
        run(["gcc", *STRICT, "-fsyntax-only", "use.c", f"out/{name}.c"], tmp_path)
        run(["g++", *STRICT[1:], "-std=c++98", "-fsyntax-only", "-xc++", "use.c"], tmp_path)

    return check


def constants(model, kind):
    header = tinysec.compile(model, name="m").bundle.sources["m.h"]
    return re.findall(rf"^    (M_{kind}_\w*) = ", header, re.M)


def test_firmware_can_name_its_features(check):
    x, y = load_wine(return_X_y=True, as_frame=True)
    bundle = tinysec.compile(RandomForestClassifier(3).fit(x, y), name="m").bundle
    check(bundle, M_FEATURE_ASH=2, M_FEATURE_OD280_OD315_OF_DILUTED_WINES=11, M_CLASS_2=2)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([-1, 1], {"M_CLASS__1": 0, "M_CLASS_1": 1}),
        ([False, True], {"M_CLASS_FALSE": 0, "M_CLASS_TRUE": 1}),
        ([0.0, 2.0], {"M_CLASS_0_0": 0, "M_CLASS_2_0": 1}),
        (["", "jam", "straße"], {"M_CLASS_": 0, "M_CLASS_JAM": 1, "M_CLASS_STRA_E": 2}),
        (["Jam", "jam", "jam 2"], {"M_CLASS_JAM": 0, "M_CLASS_JAM_3": 1, "M_CLASS_JAM_2": 2}),
    ],
)
def test_classes_are_named_though_features_are_not(labels, expected, check):
    model = LogisticRegression().fit(np.eye(len(labels)), labels)
    check(tinysec.compile(model, name="m").bundle, **expected)
    assert constants(model, "FEATURE") == []


AWKWARD = [
    *("a b", "a-b", "A_B", "a_b_2", "", "温度", "湿度", "n_features", "x" * 5000),
    *("*/ #error", "/*", "*", "a\n#error", "end\\", "??/", "\u202e", "\0"),
]


def test_awkward_names_stay_text_and_keep_their_constants_in_any_order(check):
    model, turned = _tree(AWKWARD, AWKWARD[:8]), _tree(AWKWARD[::-1], [0, 1])
    names = constants(model, "FEATURE")
    assert len(set(names)) == len(AWKWARD)
    assert constants(turned, "FEATURE") == names[::-1]
    check(tinysec.compile(model, name="m").bundle, **{key: i for i, key in enumerate(names)})


def test_thousands_of_features_that_all_collide(check):
    model = _tree([chr(0x4E00 + i) for i in range(4096)], [0, 1])
    check(tinysec.compile(model, name="m").bundle, M_FEATURE__=0, M_FEATURE___4096=4095)


def test_a_detector_names_its_features(check):
    check(family("robust")[0], ROBUST_FEATURE_SJNR_DB=1)


def test_a_stream_names_its_classes(check):
    check(family("iq")[0], IQ_CLASS_BUSY=0)
