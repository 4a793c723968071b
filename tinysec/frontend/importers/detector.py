"""``AdaptiveThreshold`` to a model."""

from typing import Any

import numpy as np

from tinysec.frontend.importers.step import Step
from tinysec.ir import Model
from tinysec.ir.detector import COLUMNS


def import_detector(estimator: Any, step: Step) -> Model:
    detector = estimator.detector()
    return Model(
        graph=detector.graph(),
        n_features=len(COLUMNS),
        classes=np.array([0, 1]),
        description=f"AdaptiveThreshold({detector.method})",
        feature_names=COLUMNS,
    )
