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


def compare(slower: int) -> tuple[int, list[Row], float]:
    """Slows one benchmark down, or none for -1. Returns the exit code, the verdicts and the seconds taken."""
    write("slower.h", f"#define SLOWER {slower}\n")
    started = time.perf_counter()
    done = subprocess.run([os.environ["RUNNER"], "run", "suite.toml", *FLAGS], capture_output=True, text=True)
    if done.returncode > 1 or len(verdicts := json.loads(done.stdout)) != BENCHMARKS:
        raise SystemExit(f"the comparison failed:\n{done.stderr[-3000:]}")
    return done.returncode, verdicts, time.perf_counter() - started


def run(_: Path | None, trials: int = TRIALS) -> None:
    for name, text in [("suite.toml", EXPERIMENT), ("suite.cc", SUITE), ("slower.h", "#define SLOWER -1\n")]:
        write(name, text)
    call("git", "init", "-q")
    call("git", "add", "suite.toml", "suite.cc", "slower.h")
    call("git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", "commit", "-qm", "suite")
    found, wrongly_named, failed, times = 0, 0, 0, []
    for trial in range(trials):
        # A step of 7 visits every kind and size.
        slower = trial * 7 % BENCHMARKS
        _code, verdicts, elapsed = compare(slower)
        worse = {int(row["benchmark"].split("/")[0]) for row in verdicts if row["verdict"] == "worse"}
        found += slower in worse and elapsed <= 120
        wrongly_named += len(worse - {slower})
        code, _verdicts, unchanged_elapsed = compare(-1)
        failed += code != 0
        times += [elapsed, unchanged_elapsed]
    figure(f"the slower benchmark found within 2 minutes, of {trials}", found)
    figure("other benchmarks called worse in those trials", wrongly_named)
    figure(f"failures of an unchanged suite, of {trials}", failed)
    figure("median time of a comparison, s", statistics.median(times), f"at most {max(times):.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", type=int, nargs="?", default=TRIALS, help="each takes up to 4 minutes")
    count = parser.parse_args().trials
    os.environ["RUNNER"] = os.path.abspath(os.environ["RUNNER"])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(RUNNER_RESULTS=f"{folder}/results", RUNNER_CACHE=f"{folder}/cache")
        run(None, count)
