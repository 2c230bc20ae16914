"""Each stated limit, at it and past it, and inputs that are small but costly, under caps on memory and time."""

import gzip
import os
import resource
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import figure

MIB = 1 << 20
MEMORY = 6 << 30
CPU_SECONDS = 120
TRUE = "backend.command.run = ['true']\n"
ONCE = "measure = { warmup = 0, repeat = 1 }\n"
REPLAY = "params.n = 1\nbackend.replay.file = 'data'\n"
PLUGIN = """
import json, os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["RUNNER_WORKER_ADDRESS"][5:])
replies = connection.makefile("w")
print(json.dumps({"type": "hello", "protocol": 1, "token": os.environ["RUNNER_WORKER_TOKEN"]}), file=replies, flush=True)
for request in map(json.loads, connection.makefile()):
    metrics = {"time": 1} | {f"m{request['id']}_{index}": 1 for index in range(int(sys.argv[2]))}
    reply = {"type": "reading", "metrics": metrics} if request["type"] == "sample" else {"type": "ready"}
    print(json.dumps({"id": request["id"], **reply}).ljust(int(sys.argv[1])), file=replies, flush=True)
"""


@dataclass
class Trial:
    name: str
    experiment: str
    # Part of the refusal, or None where the input must be accepted.
    refusal: str | None = None
    command: str = "plan --count"
    files: Callable[[], dict[str, bytes]] = dict
    is_slow: bool = False


def lines(count: int, line: str) -> str:
    return "".join(line.replace("@", str(index)).replace("#", str(index + 1)) + "\n" for index in range(count))


def padded(text: str, length: int) -> bytes:
    return (text + "\n" * (length - len(text))).encode()


