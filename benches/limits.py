"""Each documented limit, at it and past it, and inputs that are small but costly, under caps on memory and time."""

import gzip
import os
import resource
import struct
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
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
hello = {"type": "hello", "protocol": 1, "token": os.environ["RUNNER_WORKER_TOKEN"]}
print(json.dumps(hello), file=replies, flush=True)
for request in map(json.loads, connection.makefile()):
    metrics = {"time": 1} | {f"m{request['id']}_{index}": 1 for index in range(int(sys.argv[2]))}
    reply = {"type": "reading", "metrics": metrics} if request["type"] == "sample" else {"type": "ready"}
    print(json.dumps({"id": request["id"], **reply}).ljust(int(sys.argv[1])), file=replies, flush=True)
"""


@dataclass
class Case:
    name: str
    experiment: str
    # Text that the error must contain, or None if the input must be accepted.
    refusal: str | None = None
    command: str = "plan --count"
    files: Callable[[], dict[str, bytes]] = dict
    is_slow: bool = False


def lines(count: int, line: str) -> str:
    """Repeats a line, with `@` replaced by its index and `#` by its index plus one."""
    return "".join(line.replace("@", str(index)).replace("#", str(index + 1)) + "\n" for index in range(count))


def padded(text: str, length: int) -> bytes:
    return (text + "\n" * (length - len(text))).encode()


def gzipped(length: int) -> bytes:
    return gzip.compress(padded("n,time\n1,1\n", MIB)) + gzip.compress(b"\n" * MIB) * (length // MIB - 1)


def template(text: str) -> str:
    return f'backend.command.run = ["true", "{text}"]\n'


def plugin(line_bytes: int, metrics: int = 0, repeat: int = 1) -> str:
    run = [sys.executable, "-c", PLUGIN, str(line_bytes), str(metrics)]
    words = ", ".join(f"'''{word}'''" for word in run)
    return f"backend.plugin.run = [{words}]\nmeasure = {{ warmup = 0, repeat = {repeat} }}\n"


def limit_cases(past: int) -> Iterator[Case]:
    """An input for each limit: exactly at the limit if `past` is 0, and just past it if `past` is 1."""

    def sized(text: Callable[[], str]) -> Callable[[], dict[str, bytes]]:
        return lambda: {"data.csv": padded(text(), 16 * MIB + past)}

    def two_axes(a: int, b: int) -> str:
        return f"{TRUE}params.a = {{ from = 1, to = {a} }}\nparams.b = {{ from = 1, to = {b} }}\n"

    def sheet(columns: int, rows: int) -> Callable[[], dict[str, bytes]]:
        header = "n,time" + "".join(f",c{index}" for index in range(columns - 2))
        return lambda: {"data": (header + ("\n1,1" + ",a" * (columns - 2)) * rows).encode()}

    yield Case("an experiment", TRUE + "#" * (16 * MIB - len(TRUE) + past), "16 MiB")
    rows = sized(lambda: "n\n" + lines(1_000_000, "@"))
    yield Case("a file of rows", TRUE + "params.case.file = 'data.csv'", "16 MiB", files=rows, is_slow=True)
    kernel = (
        "backend.kernel = { source = 'data.csv', name = 'f', device = 'cpu', args.y = { type = 'f32', shape = 1 } }"
    )
    yield Case("a source", kernel, "16 MiB", files=sized(lambda: "void f(float *y) {}"))
    yield Case("a template's output", template(f"x{{{{ 'x' * {16 * MIB - 1 + past} }}}}"), "limited to")
    yield Case("a recording", REPLAY, "1024 MiB", files=lambda: {"data": gzipped((1024 + past) * MIB)}, is_slow=True)
    yield Case("columns", REPLAY, "10000 columns", files=sheet(10_000 + past, 1))
    yield Case("rows", REPLAY, "4000000 rows", files=sheet(2, 4_000_000 + past), is_slow=True)
    yield Case("cells", REPLAY, "32000000 cells", files=sheet(100, 320_000 + past), is_slow=True)
    yield Case("a range", TRUE + f"params.n = {{ from = 1, to = {10**6 + past} }}", "limit")
    yield Case("a computed axis", TRUE + f"params.n.values = 'range({10**6 + past})'", "limit")
    yield Case("a result", TRUE + f"derived.d = '[range({999_998 + past})] * 4'", "values in all")
    yield Case("parameters", TRUE + lines(1_000 + past, "params.p@ = 1"), "more than 1000")
    yield Case("metrics", TRUE + lines(1_000 + past, "metrics.m@.regex = '(a)'"), "more than 1000")
    yield Case("points", two_axes(2_000 + past, 1_000), "2000000 points", "plan", is_slow=True)
    wide = two_axes(64 + past, 1_000) + lines(998, "params.p@ = 1")
    yield Case("values in all points", wide, "values in all", "plan", is_slow=True)
    sparse = two_axes(4_990 + 20 * past, 100_000) + "constraints.c = 'a == b'"
    yield Case("steps in constraints", sparse, "500000000 steps", is_slow=True)
    yield Case("an expression", TRUE + f"constraints.c = '10{'+1' * (4_095 + past)}'", "8192 bytes")
    loop = f"{{% for a in range({1_000 + 9_000 * past}) %}}{{% for b in range(1000) %}}{{% endfor %}}{{% endfor %}}"
    yield Case("steps in a template", template(loop), "10000000 steps")
    branches = "{% if false %}" + "{% elif false %}" * (1_000 + past) + "{% endif %}"
    yield Case("`elif`s", template(branches), "1000 `elif`s")
    yield Case("a claim", TRUE + f"claims.c = '1{'+1' * (498 + past)} > 0'", "1000 operations")
    procs = f"{TRUE}{ONCE}backend.command.pin = false\nbackend.command.procs = {4_096 + past}"
    yield Case("procs", procs, "4096", "run", is_slow=True)
    yield Case("shards", TRUE + ONCE, "100000 shards", f"run --shard 1/{100_000 + past}")
    flood = f"{ONCE}backend.command.shell = 'yes v=1 | head -c {(16 + past * 1024) * MIB}'\n"
    yield Case("output", flood + "metrics.v = { regex = 'v=(1)', take = 'sum' }", "too long", "run", is_slow=True)
    yield Case("a line of the protocol", plugin(16 * MIB + past), "over 16 MiB", "run")


def all_cases() -> Iterator[Case]:
    for at, past in zip(limit_cases(0), limit_cases(1), strict=True):
        yield replace(at, name=f"{at.name}, at the limit", refusal=None)
        yield replace(past, name=f"{past.name}, past the limit")
    yield from costly_cases()


def costly_cases() -> Iterator[Case]:
    """Inputs that are within every limit on a file's length, but would be costly to evaluate in full."""
    million = "range(1000000)"
    yield Case("a list of lists", TRUE + f"derived.d = '[{million}] * 1000000'", "limited to")
    doubling = "params.d0 = 1\n" + lines(31, "derived.d# = '[d@, d@]'")
    yield Case("lists that double", TRUE + doubling, "limited to", is_slow=True)
    axes = lines(1_000, "params.p@ = { from = 1, to = 1000000 }")
    yield Case("many long axes", TRUE + axes, "together", is_slow=True)
    yield Case("many spliced lists", template('", "'.join([f"{{{{ {million} }}}}"] * 1_000)), "limited to")
    heavy = f"params.a = {{ from = 1, to = 1000 }}\nderived.d = '{million}'"
    yield Case("many heavy points", TRUE + heavy, "values in all", "plan", is_slow=True)
    rejected = f"params.a.values = '{million}'\nparams.b.values = 'range(a)'\nconstraints.c = 'a < 2'"
    yield Case("counting what is rejected", TRUE + rejected, "steps", is_slow=True)
    for name, call in [("divisors", "divisors(2 ** 48)"), ("range", million), ("max", "max(all)")]:
        loop = f"{{% set all = {million} %}}{{% for a in all %}}{{% set b = {call} %}}{{% endfor %}}"
        yield Case(f"`{name}` in a loop", template(loop), "steps")
    yield Case("a long sum in a template", template("x{{ 1" + "+1" * 1_000_000 + " }}"), "8192 bytes")
    yield Case("many signs", TRUE + f"constraints.c = '{'-' * 8_000}1'")
    yield Case("many filters", TRUE + f"constraints.c = '1{'|d' * 4_000}'")
    yield Case("nested comparisons in a claim", TRUE + f"claims.c = '{'0 < (' * 40}1{') < 2' * 40}'", "operations")
    yield Case("a long unknown key", TRUE + "k" * MIB + " = 1", "unknown key")
    yield Case("a long unknown name", TRUE + f"params.{'p' * MIB} = 1\nderived.d = '{'q' * 8_000}'", "unknown name")
    yield Case("a deep key", TRUE + "params" + ".a" * 100_000 + " = 1", "invalid TOML")
    blank = "n,time" + "," * 500_000 + "\n" + "1,1\n" * 10_000
    yield Case("many blank columns", REPLAY, files=lambda: {"data": blank.encode()})
    short = "n," + ",".join(f"c{index}" for index in range(999)) + "\n" + "1\n" * 1_000_000
    yield Case("many short rows", REPLAY, "cells", files=lambda: {"data": short.encode()}, is_slow=True)
    bomb = gzip.compress(b"n,time\n") + gzip.compress(b"1,1\n" * (MIB // 4)) * 1_000
    yield Case("many compressed rows", REPLAY, "cells", files=lambda: {"data": bomb}, is_slow=True)
    nested = gzip.compress(b'{"a":[') + gzip.compress(b"1," * (MIB // 2)) * 1_000
    yield Case("many compressed numbers", REPLAY, "values", files=lambda: {"data": nested}, is_slow=True)
    array = "backend.kernel = { source = 'k.c', name = 'f', args.x.file = 'x.npy' }"
    header = (
        b"\x93NUMPY\x02\x00" + struct.pack("<I", 300) + (b"{'shape': " + b"(" * 40 + b"1" + b")" * 40 + b"}").ljust(300)
    )
    yield Case("a nested header of an array", array, "header", files=lambda: {"k.c": b"", "x.npy": header})
    yield Case("a reading of many metrics", plugin(0, 500_000), "metrics", "run")
    yield Case("new metrics in each reading", plugin(0, 500, 2_000), "metrics", "run", is_slow=True)


def limit_resources() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def is_handled_as_documented(case: Case) -> bool:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in ({"e.toml": case.experiment.encode()} | case.files()).items():
            (folder / file).write_bytes(content)
        command = ["/usr/bin/time", "-f", "\n%U %S %M", os.environ["RUNNER"], *case.command.split(), "e.toml"]
        env = os.environ | {"RUNNER_RESULTS": f"{folder}/results"}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, preexec_fn=limit_resources)
    user, system, kibibytes = map(float, done.stderr.split()[-3:])
    is_refused = done.returncode in (1, 2) and "internal error" not in done.stderr
    is_expected = done.returncode == 0 if case.refusal is None else is_refused and case.refusal in done.stderr
    verdict = "refused" if is_refused else "accepted"
    detail = verdict if is_expected else f"unexpected exit {done.returncode}: {done.stderr[:300]}"
    figure(f"{case.name}, CPU seconds", user + system, f"{kibibytes / 1024:.0f} MiB, {detail}")
    return is_expected


def run(_: Path | None, keep: Callable[[Case], bool] = lambda _: True) -> None:
    if failed := [case.name for case in all_cases() if keep(case) and not is_handled_as_documented(case)]:
        raise SystemExit(f"not handled as documented: {'; '.join(failed)}")


if __name__ == "__main__":
    # Runs the cases whose names contain an argument, or without arguments the quick cases.
    run(None, lambda case: any(word in case.name for word in sys.argv[1:]) if sys.argv[1:] else not case.is_slow)
