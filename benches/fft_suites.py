"""The promoted FFT plan of every problem in every suite, measured afresh beside the baseline."""

import statistics
from pathlib import Path

from harness import figure, rows, runner

from fft import FILE, case, profiles, side_by_side, tune


def judge_promotions(suite: str) -> None:
    """Promotes a run, and sets what the store then answers against the baseline."""
    store = ["--store", f"store-{suite}"]
    runner("promote", suite, *store)
    stored = rows("best", FILE, *profiles(suite), *store, "--no-tune")
    moved = [case(row) for row in stored if row["library"] != "rustfft"]
    measured = side_by_side(f"{suite}-stored", moved) if moved else []
    speedups = [row["speedup"] for row in measured if row["library"] != "rustfft"]
    speedups += [1.0] * (len(stored) - len(moved))
    generated = sum(row["library"] == "generated" for row in stored)
    detail = f"geometric mean {statistics.geometric_mean(speedups):.2f}; {generated} of {len(stored)} are generated"
    figure(f"{suite}: least speed-up of a promoted plan", min(speedups), low=1, detail=detail)


def run(_: Path | None) -> None:
    for suite in ["quick", "default", "real", "large", "multi", "primes", "peers"]:
        tune(suite)
        judge_promotions(suite)
