"""Runs each test in a project of its own, with the package in python/ and the program in $RUNNER."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "python"))
os.environ["PATH"] = f"{Path(os.environ['RUNNER']).parent}:{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RUNNER_RESULTS", str(tmp_path / "results"))
    monkeypatch.setenv("RUNNER_CACHE", str(tmp_path / "cache"))


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))


def edit(name, old, new):
    """Keeps the file's time, as an edit within a second does for Python's cache of bytecode."""
    text, status = Path(name).read_text(), os.stat(name)
    assert old in text
    Path(name).write_text(text.replace(old, new))
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


def call(*command, code=0, **variables):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, timeout=600)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def python(*arguments):
    return call(sys.executable, "-B", *arguments, PYTHONPATH=str(ROOT / "python"))
