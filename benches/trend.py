"""How well and how fast `trend` finds steps, on generated histories and on those in --data, beside asv."""

import csv
import math
import random
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import figure, rows

TOLERANCE = 3
"""A step counts as found if one is reported within this many commits of it."""

Series = dict[str, list[float]]
Steps = dict[str, list[int]]
Noise = Callable[[random.Random], Iterator[float]]


def normal(source: random.Random) -> Iterator[float]:
    while True:
        yield source.gauss()


def heavy_tailed(source: random.Random) -> Iterator[float]:
    """Student's t with 3 degrees of freedom, scaled to the quartiles of a normal distribution."""
    while True:
        yield source.gauss() / math.sqrt(source.gammavariate(1.5, 2) / 3) / 1.134


def bursts(source: random.Random) -> Iterator[float]:
    """Now and then the machine is much slower, for a commit or a few."""
    delay = 0.0
    while True:
        delay = 4 + source.expovariate(1 / 6) if source.random() < 0.025 else delay * (source.random() < 0.4)
        yield source.gauss() + delay


def correlated(source: random.Random) -> Iterator[float]:
    state = 0.0
    while True:
        state = 0.5 * state + math.sqrt(0.75) * source.gauss()
        yield state


def generate(noise: Noise, count: int, commits: int) -> tuple[Series, Steps]:
    """Every third series has no step. The others have up to three, of 2, 3 or 6 times the noise and at least 2%."""
    source = random.Random(count + commits)
    series: Series = {}
    steps: Steps = {}
    for index in range(count):
        name, deviation, level = f"s{index}", 0.003 * 20 ** source.random(), 0.0
        places = source.sample(range(15, commits - 15, 17), source.randint(1, 3)) if index % 3 else []
        series[name], steps[name] = [], places
        for commit, error in zip(range(commits), noise(source), strict=False):
            if commit in places:
                level += source.choice([-1, 1]) * max(0.02, source.choice([2, 3, 6]) * deviation)
            series[name].append(round(math.exp(level + deviation * error), 5))
    return series, steps


def read(folder: Path) -> tuple[Series, Steps]:
    """Reads series.csv and steps.csv, whose commits are called c0, c1 and so on."""
    series: Series = defaultdict(list)
    steps: Steps = defaultdict(list)
    for row in csv.DictReader((folder / "series.csv").read_text().splitlines()):
        series[row["series"]].append(float(row["time"]))
    for row in csv.DictReader((folder / "steps.csv").read_text().splitlines()):
        steps[row["series"]].append(int(row["commit"][1:]))
    return series, {name: steps[name] for name in series}


def save(series: Series) -> Path:
    lines = (f"{name},c{commit},{value}\n" for name, values in series.items() for commit, value in enumerate(values))
    Path("series.csv").write_text("series,commit,time\n" + "".join(lines))
    return Path("series.csv")


def runner_steps(file: Path) -> Steps:
    found: Steps = defaultdict(list)
    for row in rows("trend", file):
        found[row["series"]].append(int(row["commit"][1:]))
    return found


def asv_steps(series: Series) -> Steps:
    from asv import _rangemedian, step_detect  # noqa: F401 (without its C++ part, asv would be far slower)

    return {name: [segment[0] for segment in step_detect.detect_steps(values)[1:]] for name, values in series.items()}


def score(found: Steps, planted: Steps) -> tuple[float, float]:
    """F1, and the percentage of step-free series with an alarm."""
    hits = sum(any(abs(at - step) <= TOLERANCE for at in found[name]) for name in planted for step in planted[name])
    total = sum(len(found[name]) + len(planted[name]) for name in planted)
    alarms = [bool(found[name]) for name in planted if not planted[name]]
    return 2 * hits / total, 100 * sum(alarms) / len(alarms)


def accuracy(what: str, file: Path, series: Series, planted: Steps) -> None:
    ours, theirs = score(runner_steps(file), planted), score(asv_steps(series), planted)
    figure(f"{what}: F1", ours[0], f"asv {theirs[0]:.3f}")
    figure(f"{what}: step-free series with an alarm, %", ours[1], f"asv {theirs[1]:.3g}")


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def speed() -> None:
    """Runner's time includes reading the file. asv gets lists, and only every tenth, since its time is per series."""
    series, planted = generate(heavy_tailed, 1000, 2000)
    file, started = save(series), children_seconds()
    found = runner_steps(file)
    ours, started = children_seconds() - started, time.process_time()
    asv_steps(dict(list(series.items())[::10]))
    theirs = 10 * (time.process_time() - started)
    figure("1,000 series of 2,000 commits: CPU seconds", ours, f"F1 {score(found, planted)[0]:.3f}")
    figure("asv's CPU time as a multiple of that", theirs / ours, f"{theirs:.1f} s, from 100 of the series")


def run(data: Path | None) -> None:
    if data:
        accuracy("recorded noise", data / "histories/series.csv", *read(data / "histories"))
    for noise in [normal, heavy_tailed, bursts, correlated]:
        series, planted = generate(noise, 600, 200)
        accuracy(noise.__name__.replace("_", "-"), save(series), series, planted)
    speed()
