"""Hashes a function, with the user's functions, classes and constants that it refers to.

It reads the code that is loaded, because a notebook has no files, and a file may have changed since it was imported.
"""

from __future__ import annotations

import ast
import collections
import contextlib
import dataclasses
import dis
import functools
import hashlib
import importlib.util
import inspect
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._worker.modules import is_users_file
from .problems import key_of, spell

# A notebook's variables, with the name and the value of a function or a class among them.
Helper = tuple[dict[str, Any], str, Any]
_MAX_CAPTURED_ITEMS = 32


def code_hash(function: Any, *others: Any) -> tuple[str, list[Helper]]:
    """Returns the hash, and the parts of it that can be defined again. `others` are further values to hash."""
    hasher = _Hasher(str(getattr(function, "__module__", "")).partition(".")[0])
    with contextlib.suppress(OSError, TypeError):
        hasher.parts.append(inspect.getsource(function))
    for value in function, *others:
        hasher.add(value, frozenset())
    # The order in which things are reached may depend on that of a set.
    return digest(sorted(hasher.finish())), [it for it in hasher.helpers.values() if it[1] not in hasher.assigned]


def closure_hash(function: Any) -> str:
    """Tells apart the functions that one factory makes. It is empty if the function has captured nothing that would."""
    function, parts = inspect.unwrap(function), []
    if isinstance(function, types.FunctionType):
        assigned = _assigned_names(function.__code__)
        for name, value in _captured(function):
            with contextlib.suppress(TypeError, ValueError):
                if name not in assigned and name not in ("__class__", function.__name__):
                    parts.append(f"{name}={spell(key_of(_as_tuple(value)))!r}")
    return digest(parts)[:8] if parts else ""


def _as_tuple(value: Any) -> Any:
    """A short list or dict is taken for configuration, and counts by its items. A long one is data, like an array."""
    if type(value) not in (list, dict):
        return value
    if len(value) > _MAX_CAPTURED_ITEMS:
        return len(value)
    return tuple(value.items() if isinstance(value, dict) else value)


class _Hasher:
    def __init__(self, package: str) -> None:
        self.parts: list[str] = []
        self.helpers: dict[tuple[int, str], Helper] = {}
        self._package = package
        self._definitions = functools.cache(_definitions)
        # The objects are kept, so that no other gets the same id.
        self._seen: dict[tuple[int, frozenset[str]], Any] = {}
        self._constants: set[tuple[str, str]] = set()
        # The global variables that the code assigns to. Their values are state, and not part of the code.
        self.assigned: set[str] = set()

    def finish(self) -> list[str]:
        return self.parts + [f"{name}={text}" for name, text in self._constants if name not in self.assigned]

    def add(self, value: Any, names: frozenset[str]) -> None:
        """`names` are those that the referring code uses. They select the attributes of a module."""
        mark = id(value), names if isinstance(value, (types.ModuleType, dict, list, tuple)) else frozenset()
        if _is_constant(value) or mark in self._seen:
            return
        self._seen[mark] = value
        if isinstance(value, types.ModuleType):
            # A folder without `__init__.py` has only a path.
            location = vars(value).get("__file__") or next(iter(vars(value).get("__path__", ())), None)
            if self._is_own(value.__name__, location):
                self._add_globals(vars(value), names)
            return
        if isinstance(value, types.FunctionType):
            if self._is_own(value.__module__, value.__code__.co_filename):
                self._add_function(value)
        elif isinstance(value, type):
            module = inspect.getmodule(value)
            if self._is_own(value.__module__, getattr(module, "__file__", None)):
                self._add_class(value)
            return
        elif isinstance(value, (dict, list, tuple)):
            # A table of functions is followed, but data is not.
            for item in list(value.values() if isinstance(value, dict) else value):
                if callable(item):
                    self.add(item, names)
        else:
            self.add(type(value), names)
        self._add_wrapped(value, names)

    def _is_own(self, module: str | None, file: str | None) -> bool:
        if str(module).partition(".")[0] == self._package or module == "__main__":
            return True
        is_ours = str(module).startswith("experiment_runner.")
        return bool(file and is_users_file(file)) and not is_ours and not str(file).startswith("<frozen")

    def _add_wrapped(self, value: Any, names: frozenset[str]) -> None:
        if isinstance(value, functools.partial):
            self.parts.append(_text([value.args, sorted(value.keywords.items())]))
            self.add(value.func, names)
        elif isinstance(value, (types.MethodType, staticmethod, classmethod)):
            self.add(value.__func__, names)
        elif isinstance(value, property):
            self.add(value.fget, names)
        elif callable(value):
            # Numba keeps its compiler's options here, Triton its kernel in `fn`, and `np.vectorize` its in `pyfunc`.
            attributes = getattr(value, "__dict__", {})
            self.parts.append(_text(sorted(attributes.get("targetoptions", {}).items())))
            for name in "__wrapped__", "py_func", "pyfunc", "fn":
                self.add(attributes.get(name), names)
            for implementation in _registered_for(value):
                self.add(implementation, names)

    def _add_function(self, function: types.FunctionType) -> None:
        code = function.__code__
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        self.parts.append(f"{function.__qualname__} {_text([code, defaults])}")
        self.assigned |= _assigned_names(code)
        names = frozenset(name for inner in _with_nested(code) for name in inner.co_names)
        self._add_globals(function.__globals__, names)
        for value in defaults + [value for _, value in _captured(function)]:
            self.add(value, names)
        for module in _operands(code, "IMPORT_NAME"):
            self._add_source_of(module, function.__globals__.get("__package__"))
        # A method reaches the rest of its class through `self`.
        self.add(function.__globals__.get(function.__qualname__.partition(".")[0]), names)

    def _add_class(self, kind: type) -> None:
        for value in list(vars(kind).values()):
            if callable(value) or isinstance(value, (property, staticmethod, classmethod)):
                self.add(value, frozenset())
        # The source has the class's constants as they were written, whatever has been assigned to them since.
        try:
            self.parts.append(inspect.getsource(kind))
        except (OSError, TypeError):
            constants = [it for it in vars(kind).items() if _is_constant(it[1]) and not it[0].startswith("__")]
            self.parts.append(_text(constants))
        for base in kind.__bases__:
            self.add(base, frozenset())

    def _add_globals(self, variables: dict[str, Any], names: frozenset[str]) -> None:
        definitions = self._definitions(variables.get("__file__"))
        for name in names & variables.keys() - {"__name__", "__file__", "__spec__", "__loader__", "__builtins__"}:
            # A computed value, such as a path or the time of day, counts by its expression.
            definition = definitions.get(name, _Definition())
            has_text = _is_constant(variables[name]) or isinstance(variables[name], type)
            is_literal = has_text and not definition.is_computed
            constant = name, definition.text + (_text(variables[name]) if is_literal else "")
            if constant[1] and constant not in self._constants:
                self._constants.add(constant)
                self._add_globals(variables, frozenset(definition.names))
            for module, original in definition.imports + definitions.get("*", _Definition()).imports:
                with contextlib.suppress(ImportError, ValueError):
                    source = sys.modules.get(importlib.util.resolve_name(module, variables.get("__package__")))
                    self.add(source, frozenset([name if original == "*" else original]))
            if "__file__" not in variables and callable(variables[name]):
                self.helpers[id(variables), name] = variables, name, variables[name]
            self.add(variables[name], names)

    def _add_source_of(self, module: str, package: str | None) -> None:
        """Adds a module that a function imports in its body, and that may not have been loaded yet."""
        for name in [module, f"{package}.{module}"] if package else [module]:
            with contextlib.suppress(ImportError, ValueError, OSError):
                spec = importlib.util.find_spec(name)
                if spec and spec.origin and spec.has_location and is_users_file(spec.origin):
                    self.parts.append(hashlib.sha256(Path(spec.origin).read_bytes()).hexdigest())


