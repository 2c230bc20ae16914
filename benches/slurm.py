"""Packing points into jobs on the two-node test cluster, and handling a run of 1,000 jobs."""

import os
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from harness import ROOT, call, figure, rows, runner, seconds, write

SHORT = """params.n = { from = 1, to = 200 }
backend.command.run = ["true", "{{ n }}"]
measure.repeat = 6
slurm.time = "10m"
"""
LARGE = """params = { a = { from = 1, to = 400 }, b = { from = 1, to = 250 } }
backend.command.run = ["true", "{{ a }}", "{{ b }}"]
measure.repeat = 6
slurm = { time = "10m", jobs = 1000, options = ["--hold"] }
"""


def job_for_each_point() -> None:
    """The cheapest way to give each point a job: one array, whose tasks only run the command 7 times."""
    call("sbatch", "--wait", "--array=1-200", "--exclusive", "--output=/dev/null", "--wrap", "/bin/true;" * 7)


def count_calls(command: str) -> Path:
    """Puts a wrapper on the PATH, which adds a line to the returned file at each call."""
    log, real = Path(f"{command}.log").resolve(), shutil.which(command)
    Path("bin").mkdir(exist_ok=True)
    write(f"bin/{command}", f'#!/bin/sh\necho >> "{log}"\nexec {real} "$@"\n').chmod(0o755)
    os.environ["PATH"] = f"{Path('bin').resolve()}:{os.environ['PATH']}"
    return log


def write_shard_journals() -> None:
    """Splits the journal of a real run of 100,000 points and 700,000 samples into the journals of 1,000 shards."""
    with open("recorded.csv", "w") as file:
        print("a,b,time", *(f"{a},{b},{a + b}" for a in range(1, 401) for b in range(1, 251)), sep="\n", file=file)
    replayed = LARGE.splitlines()[0] + '\nbackend.replay = { file = "recorded.csv", noise = "2%" }\nmeasure.repeat = 6'
    runner("run", write("whole.toml", replayed), "--out", "whole")
    shards: list[list[str]] = [[] for _ in range(1000)]
    with open("whole/journal.jsonl") as journal:
        for line in journal:
            key = re.search(r'"key":"(\w+)"', line)
            for shard in [shards[int(key[1], 16) % 1000]] if key else shards:
                shard.append(line)
    Path("shards").mkdir()
    for number, lines in enumerate(shards, 1):
        write(f"shards/journal-{number}-of-1000.jsonl", "".join(lines))


def run(_: Path | None) -> None:
    path = os.environ["PATH"]
    with subprocess.Popen(
        [ROOT / "scripts/cluster"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as cluster:
        assert cluster.stdout
        os.environ["SLURM_CONF"] = cluster.stdout.readline().strip()
        packed = seconds(partial(runner, "run", write("short.toml", SHORT), "--on", "slurm", "--set", "slurm.jobs=2"))
        separate = seconds(job_for_each_point)
        figure("200 points: a job for each ÷ packed", separate / packed, f"{separate:.1f} s and {packed:.1f} s")
        large = write("large.toml", LARGE)
        figure("plan of 100,000 points over 1,000 jobs, s", seconds(partial(runner, "plan", large, "--on", "slurm")))
        figure("submitting them, s", seconds(partial(runner, "run", large, "--on", "slurm", "--detach")))
        calls = count_calls("squeue")
        figure("their status, s", seconds(partial(runner, "status", large)))
        figure("calls of squeue for it", len(calls.read_text()))
        runner("cancel", large)
    os.environ["PATH"] = path
    del os.environ["SLURM_CONF"]
    write_shard_journals()
    figure("show on 1,000 journals, s", seconds(partial(runner, "show", "shards", "--format", "csv")))
    if (points := len(rows("show", "shards"))) != 100_000:
        raise SystemExit(f"show found {points} of the 100,000 points")
