"""Pickle and joblib streams, read without running anything that they name."""

import _compat_pickle
import io
import math
import pickle
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, ClassVar

import numpy as np
lazy from sklearn.base import BaseEstimator

from tinysec.readers import allowed


class StandIn:
    """Has the name and the attributes of a class or function, and none of its code."""

    def __init__(self, *_args: Any, **_keywords: Any) -> None:
        pass

    def __call__(self, *_args: Any) -> StandIn:
        return self

    def __sklearn_tags__(self) -> Any:  # a selector asks the estimator inside it
        return BaseEstimator().__sklearn_tags__()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)


def stand_in(path: str, base: type[StandIn] = StandIn) -> type:
    module, _, name = path.rpartition(".")
    return type(name, (base,), {"__module__": module})


class _JoblibArray(StandIn):
    """joblib's description of an array, whose bytes come next in the stream."""


def _empty_array(*_args: Any) -> Any:
    return np.empty(0)  # its state follows; the constructor would take raw pointers


def _encode(text: str, _encoding: str) -> bytes:
    return text.encode("latin-1")  # how protocols 0 to 2 spell bytes


_REPLACED = {
    "_codecs.encode": _encode,
    "joblib.numpy_pickle.NumpyArrayWrapper": _JoblibArray,
    "numpy._core.multiarray._reconstruct": _empty_array,
}


def _holds_objects(dtype: Any) -> bool:
    inner = [field[0] for field in (dtype.fields or {}).values()]
    return dtype.base.kind == "O" or any(map(_holds_objects, inner))


class Unpickler(pickle._Unpickler):
    """Names that are not allowed become stand-ins too, and are listed in ``refused``."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(
        self,
        stream: io.BytesIO,
        refused: list[str],
        resolve: Callable[[str], Any] = allowed.resolve,
    ) -> None:
        super().__init__(stream)
        self.stream = stream
        self.refused = refused
        self.resolve = resolve

    def find_class(self, module: str, name: str) -> Any:
        module, name = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))
        module = _compat_pickle.IMPORT_MAPPING.get(module, module)
        path = f"{module}.{name}".replace("numpy.core.", "numpy._core.")
        if path in _REPLACED:
            return _REPLACED[path]
        if allowed.is_needed(path):
            return self.resolve(path)
        if not allowed.is_leftover(path):
            self.refused.append(path)
        return stand_in(path)

    def _build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, type | FunctionType | BuiltinFunctionType):
            raise pickle.UnpicklingError("it tries to change a class or a function")
        pickle._Unpickler.dispatch[pickle.BUILD[0]](self)  # type: ignore[arg-type]
        if isinstance(target, np.dtype) and target.hasobject != _holds_objects(target):
            raise pickle.UnpicklingError("it holds a malformed array type")
        if isinstance(target, _JoblibArray):
            self.stack[-1] = self._read_array(vars(target))

    dispatch[pickle.BUILD[0]] = _build

    def _read_array(self, about: dict[str, Any]) -> Any:
        dtype, shape = about["dtype"], about["shape"]
        if dtype.hasobject:  # a pickle of its own, under the same rules
            return Unpickler(self.stream, self.refused, self.resolve).load()
        if about.get("numpy_array_alignment_bytes") is not None:
            self.stream.read(int.from_bytes(self.stream.read(1)))
        size = math.prod(shape) * dtype.itemsize
        data = self.stream.read(size)
        if len(data) < size:
            raise EOFError
        return np.frombuffer(data, dtype).reshape(shape, order=about["order"]).copy(order="K")
