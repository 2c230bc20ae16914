"""The time that each FFT suite takes, and its promoted plans measured again beside the baseline."""

import statistics
from pathlib import Path

from fft import FILE, case, side_by_side
from harness import figure, rows, runner, seconds_with_cold_cache


def profiles(suite: str) -> list[str]:
    return ["--profile", "cpu"] + ([] if suite == "default" else ["--profile", suite])


def measure_promoted_plans(suite: str) -> None:
    """Promotes a suite's run, and measures the stored plans beside RustFFT, which is the baseline."""
    store = ["--store", f"store-{suite}"]
    runner("promote", suite, *store)
    stored = rows("best", FILE, *profiles(suite), *store, "--no-tune")
    promoted = [case(row) for row in stored if row["library"] != "rustfft"]
    cases = promoted + [row | {"library": "rustfft"} for row in promoted]
    measured = side_by_side(f"{suite}-stored", cases) if promoted else []
    baseline = {str(row["length"]): row["time"] for row in measured if row["library"] == "rustfft"}
    speedups = [baseline[str(row["length"])] / row["time"] for row in measured if row["library"] != "rustfft"]
    speedups += [1.0] * (len(stored) - len(promoted))
    generated = sum(row["library"] == "generated" for row in stored)
    detail = f"geometric mean {statistics.geometric_mean(speedups):.2f}; {generated} of {len(stored)} are generated"
    figure(f"{suite}: least speed-up of a promoted plan", min(speedups), detail)


def run(_: Path | None) -> None:
    for suite in ["quick", "default", "real", "large", "multi", "primes", "peers"]:
        figure(f"the {suite} suite, cold cache, s", seconds_with_cold_cache(suite, "run", FILE, *profiles(suite)))
        measure_promoted_plans(suite)
