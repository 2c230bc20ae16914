"""Verdicts of `reproduce` on the shipped experiments, quiet and busy, and on a program that became 30% slower."""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from harness import EXPERIMENTS, ROOT, figure, runner, write

PARTS = ["quiet", "busy", "planted"]
TRIES = 20
# Sorting stands for an ordinary CPU-bound program: it feels the clock, the caches and the core's other hardware thread.
PROGRAM = """#include <stdlib.h>
static unsigned keys[30000];
static int order(const void *a, const void *b) {
    unsigned left = *(const unsigned *)a, right = *(const unsigned *)b;
    return (left > right) - (left < right);
}
int main(void) {
    for (int pass = getenv("SLOWER") ? 13 : 10; pass > 0; pass--) {
        unsigned state = 1;
        for (int i = 0; i < 30000; i++) keys[i] = state = state * 1664525 + 1013904223;
        qsort(keys, 30000, sizeof *keys, order);
    }
    return keys[0] > keys[1];
}
"""
EXPERIMENT = """[backend.command]
build = "cc -O2 -o {{ build_dir }}/sort sort.c"
run = ["{{ build_dir }}/sort"]
inputs = ["sort.c"]
[measure]
repeat = 20
"""


def chosen(names: list[str]) -> list[str]:
    """Those of the names that $BENCH_ONLY lists, or all if it lists none. An example is "busy compress fft"."""
    return [name for name in names if name in os.environ.get("BENCH_ONLY", "").split()] or names


def publish(experiment: Path, folder: str, *flags: str) -> None:
    runner("run", experiment, "--out", f"runs/{folder}", *flags)
    runner("publish", f"runs/{folder}", "--to", f"published/{folder}")


def verdicts(folder: str, env: dict[str, str] | None = None) -> Counter[str]:
    """Reproduces a folder, and counts the verdicts. A claim that was published as false is left out."""
    command = [os.environ["RUNNER"], "reproduce", f"published/{folder}", "--yes", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}))
    if done.returncode > 1:
        raise SystemExit(f"reproducing {folder} exited with {done.returncode}:\n{done.stderr[-3000:]}")
    found = (row for row in json.loads(done.stdout) if row.get("published") != "false")
    return Counter(row.get("reason") or row["verdict"] for row in found)


def describe(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


@contextmanager
def two_spinners_on_each_core() -> Iterator[None]:
    spinners: list[subprocess.Popen[bytes]] = []
    try:
        for core in 2 * sorted(os.sched_getaffinity(0)):
            spinners.append(subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", "while :; do :; done"]))
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def shipped(states: list[str]) -> None:
    results = ROOT / "results"
    folders = (manifest.parent.relative_to(results) for manifest in results.glob("**/published.json"))
    names = chosen(sorted(str(folder) for folder in folders if folder.parts[0] != "runs"))
    for name in names:
        # These are the flags of scripts/publish.
        flags = {"autotune": [], "fft": ["--profile", "quick"]}.get(name, ["--set", "measure.repeat=20"])
        publish(EXPERIMENTS / f"{name}.toml", name, *flags)
    for state in states:
        total: Counter[str] = Counter()
        with two_spinners_on_each_core() if state == "busy" else nullcontext():
            for name in names:
                counts = verdicts(name)
                figure(f"{name}, {state}: `differs` or `false`", counts["differs"] + counts["false"], describe(counts))
                total += counts
        figure(f"all folders, {state}: `differs` or `false`", total["differs"] + total["false"], describe(total))


def planted() -> None:
    write("sort.c", PROGRAM)
    experiment = write("sort.toml", EXPERIMENT)
    unchanged: Counter[str] = Counter()
    slower: Counter[str] = Counter()
    for number in range(TRIES):
        publish(experiment, f"sort-{number}")
        slower += verdicts(f"sort-{number}", {"SLOWER": "1"})
        unchanged += verdicts(f"sort-{number}")
    figure(f"an unchanged program `differs`, of {TRIES}", unchanged["differs"], describe(unchanged))
    figure(f"a slowdown of 30% is caught, of {TRIES}", slower["differs"], describe(slower))


def run(_: Path | None) -> None:
    parts = chosen(PARTS)
    if states := [part for part in parts if part != "planted"]:
        shipped(states)
    if "planted" in parts:
        planted()
