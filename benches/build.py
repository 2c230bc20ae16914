"""A first build, from a fresh clone into an empty target folder."""

import os
from pathlib import Path

from harness import ROOT, call, figure, seconds


def run(_: Path | None) -> None:
    call("git", "clone", "-q", ROOT, "clone")
    os.chdir("clone")
    target = {"CARGO_TARGET_DIR": "target"}
    figure(
        "cargo build --release, minutes", seconds(lambda: call("cargo", "build", "--release", env=target)) / 60, high=10
    )
