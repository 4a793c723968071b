"""Ordinary models, read without scikit-learn, whose import takes longer than most exports."""

import io
import warnings
from functools import cache
from importlib.metadata import version
from typing import Any

from tinysec.importers import import_model
from tinysec.importers.registry import NEED_NO_METHODS
from tinysec.ir import Model
from tinysec.readers import allowed
from tinysec.readers.unpickle import StandIn, Unpickler, stand_in

_TREE = "sklearn.tree._tree.Tree"
_PARTS = {
    "sklearn.impute._base.MissingIndicator",
    "sklearn.preprocessing._label.LabelBinarizer",
    "sklearn.preprocessing._label.LabelEncoder",
}


class _NeedsRealClasses(Exception):
    pass


@cache
def _installed() -> str:
    return version("scikit-learn")


class _Attributes(StandIn):
    def __setstate__(self, state: Any) -> None:
        if state["_sklearn_version"] != _installed():  # has to show that it still predicts
            raise _NeedsRealClasses
        super().__setstate__(state)


def _resolve(path: str) -> Any:
    if path in NEED_NO_METHODS or path in _PARTS:
        return stand_in(path, _Attributes)
    if path == _TREE:
        return stand_in(path)
    if path.startswith(("sklearn.", "tinysec.")):
        raise _NeedsRealClasses
    return allowed.resolve(path)


def model_from_attributes(pickled: bytes) -> Model | None:
    """None leaves the file to the real classes, which also say what is wrong with a faulty one."""
    refused: list[str] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            estimator = Unpickler(io.BytesIO(pickled), refused, _resolve).load()
        return None if refused else import_model(estimator)
    except Exception:  # a damaged stream can fail in any way
        return None
