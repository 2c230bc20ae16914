"""Generated FFT kernels beside RustFFT and FFTW on one core, and the time that the suites take."""

import json
import os
import statistics
from pathlib import Path

from harness import EXPERIMENTS, Row, call, figure, rows, seconds_with_cold_cache, write

FILE = EXPERIMENTS / "fft.toml"
PROBLEM = ["length", "batch", "real", "precision"]
PLAN = ["library", "effort", "split", "radices", "width", "traffic"]


def case(row: Row) -> Row:
    """The problem and the plan of a row. Lists are parsed, since runner's tables hold them as text."""
    values = {key: row[key] for key in PROBLEM + PLAN}
    return values | {key: json.loads(str(values[key])) for key in ["length", "radices"]}


def side_by_side(name: str, cases: list[Row]) -> list[Row]:
    """Measures plans again on one core. A problem's plans share their rounds with RustFFT, which is the baseline."""
    rustfft = {"library": "rustfft", "effort": "none", "split": 0, "radices": [], "width": 0, "traffic": "none"}
    write(f"{name}.json", json.dumps(cases + [row | rustfft for row in cases]))
    experiment = write(
        f"{name}.toml",
        f"""params.case = {{ file = "{name}.json" }}
backend.fft = {{ device = "cpu", planning_limit = "1s" }}
measure = {{ warmup = 0, repeat = 30 }}
objective = {{ per = {json.dumps(PROBLEM)}, baseline = {{ library = "rustfft" }} }}
""",
    )
    core = min(os.sched_getaffinity(0))
    done = call("taskset", "-c", core, os.environ["RUNNER"], "run", experiment, "--format", "json")
    measured: list[Row] = json.loads(done.stdout)
    return measured


def profiles(suite: str) -> list[str]:
    return ["--profile", "cpu"] + ([] if suite == "default" else ["--profile", suite])


def tune(suite: str) -> float:
    """Runs a suite with a cold cache into a folder of its name, and returns the seconds."""
    return seconds_with_cold_cache(suite, "run", FILE, *profiles(suite))


def best_generated(length: int) -> Row:
    """The winner if it is a generated kernel, or else the generated kernel that was fastest during exploration."""
    condition = ["--where", f"length == {length} and library == 'generated'"]
    candidates = rows("show", "peers", "--best", *condition) or rows("show", "peers", *condition)
    return case(min((row for row in candidates if row["time"]), key=lambda row: row["time"]))


def run(_: Path | None) -> None:
    figure("the quick suite, cold cache, s", tune("quick"))
    figure("the default suite, cold cache, s", tune("default"))
    figure("the peers suite, cold cache, s", tune("peers"))
    kernels = [best_generated(row["length"]) for row in rows("show", "peers", "--best")]
    fftw = [row | {"library": "fftw", "effort": "measure"} for row in kernels]
    speed = {(row["length"], row["library"]): row["gflops"] for row in side_by_side("comparison", kernels + fftw)}
    ratios = []
    for length in (row["length"] for row in kernels):
        generated, rustfft, fftw_measure = (speed[length, library] for library in ["generated", "rustfft", "fftw"])
        ratios.append(generated / max(rustfft, fftw_measure))
        detail = f"gflops: {generated:.1f}, RustFFT {rustfft:.1f}, FFTW {fftw_measure:.1f}"
        figure(f"generated ÷ the faster library at {length}", ratios[-1], detail)
    figure("their geometric mean", statistics.geometric_mean(ratios))
