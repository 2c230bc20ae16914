"""What the benchmarks share: running runner, timing commands and printing figures."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
EXPERIMENTS = ROOT / "experiments"
FIRST_RELEASE = "53ec2ba"
Row = dict[str, Any]


def call(*command: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
    """Runs a command with further environment variables, and ends the benchmark if it fails."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    return done


def runner(*arguments: object, env: dict[str, str] | None = None) -> str:
    return call(os.environ["RUNNER"], *arguments, env=env).stdout


def rows(*arguments: object) -> list[Row]:
    found: list[Row] = json.loads(runner(*arguments, "--format", "json"))
    return found


def write(name: str, text: str) -> Path:
    Path(name).write_text(text)
    return Path(name).resolve()


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def seconds_with_cold_cache(name: str, *arguments: object) -> float:
    """Times a run into the folder `name`, with a new cache in `cache-NAME`."""
    return seconds(lambda: runner(*arguments, "--out", name, env={"RUNNER_CACHE": f"{Path.cwd()}/cache-{name}"}))


def readings_in_turns(rounds: int, *sides: Callable[[], float]) -> list[list[float]]:
    """Calls each side once in each round. The order rotates, so that drift favours none."""
    readings: list[list[float]] = [[] for _ in sides]
    for round_ in range(rounds):
        for offset in range(len(sides)):
            index = (round_ + offset) % len(sides)
            readings[index].append(sides[index]())
    return readings


def in_turns(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """The median of each side's readings."""
    return [statistics.median(side) for side in readings_in_turns(rounds, *sides)]


def usage(*command: object) -> tuple[float, float]:
    """Runs a command, and returns its seconds and its peak memory in MiB, as GNU time reports them."""
    elapsed, kibibytes = call("/usr/bin/time", "-f", "%e %M", *command).stderr.split()[-2:]
    return float(elapsed), int(kibibytes) / 1024


def figure(what: str, value: float, detail: str = "") -> None:
    print(f"  {what:<58} {value:>9.4g}  {detail}".rstrip(), flush=True)
