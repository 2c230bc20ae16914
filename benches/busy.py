"""Wrong winners among kernels of known order, with two spinning processes on each core."""

import json
import os
import random
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import call, figure, rows, write

PROBLEMS = 200
# One at a time, the problems would take over an hour. They add to each other's load, and make it less regular.
AT_ONCE = 5
SHORTEST, LONGEST = 0.3e-3, 20e-3
# The work of each rival, relative to the best. The second is the baseline.
FACTORS = [1.0, 1.1, 1.3, 2.0]
# Each step needs the result of the one before, so the time is proportional to the number of steps.
KERNEL = """void spin(runner_block b, long steps, float *out) {
    for (long x = b.x0; x < b.x1; x++) {
        float value = x;
        for (long step = 0; step < steps; step++) value = value * 0.5f + 1.0f;
        out[x] = value;
    }
}
"""
EXPERIMENT = """params = { steps = [100000], threads = 1 }
[backend.kernel]
source = "spin.c"
name = "spin"
size = ["{{ threads }}"]
block = [1]
threads = "{{ threads }}"
args.steps = { type = "i64", value = "{{ steps }}" }
args.out = { type = "f32", shape = ["{{ threads }}"] }
"""


def tune(experiment: Path, best_steps: float, threads: int) -> tuple[str, bool]:
    """Returns the kind of outcome, and whether runner warned of the load."""
    steps = [round(best_steps * factor) for factor in FACTORS]
    settings = [f"params={{steps={random.sample(steps, len(steps))},threads={threads}}}"]
    settings += [f"objective={{minimize='time',baseline={{steps={steps[1]}}}}}"]
    done = call(os.environ["RUNNER"], "run", experiment, "--format=json", *(f"--set={each}" for each in settings))
    (winner,) = json.loads(done.stdout)
    outcome = ("right" if winner["steps"] == steps[0] else "wrong") + (" with ties" if winner["ties"] else "")
    return outcome, "busy" in done.stderr


def run(_: Path | None) -> None:
    write("spin.c", KERNEL)
    experiment = write("spin.toml", EXPERIMENT)
    (quiet,) = rows("run", experiment)
    steps_per_second = quiet["steps"] / quiet["time_min"]
    cores = sorted(os.sched_getaffinity(0))
    spin = ["sh", "-c", "while :; do :; done"]
    loads = [subprocess.Popen(["taskset", "-c", str(core), *spin]) for core in cores * 2]

    def tune_problem(problem: int) -> tuple[str, bool]:
        seconds = SHORTEST * (LONGEST / max(FACTORS) / SHORTEST) ** (problem / (PROBLEMS - 1))
        return tune(experiment, seconds * steps_per_second, len(cores) if problem % 2 else 1)

    try:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            results = list(pool.map(tune_problem, range(PROBLEMS)))
    finally:
        for load in loads:
            load.kill()
    outcomes = Counter(outcome for outcome, _ in results)
    detail = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    figure(f"confident wrong winners in {PROBLEMS}", outcomes["wrong"], detail)
    figure(f"runs that warned of a busy machine in {PROBLEMS}", sum(has_warned for _, has_warned in results))
