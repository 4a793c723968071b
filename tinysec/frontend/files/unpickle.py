"""Pickle and joblib streams, read without running anything that they name."""

import _compat_pickle
import io
import math
import pickle
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType
from typing import Any, ClassVar

import numpy as np
lazy from numpy._core.multiarray import scalar
lazy from numpy._core.numeric import _frombuffer  # type: ignore[attr-defined]

from tinysec.frontend.files import allowed
from tinysec.frontend.files.stored import StandIn, Stored


class _JoblibArray(StandIn):
    """joblib's description of an array, whose bytes come next in the stream."""


def _empty_array(*_args: Any) -> Any:
    return np.empty(0)  # its state follows; the constructor would take raw pointers


def _encode(text: str, _encoding: str) -> bytes:
    return text.encode("latin-1")  # how protocols 0 to 2 spell bytes


def _scalar(dtype: Any, data: bytes) -> Any:
    return scalar(dtype, data)  # without data, NumPy would allocate whatever the type asks for


def _from_buffer(*args: Any) -> Any:
    return _frombuffer(*args)


def _reconstruct(cls: Any, _base: Any, items: Any) -> Any:
    """How protocols 0 and 1 create an object."""
    made = cls.__new__(cls)
    if isinstance(made, dict):
        made.update(items)
    return made


_REPLACED = {
    "_codecs.encode": _encode,
    "copyreg._reconstructor": _reconstruct,
    "joblib.numpy_pickle.NumpyArrayWrapper": _JoblibArray,
    "numpy._core.multiarray._reconstruct": _empty_array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
}
# None of these builds more than its arguments hold.
_TAKE_ARGUMENTS = {
    *_REPLACED.values(),
    *(np.dtype, complex, range, slice, set, frozenset, OrderedDict, defaultdict),
}

# Where on the stack an opcode finds the values that it hashes, or a callable and its arguments.
_Stack = list[Any]
_HASHED: dict[bytes, Callable[[_Stack], Any]] = {
    pickle.SETITEM: lambda stack: stack[-2],
    pickle.SETITEMS: lambda stack: stack[::2],
    pickle.DICT: lambda stack: stack[::2],
    pickle.ADDITEMS: lambda stack: stack,
    pickle.FROZENSET: lambda stack: stack,
}
_CALLED: dict[bytes, Callable[[_Stack], Any]] = {
    pickle.REDUCE: lambda stack: stack[-2:],
    pickle.NEWOBJ: lambda stack: stack[-2:],
    pickle.NEWOBJ_EX: lambda stack: (stack[-3], (*stack[-2], *stack[-1].values())),
}


def _guarded(opcode: int, load: Callable[[Any], None]) -> Callable[[Unpickler], None]:
    code = bytes([opcode])
    hashed, called = _HASHED.get(code), _CALLED.get(code)

    def step(self: Unpickler) -> None:
        self.stored.spend(1)
        if hashed:
            self.stored.weigh(hashed(self.stack))
        if called:
            self.check_call(*called(self.stack))
        if code in (pickle.SETITEM, pickle.SETITEMS):
            target = self.stack[-3] if code == pickle.SETITEM else self.metastack[-1][-1]
            _require(isinstance(target, dict), "it sets an item of something that is not a dict")
        (Unpickler.build if code == pickle.BUILD else load)(self)

    return step


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise pickle.UnpicklingError(fault)


def _holds_objects(dtype: Any) -> bool:
    inner = [field[0] for field in (dtype.fields or {}).values()]
    return dtype.base.kind == "O" or any(map(_holds_objects, inner))


class Unpickler(pickle._Unpickler):
    dispatch: ClassVar[dict[int, Any]] = {
        opcode: _guarded(opcode, load) for opcode, load in pickle._Unpickler.dispatch.items()
    }
    stack: _Stack
    metastack: list[_Stack]

    def __init__(self, stream: io.BytesIO, stored: Stored) -> None:
        super().__init__(stream)
        self.stream = stream
        self.stored = stored

    def find_class(self, module: str, name: str) -> Any:
        module, name = _compat_pickle.NAME_MAPPING.get((module, name), (module, name))
        path = allowed.current(f"{_compat_pickle.IMPORT_MAPPING.get(module, module)}.{name}")
        return _REPLACED.get(path) or self.stored.resolve(path)

    def check_call(self, function: Any, arguments: Any) -> None:
        _require(isinstance(arguments, tuple), "it holds a malformed call")
        self.stored.spend(len(arguments))
        kind = function if isinstance(function, type) else type(function)
        if not arguments or issubclass(kind, StandIn):
            return
        self.stored.weigh((function, arguments))
        copies = function in (bytes, bytearray) and isinstance(arguments[0], bytes | str)
        _require(copies or function in _TAKE_ARGUMENTS, "it makes a call that no model needs")

    def _instantiate(self, cls: Any, arguments: Any) -> None:
        self.check_call(cls, tuple(arguments))
        super()._instantiate(cls, arguments)  # type: ignore[misc]

    def build(self) -> None:
        state, target = self.stack.pop(), self.stack[-1]
        is_code = isinstance(target, type | FunctionType | BuiltinFunctionType)
        _require(not is_code, "it tries to change a class or a function")
        if isinstance(target, np.dtype):
            self._build_dtype(target, state)
        elif isinstance(target, np.ndarray):
            shape, dtype, _, data = state[-4:]
            self.stored.spend_on_array(shape, dtype.itemsize)
            if dtype.hasobject:  # NumPy does not check this itself
                _require(len(data) == math.prod(shape), "it holds a malformed array")
            target.__setstate__(state)
        elif isinstance(target, _JoblibArray):
            self.stack[-1] = self._read_array(state)
        elif not isinstance(target, dict):
            self.stored.fill(target, state)

    def _build_dtype(self, dtype: Any, state: Any) -> None:
        self.stored.weigh(state)
        dtype.__setstate__(state)
        fields = (dtype.fields or {}).values()
        inside = all(0 <= start <= dtype.itemsize - kind.itemsize for kind, start, *_ in fields)
        sound = inside and dtype.hasobject == _holds_objects(dtype)
        _require(sound, "it holds a malformed array type")

    def _read_array(self, about: dict[str, Any]) -> Any:
        dtype, shape = about["dtype"], about["shape"]
        if dtype.hasobject:  # a pickle of its own, under the same rules
            return Unpickler(self.stream, self.stored).load()
        if about.get("numpy_array_alignment_bytes") is not None:
            self.stream.read(int.from_bytes(self.stream.read(1)))
        self.stored.spend_on_array(shape, dtype.itemsize)
        size = math.prod(map(int, shape)) * dtype.itemsize
        data = self.stream.read(size)
        if len(data) < size:
            raise EOFError
        array = np.frombuffer(data, dtype).reshape(shape, order=about["order"])
        return array.astype(dtype.newbyteorder("="), order="K")
