"""The time and memory that `show` takes on long journals."""

import json
import os
import random
import shutil
import statistics
import zlib
from pathlib import Path

from harness import call, figure, runner, usage, write

POINTS = 10_000


def long_run(samples: int) -> Path:
    """Extends the journal of the run in `seed` to this many samples, by copying its samples with added noise."""
    folder = Path(f"run-{samples}")
    shutil.copytree("seed", folder)
    lines = Path("seed/journal.jsonl").read_text().splitlines()
    seeds = [record["sample"] for record in map(json.loads, lines) if "sample" in record]
    with open(folder / "journal.jsonl", "w") as journal:
        journal.writelines(f"{line}\n" for line in lines if '"end"' not in line and '"finish"' not in line)
        for index in range(len(seeds), samples):
            seed = seeds[index % len(seeds)]
            noise = random.lognormvariate(0, 0.05)
            metrics = {name: value * noise for name, value in seed["metrics"].items()}
            body = json.dumps({"sample": seed | {"round": index // POINTS, "metrics": metrics}}, separators=(",", ":"))
            journal.write(f'{{"crc":"{zlib.crc32(body.encode()):08x}",{body[1:]}\n')
        journal.writelines(f"{line}\n" for line in lines if '"end"' in line or '"finish"' in line)
    call("sync")
    return folder


def run(_: Path | None) -> None:
    experiment = f"""params = {{ a = {{ from = 1, to = {POINTS // 100} }}, b = {{ from = 1, to = 100 }} }}
backend.command.run = ["true"]
metrics.rate.expr = "a / time"
measure = {{ warmup = 0, repeat = 1 }}
objective.baseline = {{ a = 1, b = 1 }}"""
    runner("run", write("seed.toml", experiment), "--out", "seed")
    costs = []
    for samples in [1_000_000, 10_000_000]:
        folder = long_run(samples)
        readings = [usage(os.environ["RUNNER"], "show", folder, "--format", "csv") for _ in range(3)]
        costs.append([statistics.median(column) for column in zip(*readings, strict=True)])
        shutil.rmtree(folder)
    (time, memory), (more_time, more_memory) = costs
    figure("show on a million samples of 6 metrics, s", time)
    figure("show on a million samples, MiB", memory)
    figure("ten times the samples ÷ that, time", more_time / time)
    figure("ten times the samples ÷ that, memory", more_memory / memory)
