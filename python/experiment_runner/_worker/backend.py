"""The worker process of `[backend.python]`: it calls `setup`, and passes each function the arguments that it takes."""

from __future__ import annotations

import functools
import inspect
import json
import os
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from . import modules
from .arguments import Arguments, CopiedArguments, RemadeArguments, Values
from .comparison import Expectation, WrongResult
from .completion import device_waits
from .protocol import Message, Worker
from .snapshot import Uncopyable
from .state import ProcessState
from .trial import Trial


class Function:
    """One of the user's functions, with the names of the arguments that it takes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except ValueError:
            parameters = [inspect.Parameter("keywords", inspect.Parameter.VAR_KEYWORD)]
        self._takes_any = any(it.kind is it.VAR_KEYWORD for it in parameters)
        self._keywords = {it.name for it in parameters if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)}
        self._positional = [it.name for it in parameters if it.kind <= it.POSITIONAL_OR_KEYWORD]

    def takes(self, name: str) -> bool:
        return self._takes_any or name in self._keywords

    def select(self, keywords: Message) -> Message:
        return {name: value for name, value in keywords.items() if self.takes(name)}

    def bind(self, params: Message, values: Values) -> functools.partial[Any]:
        """`setup`'s arguments take the place of parameters with the same names."""
        filled = self._positional[: len(values[0])]
        params = {name: value for name, value in params.items() if name not in filled}
        return functools.partial(self.function, *values[0], **self.select({**params, **values[1]}))


class Problem:
    """The arguments that `setup` has made, and the reference's results for them. Points share it where they can."""

    # The problem whose `setup` ran last.
    _active: weakref.ref[Problem] | None = None

    def __init__(self, setup: Function | None, params: Message, restores: bool) -> None:
        self.expectations: dict[str, Expectation] = {}
        self.warnings: list[str] = []
        self._setup, self._params, self._restores = setup, json.dumps(params), restores
        values = self._make_arguments()
        self.names = list(values[1].keys() - params.keys())
        self.arguments = self._restored(values, may_use_originals=True) if restores else Arguments(values)

    def _make_arguments(self) -> Values:
        made = self._setup.function(**self._setup.select(json.loads(self._params))) if self._setup else None
        self._state = ProcessState() if made is not None else None
        Problem._active = weakref.ref(self)
        # A parameter that is a list or a table can be changed by a call too.
        mutable = _mutable(json.loads(self._params))
        if made is None or (type(made) is dict and all(isinstance(key, str) for key in made)):
            return (), {**mutable, **(made or {})}
        return made if type(made) is tuple else (made,), mutable

    def _restored(self, values: Values, may_use_originals: bool) -> Arguments:
        try:
            return CopiedArguments(values, may_use_originals=may_use_originals)
        except Uncopyable as error:
            if self._restores:
                self.warnings.append(
                    f"what `setup` returns can't be copied ({error}), so `setup` runs before every call; set "
                    "`restore = false` if the calls may share it"
                )
            # A strong reference would keep the problem's memory in use until the next garbage collection.
            problem = weakref.proxy(self)
            return RemadeArguments(lambda: problem._make_arguments())

    def activate(self) -> None:
        """Runs `setup` again if another problem's may have undone its effects, such as a number of threads."""
        is_active = Problem._active is not None and Problem._active() is self
        if not is_active and not (self._state and self._state.is_current()):
            self._make_arguments()

    def expectation(self, reference: Function, params: Message, settings: Message) -> Expectation:
        tolerances = settings["rtol"], settings["atol"]
        key = json.dumps([settings["functions"]["reference"], reference.select(params), tolerances])
        if key not in self.expectations:
            # The reference must not leave its answer in a buffer that the function gets next.
            arguments = self.arguments if self._restores else self._restored(self.arguments.take(), False)
            self.expectations[key] = Expectation(functools.partial(reference.bind, params), arguments, *tolerances)
        return self.expectations[key]


def _mutable(params: Message) -> Message:
    return {name: value for name, value in params.items() if isinstance(value, (list, dict))}


class Point(NamedTuple):
    problem: Problem
    trial: Trial

    def sample(self) -> Message:
        self.problem.activate()
        return self.trial.sample()


class Backend:
    def __init__(self) -> None:
        # A problem lives for as long as one of its points does.
        self._problems: weakref.WeakValueDictionary[str, Problem] = weakref.WeakValueDictionary()

    def prepare(self, params: Message, settings: Message) -> Point:
        functions = {key: Function(it) for key, it in modules.load_functions(settings["functions"]).items()}
        function, setup, reference = functions["function"], functions.get("setup"), functions.get("reference")
        for name in settings["required"]:
            if not function.takes(name) and not (setup and setup.takes(name)):
                raise TypeError(f"the parameter `{name}` has no effect: neither the function nor `setup` takes it")
        problem = self._problem(setup, params, settings)
        for name in problem.names:
            if not function.takes(name) and not (reference and reference.takes(name)):
                raise TypeError(f"`setup` returns `{name}`, but the function takes no argument of that name")
        problem.activate()
        metrics, check = settings["metrics"], None
        if reference:
            check = functools.partial(problem.expectation(reference, params, settings).check, metrics=metrics)
        trial = Trial(functools.partial(function.bind, params), problem.arguments, check, metrics, params)
        trial.warnings += problem.warnings
        for path in modules.unhashed_files(settings["hashed"]):
            trial.warnings.append(f"an edit to the imported {path} would go unnoticed; list it under `inputs`")
        return Point(problem, trial)

    def _problem(self, setup: Function | None, params: Message, settings: Message) -> Problem:
        params = {**(setup.select(params) if setup else {}), **_mutable(params)}
        if settings["restore"] is False:
            return Problem(setup, params, restores=False)
        key = json.dumps([settings["functions"].get("setup"), params])
        problem = self._problems[key] = self._problems.get(key) or Problem(setup, params, restores=True)
        return problem


def _on_error(error: Exception) -> bool:
    """Prints the traceback, which runner keeps with the failure. An error may have corrupted a device's context."""
    if isinstance(error, WrongResult):
        return False
    sys.stdout.flush()
    traceback.print_exc()
    return bool(device_waits())


def main() -> None:
    modules.ignore_bytecode_caches()
    Worker(Backend().prepare, _on_error).serve(os.environ["RUNNER_WORKER_ADDRESS"], os.environ["RUNNER_WORKER_TOKEN"])
