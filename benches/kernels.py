"""The time that the main job takes, and its tuned `lxf` kernel beside an ordinary OpenMP loop and a copy."""

from pathlib import Path

from harness import EXPERIMENTS, ROOT, Row, call, figure, rows, runner, seconds_with_cold_cache

MAIN_JOB = EXPERIMENTS / "autotune.toml"
LXF = ROOT / "benches/lxf.toml"
# At full size the water at the walls is still at rest when results are checked. On this grid it has been reflected.
WALL_CHECK = ["params.nx=67", "params.ny=45", "backend.kernel={verify_passes=120,atol=1e-4}", "measure.repeat=1"]


def measure_lxf(folder: str, winner: Row, *settings: str) -> dict[str, Row]:
    """Runs lxf.toml with the winner's block shape, and returns the point of each version of the code."""
    shape = f"{{block_width={winner['block_width']},block_height={winner['block_height']}}}"
    flags = [f"--set={setting}" for setting in [f"params={shape}", f"objective.baseline={shape}", *settings]]
    runner("run", LXF, "--profile", "cpu", "--out", folder, *flags)
    points = {row["code"]: row for row in rows("show", folder)}
    if failures := [f"{code}: {row['reason']}" for code, row in points.items() if row["status"] != "ok"]:
        raise SystemExit("\n".join(failures))
    return points


def vector_instructions(cache: str, marker: str) -> int:
    """Counts the packed divisions and square roots, which only a vectorised loop has, in a compiled kernel.

    The kernel is the one in the cache whose source contains `marker`.
    """
    source = next(path for path in Path(cache, "kernels").glob("*.c") if marker in path.read_text())
    code = call("objdump", "-d", source.with_suffix(".so")).stdout
    return code.count("divps") + code.count("sqrtps")


def run(_: Path | None) -> None:
    main_job = ["run", MAIN_JOB, "--profile", "cpu"]
    figure("main job, cold cache, s", seconds_with_cold_cache("full", *main_job))
    figure("the same with --profile quick, s", seconds_with_cold_cache("quick", *main_job, "--profile", "quick"))
    winners = {row["scheme"]: row for row in rows("show", "full", "--best")}
    for scheme, winner in winners.items():
        packed = vector_instructions("cache-full", f"#define SCHEME_{scheme.upper()}\n")
        figure(f"tuned {scheme}, Mcells/s", winner["megacells"], f"{packed} packed div/sqrt")

    measure_lxf("walls", winners["lxf"], *WALL_CHECK)
    points = measure_lxf("lxf", winners["lxf"])
    tuned, openmp = points["tuned"], points["openmp"]
    packed = vector_instructions("cache", "void lxf_openmp")
    figure("the OpenMP loop for lxf, Mcells/s", openmp["megacells"], f"{packed} packed div/sqrt")
    interval = f"95% interval {tuned['speedup_low']:.2f} to {tuned['speedup_high']:.2f}"
    figure("tuned lxf ÷ the OpenMP loop, speed", tuned["speedup"], f"{interval}; {tuned['megacells']:.0f} Mcells/s")
    copy = max(points["copy_loop"]["megacells"], points["copy_memcpy"]["megacells"])
    figure("tuned lxf ÷ a copy of its fields, speed", tuned["megacells"] / copy, f"the copy: {copy:.0f} Mcells/s")
