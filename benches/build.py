"""The time of a first build, from a fresh clone into an empty target folder, beside that of the first release."""

import os
import shutil
from pathlib import Path

from harness import FIRST_RELEASE, ROOT, call, figure, seconds


def first_build(revision: str) -> float:
    """Downloads aren't timed, because they depend on the network."""
    shutil.rmtree("target", ignore_errors=True)
    call("git", "checkout", "-q", "--detach", revision)
    call("cargo", "fetch", "--locked")
    folders = {"CARGO_TARGET_DIR": "target", "CARGO_BUILD_BUILD_DIR": "target"}
    return seconds(lambda: call("cargo", "build", "--locked", "--release", env=folders))


def run(_: Path | None) -> None:
    call("git", "clone", "-q", ROOT, "clone")
    os.chdir("clone")
    current, first = first_build("HEAD"), first_build(FIRST_RELEASE)
    figure("cargo build --release, minutes", current / 60)
    figure(f"its time ÷ that of commit {FIRST_RELEASE}", current / first, f"{first / 60:.1f} minutes")
