"""Copies a function's arguments, and tells whether a call has changed them.

`pickle` walks the objects. Arrays bypass it, so that they keep their layout and overlap as the originals do. So do the
objects of which a copy makes no sense, such as functions and locks: those are shared.
"""

from __future__ import annotations

import copy
import io
import pickle
import sys
import types
import weakref
from typing import Any, NamedTuple

_SHARED_TYPES = (type, types.FunctionType, types.ModuleType, weakref.ref)
_SHARED_MODULES = (
    "_thread",
    "threading",
    "logging",
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "multiprocessing.pool",
    "multiprocessing.synchronize",
    # JAX's arrays are immutable.
    "jaxlib",
)
# A view is copied without the array that it is part of, if that is larger than this and far larger than the view.
_LARGE_BYTES = 64 << 20


class Uncopyable(TypeError):
    """Something can't be copied, as a generator or a connection can't."""


class Pickled(NamedTuple):
    """An object's pickle, and the objects that were left out of it, which are not copies."""

    data: bytes
    shared: list[Any]
    arrays: list[Any]

    @staticmethod
    def of(value: object) -> Pickled:
        stream = io.BytesIO()
        pickler = _Pickler(stream)
        try:
            pickler.dump(value)
        except Exception as error:
            raise Uncopyable(str(error)) from None
        return Pickled(stream.getvalue(), pickler.shared, pickler.arrays)


class Snapshot:
    """The state of an object at one moment."""

    def __init__(self, value: object) -> None:
        pickled = Pickled.of(value)
        self._pickled = pickled._replace(arrays=_copy_arrays(pickled.arrays))

    def copy(self) -> Any:
        try:
            return _Unpickler(self._pickled._replace(arrays=_copy_arrays(self._pickled.arrays))).load()
        except Exception as error:
            raise Uncopyable(str(error)) from None

    def matches(self, value: object, earlier: bytes) -> bool:
        """Whether `value` still has this state. `earlier` is its own pickle from when it had, since the pickles of
        equal objects may differ."""
        try:
            now = Pickled.of(value)
        except Uncopyable:
            return False
        return now.data == earlier and all(map(_have_same_content, now.arrays, self._pickled.arrays))


def is_copyable(value: object) -> bool:
    try:
        Pickled.of(value)
    except Uncopyable:
        return False
    return True


def _shared(index: int) -> Any:
    """Stands for a shared object in a pickle. `_Unpickler` replaces this function."""


def _array(index: int, description: str) -> Any:
    """Stands for an array in a pickle. `_Unpickler` replaces this function."""


def _view(owner: Any, shape: Any, dtype: Any, offset: int, strides: Any, is_writeable: bool) -> Any:
    view = sys.modules["numpy"].ndarray(shape, dtype, _bytes_of(owner), offset, strides)
    view.flags.writeable = is_writeable and view.flags.writeable
    return view


class _Pickler(pickle.Pickler):
    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=4)
        self.shared: list[Any] = []
        self.arrays: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        if value is _shared or value is _array or value is _view:
            return NotImplemented
        if _is_shared(value):
            self.shared.append(value)
            return _shared, (len(self.shared) - 1,)
        library = array_library(value)
        if library == "numpy" and (owner := _owner(value)) is not None:
            offset = value.__array_interface__["data"][0] - owner.__array_interface__["data"][0]
            return _view, (owner, value.shape, value.dtype, offset, value.strides, value.flags.writeable)
        if library:
            self.arrays.append(value)
            return _array, (len(self.arrays) - 1, f"{value.shape} {value.dtype}")
        # When a copy of such an object is freed, it would close or delete what the original still uses.
        if hasattr(type(value), "__del__") and not isinstance(value, (io.BytesIO, io.StringIO)):
            raise Uncopyable(f"it has a {type(value).__name__}")
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: Pickled) -> None:
        super().__init__(io.BytesIO(pickled.data))
        self.replacements = {"_shared": pickled.shared.__getitem__, "_array": lambda index, _: pickled.arrays[index]}

    def find_class(self, module: str, name: str) -> Any:
        return (module == __name__ and self.replacements.get(name)) or super().find_class(module, name)


def _is_shared(value: Any) -> bool:
    kind = type(value)
    if kind is object or isinstance(value, _SHARED_TYPES) or value is sys.stdout or value is sys.stderr:
        return True
    # A compiled or cached function, such as Numba's, or a function of a C library.
    if (
        callable(value)
        and kind is not types.MethodType
        and (hasattr(value, "__wrapped__") or hasattr(kind, "argtypes"))
    ):
        return True
    return any(f"{kind.__module__}.".startswith(f"{module}.") for module in _SHARED_MODULES)


def array_library(value: Any) -> str | None:
    """The library whose array of plain data this is, if any."""
    numpy = sys.modules.get("numpy")
    if numpy and type(value) in (numpy.ndarray, numpy.memmap):
        return None if value.dtype.hasobject or not value.dtype.itemsize else "numpy"
    for library, name in ("torch", "Tensor"), ("cupy", "ndarray"):
        if isinstance(value, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def _owner(array: Any) -> Any:
    """The array of which this is a view, if the copy should be a view too."""
    owner = array
    while isinstance(owner.base, sys.modules["numpy"].ndarray):
        owner = owner.base
    is_affordable = owner.nbytes <= max(_LARGE_BYTES, 16 * array.nbytes)
    is_plain = array_library(owner) == "numpy" and owner.flags.forc
    return owner if owner is not array and array.size and is_affordable and is_plain else None


def _bytes_of(array: Any) -> Any:
    return sys.modules["numpy"].asarray(array).ravel("K").view("uint8")


def _copy_arrays(arrays: list[Any]) -> list[Any]:
    # PyTorch keeps tensors that share their storage together through the memo.
    memo: dict[int, Any] = {}

    def copy_one(array: Any) -> Any:
        library = array_library(array)
        if library == "torch":
            return copy.deepcopy(array if array.is_leaf else array.detach().requires_grad_(), memo)
        if library == "cupy":
            return array.copy(order="K")
        copied = sys.modules["numpy"].array(array, order="K")
        copied.flags.writeable = array.flags.writeable
        return copied

    return [copy_one(array) for array in arrays]


def _have_same_content(first: Any, second: Any) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return False
    if array_library(first) == "numpy":
        first, second = _bytes_of(first), _bytes_of(second)
        return bool((first == second).all())
    return bool(((first == second) | ((first != first) & (second != second))).all())
