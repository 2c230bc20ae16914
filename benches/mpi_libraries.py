"""Ping-pong beside a plain C loop, on each MPI library that scripts/with-mpi installs."""

import os
from pathlib import Path
from unittest.mock import patch

from harness import ROOT, call
from mpi import compare_with_plain_c

LIBRARIES = {"openmpi4": "Open MPI 4", "openmpi5": "Open MPI 5", "mpich": "MPICH", "intel": "Intel MPI"}


def run(_: Path | None) -> None:
    for library, title in LIBRARIES.items():
        entries = call(ROOT / "scripts/with-mpi", library, "env", "-0").stdout.split("\0")
        variables = dict(entry.split("=", 1) for entry in entries if entry)
        with patch.dict(os.environ, variables, RUNNER=variables["TESTED_RUNNER"]):
            compare_with_plain_c([("pingpong", 8, 4000), ("pingpong", 2**20, 20)], f"{title}: ")
