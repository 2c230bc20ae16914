"""What every benchmark needs: running runner, timing commands and printing figures."""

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
Row = dict[str, Any]


def call(*command: object, env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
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


def in_turns(rounds: int, *sides: Callable[[], float]) -> list[float]:
    """The median of each side. They take turns going first, so that drift favours none."""
    readings: list[list[float]] = [[] for _ in sides]
    for round_ in range(rounds):
        for offset in range(len(sides)):
            index = (round_ + offset) % len(sides)
            readings[index].append(sides[index]())
    return [statistics.median(side) for side in readings]


def usage(*command: object) -> tuple[float, float]:
    """Seconds and peak MiB, by GNU time."""
    elapsed, kibibytes = call("/usr/bin/time", "-f", "%e %M", *command).stderr.split()[-2:]
    return float(elapsed), int(kibibytes) / 1024


def figure(what: str, value: float, low: float | None = None, high: float | None = None, detail: str = "") -> None:
    met = (low is None or value >= low) and (high is None or value <= high)
    target = " and ".join(f"{sign} {bound:g}" for sign, bound in [("≥", low), ("≤", high)] if bound is not None)
    verdict = f"{target}: {'met' if met else 'MISSED'}" if target else ""
    print(f"  {what:<58} {value:>9.4g}  {verdict:<26} {detail}".rstrip(), flush=True)
