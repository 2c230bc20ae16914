"""The time of a first build, from a fresh clone into an empty target folder."""

import os
from pathlib import Path

from harness import ROOT, call, figure, seconds


def run(_: Path | None) -> None:
    call("git", "clone", "-q", ROOT, "clone")
    os.chdir("clone")
    elapsed = seconds(lambda: call("cargo", "build", "--release", env={"CARGO_TARGET_DIR": "target"}))
    figure("cargo build --release, minutes", elapsed / 60)
