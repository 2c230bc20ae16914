"""Times one function with one setting."""

from __future__ import annotations

import functools
import gc
import itertools
import math
import numbers
from collections.abc import Callable, Collection
from time import perf_counter
from typing import Any

from .arguments import Arguments, Bind, Values
from .completion import complete, device_waits, is_lazy

# Takes a call's result and its arguments, and raises an exception unless they are right.
Check = Callable[[Any, Values], None]
# A sample's calls should take about this long, so that the first one after a pause matters little.
_SAMPLE_SECONDS = 0.01
# A sample stops growing once it takes this long in all, with the copying of its arguments.
_MAX_WALL_SECONDS = 0.05
# A returned dict with more entries than this is taken to be data, and gives only the declared metrics.
_MAX_UNDECLARED_METRICS = 32


class Trial:
    """Making it calls the function once, untimed. That compiles what is compiled just in time, checks the result, and
    shows whether the function changes its arguments or returns before its work is done."""

    def __init__(
        self,
        bind: Bind,
        arguments: Arguments,
        check: Check | None,
        metrics: Collection[str] | None = None,
        params: Collection[str] = (),
    ) -> None:
        """`metrics` are the declared ones. If it is `None`, the function's result never gives any."""
        self._bind, self._arguments, self._metrics, self._params = bind, arguments, metrics, params
        self._calls = 1
        self.warnings: list[str] = []
        _, self.changes_arguments = arguments.use(lambda values: self._call_first(values, check))

    def _call_first(self, values: Values, check: Check | None) -> None:
        call = self._bind(values)
        # All calls but the first of a memoised function would only look up its result.
        self._clear_cache: Callable[[], object] | None = getattr(call.func, "cache_clear", None)
        result = call()
        self._is_lazy = is_lazy(result)
        result = complete(result, keeps_items=check is not None)
        self._device_waits = device_waits()
        self._wait()
        self._returns_metrics = self._metrics is not None and isinstance(result, dict)
        if check:
            check(result, values)

    def _wait(self) -> None:
        for wait in self._device_waits:
            wait()

    def sample(self) -> dict[str, Any]:
        """Returns the fields of a reading. It times larger batches of calls until one is long enough."""
        while True:
            if self.changes_arguments or self._clear_cache:
                seconds, wall, result = self._time_one_by_one()
            else:
                time_batch = functools.partial(self._time, calls=self._calls)
                (seconds, result), self.changes_arguments = self._arguments.use(time_batch)
                wall = seconds
                if self.changes_arguments:
                    self._calls = 1
                    continue
            growth = min(_SAMPLE_SECONDS / max(seconds, 1e-9), _MAX_WALL_SECONDS / max(wall, 1e-9), 100)
            if growth < 2:
                break
            self._calls = round(self._calls * growth)
        metrics, labels = self._read_metrics(result) if isinstance(result, dict) else ({}, {})
        metrics = {"time": seconds / self._calls, **metrics}
        warnings, self.warnings = self.warnings, []
        return {"metrics": metrics, "labels": labels, "iterations": self._calls, "warnings": warnings}

    def _time_one_by_one(self) -> tuple[float, float, Any]:
        """Returns the time of the calls alone, the time with their preparation, and the last result."""
        started, total, result = perf_counter(), 0.0, None
        for _ in range(self._calls):
            if self._clear_cache:
                self._clear_cache()
            seconds, result = self._time(self._arguments.take(), 1)
            total += seconds
        return total, perf_counter() - started, result

    def _time(self, values: Values, calls: int) -> tuple[float, Any]:
        """Returns the time of some calls, and the last result if it has metrics. Like `timeit`, it counts the freeing
        of each result, and keeps the garbage collector from running."""
        call: Callable[[], Any] = self._bind(values)
        if self._is_lazy:
            start = call

            def call() -> Any:
                return complete(start(), keeps_items=False)

        repeats, was_collecting = itertools.repeat(None, calls - self._returns_metrics), gc.isenabled()
        gc.disable()
        try:
            self._wait()
            started = perf_counter()
            for _ in repeats:
                call()
            result = call() if self._returns_metrics else None
            if self._device_waits:
                self._wait()
            return perf_counter() - started, result
        finally:
            if was_collecting:
                gc.enable()

    def _read_metrics(self, result: dict[Any, Any]) -> tuple[dict[str, float], dict[str, str]]:
        """The numbers and the texts of a returned dict."""
        declared = self._metrics or ()
        is_data = len(result) > _MAX_UNDECLARED_METRICS or not all(str(key).isidentifier() for key in result)
        metrics, labels = {}, {}
        for name, value in result.items():
            if name not in declared and (is_data or name == "result" or name in self._params):
                continue
            if getattr(value, "shape", None) == ():
                value = value.item()
            if name == "time":
                self.warnings.append("the returned `time` is ignored, since runner measures that; give it another name")
            elif isinstance(value, numbers.Real):
                if not math.isfinite(value):
                    raise ValueError(f"the returned metric `{name}` is {value}")
                metrics[name] = int(value) if isinstance(value, numbers.Integral) else float(value)
            elif isinstance(value, str) and name in declared:
                labels[name] = value
        return metrics, labels
