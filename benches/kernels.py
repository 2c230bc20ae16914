"""The main job, and its tuned kernels beside a copy and plain OpenMP loops."""

import json
from pathlib import Path

from harness import EXPERIMENTS, ROOT, call, figure, rows, runner, seconds, write

MAIN_JOB = EXPERIMENTS / "autotune.toml"
KERNELS = EXPERIMENTS / "kernels/shallow_water"


def side_by_side(winners: list[dict[str, object]]) -> Path:
    """An experiment with each scheme's winner, its plain loop and the copies in the same shuffled rounds.

    `size` can't be unset by an override, so the plain loop gets a block that it ignores, once. The copies
    compute nothing, so they are excused from agreeing with the reference.
    """
    cases = ", ".join(
        "{ " + ", ".join(f"{key} = {json.dumps(row[key])}" for key in ["scheme", "block_width", "block_height"]) + " }"
        for row in winners
    )
    text = MAIN_JOB.read_text().split("[objective]")[0].replace('"kernels/', f'"{EXPERIMENTS}/kernels/')
    head, tail = text.split("[params]")[0], text[text.index("[backend.kernel]") :]
    wrapper = "\nvoid whole(runner_block b, int nx, int ny, float dx, float dy, float g, float *dt, int pass, "
    wrapper += "float *a, float *c, float *d, float *e, float *f, float *i) "
    wrapper += "{ plain(nx, ny, dx, dy, g, dt, pass, a, c, d, e, f, i); }\n"
    write("plain.c", (KERNELS / "plain.c").read_text() + wrapper)
    return write(
        "beside.toml",
        f"""{head}
[params]
case = [{cases}]
code = ["tuned", "plain", "copy_loop", "copy_memcpy"]
nx = 2048
ny = 2048
[constraints]
copy_once = "scheme == 'lxf' or code in ['tuned', 'plain']"
{tail}
[objective]
per = "scheme"
[[override]]
when = "scheme == 'lxf'"
measure.repeat = 20
[[override]]
when = "code == 'plain'"
backend.kernel = {{ source = "plain.c", launch = [{{ name = "whole" }}], flags = ["-fopenmp"], block = [2048, 2048] }}
[[override]]
when = "code == 'plain' and scheme != 'lxf'"
backend.kernel.passes = 2
[[override]]
when = "'copy' in code"
[override.backend.kernel]
source = "{ROOT}/benches/copy.c"
launch = [{{ name = "{{{{ code }}}}", args = ["nx", "h", "hu", "hv", "h_next", "hu_next", "hv_next"] }}]
block = [2048, 128]
atol = 1
""",
    )


def vector_instructions(scheme: str) -> int:
    """Packed divisions and square roots in the scheme's machine code, which only a vectorised loop has."""
    kernels = Path("cold-full/kernels").glob("*.c")
    source = next(path for path in kernels if f"#define SCHEME_{scheme.upper()}\n" in path.read_text())
    code = call("objdump", "-d", source.with_suffix(".so")).stdout
    return code.count("divps") + code.count("sqrtps")


def run(_: Path | None) -> None:
    def cold(name: str, *flags: str) -> float:
        cache = {"RUNNER_CACHE": str(Path(f"cold-{name}").resolve())}
        return seconds(lambda: runner("run", MAIN_JOB, "--profile", "cpu", *flags, "--out", name, env=cache))

    figure("main job, cold cache, s", cold("full"), high=120)
    figure("main job with --profile quick, cold cache, s", cold("quick", "--profile", "quick"), high=20)
    winners = rows("show", "full", "--best")
    speed = {(row["scheme"], row["code"]): row["megacells"] for row in rows("run", side_by_side(winners))}
    copy = max(speed["lxf", "copy_loop"], speed["lxf", "copy_memcpy"])
    figure("tuned lxf ÷ a copy of its fields", speed["lxf", "tuned"] / copy, low=0.75, detail=f"copy: {copy:.0f}")
    for scheme in (row["scheme"] for row in winners):
        tuned, plain = speed[scheme, "tuned"], speed[scheme, "plain"]
        detail = f"{tuned:.0f} and {plain:.0f} Mcells/s, {vector_instructions(scheme)} packed div/sqrt"
        figure(f"tuned {scheme} ÷ its plain loop", tuned / plain, low=3 if scheme == "lxf" else None, detail=detail)
