"""Finds and starts the `runner` program."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from . import _toml


class RunnerError(RuntimeError):
    """Runner gave no answer. The text is its message, and `exit_code` is its exit code."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@functools.cache
def executable() -> str:
    """The program that was installed with this package, or else the one on the PATH."""
    site = Path(__file__).parent.parent
    for record in site.glob("experiment_runner-*.dist-info/RECORD"):
        listed = [line.partition(",")[0] for line in record.read_text().splitlines()]
        # `pip install --target` puts the program elsewhere than it records.
        for path in [site / "bin/runner", *(site / name for name in listed if name.endswith("bin/runner"))]:
            if path.is_file():
                return os.path.normpath(path)
    if found := shutil.which("runner"):
        return os.path.abspath(found)
    raise RunnerError("can't find the program `runner`; install the wheel of experiment-runner, or put it on PATH", 3)


def environment() -> dict[str, str]:
    variables = {"RUNNER_PYTHON": sys.executable, **os.environ}
    # Runner may be started in another folder.
    for name in {"RUNNER_RESULTS", "RUNNER_CACHE"} & variables.keys():
        variables[name] = variables[name] and os.path.abspath(variables[name])
    return variables


class Process:
    """A running `runner`. Its output goes to files, so that it never waits for this process to read it."""

    def __init__(self, process: subprocess.Popen[bytes], stdout: IO[bytes], stderr: IO[bytes]) -> None:
        self._process, self._stdout, self._stderr = process, stdout, stderr
        self._shown = 0

    def wait(self, seconds: float | None = None) -> int | None:
        """Returns the exit code, or `None` if runner is still running after this long."""
        try:
            return self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None

    @property
    def stdout(self) -> str:
        return _read(self._stdout).decode(errors="replace")

    @property
    def stderr(self) -> str:
        return _read(self._stderr).decode(errors="replace")

    def new_messages(self) -> str:
        """The whole lines that runner has written to stderr since the last call."""
        new = _read(self._stderr, self._shown)
        new = new[: new.rfind(b"\n") + 1]
        self._shown += len(new)
        return new.decode(errors="replace")

    def error(self) -> RunnerError:
        code, messages = self._process.wait(), f"\n{self.stderr}"
        _, mark, error = messages.rpartition("\nerror: ")
        return RunnerError((error if mark else messages).strip() or f"runner ended with the code {code}", code)


def _read(file: IO[bytes], offset: int = 0) -> bytes:
    # Runner writes at the file's position, so reading must not move that.
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size - offset, offset)


@contextlib.contextmanager
def start(
    arguments: Sequence[str],
    *,
    experiment: Mapping[str, Any] | None = None,
    folder: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> Iterator[Process]:
    """Starts runner with `experiment` as its input. An exception, such as that of Ctrl-C, stops it."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(_toml.document(experiment or {}).encode())
        stdin.seek(0)
        command, env = [executable(), *arguments], {**environment(), **(variables or {})}
        with subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=stderr, cwd=folder, env=env) as process:
            try:
                yield Process(process, stdout, stderr)
            finally:
                process.terminate()
                process.wait()


def from_stdin(path: Path) -> str:
    """The argument that makes runner read an experiment from its input, as if it were this file."""
    return f"stdin:{path.absolute()}"
