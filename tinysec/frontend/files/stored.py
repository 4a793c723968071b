"""The objects of one model file: what its names stand for, and how much it may build."""

import math
from functools import cache
from pkgutil import resolve_name
from typing import Any

import numpy as np
lazy from scipy.sparse import issparse
lazy from sklearn.base import BaseEstimator

from tinysec.frontend.files import allowed
from tinysec.frontend.importers.step import Unloaded

_MAX_DEPTH = 200
# Work is counted in steps: one for an opcode or an object, or for so many bytes of an array.
_FREE_STEPS, _STEPS_PER_FILE_BYTE, _BYTES_PER_STEP = 1 << 17, 16, 32


class Oversized(Exception):
    pass


class StandIn:
    """Has the name and the attributes of a class or function, and none of its code."""

    def __init__(self, *_args: Any, **_keywords: Any) -> None:
        pass

    def __call__(self, *_args: Any) -> StandIn:
        return self

    def __sklearn_tags__(self) -> Any:  # a selector asks the estimator inside it
        return BaseEstimator().__sklearn_tags__()


@cache
def stand_in(path: str, *bases: type) -> type:
    module, _, name = path.rpartition(".")
    return type(name, (StandIn, *bases), {"__module__": module})


class Stored:
    """Names that are not allowed become stand-ins too, and are listed in ``refused``."""

    def __init__(self, file_bytes: int) -> None:
        self.refused: list[str] = []
        self.objects: list[Any] = []  # each that was given attributes, innermost first
        self._steps = _FREE_STEPS + _STEPS_PER_FILE_BYTE * file_bytes

    def resolve(self, path: str) -> Any:
        path = allowed.current(path)
        if path in allowed.LOADED:
            return resolve_name(":".join(path.rsplit(".", 1)))
        if allowed.LEFTOVERS.fullmatch(path):
            return stand_in(path)
        self.refused.append(path)
        return stand_in(path, Unloaded)

    def fill(self, target: Any, state: Any) -> None:
        """Set the attributes as they were stored, without the class's own ``__setstate__``."""
        if isinstance(state, dict):
            self.spend(len(state))
            vars(target).update(state)
            self.objects.append(target)

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise Oversized

    def spend_on_array(self, shape: tuple[int, ...], itemsize: int) -> None:
        """An empty array counts too, as its shape may be broadcast."""
        items = math.prod(max(int(length), 1) for length in shape)
        self.spend(items * max(itemsize, 1) // _BYTES_PER_STEP)

    def weigh(self, value: Any, within: tuple[int, ...] = ()) -> None:
        """Pay for ``value`` as if each of its shared parts were written out in full."""
        self.spend(1)
        if value is None or isinstance(value, float | type):
            return
        if len(within) > _MAX_DEPTH:
            raise Oversized
        parts: Any = ()
        if isinstance(value, int):
            self.spend(value.bit_length() // 64)
        elif isinstance(value, str | bytes | bytearray):
            self.spend(len(value) // _BYTES_PER_STEP)
        elif isinstance(value, range):
            self.spend_on_array(((value.stop - value.start) // value.step,), 1)
        elif isinstance(value, np.ndarray | np.generic):
            self.spend_on_array(value.shape, value.itemsize)
            parts = value.ravel().tolist() if value.dtype.hasobject else ()
        elif isinstance(value, dict):
            parts = (*value, *value.values())
        elif isinstance(value, list | tuple | set | frozenset):
            parts = value
        elif isinstance(value, slice):
            parts = (value.start, value.stop, value.step)
        elif not (isinstance(value, StandIn) and id(value) in within):  # leftovers have cycles
            parts = getattr(value, "__dict__", {}).values()
            if issparse(value):
                self.spend_on_array(value.shape, 1)  # importers make it dense
        within = (*within, id(value)) if parts else within
        for part in parts:
            self.weigh(part, within)
