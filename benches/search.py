"""How close each strategy comes to the best recorded time, through the whole of runner."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import figure, rows, runner, seconds
from spaces import Space, load

SEEDS = range(1, 21)
TARGETS = {50: 0.93, 100: 0.965, 200: 0.995}


def search(space: Space, strategy: str, seed: int, budget: int) -> Path:
    folder = Path(f"{space.name}-{strategy}-{seed}-{budget}")
    settings = [f"search={{strategy='{strategy}',seed={seed},budget={budget}}}", "measure={warmup=0,repeat=1}"]
    runner("run", space.experiment, "--out", folder, "--format", "csv", *(f"--set={each}" for each in settings))
    return folder


def scores(strategy: str, job: tuple[Space, int]) -> dict[int, float]:
    """A larger budget continues a smaller one, so one run serves for all."""
    visited = rows("show", search(job[0], strategy, job[1], max(TARGETS)))
    return {budget: job[0].score(visited[:budget]) for budget in TARGETS}


def run(data: Path | None) -> None:
    spaces = load(data)
    if not spaces:
        return
    for strategy, seeds in [("auto", SEEDS), ("random", SEEDS[:10])]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(partial(scores, strategy), [(space, seed) for space in spaces for seed in seeds]))
        for budget, target in TARGETS.items():
            each = [result[budget] for result in results]
            by_seed = [statistics.mean(each[seed :: len(seeds)]) for seed in range(len(seeds))]
            detail = f"standard error {statistics.stdev(by_seed) / len(seeds) ** 0.5:.3f}"
            low = target if strategy == "auto" else None
            figure(f"{strategy} at {budget} points", statistics.mean(each), low=low, detail=detail)
    largest = max(spaces, key=lambda space: len(space.times))
    took = {budget: seconds(partial(search, largest, "auto", 0, budget)) for budget in [170, 230, 2000]}
    figure("choosing and recording a point, with about 200 seen, ms", (took[230] - took[170]) / 60 * 1e3, high=20)
    figure("a budget of 2,000, s", took[2000])
