"""The promoted FFT plan of every problem in every suite, measured again beside the baseline."""

import statistics
from pathlib import Path

from fft import FILE, case, profiles, side_by_side, tune
from harness import figure, rows, runner


def measure_promoted_plans(suite: str) -> None:
    """Promotes a suite's run, and measures the stored plans beside the baseline."""
    store = ["--store", f"store-{suite}"]
    runner("promote", suite, *store)
    stored = rows("best", FILE, *profiles(suite), *store, "--no-tune")
    promoted = [case(row) for row in stored if row["library"] != "rustfft"]
    measured = side_by_side(f"{suite}-stored", promoted) if promoted else []
    speedups = [row["speedup"] for row in measured if row["library"] != "rustfft"]
    speedups += [1.0] * (len(stored) - len(promoted))
    generated = sum(row["library"] == "generated" for row in stored)
    detail = f"geometric mean {statistics.geometric_mean(speedups):.2f}; {generated} of {len(stored)} are generated"
    figure(f"{suite}: least speed-up of a promoted plan", min(speedups), detail)


def run(_: Path | None) -> None:
    for suite in ["quick", "default", "real", "large", "multi", "primes", "peers"]:
        tune(suite)
        measure_promoted_plans(suite)
