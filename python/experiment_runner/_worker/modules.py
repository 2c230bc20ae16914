"""Imports the user's modules from their present source, and finds those that runner hasn't hashed."""

from __future__ import annotations

import functools
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder, SourceFileLoader
from typing import Any

_STARTED = time.time()
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
# Installed packages, and the modules that compilers such as Triton generate.
_FOREIGN_MARKS = ("/site-packages/", "/dist-packages/", "/torchinductor_", "/.triton/")
_PRELOADED = {*sys.modules}


def is_users_file(path: str) -> bool:
    is_foreign = path.startswith((_STANDARD_LIBRARY, os.path.dirname(__file__) + "/"))
    return not is_foreign and not any(mark in path for mark in _FOREIGN_MARKS)


def ignore_bytecode_caches() -> None:
    """Python trusts a `.pyc` file if the source has the same size and was changed in the same second. So it could run
    older code than the source that runner has hashed."""
    get_cached_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> Any:
        if is_users_file(loader.path):
            return loader.source_to_code(loader.get_data(loader.path), loader.path)
        return get_cached_code(loader, name)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def load_functions(names: dict[str, dict[str, Any]]) -> dict[str, Callable[..., Any]]:
    """Imports functions by their `folder`, `module` and `name`. Modules are looked for as runner looks for them."""
    folders = [os.path.abspath(name["folder"]) for name in names.values() if name["folder"]] + [os.getcwd()]
    folders = list(dict.fromkeys(folders))
    sys.path[:] = folders + [folder for folder in sys.path if folder not in folders]
    functions = {}
    for key, name in names.items():
        top = name["module"].partition(".")[0]
        own = PathFinder.find_spec(top, [os.path.abspath(name["folder"])] if name["folder"] else folders)
        if name["folder"] and not own:
            raise FileNotFoundError(f"there is no file {name['folder']}{top}.py")
        module = importlib.import_module(name["module"])
        if own and own.origin and own.origin != getattr(sys.modules[top], "__file__", None):
            raise ImportError(f"{own.origin} has the name of another module, which is imported already; rename it")
        found: Any = functools.reduce(getattr, name["name"].split("."), module)
        if not callable(found):
            raise TypeError(f"{name['module']}:{name['name']} is not a function")
        functions[key] = found
    return functions


def users_modules() -> Iterator[tuple[str, Any]]:
    """The user's modules that the worker has imported, with their names."""
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if name not in _PRELOADED and isinstance(path, str) and path != sys.argv[0] and is_users_file(path):
            yield name, module


def unhashed_files(hashed: list[str]) -> list[str]:
    """The user's files that have been imported, and aren't part of the measurement's identity."""
    found = []
    for name, module in users_modules():
        path = vars(module)["__file__"]
        # Only the end is compared, because an old revision's modules are imported from a checkout.
        depth = name.count(".") + 1 + path.endswith("__init__.py")
        ending = "/" + "/".join(path.split("/")[-depth:])
        is_generated = not os.path.isfile(path) or os.path.getmtime(path) > _STARTED
        if not is_generated and not any(known.endswith(ending) for known in hashed):
            found.append(os.path.relpath(path))
    return found
