"""Runs experiments, and reads runs as data frames."""

from __future__ import annotations

import csv
import importlib.util
import json
import os
import re
import shlex
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from . import _program, _toml

if TYPE_CHECKING:
    import pandas
    import polars

Frame = Literal["polars", "pandas", "dicts"]
# The file that a dict stands for. A real file of this name would take the dict's runs for its own.
_DICT_NAME = "from-python.dict"


class Table:
    """One of a run's tables. Call it for a data frame."""

    def __init__(self, results: Results, *flags: str) -> None:
        self._results, self._flags = results, flags

    @overload
    def __call__(self, frame: Literal["polars"]) -> polars.DataFrame: ...
    @overload
    def __call__(self, frame: Literal["pandas"]) -> pandas.DataFrame: ...
    @overload
    def __call__(self, frame: Literal["dicts"]) -> list[dict[str, Any]]: ...
    @overload
    def __call__(self, frame: None = None) -> Any: ...

    def __call__(self, frame: Frame | None = None) -> Any:
        """Returns a frame of this library, or a list of dicts. The default is Polars if it is installed, else pandas.

        The columns' units are in `frame.units` for Polars, and in `frame.attrs["units"]` for pandas.
        """
        frame = frame or _installed_library()
        if frame == "polars":
            return self._polars()
        if frame == "pandas":
            return self._pandas()
        if frame == "dicts":
            return json.loads(self._show("json") or "[]")
        raise ValueError(f"`frame` must be 'polars', 'pandas' or 'dicts', not {frame!r}")

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column that has one."""
        return _parquet_units(self._show("parquet"))

    def _polars(self) -> polars.DataFrame:
        import polars

        parquet = self._show("parquet")
        frame = polars.read_parquet(parquet)
        vars(frame)["units"] = _parquet_units(parquet)
        return frame

    def _pandas(self) -> pandas.DataFrame:
        import pandas

        # pandas can't read Parquet without a further library.
        rows, units = self("dicts"), self.units
        columns = list(rows[0]) if rows else next(csv.reader(self._show("csv").decode().splitlines()))
        frame = pandas.DataFrame(rows, columns=columns)
        for name in units:
            if frame[name].isna().all():
                frame[name] = frame[name].astype(float)
        frame.attrs["units"] = units
        return frame

    def _show(self, format: str) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "table")
            arguments = ["show", str(self._results.path), *self._flags, "--format", format, "--out", str(file)]
            with _program.start(arguments) as runner:
                if runner.wait():
                    raise runner.error()
                for line in runner.stderr.splitlines():
                    warnings.warn(line.removeprefix("warning: "), stacklevel=4)
            return file.read_bytes()


class Results:
    """A run. Its tables have the columns of `runner show`, `runner show --samples` and `runner show --best`."""

    def __init__(self, path: Path, exit_code: int | None = None) -> None:
        self.path = path
        """The run's folder."""
        self.exit_code = exit_code
        """From `run`: 0, or 1 if a point of a study failed or a problem has no winner."""
        self.points = Table(self)
        """A row for each point."""
        self.samples = Table(self, "--samples")
        """A row for each sample."""
        self.best = Table(self, "--best")
        """A row for each problem's winner."""

    @property
    def units(self) -> dict[str, str]:
        """The unit of each column of `points` that has one."""
        return self.points.units

    def __repr__(self) -> str:
        return f"Results({str(self.path)!r})"


def load(run: str | os.PathLike[str]) -> Results:
    """Opens a run's folder, a published folder, or the run of an experiment file that is newest now."""
    if any(Path(run).glob("journal*")):
        return Results(Path(run).absolute())
    with _program.start(["status", os.path.abspath(run), "--format=json"]) as runner:
        if runner.wait():
            raise runner.error()
        return Results(_named_folder(runner, r"^((?:'[^']*'|\"[^\"]*\"|\S)+): "))


def run(
    experiment: str | os.PathLike[str] | Mapping[str, Any],
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    profile: str | Sequence[str] = (),
    set: Mapping[str, Any] | None = None,
    where: str | None = None,
    quiet: bool = False,
) -> Results:
    """Measures an experiment: a file, or a dict with the same keys, whose paths start from the working folder.

    The keywords are the flags of `runner run`. `set` maps dotted keys to values. `quiet` hides runner's messages.
    A point that fails is a row with a `status`. Anything that stops the run raises `RunnerError`.
    """
    if isinstance(experiment, Mapping):
        if resume and out is None:
            raise ValueError("to resume an experiment that is a dict, name its run with `out`")
        file, table = _program.from_stdin(Path(_DICT_NAME)), experiment
    else:
        file, table = os.path.abspath(experiment), None
    flags = ["--resume"] * resume
    flags += [f"--{name}={value}" for name, value in [("out", out and os.fspath(out)), ("where", where)] if value]
    flags += [f"--profile={name}" for name in ([profile] if isinstance(profile, str) else profile)]
    flags += [f"--set={key}={_toml.value(value, key)}" for key, value in (set or {}).items()]
    with _program.start(["run", file, *flags], experiment=table) as runner:
        code = None
        while code is None:
            code = runner.wait(None if quiet else 0.5)
            if not quiet and code in (None, 0, 1):
                print(runner.new_messages(), end="", file=sys.stderr, flush=True)
        return Results(_named_folder(runner, r"For every column: runner show (.*) --wide$"), code)


def _named_folder(runner: _program.Process, pattern: str) -> Path:
    """The run's folder, which runner names in its last message, quoted for a shell."""
    found = re.search(pattern, runner.stderr.rstrip().rpartition("\n")[2])
    if not found:
        raise runner.error()
    return Path(shlex.split(found[1])[0]).absolute()


def _installed_library() -> Frame:
    libraries: list[Frame] = ["polars", "pandas"]
    for library in libraries:
        if importlib.util.find_spec(library):
            return library
    raise ImportError("a data frame needs Polars or pandas; install one, or ask for frame='dicts'")


def _parquet_units(parquet: bytes) -> dict[str, str]:
    """Reads the units from a file's footer, in which the JSON follows its key and a few bytes for its length."""
    text = parquet[parquet.index(b'{"units":', parquet.rindex(b"PANDAS_ATTRS")) :].decode(errors="replace")
    units: dict[str, str] = json.JSONDecoder().raw_decode(text)[0]["units"]
    return units
