"""One OpenCL sweep under runner and under Kernel Tuner, with cold caches and the same timed launches.

Runner's time is that of its whole command. Kernel Tuner's is that of its tuning call, without Python's start-up
and imports.
"""

import importlib
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from harness import call, figure, in_turns, rows, runner, seconds, write

N, LAUNCHES = 1024, 8
SPACE = {"block_size_x": [8, 16, 32, 64], "block_size_y": [1, 2, 4, 8], "loop_unroll_factor_k": [1, 5]}
# Kernel Tuner imports these only when it tunes. They are imported beforehand, so that its time includes no imports.
LAZY_IMPORTS = ["pyopencl.characterize", "pyopencl.invoker", "pyopencl.tools", "kernel_tuner.backends.opencl"]
LAZY_IMPORTS += ["kernel_tuner.runners.sequential", "kernel_tuner.strategies.brute_force"]
SOURCE = """__kernel void blur(int n, __global const float *in, __global float *out) {
    int x = get_group_id(0) * block_size_x + get_local_id(0), y = get_group_id(1) * block_size_y + get_local_id(1);
    float sum = 0;
    #pragma unroll loop_unroll_factor_k
    for (int k = 0; k < 5; k++) sum += in[(y + k) * n + x];
    out[y * n + x] = sum;
}"""


def tune_with_kernel_tuner() -> None:
    """Runs in a process of its own, and writes the seconds of the tuning call and each point's median."""
    import kernel_tuner
    import numpy

    for module in LAZY_IMPORTS:
        importlib.import_module(module)
    data, answer = numpy.load("in.npy"), numpy.load("out.npy")
    arguments = [numpy.int32(N), data, numpy.zeros_like(answer)]
    options = {"answer": [None, None, answer], "atol": 1e-5, "iterations": LAUNCHES, "lang": "OpenCL", "quiet": True}
    started = time.perf_counter()
    results, _ = kernel_tuner.tune_kernel("blur", SOURCE, (N, N), arguments, SPACE, **options)
    elapsed = time.perf_counter() - started
    medians = {str([int(row[name]) for name in SPACE]): statistics.median(row["times"]) / 1e3 for row in results}
    write("theirs.json", json.dumps([elapsed, medians]))


def run(_: Path | None) -> None:
    import numpy

    data = numpy.random.default_rng(1).random((N + 4, N), dtype="f4")
    numpy.save("in.npy", data)
    numpy.save("out.npy", numpy.sum([data[k : k + N] for k in range(5)], axis=0))
    write("blur.cl", SOURCE)
    experiment = write(
        "blur.toml",
        "\n".join(f"params.{name} = {values}" for name, values in SPACE.items())
        + f"""
measure = {{ warmup = 0, repeat = {LAUNCHES} }}
[backend.kernel]
source = "blur.cl"
name = "blur"
size = [{N}, {N}]
block = ["{{{{ block_size_x }}}}", "{{{{ block_size_y }}}}"]
passes = 1
args.n = {{ type = "i32", value = {N} }}
args.in = {{ file = "in.npy", role = "in" }}
args.out = {{ type = "f32", shape = [{N}, {N}], expect = "out.npy" }}
""",
    )
    ours: list[dict[str, float]] = []
    theirs: list[dict[str, float]] = []

    def empty_caches() -> dict[str, str]:
        return {"XDG_CACHE_HOME": tempfile.mkdtemp(dir=Path.cwd()), "RUNNER_CACHE": tempfile.mkdtemp(dir=Path.cwd())}

    def with_runner() -> float:
        elapsed = seconds(lambda: runner("run", experiment, env=empty_caches()))
        ours.append({str([row[name] for name in SPACE]): row["time"] for row in rows("show", experiment)})
        return elapsed

    def with_kernel_tuner() -> float:
        call(sys.executable, __file__, env=empty_caches())
        elapsed, medians = json.loads(Path("theirs.json").read_text())
        theirs.append(medians)
        return float(elapsed)

    def ratios(top: dict[str, float], bottom: dict[str, float]) -> list[float]:
        return [top[point] / bottom[point] for point in bottom]

    def median_difference(top: dict[str, float], bottom: dict[str, float]) -> float:
        return statistics.median(abs(ratio - 1) for ratio in ratios(top, bottom))

    def print_agreement(condition: str) -> None:
        pairs = list(zip(ours[-3:], theirs[-3:], strict=True))
        typical = statistics.median(ratio for pair in pairs for ratio in ratios(*pair))
        difference = statistics.mean(median_difference(*pair) for pair in pairs)
        noise = statistics.mean(median_difference(pairs[index][1], pairs[index - 1][1]) for index in range(3))
        detail = f"a point differs by {difference:.0%}, and by {noise:.0%} between Kernel Tuner's own runs"
        figure(f"runner's medians ÷ Kernel Tuner's, {condition}", typical, detail)

    our_seconds, their_seconds = in_turns(3, with_runner, with_kernel_tuner)
    detail = f"{their_seconds:.1f} s and {our_seconds:.1f} s"
    figure("Kernel Tuner's tuning call ÷ runner's whole command, time", their_seconds / our_seconds, detail)
    print_agreement("on all cores")
    # Kernel Tuner polls while a kernel runs, which takes time from a device that is the CPU.
    os.environ["POCL_MAX_PTHREAD_COUNT"] = "1"
    in_turns(3, with_runner, with_kernel_tuner)
    del os.environ["POCL_MAX_PTHREAD_COUNT"]
    print_agreement("on one core")


if __name__ == "__main__":
    tune_with_kernel_tuner()
