"""How a step talks to GitHub: its event, its outputs, its errors and the REST API.

Every address comes from the environment that GitHub gives a job. There is no default.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ATTEMPTS = 3
PAGE_SIZE = 100


class StepError(Exception):
    """A failure whose message names the cause, and the remedy if there is one."""


class RequestError(StepError):
    def __init__(self, message: str, status: int | None) -> None:
        super().__init__(message)
        self.status = status


def variable(name: str) -> str:
    if not os.environ.get(name):
        raise StepError(f"{name} isn't set. This script is a step of a GitHub action.")
    return os.environ[name]


def event() -> Any:
    return json.loads(Path(variable("GITHUB_EVENT_PATH")).read_bytes())


def append(file_variable: str, text: str) -> None:
    """Adds a line to one of the files through which a step reports, such as GITHUB_OUTPUT."""
    with open(variable(file_variable), "a", encoding="utf-8") as file:
        file.write(text + "\n")


def annotate(level: str, message: str) -> None:
    """Shows a `notice`, a `warning` or an `error` on the run's page."""
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level}::{escaped}", flush=True)


def run_step(step: Callable[[], None]) -> None:
    try:
        step()
    except (StepError, OSError) as error:
        annotate("error", str(error))
        sys.exit(1)


def send(request: urllib.request.Request) -> bytes:
    """Returns the answer's body. A failure on the server's side is tried again, unless that could post twice."""
    attempt = 1
    while True:
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return bytes(response.read())
        except OSError as error:
            status = error.code if isinstance(error, urllib.error.HTTPError) else None
            if attempt == ATTEMPTS or request.get_method() == "POST" or (status is not None and status < 500):
                raise RequestError(f"{request.get_method()} {request.full_url} failed: {error}", status) from error
        time.sleep(attempt)
        attempt += 1


def api(method: str, path: str, body: object = None, accept: str = "application/vnd.github+json") -> bytes:
    data = None if body is None else json.dumps(body).encode()
    headers = {"Accept": accept, "Content-Type": "application/json", "X-GitHub-Api-Version": "2022-11-28"}
    request = urllib.request.Request(variable("GITHUB_API_URL") + path, data, headers, method=method)
    # The token must not follow a redirect to another host.
    request.add_unredirected_header("Authorization", f"Bearer {variable('GITHUB_TOKEN')}")
    return send(request)


def items(path: str, **query: str) -> Iterator[Any]:
    """Every item of a list that the API gives in pages."""
    for page in itertools.count(1):
        parameters = urllib.parse.urlencode({**query, "per_page": PAGE_SIZE, "page": page})
        found = json.loads(api("GET", f"{path}?{parameters}"))
        yield from found
        if len(found) < PAGE_SIZE:
            return
