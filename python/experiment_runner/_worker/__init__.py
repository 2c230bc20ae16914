"""The worker that times Python functions for runner. It needs only the standard library.

Runner has a copy of this package built in, and starts `backend.main` for `[backend.python]`. `@autotune` uses the same
modules inside the calling program. `protocol` answers runner's requests, with a `Trial` for each point.
"""
