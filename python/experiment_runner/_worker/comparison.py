"""Checks a function's result against that of its reference."""

from __future__ import annotations

import cmath
import numbers
import reprlib
from collections.abc import Collection, Mapping
from typing import Any

from .arguments import Arguments, Bind, Values
from .completion import complete
from .snapshot import Pickled, Snapshot, Uncopyable, array_library, is_copyable

# The default `rtol` and `atol` by the name of a type, as for kernels. `atol` is a share of the largest expected value,
# so that a result of small numbers can't pass as zeros.
_DOUBLE = (1e-10, 1e-12)
_TOLERANCES = {"bfloat16": (1.6e-2, 1e-5), "float16": (2e-3, 1e-5), "float32": (1e-5, 1e-6), "complex64": (1e-5, 1e-6)}


class WrongResult(Exception):
    """A function's result differs from that of its reference."""


class NothingToCheck(ValueError):
    """A reference has given no output that could show a function to be wrong."""


class Expectation:
    """What the reference returned, and what it wrote to its arguments."""

    def __init__(self, reference: Bind, arguments: Arguments, rtol: float | None, atol: float | None) -> None:
        def call_reference(values: Values) -> tuple[Any, dict[str, Any]]:
            call = reference(values)
            given = {id(value) for value in (*call.args, *call.keywords.values())}
            taken = {name: it for name, it in _by_name(values).items() if id(it) in given and is_copyable(it)}
            return complete(call(), keeps_items=True), taken

        self._rtol, self._atol = rtol, atol
        # Unless a tolerance is given, a result in floats must equal a reference in integers too.
        self._is_exact = rtol is None and atol is None
        (result, taken), has_changed = arguments.use(call_reference)
        before = _by_name(arguments.take()) if has_changed else {}
        changed = {name: it for name, it in taken.items() if has_changed and not self._is_same(it, before[name])}
        if result is None and not changed:
            raise NothingToCheck("the reference returns nothing and changes no argument, so it checks nothing")
        if all(map(_is_only_nan, [it for it in (result, *changed.values()) if it is not None])):
            raise NothingToCheck("the reference gives only NaN, so it checks nothing")
        # The result may be a buffer or an argument that the function is going to write to.
        self._result = Snapshot(result).copy()
        # An argument that the reference returns counts as its result, so the function may return a new one instead.
        self._arguments = taken if result is None else {name: it for name, it in changed.items() if it is not result}

    def check(self, result: Any, values: Values, metrics: Collection[str] = ()) -> None:
        """Raises `WrongResult` unless a call's result and arguments are right. The result may add `metrics`."""
        expected = self._result
        if isinstance(result, dict) and isinstance(expected, dict):
            result = {key: value for key, value in result.items() if key in expected or key not in metrics}
        elif isinstance(result, dict):
            result = result.get("result", result)
        if expected is not None:
            self._compare(result, expected, "the result")
        actual = _by_name(values)
        for name, value in self._arguments.items():
            self._compare(actual[name], value, name)

    def _is_same(self, first: Any, second: Any) -> bool:
        try:
            self._compare(first, second, "")
        except WrongResult:
            return False
        return True

    def _compare(self, actual: Any, expected: Any, where: str) -> None:
        actual, expected = _plain(actual), _plain(expected)
        if actual is expected:
            return
        if _is_array(actual) or _is_array(expected):
            self._compare_arrays(actual, expected, where)
        elif isinstance(actual, Mapping) and isinstance(expected, Mapping):
            if odd := actual.keys() ^ expected.keys():
                raise WrongResult(f"the keys of {where} differ from the reference's in {reprlib.repr(odd)}")
            for key in expected:
                self._compare(actual[key], expected[key], f"{where}[{key!r}]")
        elif isinstance(actual, (list, tuple)) and isinstance(expected, (list, tuple)):
            if len(actual) != len(expected):
                raise WrongResult(f"{where} has {len(actual)} items, but the reference has {len(expected)}")
            for index, pair in enumerate(zip(actual, expected)):
                self._compare(*pair, f"{where}[{index}]")
        elif type(actual) is type(expected) and _is_record(actual):
            self._compare(vars(actual), vars(expected), where)
        elif not (actual == expected or self._are_close(actual, expected) or _have_same_state(actual, expected)):
            raise WrongResult(f"{where} is {reprlib.repr(actual)}, but the reference has {reprlib.repr(expected)}")

    def _tolerances(self, types: list[str], largest: float) -> tuple[float, float]:
        rtol, atol = max(_TOLERANCES.get(name, _DOUBLE) for name in types)
        return rtol if self._rtol is None else self._rtol, atol * (largest or 1) if self._atol is None else self._atol

    def _are_close(self, actual: Any, expected: Any) -> bool:
        pair = actual, expected
        if not all(isinstance(it, numbers.Complex) for it in pair) or all(isinstance(it, int) for it in pair):
            return False
        if isinstance(expected, int) and self._is_exact:
            return False
        if not (cmath.isfinite(actual) and cmath.isfinite(expected)):
            return cmath.isnan(actual) and cmath.isnan(expected)
        rtol, atol = self._tolerances(["float64"], abs(expected))
        return bool(abs(actual - expected) <= atol + rtol * abs(expected))

    def _compare_arrays(self, actual: Any, expected: Any, where: str) -> None:
        import numpy

        types = [str(getattr(it, "dtype", "")).removeprefix("torch.") for it in (actual, expected)]
        if actual is None:
            raise WrongResult(f"{where} is None, but the reference has an array")
        actual, expected = numpy.asarray(_on_host(actual)), numpy.asarray(_on_host(expected))
        if actual.shape != expected.shape:
            raise WrongResult(f"{where} has the shape {actual.shape}, but the reference has {expected.shape}")
        kinds = {actual.dtype.kind, expected.dtype.kind}
        if not kinds <= set("biufc"):
            return self._compare(actual.tolist(), expected.tolist(), where)
        if kinds <= set("biu"):
            is_right = actual == expected
        elif expected.dtype.kind in "biu" and self._is_exact:
            # NumPy would round the integers to floats.
            is_right = numpy.asarray(actual.astype(object) == expected.astype(object))
        else:
            largest = numpy.abs(expected[numpy.isfinite(expected)]).max(initial=0)
            is_right = numpy.isclose(actual, expected, *self._tolerances(types, float(largest)), equal_nan=True)
        if not is_right.all():
            index = tuple(map(int, numpy.unravel_index(is_right.argmin(), actual.shape)))
            count = f" ({actual.size - is_right.sum()} of {actual.size} values differ)" if index else ""
            at = list(index) if index else ""
            raise WrongResult(f"{where}{at} is {actual[index]}, but the reference has {expected[index]}{count}")


