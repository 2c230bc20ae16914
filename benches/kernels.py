"""The time that the main job takes, and its winners beside the released kernels, an OpenMP loop and a copy."""

import json
import statistics
import tomllib
from pathlib import Path

from harness import EXPERIMENTS, FIRST_RELEASE, ROOT, Row, call, figure, rows, runner, seconds_with_cold_cache, write

MAIN_JOB = EXPERIMENTS / "autotune.toml"
PEERS = ROOT / "benches/peers.toml"
# The main job's baseline has a value for each tuned parameter.
BASELINE: Row = tomllib.loads(MAIN_JOB.read_text())["objective"]["baseline"]
# At full size the water at the walls is still at rest when results are checked. On this grid it has been reflected.
WALL_CHECK = ["params.nx=67", "params.ny=45", "backend.kernel={verify_passes=120,atol=1e-4}", "measure.repeat=1"]
PLAIN_COPIES = ["copy_loop", "copy_memcpy"]


def table(values: Row) -> str:
    return "{" + ",".join(f"{name}={json.dumps(value)}" for name, value in values.items()) + "}"


def run_on_cpu(file: Path, folder: str, *settings: str) -> list[Row]:
    """Runs an experiment and returns its points. A point that fails ends the benchmark."""
    runner("run", file, "--profile", "cpu", "--out", folder, *[f"--set={setting}" for setting in settings])
    points = rows("show", folder)
    if failures := [str(row) for row in points if row["status"] != "ok"]:
        raise SystemExit("\n".join(failures))
    return points


def released_file(path: str) -> str:
    return call("git", "-C", ROOT, "show", f"{FIRST_RELEASE}:experiments/{path}").stdout


def tune_released_kernels() -> dict[str, Row]:
    """Runs the released main job, and returns the parameters of peers.toml that name each scheme's winner."""
    folder = Path("released/kernels/shallow_water")
    folder.mkdir(parents=True)
    Path("released/reference").mkdir()
    sources = [f"kernels/shallow_water/{name}" for name in ["cpu.c", "flux.h", "initial.c", "plain.c"]]
    for path in ["autotune.toml", "reference/geforce_840m.csv", *sources]:
        write(f"released/{path}", released_file(path))
    run_on_cpu(Path("released/autotune.toml"), "shapes")
    source = str(folder.resolve() / "cpu.c")
    return {
        row["scheme"]: {"released_source": source, "released_width": row["block_width"]}
        | {"released_height": row["block_height"]}
        for row in rows("show", "shapes", "--best")
    }


def compare(folder: str, winner: Row, peers: list[str], params: Row, *settings: str) -> dict[str, Row]:
    """Runs a winner and its peers in shared rounds, and returns the point of each. The first peer is the baseline."""
    tuned = {name: winner[name] for name in BASELINE}
    params = params | tuned | {"scheme": winner["scheme"], "code": ["tuned", *peers]}
    chosen = [f"params={table(params)}", f"objective.baseline={table(tuned | {'code': peers[0]})}"]
    return {row["code"]: row for row in run_on_cpu(PEERS, folder, *chosen, *settings)}


def interval(row: Row) -> str:
    return f"95% interval {row['speedup_low']:.2f} to {row['speedup_high']:.2f}"


def vector_instructions(cache: str, marker: str) -> int:
    """Counts the packed divisions and square roots, which only a vectorised loop has, in a compiled kernel.

    The kernel is the one in the cache whose source contains `marker`.
    """
    source = next(path for path in Path(cache, "kernels").glob("*.c") if marker in path.read_text())
    code = call("objdump", "-d", source.with_suffix(".so")).stdout
    return code.count("divps") + code.count("sqrtps")


def time_main_job() -> dict[str, Row]:
    """Runs the main job with a cold cache, and returns each scheme's winner."""
    main_job = ["run", MAIN_JOB, "--profile", "cpu"]
    elapsed = seconds_with_cold_cache("full", *main_job)
    total_time = tomllib.loads(MAIN_JOB.read_text())["search"]["total_time"]
    figure("main job, cold cache, s", elapsed, f"total_time is {total_time}; {len(rows('show', 'full'))} points")
    figure("the same with --profile quick, s", seconds_with_cold_cache("quick", *main_job, "--profile", "quick"))
    winners = {row["scheme"]: row for row in rows("show", "full", "--best")}
    for scheme, winner in winners.items():
        figure(f"tuned {scheme}, Mcells/s", winner["megacells"], table({name: winner[name] for name in BASELINE}))
    return winners


def compare_with_release(winners: dict[str, Row]) -> None:
    ratios = []
    for scheme, params in tune_released_kernels().items():
        points = compare(scheme, winners[scheme], ["released"], params, "measure.repeat=20")
        ratios.append(points["tuned"]["speedup"])
        shape = f"{params['released_width']} × {params['released_height']}"
        detail = f"{interval(points['tuned'])}; released: {points['released']['megacells']:.0f} Mcells/s at {shape}"
        figure(f"tuned {scheme} ÷ the released kernel, speed", ratios[-1], detail)
    figure("winners ÷ the released kernels, geometric mean", statistics.geometric_mean(ratios))


def compare_lxf(winner: Row) -> None:
    peers = ["openmp", *PLAIN_COPIES, "copy_streaming"]
    compare("walls", winner, peers, {}, *WALL_CHECK)
    points = compare("peers", winner, peers, {})
    tuned, speeds = points["tuned"], {code: row["megacells"] for code, row in points.items()}
    packed = vector_instructions("cache", "void lxf_openmp")
    figure("the OpenMP loop for lxf, Mcells/s", speeds["openmp"], f"{packed} packed div/sqrt")
    figure("tuned lxf ÷ the OpenMP loop, speed", tuned["speedup"], f"{interval(tuned)}; {speeds['tuned']:.0f} Mcells/s")
    copies = {"a copy of its fields": max(speeds[code] for code in PLAIN_COPIES)}
    for name, speed in (copies | {"a copy with streaming stores": speeds["copy_streaming"]}).items():
        figure(f"tuned lxf ÷ {name}, speed", speeds["tuned"] / speed, f"the copy: {speed:.0f} Mcells/s")


def run(_: Path | None) -> None:
    winners = time_main_job()
    compare_with_release(winners)
    compare_lxf(winners["lxf"])
