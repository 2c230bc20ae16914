"""The worker's side of runner's protocol, which `docs/plugins.md` describes."""

from __future__ import annotations

import json
import socket
import traceback
from collections.abc import Callable
from typing import Any, Protocol

from .comparison import WrongResult

Message = dict[str, Any]


class Point(Protocol):
    def sample(self) -> Message:
        """Returns the fields of a reading."""


class Worker:
    """Answers requests. `prepare` makes a point from its parameters and settings."""

    def __init__(self, prepare: Callable[[Message, Message], Point], on_error: Callable[[Exception], bool]) -> None:
        self.prepare = prepare
        # It is told of each exception, and returns whether the process must be replaced.
        self.on_error = on_error
        self.points: dict[str, Point] = {}

    def serve(self, address: str, token: str, on_reply: Callable[[], object] = lambda: None) -> None:
        """Connects to runner, and answers until it ends the stream."""
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as requests:
            # The user's program may have set a default timeout for all sockets.
            connection.settimeout(None)
            connection.connect(address.removeprefix("unix:"))
            _send(connection, {"type": "hello", "protocol": 1, "token": token})
            try:
                for request in map(json.loads, requests):
                    _send(connection, {"id": request["id"], **self.answer(request)})
                    on_reply()
            finally:
                self.points.clear()

    def answer(self, request: Message) -> Message:
        try:
            if request["type"] == "sample":
                return {"type": "reading", **self.points[request["point"]].sample()}
            if request["type"] == "prepare":
                self.points[request["point"]] = self.prepare(request["params"], request["settings"])
            else:
                self.points.pop(request["point"], None)
            return {"type": "ready"}
        except Exception as error:
            return {"type": "failure", **_describe(error), "restart": self.on_error(error)}


def _send(connection: socket.socket, message: Message) -> None:
    # A text may hold a lone surrogate, which is not valid in JSON.
    connection.sendall(json.dumps(message, ensure_ascii=False).encode(errors="replace") + b"\n")


def _describe(error: Exception) -> Message:
    if isinstance(error, WrongResult):
        return {"status": "wrong", "reason": str(error)}
    text = " ".join(str(error).split())[:500]
    reason = f"{type(error).__name__}: {text}" if text else type(error).__name__
    frame = traceback.extract_tb(error.__traceback__)[-1]
    folder, _, name = frame.filename.rpartition("/")
    if folder and folder != __file__.rpartition("/")[0]:
        reason += f" ({name}:{frame.lineno})"
    return {"status": "unsupported" if isinstance(error, NotImplementedError) else "failed", "reason": reason}
