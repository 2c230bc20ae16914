"""Reads the problem from a call's arguments, and spells Python's values for runner."""

from __future__ import annotations

import enum
import inspect
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, Union

Scalar = Union[bool, int, float, str]
Reader = Callable[[tuple[Any, ...], Mapping[str, Any]], Any]

_SCALARS = frozenset([bool, int, float, str, type(None)])


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any
    device: str


def key_of(value: Any) -> Any:
    """What counts of a value in naming a problem. This runs in every call, so it makes no text."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, tuple):
        return tuple(map(key_of, value))
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and shape:
        device, dtype = getattr(value, "device", "cpu"), getattr(value, "dtype", None)
        if dtype is None:
            dtype = ", ".join(map(str, getattr(value, "dtypes", ())))
        elif hasattr(value, "nnz"):
            dtype = f"{getattr(value, 'format', 'sparse')} {dtype}"
        return tuple.__new__(ArrayType, (shape, dtype, str(getattr(device, "type", device))))
    if isinstance(value, getattr(sys.modules.get("numpy"), "dtype", ())):
        return str(value)
    if shape == ():
        return key_of(value.item())
    if isinstance(value, (numbers.Real, str, enum.Enum, type)) or inspect.isroutine(value):
        return value
    if type(value).__module__ == "torch":
        return str(value)
    raise TypeError(
        f"a {type(value).__name__} can't name a problem; say what matters about it, as in "
        "per={'n': lambda data: len(data)}"
    )


def spell(value: Any) -> Scalar:
    """A value as an experiment and the store hold it. The text is the same in every process."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, (bool, str)):
        return value
    if isinstance(value, numbers.Integral):
        return int(value) if int(value).bit_length() < 64 else str(value)
    if isinstance(value, numbers.Real):
        if math.isnan(value):
            raise ValueError("NaN can't name a problem or a setting")
        return float(value) if math.isfinite(value) else str(value)
    if isinstance(value, ArrayType):
        return f"{value.dtype}{list(value.shape)}" + ("" if value.device == "cpu" else f" on {value.device}")
    if isinstance(value, tuple):
        return f"({', '.join(repr(spell(item)) for item in value)})"
    text: str = getattr(value, "__qualname__", None) or repr(value)
    if " at 0x" in text:
        raise TypeError(f"{text} has no name that a later process would know; give its class a `__repr__`")
    return text


def spell_axis(name: str, values: Iterable[Any]) -> dict[Scalar, Any]:
    """The values of a tuned parameter, by their spellings. Those have one type, so a table keeps them as is."""
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise TypeError(f"the parameter `{name}` needs a list of values")
    values = sorted(values, key=repr) if isinstance(values, (set, frozenset)) else list(values)
    if not values:
        raise ValueError(f"the parameter `{name}` has no values")
    spellings = [spell(value) for value in values]
    if {type(it) for it in spellings} not in ({bool}, {int}, {float}, {int, float}, {str}):
        spellings = [repr(value) if isinstance(value, str) else str(it) for value, it in zip(values, spellings)]
    axis: dict[Scalar, Any] = {}
    for spelling, value in zip(spellings, values):
        known = axis.setdefault(spelling, value)
        if known is not value and known != value:
            raise ValueError(f"two values of `{name}` are both called {spelling}; give them names of their own")
    return axis


def position_of(signature: inspect.Signature, name: str) -> int:
    """The index of a positional argument. It is too large for any call if the argument isn't one."""
    positional = [it.name for it in signature.parameters.values() if it.kind <= it.POSITIONAL_OR_KEYWORD]
    return positional.index(name) if name in positional else sys.maxsize


def argument_reader(signature: inspect.Signature, name: str) -> Reader:
    """A function that finds one argument of a call."""
    parameters, position = signature.parameters, position_of(signature, name)
    if name not in parameters and not any(it.kind is it.VAR_KEYWORD for it in parameters.values()):
        raise TypeError(f"the function has no argument `{name}`; it has {', '.join(parameters) or 'none'}")
    default = parameters[name].default if name in parameters else inspect.Parameter.empty

    def read(args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        value = args[position] if position < len(args) else kwargs.get(name, default)
        if value is inspect.Parameter.empty:
            raise TypeError(f"the argument `{name}` is missing")
        return value

    return read


def computed_reader(signature: inspect.Signature, compute: Callable[..., Any]) -> Reader:
    """A function that calls `compute` with those of a call's arguments that its own parameters name."""
    readers = [argument_reader(signature, name) for name in inspect.signature(compute).parameters]
    return lambda args, kwargs: compute(*[read(args, kwargs) for read in readers])
