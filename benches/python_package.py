"""The Python package: its installation, the cost of a tuned call, and the times that it reports beside timeit's."""

import functools
import os
import statistics
import sys
import timeit
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy
from harness import ROOT, call, figure, in_turns, rows, seconds, write

FUNCTIONS = """import time

def loop():
    total = 0
    for number in range({count}):
        total += number

def spin():
    end = time.perf_counter() + 0.001
    while time.perf_counter() < end:
        pass
"""
FIRST_RESULT = """from experiment_runner import autotune

@autotune(params={"chunk": [10, 100, 1000]}, per=["n"])
def total(n, chunk):
    return sum(sum(range(start, min(start + chunk, n))) for start in range(0, n, chunk))

print(total(100_000), total.best(n=100_000))
"""
TIMEIT = "import timeit, work; print(*timeit.repeat(work.{name}, number=10, repeat=30))"
ROUNDS = 41


def install() -> None:
    wheel = call(ROOT / "scripts/wheel", "--out", "dist", "--binary", os.environ["RUNNER"]).stdout.strip()
    # This PATH has no Rust toolchain of rustup's, and no other runner.
    env = {"PATH": "/usr/bin:/bin"}
    call(sys.executable, "-m", "venv", "venv")
    installing = seconds(lambda: call("venv/bin/pip", "install", "--no-index", wheel, env=env))
    tuning = seconds(lambda: call("venv/bin/python", write("first.py", FIRST_RESULT), env=env))
    detail = f"{installing:.1f} s to install {Path(wheel).stat().st_size / 1e6:.0f} MB"
    figure("pip install and a first tuned call, s", installing + tuning, detail)


def tuned_calls() -> None:
    sys.path.append(str(next(Path("venv").absolute().glob("lib/*/site-packages"))))
    from experiment_runner import autotune

    def plain(x: Any, chunk: int) -> None:
        pass

    array = numpy.zeros((8, 8))
    cases: list[tuple[str, Any, Any]] = [
        ("a number", ["x"], 4),
        ("an array's shape and type", ["x"], array),
        ("a function of an argument", {"n": lambda x: len(x)}, array),
    ]
    for what, per, x in cases:
        tuned = autotune({"chunk": [1, 2, 4]}, per)(plain)
        tuned(x)
        names = {"tuned": tuned, "plain": plain, "x": x}
        timers = [timeit.Timer(text, globals=names) for text in ("tuned(x)", "plain(x, chunk=2)")]
        ours, theirs = in_turns(ROUNDS, *(functools.partial(timer.timeit, 100_000) for timer in timers))
        figure(f"a tuned call − a plain one, per {what}, µs", (ours - theirs) * 10)


def against_timeit(name: str, condition: str = "") -> None:
    """Each round starts a new process on both sides, since a process's memory layout moves its times."""
    file = write("time.toml", f'backend.python.function = "work:{name}"\nmeasure.repeat = 30')
    least: list[float] = []

    def by_timeit() -> float:
        times = [float(word) / 10 for word in call(sys.executable, "-c", TIMEIT.format(name=name)).stdout.split()]
        least.append(min(times))
        return statistics.median(times)

    ours, theirs = in_turns(ROUNDS, lambda: rows("run", file)[0]["time"], by_timeit)
    detail = f"of {theirs * 1e3:.3f} ms; {ours / statistics.median(least):.3f} of its least"
    figure(f"the time of `{name}` ÷ timeit's median{condition}", ours / theirs, detail)


def run(_: Path | None) -> None:
    install()
    tuned_calls()
    os.environ["RUNNER_PYTHON"] = sys.executable
    step = min(timeit.repeat("for number in range(30_000): total += number", "total = 0", number=1)) / 30_000
    write("work.py", FUNCTIONS.format(count=round(0.001 / step)))
    for name in "loop", "spin":
        against_timeit(name)
    # The loop allocates its integers, and what that costs in Python's own allocator depends on the process's history.
    with patch.dict(os.environ, PYTHONMALLOC="malloc"):
        against_timeit("loop", ", with malloc")
