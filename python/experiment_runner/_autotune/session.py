"""Serves one run of `runner best` as its worker, with trials on copies of a call's arguments."""

from __future__ import annotations

import contextlib
import inspect
import json
import select
import socket
import tempfile
from collections.abc import Callable, Collection, Iterator
from typing import Any

from .._program import Process
from .._worker.arguments import Bind, CopiedArguments, Values
from .._worker.comparison import Expectation, NothingToCheck, WrongResult
from .._worker.protocol import Message, Worker
from .._worker.snapshot import Uncopyable, is_copyable
from .._worker.trial import Check, Trial


class CallArguments:
    """A call's arguments, as copies that trials may change. Those that are `shared` stay the originals."""

    def __init__(self, signature: inspect.Signature, values: Values, shared: Collection[str]) -> None:
        args, kwargs = values
        # The arguments are kept by name, so that messages can name them. Further positional ones get a number.
        names = [it.name for it in signature.parameters.values() if it.kind <= it.POSITIONAL_OR_KEYWORD]
        self._positional = (names + [f"argument {index + 1}" for index in range(len(names), len(args))])[: len(args)]
        self._keywords = list(kwargs)
        named = {**dict(zip(self._positional, args)), **kwargs}
        self.shared = {name: named.pop(name) for name in shared if name in named}
        try:
            self.copies = CopiedArguments(((), named), may_use_originals=False)
        except Uncopyable as error:
            name = next((name for name, value in named.items() if not is_copyable(value)), "NAME")
            raise TypeError(
                f"tuning calls the function on copies of its arguments, but `{name}` can't be copied ({error}); if "
                f"calls may use the original many times, say so with shared=[{name!r}]"
            ) from None

    def values(self, copies: Values) -> Values:
        """The arguments of a call, from a set of `copies`."""
        named = {**copies[1], **self.shared}
        return tuple(named[name] for name in self._positional), {name: named[name] for name in self._keywords}


class Session:
    """Answers the workers' requests of one `runner best`. `bind` makes the call for a point's parameters."""

    def __init__(self, bind: Callable[[Message], Bind], arguments: CallArguments, expectation: Expectation | None):
        self._bind, self._arguments, self._expectation = bind, arguments, expectation
        self.first_error: Exception | None = None
        # Without a reference, the settings are compared with the first one that works.
        self._first: tuple[Message, Expectation | None] | None = None
        self.disagreement: tuple[Message, Message] | None = None
        # The parameters of each point that works, and whether it changes its arguments.
        self.changes: list[tuple[Message, bool]] = []

    def _prepare(self, params: Message, _: Message) -> Trial:
        check = self._expectation.check if self._expectation else self._agreement_check(params)
        trial = Trial(self._bind(params), self._arguments.copies, check)
        self.changes.append((params, trial.changes_arguments))
        return trial

    def _agreement_check(self, params: Message) -> Check | None:
        """Nothing says which of two results is right, so this check only notes a difference."""
        if self._first is None:
            try:
                self._first = params, Expectation(self._bind(params), self._arguments.copies, None, None)
            except (NothingToCheck, Uncopyable):
                self._first = params, None
        first, expectation = self._first
        if expectation is None or first == params or self.disagreement:
            return None

        def check(result: Any, values: Values) -> None:
            try:
                expectation.check(result, values)
            except WrongResult:
                self.disagreement = first, params
            except (TypeError, ValueError):
                # Some types can't be compared, which is no fault of the setting.
                pass

        return check

    def _on_error(self, error: Exception) -> bool:
        self.first_error = self.first_error or error
        return False

    def serve(self, listener: socket.socket, runner: Process, on_reply: Callable[[], object]) -> None:
        """Each worker that runner starts is a relay, which connects to `listener` and says where to serve."""
        waiting = select.poll()
        waiting.register(listener, select.POLLIN)
        while runner.wait(0) is None:
            if not waiting.poll(10):
                continue
            # Runner drops the connection if a sample exceeds its time limit.
            with listener.accept()[0] as relay, relay.makefile() as lines, contextlib.suppress(ConnectionError):
                relay.settimeout(None)
                if line := lines.readline():
                    Worker(self._prepare, self._on_error).serve(**json.loads(line), on_reply=on_reply)
                    # The function may have forked a process that has this socket open too.
                    relay.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def listening() -> Iterator[socket.socket]:
    # A socket's path is limited to 107 bytes.
    parent = None if len(tempfile.gettempdir().encode()) <= 60 else "/tmp"
    with tempfile.TemporaryDirectory(prefix="runner-", dir=parent) as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        yield listener
