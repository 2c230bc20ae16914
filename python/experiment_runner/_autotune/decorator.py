"""The decorator, and the quick path that a call takes once its problem has a setting."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Protocol, TypeVar, cast

from .problems import Reader, Scalar, argument_reader, computed_reader, key_of, position_of, spell, spell_axis
from .tuner import Setting, Tuner

R = TypeVar("R")
R_co = TypeVar("R_co", covariant=True)


class Autotuned(Protocol[R_co]):
    """A function whose tuned parameters may be left out."""

    def __call__(self, *args: Any, **kwargs: Any) -> R_co: ...

    def best(self, /, **problem: Any) -> dict[str, Any] | None:
        """The stored setting for these values of `per`, or `None` if there is none or it is stale. It never tunes."""


def autotune(
    params: Mapping[str, Iterable[Any]],
    per: str | Sequence[str] | Mapping[str, Callable[..., Any]] = (),
    *,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    shared: Collection[str] = (),
    constraints: Mapping[str, str] | None = None,
    measure: Mapping[str, Any] | None = None,
    search: Mapping[str, Any] | None = None,
    store: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Callable[[Callable[..., R]], Autotuned[R]]:
    """Tunes a function at its first call for each problem, stores the setting, and passes it in from then on.

    Args:
        params: The values to try for each tuned argument.
        per: The arguments that name a problem. An array counts by its shape and type. A dict gives a function for each
            name, whose parameters are arguments of the tuned function, as in `{"n": lambda data: len(data)}`.
        reference: A function that takes the other arguments, and gives the right result. A setting must match it.
        rtol, atol: The tolerances of that check.
        shared: The arguments that trials use as they are. All others are copied.
        constraints, measure, search: The tables of an experiment file that have these names.
        store: The store's folder. The default is `results/tuned` in the function's project.
        verbose: Whether to print all of runner's messages after tuning.
    """
    if not isinstance(params, Mapping) or not params:
        raise TypeError('name the values to try, as in @autotune(params={"chunk": [1, 2, 4]})')
    if reference is None and (rtol, atol) != (None, None):
        raise TypeError("`rtol` and `atol` need `reference`")
    axes = {name: spell_axis(name, values) for name, values in params.items()}
    named_tables = {"constraints": constraints, "measure": measure, "search": search}
    tables = {name: table for name, table in named_tables.items() if table}
    shared_names = [shared] if isinstance(shared, str) else shared
    per_names = [per] if isinstance(per, str) else per
    per_functions = list(per.values()) if isinstance(per, Mapping) else []
    folder = os.path.abspath(store) if store else None

    def decorate(function: Callable[..., R]) -> Autotuned[R]:
        if isinstance(function, (staticmethod, classmethod)):
            raise TypeError(f"put @{type(function).__name__} above @autotune")
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("an async function can't be tuned inside its caller's event loop; use [backend.python]")
        tuner = Tuner(function, axes, shared_names, reference, (rtol, atol), tables, folder, verbose, per_functions)
        return _wrap(tuner, _problem_readers(inspect.signature(function), per_names, tuner))

    return decorate


def _problem_readers(
    signature: inspect.Signature, per: Sequence[str] | Mapping[str, Callable[..., Any]], tuner: Tuner
) -> dict[str, Reader]:
    """Checks the names of all arguments, and returns a reader for each of `per`."""
    for name in *tuner.axes, *tuner.shared:
        argument_reader(signature, name)
    for name in tuner.axes:
        if name in per:
            raise TypeError(f"`{name}` is both tuned and in `per`")
        if name in signature.parameters and signature.parameters[name].kind is inspect.Parameter.POSITIONAL_ONLY:
            raise TypeError(f"the tuned argument `{name}` must be one that can be passed by keyword")
    if isinstance(per, Mapping):
        return {name: computed_reader(signature, compute) for name, compute in per.items()}
    return {name: argument_reader(signature, name) for name in per}


def _wrap(tuner: Tuner, per: dict[str, Reader]) -> Autotuned[Any]:
    function, signature = tuner.function, inspect.signature(tuner.function)
    readers, tuned = list(per.values()), frozenset(tuner.axes)
    positions = {name: position_of(signature, name) for name in tuner.axes}
    first_position = min(positions.values())
    # By the values of `per`, followed by the name and value of each tuned parameter that the caller has fixed.
    settings: dict[tuple[Any, ...], Setting] = {}

    def problem_of(key: tuple[Any, ...]) -> dict[str, Scalar]:
        return {name: spell(value) for name, value in [*zip(per, key), *key[len(per) :]]}

    def find_setting(key: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Setting:
        if (setting := tuner.setting_on_trial()) is not None:
            return {name: value for name, value in setting.items() if name not in dict(key[len(per) :])}
        # A call that lacks an argument, or has one too many, fails here and not in every trial.
        signature.bind(*args, **{**dict.fromkeys(name for name in tuned if positions[name] >= len(args)), **kwargs})
        problem = problem_of(key)
        return settings.setdefault(key, tuner.look_up(problem) or tuner.tune(problem, (args, kwargs)))

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        fixed: list[Hashable] = []
        if len(args) > first_position or not tuned.isdisjoint(kwargs):
            given = {name: args[at] for name, at in positions.items() if at < len(args)}
            given.update((name, kwargs[name]) for name in positions if name in kwargs)
            if len(given) == len(tuned):
                return function(*args, **kwargs)
            fixed = [(name, key_of(given[name])) for name in positions if name in given]
        if tuner.helpers and tuner.forget_if_redefined():
            settings.clear()
        key = (*[key_of(read(args, kwargs)) for read in readers], *fixed)
        return function(*args, **kwargs, **(settings.get(key) or find_setting(key, args, kwargs)))

    def best(**problem: Any) -> Setting | None:
        if unknown := problem.keys() - per.keys() - tuned:
            raise TypeError(f"`{min(unknown)}` names no problem; `per` has {', '.join(per) or 'no names'}")
        if tuner.forget_if_redefined():
            settings.clear()
        values = [key_of(problem[name] if name in problem else read((), problem)) for name, read in per.items()]
        key = (*values, *[(name, key_of(problem[name])) for name in positions if name in problem])
        setting = settings.get(key) or tuner.look_up(problem_of(key))
        return dict(settings.setdefault(key, setting)) if setting else None

    vars(call)["best"] = best
    return cast(Autotuned[Any], call)
