"""The cost and accuracy of launching commands, beside hyperfine and GNU time."""

import json
import os
import shutil
from pathlib import Path

from harness import ROOT, call, figure, in_turns, rows, runner, seconds, usage, write

SPIN = """#include <time.h>
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec * 1e-9; }
int main(void) { for (double end = now() + 0.01; now() < end;) {} }
"""


def experiment(command: str, repeat: int, params: str = "") -> Path:
    return write("e.toml", f"{params}\nbackend.command.run = {command}\nmeasure = {{ warmup = 0, repeat = {repeat} }}")


def hyperfine(command: str, runs: int) -> float:
    call("hyperfine", "-N", "--runs", runs, "--export-json", "hyperfine.json", command)
    return float(json.loads(Path("hyperfine.json").read_text())["results"][0]["median"])


def run(_: Path | None) -> None:
    if not shutil.which("hyperfine"):
        call(ROOT / "scripts/install-packages", "hyperfine")
    launches = experiment('["/bin/true"]', 2000)
    ours, theirs = in_turns(
        10, lambda: seconds(lambda: runner("run", launches)), lambda: seconds(lambda: hyperfine("/bin/true", 2000))
    )
    figure("2,000 launches ÷ hyperfine -N", ours / theirs, f"{ours:.2f} s and {theirs:.2f} s")

    call("cc", "-O2", "-o", "spin", write("spin.c", SPIN))
    spins = experiment('["./spin"]', 50)
    ours, theirs = in_turns(10, lambda: float(rows("run", spins)[0]["time"]), lambda: hyperfine("./spin", 50))
    detail = f"{ours * 1e3:.3f} ms and {theirs * 1e3:.3f} ms"
    figure("time of a 10 ms program ÷ hyperfine's", ours / theirs, detail)

    programs = """params.p = [["python3", "-c", "b'x' * 500_000_000"], ["/bin/true"]]"""
    ours = rows("run", experiment('["{{ p }}"]', 8, programs))[1]["max_rss_max"] / 2**20
    theirs = usage("/bin/true")[1]
    detail = f"{ours:.2f} and {theirs:.2f} MiB"
    figure("max_rss after a large program, MiB off GNU time's", abs(ours - theirs), detail)

    def sweep(points: int) -> tuple[float, float]:
        grid = f"params = {{ a = {{ from = 1, to = {points // 100} }}, b = {{ from = 1, to = 100 }} }}"
        return usage(os.environ["RUNNER"], "run", experiment('["/bin/true", "{{ a }}", "{{ b }}"]', 1, grid))

    small, (large, memory) = sweep(10_000)[0], sweep(100_000)
    figure("100,000 points ÷ 10,000, time", large / small, f"{large:.1f} s and {small:.1f} s")
    figure("100,000 points, MiB", memory)
