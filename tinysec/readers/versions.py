"""Models saved by another version of scikit-learn."""

import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
lazy from pandas import DataFrame
lazy from sklearn import __version__

from tinysec.errors import TinysecError
from tinysec.importers import import_model
from tinysec.ir import Array, Model
from tinysec.ir.forest import Forest
from tinysec.ir.real import Clip, Rescale, Select

# Before this, a tree's leaves held counts, which later versions silently read as shares.
OLDEST = (1, 4)
_NEW_TIE_RULE = (1, 8)
_PROBE_ROWS = 256


def _installed() -> str:
    return str(__version__)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def saved_with(caught: Iterable[warnings.WarningMessage], data: bytes) -> str | None:
    """The other version, from scikit-learn's warnings or else from a pickle that did not load."""
    found = [getattr(warning.message, "original_sklearn_version", None) for warning in caught]
    if written := re.search(rb"(?s)_sklearn_version.{0,16}?(\d+\.\d+\.?[a-z]*\d*)", data):
        found.append(written[1].decode())
    return next((str(version) for version in found if version not in (None, _installed())), None)


def refusal(path: Path, version: str, cause: str) -> TinysecError:
    return TinysecError(
        f"{path} was saved with scikit-learn {version}, and {_installed()} is installed: {cause}. "
        f"Fit it again with {_installed()}, or install scikit-learn {version} beside tinysec."
    )


def confirmation(path: Path, version: str) -> str:
    return (
        f"{path} was saved with scikit-learn {version}. With {_installed()} it still predicts "
        f"as its parameters say, on {_PROBE_ROWS} trial rows."
    )


def confirm(estimator: Any, path: Path, version: str) -> None:
    """The installed scikit-learn and the importers have to read the parameters the same way."""
    if not OLDEST <= _release(version) <= _release(_installed()):
        raise refusal(path, version, "its parameters may mean something else there")
    try:
        model = import_model(estimator)
        if model.kind != "classifier":
            return
        if _may_tie(model) and _release(version) < _NEW_TIE_RULE <= _release(_installed()):
            raise refusal(path, version, "OneVsRestClassifier now breaks ties the other way")
        rows = _probe(model)
        with warnings.catch_warnings(action="ignore"):
            theirs = estimator.predict(_framed(rows, model))
    except TinysecError:
        raise
    except Exception as error:  # such as an attribute that the other version did not store
        raise refusal(path, version, f"it no longer predicts ({error})") from error
    ours = model.classes[model.evaluate(rows).index]
    # Exact ties are rounding noise, so a few rows may differ.
    if np.mean(ours.astype(str) == np.asarray(theirs).astype(str)) < 0.98:
        raise refusal(path, version, "it no longer predicts as its parameters say")


def _may_tie(model: Model) -> bool:
    """Saturated probabilities and trees' shares are often equal."""
    compared = model.graph.ops[-2]
    return "OneVsRestClassifier" in model.description and isinstance(compared, Clip | Forest)


def _probe(model: Model) -> Array:
    """Random rows, placed where the model's scaler expects them."""
    rows = np.random.default_rng(0).normal(size=(_PROBE_ROWS, model.n_features))
    columns = np.arange(model.n_features)
    for op in model.graph.ops[:3]:
        if isinstance(op, Select):
            columns = columns[op.columns]
        elif isinstance(op, Rescale):
            if len(op.add) == len(columns):
                gain = op.divide / np.where(op.multiply == 0, 1, op.multiply)
                rows[:, columns] = (rows[:, columns] - op.add) * gain + op.subtract
            break
    return rows.astype(np.float32).astype(np.float64)


def _framed(rows: Array, model: Model) -> Any:
    return rows if model.feature_names is None else DataFrame(rows, columns=model.feature_names)
