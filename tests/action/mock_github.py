"""The few parts of GitHub's REST API and release downloads that the action uses, on a loopback port."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

REPOSITORY = "acme/solver"
BOT = {"login": "github-actions[bot]"}
MAX_COMMENT_CHARS = 65_536


class MockGitHub(HTTPServer):
    """A token is the list of its permissions, such as `contents:read,pull-requests:write`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pulls: list[Any] = []
        # Each comment also has `issue`, the number of its pull request.
        self.comments: list[Any] = []
        self.downloads: dict[str, bytes] = {}
        self.commits: dict[str, str] = {}
        # The statuses with which the next requests fail.
        self.failures: list[int] = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def add_comment(self, issue: int, user: Any, body: str) -> Any:
        self.comments.append({"id": len(self.comments) + 1, "issue": issue, "user": user, "body": body})
        return self.comments[-1]

    def answer(self, method: str, url: str, token: str, sent: Any) -> tuple[int, Any]:
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        if self.failures:
            return self.failures.pop(0), {}
        if not path.startswith("/api/"):
            return (200, self.downloads[path]) if path in self.downloads else (404, {})
        if not token:
            return 401, {}
        if method != "GET" and "pull-requests:write" not in token:
            return 403, {}
        if method != "GET" and len(sent["body"]) > MAX_COMMENT_CHARS:
            return 422, {}
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        shown = slice((page - 1) * size, page * size)
        route = f"{method} {path.removeprefix(f'/api/repos/{REPOSITORY}')}"
        if route == "GET /pulls":
            return 200, [pull for pull in self.pulls if pull["head"]["label"] == query["head"]][shown]
        if found := re.fullmatch(r"GET /issues/(\d+)/comments", route):
            return 200, [comment for comment in self.comments if comment["issue"] == int(found[1])][shown]
        if found := re.fullmatch(r"POST /issues/(\d+)/comments", route):
            return 201, self.add_comment(int(found[1]), BOT, sent["body"])
        if found := re.fullmatch(r"PATCH /issues/comments/(\d+)", route):
            self.comments[int(found[1]) - 1]["body"] = sent["body"]
            return 200, {}
        if found := re.fullmatch(r"GET /api/repos/.+/commits/(.+)", route):
            return (200, self.commits[found[1]].encode()) if found[1] in self.commits else (422, {})
        return 404, {}


class Handler(BaseHTTPRequestHandler):
    server: MockGitHub

    def respond(self) -> None:
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        status, answer = self.server.answer(self.command, self.path, token, sent)
        body = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, format: str, *args: Any) -> None:
        pass
