"""The decorator `autotune`.

`decorator` answers a call from memory. For a new problem, `tuner` writes an experiment and asks `runner best`, which
looks into the store, or else tunes the function with this process as its worker. `problems` names a call's problem,
`identity` hashes the function's code, and `locks` lets one tuning run at a time.
"""

from .decorator import Autotuned, autotune

__all__ = ["Autotuned", "autotune"]
