"""How close each search strategy comes to the best recorded time of a space."""

import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from harness import figure, rows, seconds
from spaces import Space, load

SEEDS = range(1, 21)
Table = TypeVar("Table")
Score = TypeVar("Score")


def search(experiment: Path, strategy: str, seed: int, budget: int, *settings: str, jobs: int = 1) -> Path:
    """Runs a search with one sample of each point, and returns its folder."""
    folder = Path(tempfile.mkdtemp(dir=".")) / "run"
    settings += (f"search={{strategy='{strategy}',seed={seed},budget={budget}}}", "measure={warmup=0,repeat=1}")
    command = [os.environ["RUNNER"], "run", str(experiment), f"--out={folder}", "--format=csv"]
    command += [f"--jobs={jobs}"] if jobs > 1 else []
    done = subprocess.run(command + [f"--set={each}" for each in settings], capture_output=True, text=True)
    # Exit code 1 means that there is no winner, which is a search's poor result and not an error.
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return folder


def in_parallel(work: Callable[[Table, int], Score], tables: Iterable[Table], seeds: range) -> list[list[Score]]:
    """The result of each seed, for each table."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        futures = [[pool.submit(work, table, seed) for seed in seeds] for table in tables]
        return [[future.result() for future in each] for each in futures]


def figure_over_seeds(what: str, scores: list[list[float]]) -> None:
    by_seed = [statistics.mean(each) for each in zip(*scores, strict=True)]
    detail = f"standard error {statistics.stdev(by_seed) / len(by_seed) ** 0.5:.3f}, {len(by_seed)} seeds"
    figure(what, statistics.mean(by_seed), detail)


def milliseconds_per_point(experiment: Path) -> float:
    before, after = (seconds(partial(search, experiment, "auto", 0, budget)) for budget in [170, 230])
    return (after - before) / 60 * 1e3


def cold_scores(strategy: str, budgets: list[int], space: Space, seed: int) -> dict[int, float]:
    """The score at each budget. A larger budget visits the points of a smaller one first, so one run is enough."""
    visited = rows("show", search(space.experiment, strategy, seed, max(budgets)))
    return {budget: space.score(visited[:budget]) for budget in budgets}


def warm_score(spaces: list[Space], space: Space, seed: int) -> float:
    """The score after 20 points, given the whole of the other spaces that have the same parameters."""
    others = [str(other.file) for other in spaces if other.params == space.params and other is not space]
    folder = search(space.experiment, "auto", seed, 20, f"search.warm_start={json.dumps(others)}")
    return space.score(rows("show", folder))


def run(data: Path | None) -> None:
    spaces = load(data)
    if not spaces:
        return
    plan = [("auto", [20, 50, 100], SEEDS), ("auto", [200], SEEDS[:3]), ("random", [20, 50, 100, 200], SEEDS[:5])]
    for strategy, budgets, seeds in plan:
        results = in_parallel(partial(cold_scores, strategy, budgets), spaces, seeds)
        for budget in budgets:
            figure_over_seeds(f"{strategy} at {budget} points", [[it[budget] for it in each] for each in results])
    warm = in_parallel(partial(warm_score, spaces), spaces, SEEDS[:5])
    figure_over_seeds("auto at 20 points, warm-started from the other GPUs", warm)
    score, name = min((statistics.mean(each), space.name) for space, each in zip(spaces, warm, strict=True))
    figure("the same on its worst space", score, name)
    largest = max(spaces, key=lambda space: len(space.times)).experiment
    figure("choosing and recording a point, with about 200 seen, ms", milliseconds_per_point(largest))
    figure("a budget of 2,000, s", seconds(partial(search, largest, "auto", 0, 2000)))
