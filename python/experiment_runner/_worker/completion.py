"""Waits for the work that a function has only started: lazy results, and kernels that are queued on a device."""

from __future__ import annotations

import collections
import ctypes
import functools
import io
import itertools
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

# A container is taken to hold plain data if this many of its first items are.
_ITEMS_EXAMINED = 16
# The method that gives the value of each library's lazy objects, by the package and an attribute that they have.
_FINISHING_METHODS = [
    ("concurrent", "add_done_callback", "result"),
    ("multiprocessing", "successful", "get"),
    ("jaxlib", "block_until_ready", "block_until_ready"),
    ("polars", "explain", "collect"),
    ("dask", "__dask_graph__", "compute"),
]


def is_lazy(result: Any) -> bool:
    """Whether a result, or an item of it, may still have work to do."""
    items = result.values() if type(result) is dict else result if type(result) in (list, tuple) else ()
    return any(map(_is_lazy_itself, [result, *itertools.islice(items, _ITEMS_EXAMINED)]))


def complete(result: Any, keeps_items: bool) -> Any:
    """Does a lazy result's work, and returns its value. An iterator gives a list, empty unless `keeps_items`."""
    if isinstance(result, AsyncIterator):
        result = _collect(result)
    if isinstance(result, Awaitable):
        return complete(_event_loop().run_until_complete(result), keeps_items)
    if _is_iterator(result):
        return list(result if keeps_items else collections.deque(result, maxlen=0))
    if method := _finishing_method(type(result)):
        return getattr(result, method)()
    if not is_lazy(result):
        return result
    if type(result) is dict:
        return {key: complete(value, keeps_items) for key, value in result.items()}
    return type(result)(complete(item, keeps_items) for item in result)


def _is_lazy_itself(value: Any) -> bool:
    return _is_iterator(value) or isinstance(value, (Awaitable, AsyncIterator)) or bool(_finishing_method(type(value)))


def _is_iterator(value: Any) -> bool:
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def _finishing_method(kind: type) -> str | None:
    package = kind.__module__.partition(".")[0]
    return next((method for name, mark, method in _FINISHING_METHODS if name == package and hasattr(kind, mark)), None)


async def _collect(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


@functools.cache
def _event_loop() -> Any:
    # Importing this takes longer than starting the rest of the worker.
    import asyncio

    return asyncio.new_event_loop()


def device_waits() -> list[Callable[[], object]]:
    """A function for each device that is in use, which waits until its work is done. This starts using no device."""
    waits: list[Callable[[], object]] = []
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    for api in getattr(torch, "cuda", None), getattr(torch, "xpu", None):
        if api and api.is_initialized():
            count = api.device_count()
            used = [index for index in range(count) if api.memory_reserved(index)] if count > 1 else []
            waits += [functools.partial(api.synchronize, index) for index in used] or [api.synchronize]
    if cupy and cupy.cuda.is_available():
        waits.append(cupy.cuda.runtime.deviceSynchronize)
    return waits or _driver_waits()


def _driver_waits() -> list[Callable[[], object]]:
    """Waits through CUDA's driver, if another library such as Numba has given this thread a context."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return []
    context = ctypes.c_void_p()

    def wait() -> None:
        if code := driver.cuCtxSynchronize():
            raise RuntimeError(f"the device reported CUDA error {code}")

    return [wait] if driver.cuCtxGetCurrent(ctypes.byref(context)) == 0 and context.value else []