def _by_name(values: Values) -> dict[str, Any]:
    return {**{f"argument {index + 1}": value for index, value in enumerate(values[0])}, **values[1]}


def _is_only_nan(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return bool(value) and all(map(_is_only_nan, value))
    if array_library(value):
        return 0 not in value.shape and bool((value != value).all())
    return isinstance(value, numbers.Complex) and value != value


def _have_same_state(first: Any, second: Any) -> bool:
    """Compares objects that have no equality of their own, such as generators of random numbers."""
    try:
        ours, theirs = Pickled.of(first), Pickled.of(second)
        return ours.shared == theirs.shared and Snapshot(second).matches(first, theirs.data)
    except Uncopyable:
        return False


def _is_array(value: Any) -> bool:
    return hasattr(type(value), "shape") and hasattr(type(value), "__array__")


def _is_record(value: Any) -> bool:
    """Whether this is an object that is best compared by its attributes."""
    has_own_equality = any("__eq__" in vars(kind) for kind in type(value).__mro__[:-1])
    is_plain = hasattr(value, "__dataclass_fields__") or not (has_own_equality or callable(value))
    return is_plain and bool(getattr(value, "__dict__", None))


def _plain(value: Any) -> Any:
    """Turns a data frame, a sparse matrix or a masked array into containers that hold all that it means."""
    package = type(value).__module__.partition(".")[0]
    if package == "pandas" and hasattr(value, "reset_index"):
        data = [(name, _values(column)) for name, column in value.items()] if value.ndim == 2 else _values(value)
        return {"index": value.index.to_numpy(), "data": data}
    if package == "polars" and hasattr(value, "get_columns"):
        return [(column.name, column.to_list()) for column in value.get_columns()]
    if package == "polars" and hasattr(value, "dtype") and value.dtype.is_integer() and value.null_count():
        return value.to_list()
    if package == "scipy" and hasattr(value, "toarray"):
        return value.toarray()
    if package == "numpy" and hasattr(value, "filled"):
        return value.tolist()
    # An optimiser's state has tensors as its keys, and a copy of one is another key.
    if isinstance(value, Mapping) and any(map(_is_array, value)):
        return list(value.items())
    return value


def _values(column: Any) -> Any:
    """A column of pandas as an array. Integers beside a null would otherwise become floats, and get a tolerance."""
    if column.dtype.kind in "iu" and column.hasnans:
        return column.to_numpy(dtype=object, na_value=None)
    return column.to_numpy()


def _on_host(array: Any) -> Any:
    library = array_library(array)
    if library == "torch":
        array = array.detach().cpu()
        return array.float() if str(array.dtype) == "torch.bfloat16" else array
    return array.get() if library == "cupy" else array
