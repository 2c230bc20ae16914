"""`python -m experiment_runner` is `runner`, with this interpreter for `[backend.python]`."""

import os
import sys

from ._program import environment, executable

if __name__ == "__main__":
    os.execve(executable(), ["runner", *sys.argv[1:]], environment())
