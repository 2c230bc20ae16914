"""What `run --jobs` gains on a CPU-bound sweep, and what a search loses when 8 of its points are pending at once."""

import os
import statistics
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import call, figure, in_turns, rows, runner, seconds, write
from search import figure_over_seeds, in_parallel, search
from spaces import Space, load

PROGRAM = """
#include <stdlib.h>
int main(int count, char **words) {
    volatile unsigned long state = 1;
    for (long left = atol(words[1]); left > 0; left--) state = state * 6364136223846793005UL + 1;
    return count != 2;
}
"""
# The points' work differs by a factor of about 2, so that a fixed split would leave a job idle.
SWEEP = """
params.millions = { from = 25, to = 56 }
backend.command.run = ["./spin", "{{ millions * 1000000 }}"]
measure = { warmup = 1, repeat = 3 }
"""
JOBS = 8
BUDGET = 100
SEEDS = range(1, 1 + int(os.environ.get("SEEDS", "8")))
# A sample must take much longer than choosing a point, or fewer points would be pending than there are jobs.
SLOW_SAMPLES = ("backend.replay.delay=800ms", "objective.finalists=1", "objective.repeat=1")
# Those searches mostly sleep, so they overlap. They start apart, or a job that is first would get ahead of the others.
SEARCHES_AT_ONCE = 12
SECONDS_APART = 1.8


def sweeps() -> None:
    if len(os.sched_getaffinity(0)) < 2:
        print("  skipped: the sweep needs 2 cores")
        return
    call("cc", "-O2", "-o", "spin", write("spin.c", PROGRAM))
    for name, text in [("sweep", SWEEP), ("sweep with a baseline", SWEEP + "objective.baseline.millions = 40\n")]:
        path = write("sweep.toml", text)
        sides = [partial(seconds, partial(runner, "run", path, "--jobs", jobs)) for jobs in (1, 2)]
        one, two = in_turns(3, *sides)
        figure(f"speed of --jobs 2 ÷ one job, {name}", one / two, f"{one:.1f} s and {two:.1f} s for 32 points")


def alone(space: Space, seed: int) -> float:
    return space.score(rows("show", search(space.experiment, "auto", seed, BUDGET)))


def together(space: Space, seed: int) -> tuple[float, float]:
    """The score of a search by several jobs, and the most points that one job measured ÷ an even share."""
    folder = search(space.experiment, "auto", seed, BUDGET, *SLOW_SAMPLES, jobs=JOBS)
    points = rows("show", folder)
    if len(points) != BUDGET:
        raise SystemExit(f"{JOBS} jobs visited {len(points)} points of {space.name}, with a budget of {BUDGET}")
    query = "select count(*) as n from samples where phase = 'explore' group by device"
    counts = [row["n"] for row in rows("query", query, folder)]
    return space.score(points), max(counts) / (sum(counts) / JOBS)


def searches(spaces: list[Space]) -> None:
    one = in_parallel(alone, spaces, SEEDS)
    with ThreadPoolExecutor(SEARCHES_AT_ONCE) as pool:

        def start(space: Space, seed: int) -> Future[tuple[float, float]]:
            time.sleep(SECONDS_APART)
            return pool.submit(together, space, seed)

        futures = [[start(space, seed) for seed in SEEDS] for space in spaces]
        results = [[future.result() for future in each] for each in futures]
    many = [[score for score, _ in each] for each in results]
    figure_over_seeds(f"one job's score at {BUDGET} points", one)
    figure_over_seeds(f"{JOBS} jobs' score at {BUDGET} points", many)
    gaps = [[b - a for a, b in zip(*pair, strict=True)] for pair in zip(one, many, strict=True)]
    figure_over_seeds("their difference", gaps)
    busiest = statistics.mean(share for each in results for _, share in each)
    figure("the busiest job's points ÷ an even share", busiest, "near 1 if all jobs were measuring at once")


def run(data: Path | None) -> None:
    sweeps()
    if spaces := load(data):
        searches(spaces)
