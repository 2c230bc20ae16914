"""The whole `plan --count` command beside Kernel Tuner's construction of the same search space."""

import tomllib
import warnings
from functools import partial
from pathlib import Path

from harness import figure, in_turns, runner, seconds, write


def kernel_tuner_size(path: Path) -> int:
    from kernel_tuner.searchspace import Searchspace

    grid = tomllib.loads(path.read_text())
    params = {name: values if isinstance(values, list) else [values] for name, values in grid["params"].items()}
    return int(Searchspace(params, list(grid["constraints"].values()), 1024).size)


def run(data: Path | None) -> None:
    if data is None:
        print("  skipped: it needs --data")
        return
    warnings.simplefilter("ignore", SyntaxWarning)
    empty = partial(runner, "plan", "--count", write("empty.toml", "backend.command.run = ['true']"))
    figure("starting runner and reading a file, ms", in_turns(21, partial(seconds, empty))[0] * 1e3)
    for path in sorted((data / "grids").glob("*.toml")):
        count = partial(runner, "plan", "--count", path)
        if int(count()) != kernel_tuner_size(path):
            raise SystemExit(
                f"{path.name}: runner counts {count().strip()}, and Kernel Tuner {kernel_tuner_size(path)}"
            )
        ours, theirs = in_turns(7, partial(seconds, count), partial(seconds, partial(kernel_tuner_size, path)))
        detail = f"{theirs * 1e3:.0f} ms and {ours * 1e3:.0f} ms for {count().strip()} points"
        figure(f"Kernel Tuner ÷ runner on {path.stem}", theirs / ours, detail)
