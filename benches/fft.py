"""The best generated FFT kernels beside MKL, RustFFT and FFTW, in the same rounds."""

# FFT_SUITES="peers real" selects some of SUITES. FFT_AVX2=1 holds the kernels and the libraries to AVX2.

import json
import os
import statistics
import sys
import time
import tomllib
from pathlib import Path
from unittest.mock import patch

from harness import EXPERIMENTS, Row, call, figure, rows, runner, write

FILE = EXPERIMENTS / "fft.toml"
PROBLEM = ["length", "batch", "real", "precision"]
PLAN = [name for name, form in tomllib.loads(FILE.read_text())["params"].items() if form == {"offered": True}]
# The flags that select each suite's problems, and its number of threads.
SUITES = {name: (["--profile", name], 1) for name in ["peers", "real", "large", "multi", "primes"]} | {
    "peers2": (["--profile", "peers"], 2),
    "single2": (["--set", "params.problem=[{length=1048576}]"], 2),
}
# A library counts with the fastest of its plans.
LIBRARIES: list[Row] = [{"library": "mkl"}, {"library": "rustfft"}]
LIBRARIES += [{"library": "fftw", "effort": effort} for effort in ["measure", "patient"]]
AVX2 = os.environ.get("FFT_AVX2") == "1"


def case(row: Row) -> Row:
    """The problem and the plan of a row. Lists are parsed, since runner's tables hold them as text."""
    values = {key: row[key] for key in PROBLEM + PLAN}
    return values | {key: json.loads(str(values[key])) for key in ["length", "radices"]}


def side_by_side(name: str, cases: list[Row]) -> list[Row]:
    """Measures plans again, on as many cores as they have threads. The plans of a problem share their rounds."""
    write(f"{name}.json", json.dumps(cases))
    flags = ["-mno-avx512f"] if AVX2 else []
    experiment = write(
        f"{name}.toml",
        f"""params.case = {{ file = "{name}.json" }}
backend.fft = {{ device = "cpu", planning_limit = "1s", flags = {json.dumps(flags)} }}
measure = {{ warmup = 0, repeat = 15 }}
objective.per = {json.dumps(PROBLEM)}
""",
    )
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[: max(row["threads"] for row in cases)]))
    done = call("taskset", "-c", cores, os.environ["RUNNER"], "run", experiment, "--format", "json")
    measured: list[Row] = json.loads(done.stdout)
    if failed := [row for row in measured if row["status"] != "ok"]:
        raise SystemExit(f"a plan couldn't be measured: {failed[0]}")
    return measured


def use_mkl_code_for_intel(folder: Path) -> None:
    """MKL runs generic code on other vendors' processors, which would make it a weak peer. Version 2024.2 asks for the
    vendor through a function that a preloaded library can answer, and then runs the code that it has for Intel's."""
    if not (folder / "lib/libmkl_rt.so.2").exists():
        call(sys.executable, "-m", "venv", folder)
        call(folder / "bin/pip", "install", "mkl==2024.2.2")
    source = write(
        "vendor.c", "int mkl_serv_intel_cpu_true(void) { return 1; } int mkl_serv_intel_cpu(void) { return 1; }"
    )
    call("cc", "-shared", "-fPIC", source, "-o", source.with_suffix(".so"))
    os.environ.update(MKLROOT=str(folder), LD_PRELOAD=str(source.with_suffix(".so")))


def find_libraries() -> None:
    """Prints the libraries' versions, and ends the benchmark if they can't make a fair comparison."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    if "MKLROOT" not in os.environ and "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        use_mkl_code_for_intel(cache / "runner-dev/mkl-2024")
    os.environ.setdefault("MKLROOT", str(cache / "runner-dev/mkl"))
    if AVX2:
        # RustFFT has no code for AVX-512.
        os.environ["MKL_ENABLE_INSTRUCTIONS"] = "AVX2"
    found = [" ".join(line.split()) for line in runner("doctor").splitlines() if "MKL" in line or "FFTW" in line]
    print(*(f"  {line}" for line in found), sep="\n")
    if any("missing" in line for line in found):
        raise SystemExit("a library is missing; scripts/setup installs it")
    if AVX2 and any("avx512" in line for line in found):
        raise SystemExit("this FFTW can't be held to AVX2; use one that was built without `--enable-avx512`")


def compare(suite: str) -> None:
    (problems, threads), started = SUITES[suite], time.perf_counter()
    if len(os.sched_getaffinity(0)) < threads:
        raise SystemExit(f"{suite} needs {threads} cores")
    sets = ["--set", "params.library=generated", "--set", f"params.threads={threads}"]
    runner("run", FILE, "--profile", "avx2" if AVX2 else "cpu", *problems, *sets, "--out", suite)
    winners = rows("show", suite, "--best")
    if lost := {str(row["length"]) for row in rows("show", suite)} - {str(row["length"]) for row in winners}:
        raise SystemExit(f"no kernel was generated for {', '.join(sorted(lost))}")
    tuned = time.perf_counter()
    measured = side_by_side(f"{suite}-compared", [case(row) | plan for row in winners for plan in [{}, *LIBRARIES]])
    speeds: dict[str, dict[str, float]] = {}
    for row in measured:
        speed = speeds.setdefault(str(row["length"]), {})
        speed[row["library"]] = max(speed.get(row["library"], 0.0), row["gflops"])
    ratios = []
    for length, speed in speeds.items():
        detail = "gflops: " + ", ".join(f"{library} {gflops:.1f}" for library, gflops in speed.items())
        ratios.append(speed.pop("generated") / max(speed.values()))
        figure(f"{suite}: generated ÷ the fastest library at {length}", ratios[-1], detail)
    detail = f"least {min(ratios):.2f}; {tuned - started:.0f} s to tune, {time.perf_counter() - tuned:.0f} s to compare"
    figure(f"{suite}: their geometric mean", statistics.geometric_mean(ratios), detail)


# The libraries' settings mustn't reach the benchmarks that follow.
@patch.dict(os.environ)
def run(_: Path | None) -> None:
    suites = os.environ.get("FFT_SUITES", "").replace(",", " ").split() or list(SUITES)
    if unknown := set(suites) - set(SUITES):
        raise SystemExit(f"there is no suite {', '.join(unknown)}; FFT_SUITES takes {', '.join(SUITES)}")
    find_libraries()
    for suite in suites:
        compare(suite)
