"""A runner plug-in that times a Python statement in a warm interpreter."""

import json
import os
import socket
import timeit
from typing import Any

timers: dict[str, tuple[timeit.Timer, int]] = {}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    if request["type"] == "prepare":
        names = dict(request["params"])
        exec(request["settings"].get("setup", ""), names)
        timer = timeit.Timer(request["settings"]["statement"], globals=names)
        timers[request["point"]] = timer, max(1, int(0.005 / max(timer.timeit(1), 1e-7)))
    elif request["type"] == "sample":
        timer, calls = timers[request["point"]]
        return {"type": "reading", "metrics": {"time": timer.timeit(calls) / calls}, "iterations": calls}
    else:
        del timers[request["point"]]
    return {"type": "ready"}


with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(os.environ["RUNNER_WORKER_ADDRESS"].removeprefix("unix:"))
    replies = connection.makefile("w")
    hello = {"type": "hello", "protocol": 1, "token": os.environ["RUNNER_WORKER_TOKEN"]}
    print(json.dumps(hello), file=replies, flush=True)
    for request in map(json.loads, connection.makefile()):
        try:
            reply = answer(request)
        except Exception as error:
            reply = {"type": "failure", "reason": repr(error)}
        print(json.dumps({"id": request["id"], **reply}), file=replies, flush=True)
