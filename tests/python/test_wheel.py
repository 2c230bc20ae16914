"""The wheel, installed by pip in a new environment that has nothing else."""

import os
import sys
from pathlib import Path

from conftest import ROOT, call, write

PROGRAM = """
    import time
    import experiment_runner as er

    @er.autotune({"ms": [50, 1]}, measure={"repeat": 3})
    def f(ms: int) -> int:
        time.sleep(ms / 1000)
        return ms

    print(f() + 1, er.load("e.toml").points("dicts")[0]["in_venv"] == 1)
"""


def test_the_wheel_has_the_program_and_a_typed_module(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    # Compressing the symbols would take most of this test's time.
    call("strip", "-o", "runner", os.environ["RUNNER"])
    wheel = call(ROOT / "scripts/wheel", "--out", "dist", "--binary", "runner").stdout.strip()
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", "--no-index", wheel)
    write("work.py", "import sys\ndef f(): return {'in_venv': sys.prefix.endswith('/venv')}")
    write("e.toml", 'backend.python.function = "work:f"\nmeasure.repeat = 2')
    write("main.py", PROGRAM)
    # The environment isn't activated, and no other runner is on the PATH.
    path = {"PATH": "/usr/bin:/bin"}
    call("venv/bin/runner", "run", "e.toml", **path)
    assert call("venv/bin/python", "main.py", **path).stdout == "2 True\n"
    assert call("venv/bin/python", "-m", "experiment_runner", "--version", **path).stdout.startswith("runner ")

    write("misuse.py", "from main import f\ntext: str = f()")
    errors = call(sys.executable, "-m", "mypy", "--strict", "--python-executable=venv/bin/python", "misuse.py", code=1)
    assert 'expression has type "int"' in errors.stdout and "Found 1 error" in errors.stdout


def test_another_program_is_not_packed():
    done = call(ROOT / "scripts/wheel", "--out", "dist", "--binary", "/bin/true", code=1)
    assert "is not runner" in done.stderr and not Path("dist").exists()
