"""Finding the one benchmark of 30 that is 10% slower, with Google Benchmark, at a 5% threshold and within 2 minutes."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Row, call, figure, write

TRIALS = 20
BENCHMARKS = 30
# The limit leaves the rest of the 2 minutes to the builds, and to finding the benchmarks.
FLAGS = ["--against", "HEAD", "--threshold", "5%", "--max-time", "105s", "--format", "json"]
EXPERIMENT = """[backend.command]
build = "c++ -O2 -o {{ build_dir }}/suite suite.cc -lbenchmark -lpthread"
run = ["{{ build_dir }}/suite", "--benchmark_format=json", "--benchmark_min_time=0.01"]
inputs = ["suite.cc", "slower.h"]
suite = "google-benchmark"
"""
# Six kinds of work at five sizes. An iteration does its work 10 times, or 11 times in the slower benchmark.
SUITE = """#include <benchmark/benchmark.h>
#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <unordered_set>
#include <vector>
#include "slower.h"

using Data = std::vector<unsigned>;
using Work = size_t (*)(const Data &);
static const std::pair<const char *, Work> KINDS[] = {
    {"sum", [](const Data &data) { return std::accumulate(data.begin(), data.end(), size_t{0}); }},
    {"sort", [](const Data &data) -> size_t { Data v = data; std::sort(v.begin(), v.end()); return v[0]; }},
    {"heap", [](const Data &data) -> size_t { Data v = data; std::make_heap(v.begin(), v.end()); return v[0]; }},
    {"set", [](const Data &data) { return std::unordered_set<unsigned>(data.begin(), data.end()).size(); }},
    {"print", [](const Data &data) { std::string s; for (auto x : data) s += std::to_string(x); return s.size(); }},
    {"hash", [](const Data &data) { size_t h = 0; for (auto x : data) h = (h ^ x) * 1099511628211; return h; }},
};

// It is volatile so that both sides have the same machine code.
static volatile int slower = SLOWER;

int main(int argc, char **argv) {
    for (int index = 0; index < 30; index++) {
        auto kind = KINDS[index / 5];
        Data data(32 << index % 5);
        std::generate(data.begin(), data.end(), std::mt19937(index));
        int times = index == slower ? 11 : 10;
        auto name = std::to_string(index) + "/" + kind.first + "/" + std::to_string(data.size());
        benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State &state) {
            for (auto _ : state)
                for (int time = 0; time < times; time++) benchmark::DoNotOptimize(kind.second(data));
        });
    }
    benchmark::Initialize(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
}
"""
# The rows of a simulated launch. Each has log-normal noise, and one reading in ten is delayed by 30% on average.
SIMULATION = """BEGIN {
    getline slower < "slower.h"; sub(/.* /, "", slower); srand(seed)
    for (row = 0; row < 30; row++) {
        normal = sqrt(-2 * log(1 - rand())) * cos(6.2831853 * rand())
        delay = rand() < 0.1 ? -0.3 * log(1 - rand()) : 0
        print row, (row == slower + 0 ? 1.1 : 1) * exp(noise * normal + delay)
    }
}
"""
SIMULATED_EXPERIMENT = """params = { benchmark = { from = 0, to = 29 }, noise = 0.03 }
[backend.command]
shell = "awk -v noise={{ noise }} -v seed=$(od -An -N3 -tu4 /dev/urandom | tr -d ' ') -f simulation.awk"
table = '^(?<benchmark>\\d+) (?<time>\\S+)$'
[measure]
retakes = 0
"""


def compare(slower: int, arguments: list[str]) -> tuple[int, list[Row], float]:
    """Slows one benchmark down, or none for -1. Returns the exit code, the verdicts and the seconds taken."""
    write("slower.h", f"#define SLOWER {slower}\n")
    started = time.perf_counter()
    done = subprocess.run([os.environ["RUNNER"], "run", *arguments, *FLAGS], capture_output=True, text=True)
    if done.returncode > 1 or len(verdicts := json.loads(done.stdout)) != BENCHMARKS:
        raise SystemExit(f"the comparison failed:\n{done.stderr[-3000:]}")
    return done.returncode, verdicts, time.perf_counter() - started


def count_verdicts(what: str, trials: int, *arguments: str) -> None:
    found, wrongly_named, failed, times = 0, 0, 0, []
    for trial in range(trials):
        # A step of 7 visits every kind and size.
        slower = trial * 7 % BENCHMARKS
        _, verdicts, elapsed = compare(slower, [*arguments])
        worse = {int(str(row["benchmark"]).split("/")[0]) for row in verdicts if row["verdict"] == "worse"}
        found += slower in worse and elapsed <= 120
        wrongly_named += len(worse - {slower})
        code, _, unchanged_elapsed = compare(-1, [*arguments])
        failed += code != 0
        times += [elapsed, unchanged_elapsed]
    if trials:
        figure(f"{what}: the slower one found, of {trials}", found, f"{wrongly_named} others called worse")
        figure(f"{what}: unchanged suites failed, of {trials}", failed)
        figure(f"{what}: median time, s", statistics.median(times), f"at most {max(times):.0f}")


def run(_: Path | None, trials: int = TRIALS, simulated_trials: int = TRIALS, metric: str = "time") -> None:
    files = {"suite.toml": EXPERIMENT, "suite.cc": SUITE, "slower.h": "#define SLOWER -1\n"}
    files |= {"simulated.toml": SIMULATED_EXPERIMENT, "simulation.awk": SIMULATION}
    call("git", "init", "-q")
    call("git", "add", *(write(name, text) for name, text in files.items()))
    call("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-qm", "suite")
    # 90 rounds are about what the real suite has time for.
    count_verdicts("simulated, 3% noise", simulated_trials, "simulated.toml", "--max-rounds", "90")
    count_verdicts("Google Benchmark", trials, "suite.toml", "--set", f"measure.metric={metric}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=TRIALS, help="each takes up to 4 minutes")
    parser.add_argument("--simulated", type=int, default=TRIALS, metavar="N", help="the trials with simulated times")
    parser.add_argument("--metric", default="time", help="`cpu_time` suffers less on a busy machine")
    options = parser.parse_args()
    os.environ["RUNNER"] = os.path.abspath(os.environ["RUNNER"])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(RUNNER_RESULTS=f"{folder}/results", RUNNER_CACHE=f"{folder}/cache")
        run(None, options.trials, options.simulated, options.metric)
