"""Runs runner's experiments from Python, reads their results as data frames, and tunes functions as they are called.

All measuring, searching and statistics are done by the `runner` program, which is installed with this package.
"""

from ._autotune import Autotuned, autotune
from ._program import RunnerError
from ._results import Results, load, run

__all__ = ["Autotuned", "Results", "RunnerError", "autotune", "load", "run"]
