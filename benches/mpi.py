"""The built-in MPI benchmarks beside plain C loops and mpi4py.bench."""

import sys
from functools import partial
from pathlib import Path
from statistics import median

from harness import EXPERIMENTS, ROOT, call, figure, in_turns, readings_in_turns, rows, runner, seconds, write


def with_runner(metric: str, settings: str) -> float:
    return float(rows("run", write("e.toml", f"measure.repeat = 50\n[backend.mpi]\n{settings}"))[0][metric])


def with_plain_c(benchmark: str, size: int, iterations: int) -> float:
    return float(call("mpirun", "-n", 2, "./plain_mpi", benchmark, size, iterations).stdout)


def with_mpi4py(executor: str, workers: int) -> float:
    launcher = ["mpirun", "-n", 2, sys.executable, "-m", "mpi4py.futures"] if executor == "mpi" else [sys.executable]
    options = ["-e", executor, "-w", workers, "-m", 1024, "-n", 1024, "--no-header", "--no-stats"]
    return float(call(*launcher, "-m", "mpi4py.bench", "futures", *options).stdout.split()[-1])


def compare_with_plain_c(cases: list[tuple[str, int, int]], prefix: str = "") -> None:
    """Each case is a benchmark, the bytes of its message, and the iterations in a batch of the C loop."""
    call("mpicc", "-O2", "-o", "plain_mpi", ROOT / "benches/plain_mpi.c")
    for benchmark, size, iterations in cases:
        settings = f'benchmark = "{benchmark}"\nbytes = {size}'
        ours, theirs = readings_in_turns(
            21, partial(with_runner, "time", settings), partial(with_plain_c, benchmark, size, iterations)
        )
        # Latency can treble for seconds on end in a virtual machine, so only times of one round are comparable.
        ratio = median(mine / other for mine, other in zip(ours, theirs, strict=True))
        detail = f"{median(ours) * 1e6:.3g} µs and {median(theirs) * 1e6:.3g} µs"
        figure(f"{prefix}{benchmark} at {size} B ÷ plain C", ratio, detail)


def run(_: Path | None) -> None:
    compare_with_plain_c([("pingpong", 8, 4000), ("pingpong", 2**20, 20), ("bandwidth", 2**20, 1)])
    for pool, executor, workers in [("mpi", "mpi", 1), ("processes", "process", 2), ("threads", "thread", 2)]:
        settings = f'benchmark = "tasks"\nbytes = 1024\nmessage = "inband"\npool = "{pool}"\nworkers = {workers}'
        ours, theirs = in_turns(3, partial(with_runner, "task_rate", settings), partial(with_mpi4py, executor, workers))
        detail = f"{ours:.0f} and {theirs:.0f} tasks/s, {workers} workers"
        figure(f"tasks at 1 KiB on {pool} ÷ mpi4py.bench futures", ours / theirs, detail)
    figure("ping-pong from 1 B to 4 MiB, s", seconds(lambda: runner("run", EXPERIMENTS / "mpi/pingpong.toml")))
