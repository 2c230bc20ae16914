"""Lets one of a user's threads and processes tune at a time, because tunings would disturb each other's timings."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

# A tuning that shows no progress for this long may be waiting for us, as when its function has started our thread.
_PATIENCE_SECONDS = 10


@contextlib.contextmanager
def turn_to_tune(problem: str, is_nested: bool) -> Iterator[Callable[[], None]]:
    """Waits until nobody tunes this problem, and then until nobody tunes at all, unless this `is_nested` in a tuning.

    It yields a function with which to show progress.
    """
    folder = Path(tempfile.gettempdir(), f"runner-autotune-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(f"{folder} belongs to another user; set TMPDIR to another folder")
    with (
        _lock_file(folder / hashlib.sha256(problem.encode()).hexdigest()[:16]) as own,
        _lock_file(folder / "all") as any_,
    ):
        fcntl.flock(own, fcntl.LOCK_EX)
        progress, seen = 0, time.monotonic()
        while not is_nested and not _try_lock(any_) and time.monotonic() - seen < _PATIENCE_SECONDS:
            time.sleep(0.1)
            if progress != (progress := os.fstat(any_).st_mtime_ns):
                seen = time.monotonic()
        os.utime(any_)
        yield lambda: os.utime(any_)


@contextlib.contextmanager
def _lock_file(path: Path) -> Iterator[int]:
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        yield file
    finally:
        # Closing alone would leave it locked, if a process that was forked meanwhile has inherited it.
        fcntl.flock(file, fcntl.LOCK_UN)
        os.close(file)


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