def _registered_for(function: Any) -> list[Any]:
    """What `functools.singledispatch` and Numba's `overload` may call in place of a function."""
    if not isinstance(function, types.FunctionType):
        return []
    registry = getattr(function, "registry", None)
    numba = getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None)
    overloads = [it for it in getattr(numba, "functions", ()) if getattr(it, "key", None) is function]
    dispatched = registry.values() if isinstance(registry, types.MappingProxyType) else ()
    return [*dispatched, *(getattr(it, "_overload_func", None) for it in overloads)]


def digest(parts: list[str]) -> str:
    return hashlib.sha256(ascii(list(dict.fromkeys(parts))).encode()).hexdigest()[:16]


def _is_constant(value: Any) -> bool:
    if type(value) in (tuple, frozenset):
        return all(map(_is_constant, value))
    return value is None or type(value) in (bool, int, float, complex, str, bytes)


def _text(value: Any) -> str:
    """Describes code and constants. Line numbers and addresses are left out."""
    if isinstance(value, types.CodeType):
        return _text([value.co_code, value.co_consts, value.co_names, value.co_varnames])
    if type(value) in (tuple, list, frozenset, set):
        items = [_text(item) for item in value]
        return repr(items if type(value) in (tuple, list) else sorted(items))
    if isinstance(value, type):
        return value.__qualname__
    return repr(value) if _is_constant(value) else type(value).__name__


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)


def _operands(code: types.CodeType, *operations: str) -> set[str]:
    instructions = (it for inner in _with_nested(code) for it in dis.get_instructions(inner))
    return {it.argval for it in instructions if it.opname in operations}


def _assigned_names(code: types.CodeType) -> set[str]:
    return _operands(code, "STORE_GLOBAL", "STORE_DEREF")


def _captured(function: types.FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        # A cell is empty until its variable has been assigned.
        with contextlib.suppress(ValueError):
            yield name, cell.cell_contents


@dataclasses.dataclass
class _Definition:
    """What a module's source assigns to a global variable."""

    text: str = ""
    # The variables that it reads.
    names: set[str] = dataclasses.field(default_factory=set)
    is_computed: bool = False
    # Each module that it is imported from, with its name there.
    imports: list[tuple[str, str]] = dataclasses.field(default_factory=list)


def _definitions(file: str | None) -> dict[str, _Definition]:
    try:
        pending: list[ast.AST] = [ast.parse(Path(file or "").read_bytes())]
    except (OSError, SyntaxError, ValueError):
        return {}
    found: dict[str, _Definition] = collections.defaultdict(_Definition)
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for definition in (found[name] for target in targets for name in _names_in(target)):
                definition.text += ast.dump(node.value)
                definition.names |= _names_in(node.value)
                definition.is_computed |= bool(definition.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].is_computed = True
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                found[alias.asname or alias.name].imports.append(("." * node.level + (node.module or ""), alias.name))
        elif isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            for default in filter(None, [*node.args.defaults, *node.args.kw_defaults]):
                found[node.name].text += ast.dump(default)
                found[node.name].names |= _names_in(default)
        elif not isinstance(node, ast.ClassDef):
            pending += ast.iter_child_nodes(node)
    return found


def _names_in(node: ast.AST) -> set[str]:
    return {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
