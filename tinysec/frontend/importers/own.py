"""The estimators of ``tinysec.estimators``, which build their own ops."""

from typing import Any

import numpy as np

from tinysec.frontend.importers.step import Part, StepContext
from tinysec.ir import Model
from tinysec.ir.detector import COLUMNS


def import_transformer(estimator: Any, step: StepContext) -> Part:
    op = estimator.op()
    return Part((op,), op.widths(step.width)[1])


def import_detector(estimator: Any, step: StepContext) -> Model:
    detector = estimator.detector()
    description = f"AdaptiveThreshold({detector.method})"
    return Model(detector.graph(), len(COLUMNS), np.array([0, 1]), description, COLUMNS)
