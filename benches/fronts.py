"""How close each search strategy comes to the Pareto front of two objectives, and to the best point under a limit."""

import csv
import json
import os
import statistics
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import Row, figure, rows, write
from search import figure_over_seeds, in_parallel, milliseconds_per_point, search

BUDGET = 50
SEEDS = range(1, 11)
# The corner up to which hypervolume is counted, where the true front spans 0 to 1.
CORNER = 1.1
# The two objectives' values, negated where they are maximised.
Losses = tuple[float, float]


def pareto_front(points: Iterable[Losses]) -> list[Losses]:
    """The points that no other dominates, in the order of the first objective."""
    front: list[Losses] = []
    for point in sorted(points):
        if not front or point[1] < front[-1][1]:
            front.append(point)
    return front


@dataclass
class Table:
    params: list[str]
    losses: dict[tuple[float, ...], Losses]
    front: list[Losses]
    limit: float
    front_experiment: Path
    limit_experiment: Path

    def losses_of(self, points: list[Row]) -> list[Losses]:
        return [self.losses[tuple(float(row[name]) for name in self.params)] for row in points]

    def hypervolume(self, points: list[Losses]) -> float:
        (best_x, worst_y), (worst_x, best_y) = self.front[0], self.front[-1]
        volume, ceiling = 0.0, CORNER
        for first, second in pareto_front(points):
            x, y = (first - best_x) / (worst_x - best_x), (second - best_y) / (worst_y - best_y)
            if x < CORNER and y < ceiling:
                volume, ceiling = volume + (CORNER - x) * (ceiling - y), y
        return volume

    def front_score(self, points: list[Row]) -> float:
        """The hypervolume of `points` ÷ that of the true front."""
        return self.hypervolume(self.losses_of(points)) / self.hypervolume(self.front)

    def limit_score(self, points: list[Row]) -> float:
        """The best feasible value among `points` as a share of the best that there is, or 0 if none is feasible."""
        best = min(first for first, second in self.front if second <= self.limit)
        found = [first for first, second in self.losses_of(points) if second <= self.limit]
        return max((min(best / first, first / best) for first in found), default=0.0)


def load(path: Path) -> Table:
    """Loads a CSV file whose last two columns are objectives. They are minimised, unless the first is `throughput`."""
    (*params, first, second), *lines = csv.reader(path.read_text().splitlines())
    sign, direction = (-1, "maximize") if first == "throughput" else (1, "minimize")
    losses = {tuple(map(float, line[:-2])): (sign * float(line[-2]), float(line[-1])) for line in lines}
    front = pareto_front(losses.values())
    limit = statistics.median_low(point[1] for point in front)
    head = f"""params.case = {{ file = "{path}", columns = {json.dumps(params)} }}
backend.replay.file = "{path}"
[objective]
"""
    both = f'minimize = ["{first}", "{second}"]' if sign > 0 else f'maximize = "{first}"\nminimize = "{second}"'
    limited = f'{direction} = "{first}"\nsubject_to.limit = "{second} <= {limit}"'
    experiments = write(f"{path.stem}-front.toml", head + both), write(f"{path.stem}-limit.toml", head + limited)
    return Table(params, losses, front, limit, *experiments)


def front_score(strategy: str, table: Table, seed: int) -> float:
    return table.front_score(rows("show", search(table.front_experiment, strategy, seed, BUDGET)))


def limit_score(strategy: str, table: Table, seed: int) -> float:
    return table.limit_score(rows("show", search(table.limit_experiment, strategy, seed, BUDGET)))


def noisy_winner(table: Table, seed: int) -> list[Row]:
    """The winner of a search under the limit at 5% noise. The list is empty if runner names none."""
    settings = [f"search={{strategy='auto',seed={seed},budget={BUDGET}}}", f"backend.replay={{noise='5%',seed={seed}}}"]
    command = [os.environ["RUNNER"], "run", str(table.limit_experiment), "--format=json"]
    command += [f"--out={table.limit_experiment.stem}-noisy-{seed}", *(f"--set={each}" for each in settings)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr)
    return [] if done.returncode else list(json.loads(done.stdout))


def run(data: Path | None) -> None:
    if data is None:
        print("  skipped: it needs --data")
        return
    tables = {path.stem: load(path) for path in sorted((data / "fronts").glob("*.csv"))}
    if not tables:
        return
    for what, score in [("the front", front_score), ("under a limit", limit_score)]:
        for strategy in ["auto", "random"]:
            scores = in_parallel(partial(score, strategy), tables.values(), SEEDS)
            figure_over_seeds(f"{strategy}, {what}, at {BUDGET} points", scores)
            if strategy == "auto":
                means = zip(tables, map(statistics.mean, scores), strict=True)
                print("    " + ", ".join(f"{name} {mean:.3f}" for name, mean in means))
    winners = in_parallel(noisy_winner, tables.values(), SEEDS)
    by_table = zip(tables.values(), winners, strict=True)
    breaks = [table.limit_score(it) == 0 for table, each in by_table for it in each if it]
    detail = f"{sum(breaks)} of the {len(breaks)} winners of {len(tables) * len(SEEDS)} searches"
    figure("winners that truly break their limit at 5% noise, %", 100 * sum(breaks) / max(len(breaks), 1), detail)
    longest = max(tables.values(), key=lambda table: len(table.front))
    figure("choosing and recording a point, with about 200 seen, ms", milliseconds_per_point(longest.front_experiment))
