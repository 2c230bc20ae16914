"""The report of a 100,000-point run: writing it, and using it in Chromium."""

import json
import os
import random
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import figure, runner, seconds, usage, write

METRICS = ["time", "energy", "traffic", "occupancy"]
FLAGS = ["--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
FLAGS += ["--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


class Tab:
    """A tab of Chromium, driven through its DevTools pipe."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.process, self.unread, self.calls = process, b"", 0
        self.session: dict[str, str] = {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = {"sessionId": self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]}
        self.call("Page.enable")

    def receive(self) -> Any:
        assert self.process.stdout
        while b"\0" not in self.unread:
            if not (more := os.read(self.process.stdout.fileno(), 1 << 20)):
                raise SystemExit("Chromium has ended")
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        return json.loads(message)

    def call(self, method: str, **params: object) -> Any:
        assert self.process.stdin
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.session}
        os.write(self.process.stdin.fileno(), json.dumps(message).encode() + b"\0")
        return next(reply for reply in iter(self.receive, None) if reply.get("id") == self.calls)["result"]

    def evaluate(self, script: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in reply:
            raise SystemExit(f"{script} failed: {reply['result']}")
        return reply["result"].get("value")

    def open(self, page: Path) -> None:
        self.call("Page.navigate", url=page.resolve().as_uri())
        while self.receive().get("method") != "Page.loadEventFired":
            pass
        self.evaluate(PAINTED)


@contextmanager
def chromium() -> Iterator[Tab]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        flags = [*FLAGS, f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *flags]
        # Chromium ends when its pipe closes.
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield Tab(process)


def make_large_run() -> None:
    """Makes a run of 400 × 250 points, with 4 metrics and 6 noisy samples each. One point in 100 fails."""
    rng = random.Random(1)
    with open("recorded.csv", "w") as file:
        print("a", "b", *METRICS, sep=",", file=file)
        for a, b in ((a, b) for a in range(1, 401) for b in range(1, 251)):
            cost = (1 + (a / 130 - 1) ** 2 + (b / 90 - 1) ** 2) * rng.lognormvariate(0, 0.05)
            readings = [cost / 1000, *(cost * rng.uniform(1, 100) for _ in METRICS[1:])]
            has_failed = a * b > 1 and rng.random() < 0.01
            print(a, b, *("" if has_failed else reading for reading in readings), sep=",", file=file)
    experiment = """params = { a = { from = 1, to = 400 }, b = { from = 1, to = 250 } }
backend.replay = { file = "recorded.csv", noise = "2%" }
measure = { warmup = 0, repeat = 6 }
objective = { minimize = "time", baseline = { a = 1, b = 1 } }"""
    runner("run", write("large.toml", experiment), "--out", "large")


def run(_: Path | None) -> None:
    make_large_run()
    for page in [Path("large.html"), Path("large.md")]:
        times = [usage(os.environ["RUNNER"], "report", "large", "--out", page)[0] for _ in range(3)]
        figure(f"writing {page}, s", statistics.median(times))
        figure(f"{page}, MB", page.stat().st_size / 1e6, f"{page.stat().st_size:,} bytes")
    if not shutil.which("chromium"):
        print("  the browser's figures are skipped: they need chromium")
        return
    table = "[...document.querySelectorAll('.rows')].at(-1)"
    sort = f"[...{table}.querySelectorAll('th')].find(header => header.textContent == 'energy').click()"
    type_in = f"{table}.querySelector('input').value = 'a<200 time<1.5ms';"
    type_in += f"{table}.querySelector('input').dispatchEvent(new Event('input'))"
    with chromium() as tab:
        figure("opening the page, s", seconds(lambda: tab.open(Path("large.html"))))
        status = f"{table}.querySelector('[role=status]').textContent"
        for what, script in [("sorting by a metric", sort), ("filtering", type_in)]:
            milliseconds = tab.evaluate(
                f"began = performance.now(); {script}; {PAINTED}.then(() => performance.now() - began)"
            )
            figure(f"{what}, s", milliseconds / 1000, tab.evaluate(status))
