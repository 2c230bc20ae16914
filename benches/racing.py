"""Racing over whole recorded spaces at 2% simulated noise, beside a warm-up and 7 samples of every point."""

import json
import shutil
import statistics
from pathlib import Path

from harness import figure, rows
from spaces import Space, load

SEEDS = range(1, 4)


def tune(space: Space, seed: int, race: bool) -> tuple[float, float]:
    """Returns the simulated seconds of measuring, and the fraction by which the winner is slower than the true best."""
    settings = [f"search={{seed={seed},race={str(race).lower()}}}", f"backend.replay={{noise='2%',seed={seed}}}"]
    settings += ["measure.repeat=7", "objective.repeat=20"]
    winners = rows("run", space.experiment, "--out", "run", *(f"--set={each}" for each in settings))
    records = [json.loads(line) for line in Path("run/journal.jsonl").read_text().splitlines()]
    samples = [record["sample"] for record in records if "sample" in record]
    pruned_seconds = sum(record["end"].get("limit", 0) for record in records if "end" in record)
    if not race:
        # The run without racing isn't charged for its final stage, whose samples have the key `heat`.
        samples = [sample for sample in samples if "heat" not in sample]
    shutil.rmtree("run")
    return sum(sample["elapsed"] for sample in samples) + pruned_seconds, 1 / space.score(winners) - 1


def run(data: Path | None) -> None:
    pairs = [(tune(space, seed, True), tune(space, seed, False)) for space in load(data) for seed in SEEDS]
    if not pairs:
        return
    figure("measuring time with racing ÷ without", statistics.mean(raced[0] / full[0] for raced, full in pairs))
    raced, full = (100 * statistics.mean(pair[side][1] for pair in pairs) for side in (0, 1))
    detail = f"{raced:.2f}% and {full:.2f}% off the true best"
    figure("winners worse with racing, percentage points", raced - full, detail)