def packed(length: int) -> bytes:
    return gzip.compress(padded("n,time\n1,1\n", MIB)) + gzip.compress(b"\n" * MIB) * (length // MIB - 1)


def template(text: str) -> str:
    return f'backend.command.run = ["true", "{text}"]\n'


def plugin(line_bytes: int, metrics: int = 0, repeat: int = 1) -> str:
    run = [sys.executable, "-c", PLUGIN, str(line_bytes), str(metrics)]
    words = ", ".join(f"'''{word}'''" for word in run)
    return f"backend.plugin.run = [{words}]\nmeasure = {{ warmup = 0, repeat = {repeat} }}\n"


def stated() -> Iterator[Trial]:
    for past in (0, 1):
        side = "past" if past else "at"

        def trial(name: str, experiment: str, refusal: str, past: int = past, side: str = side) -> Trial:
            return Trial(f"{name}, {side} the limit", experiment, refusal if past else None)

        def sized(text: str, past: int = past) -> Callable[[], dict[str, bytes]]:
            return lambda: {"data.csv": padded(text, 16 * MIB + past)}

        yield trial("an experiment", TRUE + "#" * (16 * MIB - len(TRUE) + past), "16 MiB")
        rows = trial("a file of rows", TRUE + "params.case.file = 'data.csv'", "16 MiB")
        rows.files = sized("n\n" + lines(1_000_000, "@"))
        rows.is_slow = not past
        yield rows
        kernel = "backend.kernel = { source = 'data.csv', name = 'f', device = 'cpu', args = {} }"
        source = trial("a source", kernel, "16 MiB")
        source.files = sized("void f(void) {}")
        yield source
        yield trial("a template's output", template(f"x{{{{ 'x' * {16 * MIB - 1 + past} }}}}"), "limited to")
        recorded = trial("recorded results", REPLAY, "1024 MiB")
        recorded.files = lambda past=past: {"data": packed((1024 + past) * MIB)}  # type: ignore[misc]
        recorded.is_slow = True
        yield recorded
        yield trial("a range", TRUE + f"params.n = {{ from = 1, to = {10**6 + past} }}", "limit")
        yield trial("a computed axis", TRUE + f"params.n.values = 'range({10**6 + past})'", "limit")
        yield trial("parameters", TRUE + lines(1_000 + past, "params.p@ = 1"), "more than 1000")
        yield trial("metrics", TRUE + lines(1_000 + past, "metrics.m@.regex = '(a)'"), "more than 1000")
        grid = f"params.a = {{ from = 1, to = {2_000 + past} }}\nparams.b = {{ from = 1, to = 1000 }}\n"
        points = trial("points", TRUE + grid, "more than 2000000 points")
        points.command, points.is_slow = "plan", not past
        yield points
        grid = f"params.a = {{ from = 1, to = {4_990 + 20 * past} }}\nparams.b = {{ from = 1, to = 100000 }}\n"
        steps = trial("steps in constraints", TRUE + grid + "constraints.c = 'a == b'", "500000000 steps")
        steps.is_slow = True
        yield steps
        yield trial("an expression", TRUE + f"constraints.c = '10{'+1' * (4_095 + past)}'", "8192 bytes")
        loop = f"{{% for a in range({1_000 + 9_000 * past}) %}}{{% for b in range(1000) %}}{{% endfor %}}{{% endfor %}}"
        yield trial("steps in a template", template(loop), "10000000 steps")
        procs = trial(
            "procs", f"{TRUE}{ONCE}backend.command.pin = false\nbackend.command.procs = {4_096 + past}", "4096"
        )
        procs.command, procs.is_slow = "run", not past
        yield procs
        flood = f"backend.command.shell = 'yes v=1 | head -c {16 * MIB + past * 1024 * MIB}'\n"
        output = trial("output", flood + ONCE + "metrics.v = { regex = 'v=(1)', take = 'sum' }", "too long to keep")
        output.command, output.is_slow = "run", True
        yield output
        line = trial("a line of the protocol", plugin(16 * MIB + past), "over 16 MiB")
        line.command = "run"
        yield line


def costly() -> Iterator[Trial]:
    """Each is within every limit on a file's length."""
    million = "range(1000000)"
    yield Trial("a list of lists", TRUE + f"derived.d = '[{million}] * 1000000'", "limited to")
    yield Trial("lists that double", TRUE + "params.d0 = 1\n" + lines(31, "derived.d# = '[d@, d@]'"), "limited to")
    yield Trial("many long axes", TRUE + lines(1_000, "params.p@ = { from = 1, to = 1000000 }"), "together")
    yield Trial("many spliced lists", template('", "'.join([f"{{{{ {million} }}}}"] * 1_000)), "limited to")
    wide = lines(990, "params.p@ = 1") + "params.a = { from = 1, to = 1000000 }\n"
    yield Trial("many wide points", TRUE + wide, "values in all", "plan", is_slow=True)
    heavy = f"params.a = {{ from = 1, to = 1000 }}\nderived.d = '{million}'"
    yield Trial("many heavy points", TRUE + heavy, "values in all", "plan", is_slow=True)
    rejected = f"params.a.values = '{million}'\nparams.b.values = 'range(a)'\nconstraints.c = 'a < 2'"
    yield Trial("counting what is rejected", TRUE + rejected, "steps", is_slow=True)
    for name, call in [("divisors", "divisors(2 ** 48)"), ("range", million), ("max", "max(all)")]:
        loop = f"{{% set all = {million} %}}{{% for a in all %}}{{% set b = {call} %}}{{% endfor %}}"
        yield Trial(f"`{name}` in a loop", template(loop), "steps")
    yield Trial("a long sum in a template", template("x{{ 1" + "+1" * 1_000_000 + " }}"), "8192 bytes")
    yield Trial("many `elif`s", template("{% if false %}" + "{% elif false %}" * 100_000 + "{% endif %}"), "`elif`s")
    yield Trial("many signs", TRUE + f"constraints.c = '{'-' * 8_000}1'")
    yield Trial("many filters", TRUE + f"constraints.c = '1{'|d' * 4_000}'")
    yield Trial("a long claim", TRUE + f"claims.c = '1{'+1' * 4_000} > 0'", "operations")
    yield Trial("nested comparisons in a claim", TRUE + f"claims.c = '{'0 < (' * 40}1{') < 2' * 40}'", "operations")
    yield Trial("a long unknown key", TRUE + "k" * 8 * MIB + " = 1", "unknown key")
    yield Trial("a long unknown name", TRUE + f"params.{'p' * MIB} = 1\nderived.d = '{'q' * 8_000}'", "unknown name")
    yield Trial("a deep key", TRUE + "params" + ".a" * 100_000 + " = 1", "invalid TOML")
    columns = ",".join(f"c{index}" for index in range(500_000))
    yield Trial("many columns", REPLAY, "columns", files=lambda: {"data": f"n,{columns}\n1\n".encode()})
    blank = "n,time" + "," * 500_000 + "\n" + "1,1\n" * 10_000
    yield Trial("many blank columns", REPLAY, files=lambda: {"data": blank.encode()})
    short = "n," + ",".join(f"c{index}" for index in range(999)) + "\n" + "1\n" * 1_000_000
    yield Trial("many short rows", REPLAY, "cells", files=lambda: {"data": short.encode()}, is_slow=True)
    bomb = gzip.compress(b"n,time\n") + gzip.compress(b"1,1\n" * (MIB // 4)) * 1_000
    yield Trial("many packed rows", REPLAY, "cells", files=lambda: {"data": bomb}, is_slow=True)
    nested = gzip.compress(b'{"a":[') + gzip.compress(b"1," * (MIB // 2)) * 1_000
    yield Trial("many packed numbers", REPLAY, "values", files=lambda: {"data": nested}, is_slow=True)
    array = "backend.kernel = { source = 'k.c', name = 'f', args.x.file = 'x.npy' }"
    header = (
        b"\x93NUMPY\x02\x00" + struct.pack("<I", 300) + (b"{'shape': " + b"(" * 40 + b"1" + b")" * 40 + b"}").ljust(300)
    )
    yield Trial("a nested header of an array", array, "header", files=lambda: {"k.c": b"", "x.npy": header})
    yield Trial("a reading of many metrics", plugin(0, 500_000), "metrics", "run")
    yield Trial("new metrics in each reading", plugin(0, 500, 2_000), "metrics", "run", is_slow=True)


def cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def attempt(trial: Trial) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in ({"e.toml": trial.experiment.encode()} | trial.files()).items():
            (folder / file).write_bytes(content)
        command = ["/usr/bin/time", "-f", "\n%U %S %M", os.environ["RUNNER"], *trial.command.split(), "e.toml"]
        env = os.environ | {"RUNNER_RESULTS": f"{folder}/results"}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, preexec_fn=cap)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    is_refused = done.returncode in (1, 2) and "internal error" not in done.stderr
    is_met = done.returncode == 0 if trial.refusal is None else is_refused and trial.refusal in done.stderr
    verdict = ("refused" if is_refused else "accepted") if is_met else f"MISSED: {done.returncode} {done.stderr[:300]}"
    figure(f"{trial.name}, CPU seconds", user + system, detail=f"{kibibytes / 1024:.0f} MiB, {verdict}")
    return is_met


def run(_: Path | None, keep: Callable[[Trial], bool] = lambda _: True) -> None:
    if missed := [trial.name for trial in [*stated(), *costly()] if keep(trial) and not attempt(trial)]:
        raise SystemExit(f"missed: {'; '.join(missed)}")


if __name__ == "__main__":
    # The quick trials, or those whose names hold an argument.
    run(None, lambda trial: any(word in trial.name for word in sys.argv[1:]) if sys.argv[1:] else not trial.is_slow)
