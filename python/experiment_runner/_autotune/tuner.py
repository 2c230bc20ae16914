"""Finds the setting for a problem through `runner best`."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import json
import os
import re
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from .. import _program
from .._worker.arguments import Bind, Values
from .._worker.comparison import Expectation, WrongResult
from .._worker.modules import is_users_file
from .._worker.protocol import Message
from .._worker.snapshot import Pickled, Snapshot, array_library
from . import identity
from .locks import turn_to_tune
from .problems import Scalar
from .session import CallArguments, Session, listening

Setting = dict[str, Any]

# A call is waiting for the answer, so sampling stops sooner than in an experiment file.
_MEASURE = {"repeat": {"min": 6, "max": 30, "precision": "2%", "time": "1s"}}
# How long a new winner may be compared with the setting that an edit has made stale.
_COMPARISON_TIME = "1s"


class _ThreadState(threading.local):
    def __init__(self) -> None:
        # The setting that is being tried, for each function that this thread is tuning.
        self.trials: dict[Tuner, Setting] = {}


_thread = _ThreadState()


@dataclasses.dataclass(eq=False)
class Tuner:
    """A function with the options of `autotune`. A problem also has the tuned parameters that a call has fixed."""

    function: Callable[..., Any]
    axes: dict[str, dict[Scalar, Any]]
    shared: Collection[str]
    reference: Callable[..., Any] | None
    tolerances: tuple[float | None, float | None]
    # Further tables of the experiment.
    tables: Mapping[str, Mapping[str, Any]]
    store: str | None
    verbose: bool
    per_functions: Collection[Callable[..., Any]]
    helpers: list[identity.Helper] = dataclasses.field(default_factory=list)

    def setting_on_trial(self) -> Setting | None:
        """The setting for a call that the function makes of itself while it is being tuned."""
        return _thread.trials.get(self)

    def look_up(self, problem: dict[str, Scalar]) -> Setting | None:
        with self._start(problem, "--no-tune") as runner:
            if runner.wait() not in (0, 1):
                raise runner.error()
            return self._read_setting(runner, problem)

    def tune(self, problem: dict[str, Scalar], values: Values) -> Setting:
        arguments = CallArguments(inspect.signature(self.function), values, self.shared)
        with turn_to_tune(f"{self._file} {problem}", is_nested=bool(_thread.trials)) as show_progress:
            # Another thread or process may have tuned it meanwhile.
            if (setting := self.look_up(problem)) is not None:
                return setting
            try:
                return self._serve(problem, arguments, show_progress)
            finally:
                _thread.trials.pop(self, None)

    def _serve(
        self, problem: dict[str, Scalar], arguments: CallArguments, show_progress: Callable[[], None]
    ) -> Setting:
        def bind(params: Message) -> Bind:
            return functools.partial(self._bind, arguments, self._setting(params, problem))

        # The reference may call the function too.
        _thread.trials[self] = self._setting({name: next(iter(axis)) for name, axis in self.axes.items()}, problem)
        session = Session(bind, arguments, self._expectation(arguments, problem))
        with (
            listening() as listener,
            self._start(problem, f"--max-time={_COMPARISON_TIME}", listener.getsockname()) as runner,
        ):
            session.serve(listener, runner, show_progress)
            setting = self._read_setting(runner, problem)
            if setting is None and session.first_error and not isinstance(session.first_error, WrongResult):
                raise session.first_error
            if setting is None:
                error = runner.error()
                raise _program.RunnerError("\n".join([*_complaints(runner), str(error)]), error.exit_code)
            for line in runner.stderr.splitlines() if self.verbose else _complaints(runner):
                print(f"{self._file.stem}: {line}", file=sys.stderr)
            if session.disagreement:
                first, second = (self._setting(params, problem) for params in session.disagreement)
                print(
                    f"{self._file.stem}: warning: {first} and {second} give different results, and the fastest "
                    "setting was chosen all the same; pass `reference` to rule out wrong ones",
                    file=sys.stderr,
                )
            changing = [self._setting(params, problem) for params, changes in session.changes if changes]
            is_winner = (all(it[name] is value for name, value in setting.items()) for it in changing)
            if len(changing) < len(session.changes) and any(is_winner):
                print(
                    f"{self._file.stem}: warning: the winner {setting} changes its arguments, unlike other settings",
                    file=sys.stderr,
                )
            return setting

    def _bind(self, arguments: CallArguments, setting: Setting, copies: Values) -> functools.partial[Any]:
        # A trial must not change a list that the real call is going to get.
        setting = {name: value.copy() if type(value) in (list, dict, set) else value for name, value in setting.items()}
        _thread.trials[self] = setting
        args, kwargs = arguments.values(copies)
        return functools.partial(self.function, *args, **kwargs, **setting)

    def _expectation(self, arguments: CallArguments, problem: dict[str, Scalar]) -> Expectation | None:
        if (reference := self.reference) is None:
            return None

        def bind(copies: Values) -> functools.partial[Any]:
            args, kwargs = arguments.values(copies)
            return functools.partial(reference, *args, **{k: v for k, v in kwargs.items() if k not in self.axes})

        arrays = [value for value in arguments.shared.values() if array_library(value)]
        before, pickled = Snapshot(arrays), Pickled.of(arrays).data
        expectation = Expectation(bind, arguments.copies, *self.tolerances)
        if not before.matches(arrays, pickled):
            raise ValueError("the reference writes to a `shared` array, where any setting would then find the answer")
        return expectation

    def _setting(self, params: Mapping[str, Any], problem: dict[str, Scalar]) -> Setting:
        return {name: axis[params[name]] for name, axis in self.axes.items() if name not in problem}

    def _read_setting(self, runner: _program.Process, problem: dict[str, Scalar]) -> Setting | None:
        if not runner.stdout:
            return None
        # The table renames a parameter that has the name of one of its other columns, so they are read by position.
        cells = json.loads(runner.stdout)[0].values()
        return self._setting(dict(zip(self._params(problem), cells)), problem)

    def _params(self, problem: dict[str, Scalar]) -> dict[str, list[Scalar]]:
        tuned = {name: list(axis) for name, axis in self.axes.items() if name not in problem}
        return {**{name: [value] for name, value in problem.items()}, **tuned}

    def _start(self, problem: dict[str, Scalar], flag: str, socket: str = "") -> Any:
        experiment = {
            **self.tables,
            "params": self._params(problem),
            "backend": {"python": {"function": self._file.stem, "caller": self._code_hash}},
            "measure": {**_MEASURE, **self.tables.get("measure", {})},
            "objective": {"minimize": "time", "per": list(problem)},
        }
        arguments = ["best", _program.from_stdin(self._file), "--format=json", flag]
        arguments += [f"--store={self.store}"] if self.store else []
        variables = {"RUNNER_PYTHON_CALLER": socket}
        return _program.start(arguments, experiment=experiment, folder=self._file.parent, variables=variables)

    def forget_if_redefined(self) -> bool:
        """Returns whether a notebook has defined one of the function's helpers again since the code was hashed."""
        if all(variables.get(name) is value for variables, name, value in self.helpers):
            return False
        self.helpers = []
        vars(self).pop("_code_hash", None)
        return True

    @functools.cached_property
    def _code_hash(self) -> str:
        """It is computed at the first call, when the helpers that follow the function have been defined too."""
        values = [value for axis in self.axes.values() for value in axis.values()]
        code, self.helpers = identity.code_hash(self.function, self.reference, *self.per_functions, *values)
        return identity.digest([code, repr([list(axis) for axis in self.axes.values()]), repr(self.tolerances)])

    @functools.cached_property
    def _file(self) -> Path:
        """Where the function's experiment would be if it were a file. That decides its project and its store."""
        function = inspect.unwrap(self.function)
        source = getattr(function, "__globals__", {}).get("__file__") or ""
        if not os.path.isfile(source):
            folder, module = Path.cwd(), "main"
        elif is_users_file(source) and os.access(os.path.dirname(os.path.abspath(source)), os.W_OK):
            folder, module = Path(source).absolute().parent, Path(source).stem
        else:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "runner", "autotune")
            module = Path(source).stem if function.__module__ == "__main__" else function.__module__
            folder.mkdir(parents=True, exist_ok=True)
        name = getattr(function, "__qualname__", type(function).__name__).replace(".<locals>", "")
        words = filter(None, [module, re.sub(r"[^\w.]", "", name), identity.closure_hash(self.function)])
        return folder / f"{'.'.join(words)}.toml"


def _complaints(runner: _program.Process) -> list[str]:
    """Runner's warnings, and the settings that failed."""
    return re.findall(r"^(?:warning:|(?:failed|wrong|timeout|crashed) at) .*", runner.stderr, re.MULTILINE)
