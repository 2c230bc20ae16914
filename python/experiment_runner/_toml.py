"""Writes TOML, for which the standard library has only a reader."""

from __future__ import annotations

import datetime
import json
import numbers
import os
from collections.abc import Iterable, Mapping, Set
from typing import Any


def document(table: Mapping[str, Any]) -> str:
    return "".join(f"{_string(key)} = {value(item, key)}\n" for key, item in table.items())


def value(item: Any, key: str) -> str:
    """`key` is for the error message."""
    if getattr(item, "shape", None) == ():
        item = item.item()
    if isinstance(item, bool):
        return str(item).lower()
    if isinstance(item, numbers.Real):
        return repr(int(item) if isinstance(item, numbers.Integral) else float(item))
    if isinstance(item, (str, os.PathLike)):
        return _string(os.fspath(item))
    if isinstance(item, datetime.timedelta):
        return _string(f"{item // datetime.timedelta(microseconds=1)}us")
    if isinstance(item, Mapping):
        entries = (f"{_string(name)} = {value(inner, f'{key}.{name}')}" for name, inner in item.items())
        return f"{{ {', '.join(entries)} }}"
    if isinstance(item, Iterable) and not isinstance(item, (bytes, Set)):
        return f"[{', '.join(value(inner, key) for inner in item)}]"
    advice = '; name a function as "module:name", or use `autotune`' if callable(item) else ""
    raise TypeError(f"`{key}` has the value {item!r}, which an experiment can't hold{advice}")


def _string(text: str) -> str:
    # JSON's escapes are TOML's too, but TOML also forbids a bare DEL.
    return json.dumps(str(text), ensure_ascii=False).replace("\x7f", "\\u007f")
