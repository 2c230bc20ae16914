"""False verdicts on identical code under a varying load, and the speed of the store."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

from harness import call, figure, in_turns, rows, runner, seconds, write

TRIALS = 200
WORK = "int main(void) { for (volatile int step = 0; step < 200000; step++) {} }\n"
LOAD = """import random, time
while True:
    end = time.time() + random.expovariate(20)
    while time.time() < end: pass
    time.sleep(random.expovariate(20))
"""


def against_gives_false_verdict() -> bool:
    command = [os.environ["RUNNER"], "run", "one.toml", "--against", "HEAD", "--format", "json"]
    verdict = json.loads(subprocess.run(command, capture_output=True).stdout)[0]["verdict"]
    return verdict in ["better", "worse"]


def promote_gives_false_verdict(trial: int) -> bool:
    """Promotes a winner that does the same work as the baseline, so that any significant difference is false."""
    (row,) = rows("promote", "twins", "--store", f"store-{trial}")
    return bool(row["decision"] == "promoted" or "is only" in row["reason"])


def store_speed() -> None:
    text = "params = { n = { from = 1, to = 10000 }, block = [1, 2] }\nobjective = { minimize = 'time', per = 'n' }\n"
    experiment = write("many.toml", text + "backend.command.run = ['true']\nmeasure.repeat = 1")
    runner("best", experiment, "--for", "n=1", "--store", "many")
    (store_file,) = Path("many").rglob("*.jsonl")
    header, entry = store_file.read_text().splitlines()
    lines = [json.dumps(json.loads(entry) | {"problem": {"n": n}}) for n in range(1, 10_001)]
    store_file.write_text("\n".join([header, *lines]))
    lookup = partial(runner, "best", experiment, "--for", "n=7777", "--store", "many", "--no-tune")
    figure("best from a store of 10,000 entries, ms", in_turns(9, partial(seconds, lookup))[0] * 1e3)


def run(_: Path | None) -> None:
    store_speed()
    call("cc", "-O1", "-o", "work", write("work.c", WORK))
    write("one.toml", "backend.command.run = ['./work']\n")
    write(
        "two.toml",
        "extends = 'one.toml'\nparams.twin = [1, 2]\nobjective = { minimize = 'time', baseline = { twin = 1 } }",
    )
    call("git", "init", "-q")
    call("git", "add", "work")
    call("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-qm", "work")
    # Repeat until the winner isn't the baseline, since otherwise `promote` has nothing to compare.
    while rows("run", "two.toml", "--out", "twins")[0]["twin"] == 1:
        call("rm", "-r", "twins")
    loads = [subprocess.Popen([sys.executable, "-c", LOAD]) for _ in range(os.cpu_count() or 1)]
    try:
        figure(f"false verdicts of --against in {TRIALS}", sum(against_gives_false_verdict() for _ in range(TRIALS)))
        figure(f"false verdicts of promote in {TRIALS}", sum(map(promote_gives_false_verdict, range(TRIALS))))
    finally:
        for load in loads:
            load.kill()
