"""How close each search strategy comes to the best recorded time of a space."""

import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import figure, rows, runner, seconds
from spaces import Space, load

SEEDS = range(1, 21)
BUDGETS = [50, 100, 200]


def search(space: Space, strategy: str, seed: int, budget: int) -> Path:
    folder = Path(f"{space.name}-{strategy}-{seed}-{budget}")
    settings = [f"search={{strategy='{strategy}',seed={seed},budget={budget}}}", "measure={warmup=0,repeat=1}"]
    runner("run", space.experiment, "--out", folder, "--format", "csv", *(f"--set={each}" for each in settings))
    return folder


def scores(strategy: str, job: tuple[Space, int]) -> dict[int, float]:
    """The score at each budget. A larger budget visits the points of a smaller one first, so one run is enough."""
    visited = rows("show", search(job[0], strategy, job[1], max(BUDGETS)))
    return {budget: job[0].score(visited[:budget]) for budget in BUDGETS}


def run(data: Path | None) -> None:
    spaces = load(data)
    if not spaces:
        return
    for strategy, seeds in [("auto", SEEDS), ("random", SEEDS[:10])]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(partial(scores, strategy), [(space, seed) for space in spaces for seed in seeds]))
        for budget in BUDGETS:
            each = [result[budget] for result in results]
            by_seed = [statistics.mean(each[seed :: len(seeds)]) for seed in range(len(seeds))]
            detail = f"standard error {statistics.stdev(by_seed) / len(seeds) ** 0.5:.3f}"
            figure(f"{strategy} at {budget} points", statistics.mean(each), detail)
    largest = max(spaces, key=lambda space: len(space.times))
    elapsed = {budget: seconds(partial(search, largest, "auto", 0, budget)) for budget in [170, 230, 2000]}
    figure("choosing and recording a point, with about 200 seen, ms", (elapsed[230] - elapsed[170]) / 60 * 1e3)
    figure("a budget of 2,000, s", elapsed[2000])
