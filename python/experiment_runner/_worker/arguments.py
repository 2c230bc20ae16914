"""Gives every timed call the same arguments, whatever earlier calls did to them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .snapshot import Pickled, Snapshot

# Positional arguments and keyword arguments.
Values = tuple[tuple[Any, ...], dict[str, Any]]
# Takes the arguments, and returns a call that needs no others.
Bind = Callable[[Values], "functools.partial[Any]"]
T = TypeVar("T")


class Arguments:
    """Arguments that are passed to every call as they are. The subclasses restore them."""

    def __init__(self, values: Values) -> None:
        self._values = values

    def use(self, call: Callable[[Values], T]) -> tuple[T, bool]:
        """Gives the arguments to `call`, and returns its result and whether it has changed them."""
        return call(self._values), False

    def take(self) -> Values:
        """Returns arguments that the caller is going to change."""
        return self._values


class CopiedArguments(Arguments):
    """Arguments that are replaced by a fresh copy once they have changed. Making it may raise `Uncopyable`."""

    def __init__(self, values: Values, *, may_use_originals: bool) -> None:
        self._snapshot = Snapshot(values)
        # This also finds out early whether copying works.
        copied = self._snapshot.copy()
        # Arguments that are known to be unchanged, with their pickle.
        self._unchanged: tuple[Values, bytes] | None = _with_pickle(values if may_use_originals else copied)

    def use(self, call: Callable[[Values], T]) -> tuple[T, bool]:
        values, pickled = self._unchanged or _with_pickle(self.take())
        self._unchanged = None
        result = call(values)
        if self._snapshot.matches(values, pickled):
            self._unchanged = values, pickled
        return result, self._unchanged is None

    def take(self) -> Values:
        values: Values = self._snapshot.copy()
        return values


class RemadeArguments(Arguments):
    """Arguments that can't be copied or compared, and so are made again for every call."""

    def __init__(self, make: Callable[[], Values]) -> None:
        self._make = make

    def use(self, call: Callable[[Values], T]) -> tuple[T, bool]:
        return call(self._make()), True

    def take(self) -> Values:
        return self._make()


def _with_pickle(values: Values) -> tuple[Values, bytes]:
    return values, Pickled.of(values).data
