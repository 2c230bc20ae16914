"""The start-up time of runner, measured by runner itself."""

import os
from pathlib import Path

from harness import EXPERIMENTS, figure, rows, write

EXPERIMENT = """params.case = [{{ words = ["--help"] }}, {{ words = ["plan", "{file}"] }}]
backend.command.run = ["{runner}", "{{{{ words }}}}"]
measure.repeat = 50
"""


def run(_: Path | None) -> None:
    text = EXPERIMENT.format(runner=os.environ["RUNNER"], file=EXPERIMENTS / "compress.toml")
    for what, row in zip(["--help", "plan of a small file"], rows("run", write("startup.toml", text)), strict=True):
        figure(f"{what}, ms", row["time"] * 1e3)
