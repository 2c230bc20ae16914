"""Notices when `setup` has changed the process itself, which all points share."""

from __future__ import annotations

import itertools
import operator
import os
import sys
from typing import Any

from .modules import users_modules

# A container counts by this many of its first items.
_ITEMS_EXAMINED = 100
# The functions that report a library's global settings, by their modules.
_GETTERS = {
    "torch": ["get_num_threads", "get_default_dtype", "get_float32_matmul_precision", "is_grad_enabled"],
    "numba": ["get_num_threads"],
    "numpy": ["getbufsize"],
    "threadpoolctl": ["threadpool_info"],
}


class ProcessState:
    """The user's global variables, the environment, and the settings of well-known libraries at one moment."""

    def __init__(self) -> None:
        self._settings = [dict(os.environ), os.getcwd(), os.sched_getaffinity(0)]
        for module, names in _GETTERS.items():
            # Asking Numba would start its threads.
            if module in sys.modules and (module != "numba" or _has_numba_threads()):
                self._settings += [getattr(sys.modules[module], name)() for name in names]
        variables = [value for _, module in users_modules() for value in vars(module).values()]
        self._objects = variables + [item for value in variables for item in _items(value)]

    def is_current(self) -> bool:
        now = ProcessState()
        has_same_objects = len(now._objects) == len(self._objects) and all(
            map(operator.is_, now._objects, self._objects)
        )
        return has_same_objects and now._settings == self._settings


def _has_numba_threads() -> bool:
    return bool(getattr(sys.modules.get("numba.np.ufunc.parallel"), "_is_initialized", True))


def _items(value: Any) -> list[Any]:
    if isinstance(value, type(sys)):
        return []
    items = value.values() if type(value) is dict else value if type(value) is list else _attributes(value)
    return list(itertools.islice(items, _ITEMS_EXAMINED))


def _attributes(value: Any) -> Any:
    return getattr(value, "__dict__", {}).values()
