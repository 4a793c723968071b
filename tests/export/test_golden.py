"""Small exports that are kept in full, so that a change to the generated C shows in review.

To accept a change: python -m tests.export.test_golden
"""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import tinysec
from tests.detector.streams import recording

GOLDEN = Path(__file__).with_name("golden")
ROWS = np.float32([[0, 1], [1, 0], [4, 1], [5, 0], [2, 7], [3, 8]])
LABELS = ["clean", "clean", "jam", "jam", "spoof", "spoof"]


def linear():
    model = LogisticRegression().fit(ROWS, LABELS)
    # Round weights, so that no solver's last digits reach the files.
    model.coef_ = np.array([[-1, -0.5], [1, -0.25], [0, 0.75]])
    model.intercept_ = np.array([3.0, -2, -2])
    return tinysec.compile(model, ROWS, name="linear", recipe="int16")


def tree():
    return tinysec.compile(DecisionTreeClassifier(random_state=0).fit(ROWS, LABELS), name="tree")


def detector():
    return tinysec.compile(tinysec.AdaptiveThreshold("paper").fit(recording()), name="detector")


EXPORTS = (linear, tree, detector)


def sources(export):
    return {n: text for n, text in export().bundle.sources.items() if n.endswith((".c", ".h"))}


@pytest.mark.parametrize("export", EXPORTS)
def test_the_generated_c_is_as_reviewed(export):
    for name, text in sources(export).items():
        assert text == (GOLDEN / name).read_text(encoding="utf-8"), __doc__


if __name__ == "__main__":
    GOLDEN.mkdir(exist_ok=True)
    for each in EXPORTS:
        for file, content in sources(each).items():
            (GOLDEN / file).write_text(content, encoding="utf-8")
