"""Runs benchmarks, each in a scratch folder, and prints their figures."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

NAMES = ["build", "kernels", "tables", "commands", "opencl", "mpi", "search", "fronts", "racing", "grids", "verdicts"]
NAMES += ["busy", "fft", "fft_suites", "report", "reproduce", "slurm", "startup", "limits"]
NAMES += ["gate", "trend", "bisect_commits", "jobs", "mpi_libraries", "python_package"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    parser.add_argument("--data", type=Path, help="a folder with spaces/, grids/ and histories/")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    data = arguments.data.resolve() if arguments.data else None
    os.environ["RUNNER"] = os.path.abspath(os.environ["RUNNER"])
    os.environ.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1")
    for name in arguments.names or NAMES:
        benchmark = importlib.import_module(name)
        print(f"{name}: {benchmark.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ.update(RUNNER_RESULTS=f"{folder}/results", RUNNER_CACHE=f"{folder}/cache")
            benchmark.run(data)
            os.chdir("/")


main()
