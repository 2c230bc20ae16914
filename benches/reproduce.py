"""Verdicts of `reproduce` on a steady program, as it was published and when it is 30% slower."""

import json
import os
import subprocess
from pathlib import Path

from harness import figure, rows, runner, write

TRIES = 20
# The program sleeps for a fixed time, since one that computes would drift by more than 2% on a shared machine.
PROGRAM = """#include <stdlib.h>
#include <unistd.h>
int main(void) { return usleep(getenv("SLOWER") ? 65000 : 50000); }
"""
EXPERIMENT = """[backend.command]
build = "cc -o {{ build_dir }}/steady steady.c"
run = ["{{ build_dir }}/steady"]
inputs = ["steady.c"]
[measure]
repeat = 10
"""


def verdict(folder: str, env: dict[str, str]) -> tuple[int, str]:
    command = [os.environ["RUNNER"], "reproduce", folder, "--yes", "--format", "json"]
    done = subprocess.run(command, capture_output=True, env=os.environ | env)
    return done.returncode, json.loads(done.stdout)[0]["verdict"]


def run(_: Path | None) -> None:
    write("steady.c", PROGRAM)
    write("steady.toml", EXPERIMENT)
    reproduced, caught, medians = 0, 0, []
    for folder in (f"published-{number}" for number in range(TRIES)):
        medians.append(rows("run", "steady.toml")[0]["time"])
        runner("publish", "steady.toml", "--to", folder)
        reproduced += verdict(folder, {}) == (0, "reproduced")
        caught += verdict(folder, {"SLOWER": "1"}) == (1, "differs")
    figure("the program's drift between runs, %", (max(medians) / min(medians) - 1) * 100)
    figure(f"reproduced, of {TRIES}", reproduced)
    figure(f"slowdowns caught, of {TRIES}", caught)
