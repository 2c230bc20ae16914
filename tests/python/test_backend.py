"""`[backend.python]`. A time is only checked against the length of a sleep, which it can't be below."""

import sys
from pathlib import Path

import experiment_runner as er
import pytest
from conftest import call, edit, write


def run(source, params=None, tables=None, options=None, **keys):
    if source:
        write("work.py", source)
    experiment = {
        "params": params or {},
        "backend": {"python": {"function": "work:f", **keys}},
        "measure": {"repeat": 2, "warmup": 0},
        **(tables or {}),
    }
    return er.run(experiment, **(options or {}))


def points(*arguments, **keys):
    return run(*arguments, **keys).points("dicts")


def column(rows, name):
    return [row[name] for row in rows]


def test_parameters_are_keywords_and_setup_is_not_timed():
    source = """
        import time
        def make(n):
            time.sleep(1)
            return {"data": list(range(n))}
        def f(data, step, text):
            assert text == "{{ it's }}"
            time.sleep(0.002)
            return {"total": sum(data[::step]), "kind": type(step).__name__}
    """
    params = {"n": [10], "step": [1, 2], "text": ["{{ it's }}"]}
    rows = points(source, params, {"metrics": {"kind": {"type": "text"}}}, setup="make")
    assert column(rows, "total") == [45, 20]
    assert column(rows, "kind") == ["int", "int"]
    assert all(0.002 <= time < 0.5 for time in column(rows, "time"))


def test_a_failure_costs_one_point():
    source = """
        import os, time
        def f(how):
            if how == "raises": raise KeyError("lost")
            if how == "unsupported": raise NotImplementedError("not here")
            if how == "dies": os.abort()
            return {"score": float("nan") if how == "nan" else 1}
    """
    results = run(source, {"how": ["raises", "unsupported", "dies", "nan", "works"]})
    rows = results.points("dicts")
    assert results.exit_code == 1
    assert column(rows, "status") == ["failed", "unsupported", "crashed", "failed", "ok"]
    assert "KeyError: 'lost' (work.py:4)" in rows[0]["reason"]
    assert "`score` is nan" in rows[3]["reason"]


def test_a_function_that_never_ends_times_out():
    tables = {"measure": {"repeat": 1, "timeout": "3s"}}
    assert column(points("import itertools\nf = lambda: itertools.count()", tables=tables), "status") == ["timeout"]


@pytest.mark.parametrize(
    "source, keys, reason",
    [
        ("def f(chunks=1): pass", {}, "the parameter `chunk` has no effect"),
        ("def g(chunk): pass", {}, "has no attribute 'f'"),
        ("def f(chunk): pass\ndef g(): return {'x': 1}", {"setup": "g"}, "`setup` returns `x`"),
        ("def f(chunk): pass\ndef g(): pass", {"reference": "g"}, "checks nothing"),
        ("def f(chunk): return float('nan')\ndef g(): return f(1)", {"reference": "g"}, "only NaN"),
    ],
)
def test_a_mistake_is_named(source, keys, reason):
    [row] = points(source, {"chunk": [1]}, **keys)
    assert row["status"] == "failed" and reason in row["reason"]


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"function": "work"}, "doesn't name a function"),
        ({"rtol": 0.1}, "`rtol` needs `reference`"),
        ({"python": "./none"}, "can't run the Python interpreter"),
    ],
)
def test_bad_keys_are_refused(keys, message):
    with pytest.raises(er.RunnerError, match=message):
        run("def f(): pass", **keys)


@pytest.mark.parametrize("restore", [True, False])
@pytest.mark.parametrize("result", ["None", "out", "len(out)"])
def test_the_reference_finds_a_wrong_output(result, restore):
    source = f"""
        import numpy as np
        def make(): return np.arange(1.0, 7.0), np.zeros(6)
        def right(x, out):
            out[:] = 2 * x
            return {result}
        def f(x, out, how):
            end = {{"short": 4, "idle": 0}}.get(how, 6)
            out[:end] = 2 * x[:end]
            if how == "nan": out[2] = np.nan
            return {result}
    """
    rows = points(source, {"how": ["whole", "short", "idle", "nan"]}, setup="make", reference="right", restore=restore)
    assert column(rows, "status") == ["ok", "wrong", "wrong", "wrong"]
    assert "[4] is 0.0, but the reference has 10.0" in rows[1]["reason"]


def test_every_call_gets_the_same_arguments():
    source = """
        import numpy as np
        def make(): return {"array": np.array([3, 1, 2]), "items": [3, 1, 2]}
        def f(array, items, which):
            assert list(array) == items == [3, 1, 2]
            (array if which == "array" else items).sort()
    """
    assert column(points(source, {"which": ["array", "items"]}, setup="make"), "status") == ["ok", "ok"]


def test_arguments_that_cannot_be_copied_are_made_again(capsys):
    source = """
        def make(): return (n for n in range(4))
        def f(numbers): return {"result": (total := sum(numbers)), "total": total}
        def right(numbers): return sum(numbers)
    """
    assert column(points(source, setup="make", reference="right"), "total_min") == [6]
    assert "`setup` runs before every call" in capsys.readouterr().err


@pytest.mark.parametrize("effect", ["STATE['n'] = n", "STATE['n'] = n; return {'x': 0}"])
def test_each_point_has_the_effects_of_its_own_setup(effect):
    source = f"""
        STATE = {{}}
        def make(n): {effect}
        def f(x=0): return {{"seen": STATE["n"]}}
    """
    samples = run(source, {"n": [1, 2, 3]}, setup="make").samples("dicts")
    assert len(samples) == 6 and column(samples, "seen") == column(samples, "n")


def test_each_point_has_its_own_number_of_numba_threads():
    source = """
        import numba
        def make(n):
            numba.set_num_threads(n)
            return [1]
        def f(data): return {"seen": numba.get_num_threads()}
    """
    samples = run(source, {"n": [1, 2]}, setup="make", env={"NUMBA_NUM_THREADS": 2}).samples("dicts")
    assert len(samples) == 4 and column(samples, "seen") == column(samples, "n")


def test_a_setup_without_effects_runs_once_for_each_problem():
    source = """
        def make(n):
            print(n, file=open("log", "a"))
            return [n]
        def f(data, step): pass
    """
    run(source, {"n": [1, 2], "step": [1, 2]}, setup="make")
    assert sorted(Path("log").read_text().split()) == ["1", "2"]


def test_work_that_is_put_off_is_timed():
    source = """
        import asyncio, functools, time
        from concurrent.futures import ThreadPoolExecutor
        pool = ThreadPoolExecutor()
        def generator(): yield time.sleep(0.02)
        async def coroutine(): await asyncio.sleep(0.02)
        async def stream(): yield await coroutine()
        def mapped(): return map(time.sleep, [0.02])
        def future(): return pool.submit(time.sleep, 0.02)
        def nested(): return [generator()]
        @functools.cache
        def memoised(): time.sleep(0.02)
    """
    names = ["generator", "coroutine", "stream", "mapped", "future", "nested", "memoised"]
    rows = points(source, {"name": names}, function="work:{{ name }}")
    assert [row["name"] for row in rows if row["time_min"] >= 0.02] == names


# These stand for libraries whose calls only queue work, which takes 20 ms when it is waited for.
QUEUE = """
import time, types
queue = []
def wait(*_):
    while queue: time.sleep(queue.pop())
def launch(): queue.append(0.02)
"""
DEVICES = {
    "torch": """
class Tensor: pass
get_num_threads = get_default_dtype = get_float32_matmul_precision = is_grad_enabled = lambda: 1
cuda = types.SimpleNamespace(is_initialized=lambda: True, device_count=lambda: 1, synchronize=wait)
""",
    "cupy": "cuda = types.SimpleNamespace(is_available=lambda: True, runtime=types.SimpleNamespace())\n"
    "cuda.runtime.deviceSynchronize = wait",
}


@pytest.mark.parametrize("library", DEVICES)
def test_a_device_is_waited_for(library):
    write(f"{library}.py", QUEUE + DEVICES[library])
    assert points(f"import {library}\ndef f(): {library}.launch()")[0]["time_min"] >= 0.02


def test_a_cuda_context_of_another_library_is_waited_for():
    driver = """
        int usleep(unsigned), queued;
        void launch(void) { queued++; }
        int cuCtxGetCurrent(void **context) { *context = &queued; return 0; }
        int cuCtxSynchronize(void) { for (; queued; queued--) usleep(20000); return 0; }
    """
    write("driver.c", driver)
    call("cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "driver.c", "-o", "driver.so")
    assert points("import ctypes\ndriver = ctypes.CDLL('./driver.so')\nf = lambda: driver.launch()")[0]["time"] >= 0.02


def resumed_value():
    return points(None, options={"out": "run", "resume": Path("run").exists()})[0]["value"]


def test_an_edit_to_an_imported_module_is_measured_despite_cached_bytecode():
    write("work.py", "from tools import helper\ndef f():\n open('log', 'a').write('x')\n return helper.get()")
    write("tools/helper.py", "from .constants import VALUE\ndef get(): return {'value': VALUE}")
    write("tools/constants.py", "VALUE = 1")
    call(sys.executable, "-m", "compileall", ".")
    assert resumed_value() == 1
    calls = Path("log").read_text()
    assert resumed_value() == 1 and Path("log").read_text() == calls
    edit("tools/constants.py", "1", "2")
    assert resumed_value() == 2


def test_an_edit_is_measured_despite_numbas_cache():
    write("helper.py", "import numba\n@numba.njit\ndef get(): return 1")
    source = """
        import numba
        from helper import get
        @numba.njit(cache=True)
        def kernel(): return get()
        def f(): return {"value": kernel()}
    """
    write("work.py", source)
    assert resumed_value() == 1
    edit("helper.py", "return 1", "return 2")
    assert resumed_value() == 2


def test_a_package_that_is_installed_again_is_measured_again(monkeypatch):
    call(sys.executable, "-m", "venv", "--without-pip", "venv")
    monkeypatch.setenv("RUNNER_PYTHON", str(Path("venv/bin/python3").absolute()))
    write("work.py", "import mine\ndef f(): return {'value': mine.VALUE}")
    write("source/pyproject.toml", "[project]\nname = 'mine'\nversion = '1'")
    [site] = Path("venv").glob("lib/*/site-packages")
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--upgrade", "--target"]
    for value in 1, 22:
        write("source/mine.py", f"VALUE = {value}")
        call(*install, site, "./source")
        assert resumed_value() == value


def test_an_import_that_runner_cannot_see_gets_a_warning(capsys):
    write("hidden.py", "")
    run("__import__('hid' + 'den')\ndef f(): pass")
    assert "an edit to the imported hidden.py would go unnoticed" in capsys.readouterr().err
    run(None, inputs=["hidden.py"])
    assert "unnoticed" not in capsys.readouterr().err


def test_plan_imports_nothing_and_an_edit_makes_the_store_stale():
    write("work.py", "import time\nopen('imported', 'w')\ndef f(ms): time.sleep(ms / 1000)")
    write("e.toml", 'params.ms = [50, 1]\nbackend.python.function = "work:f"\nobjective.minimize = "time"')
    call("runner", "plan", "e.toml")
    assert not Path("imported").exists()
    assert "ms=1" in call("runner", "best", "e.toml", "--format=shell", "--set=measure.repeat=3").stdout
    call("runner", "best", "e.toml", "--no-tune")
    edit("work.py", "1000", "2000")
    call("runner", "best", "e.toml", "--no-tune", code=1)


def test_against_imports_each_revisions_own_module():
    write("work.py", "def f(): return {'cost': 100}")
    write("e.toml", 'backend.python.function = "work:f"\nmetrics.cost.better = "lower"\nmeasure.metric = "cost"')
    call("sh", "-c", "git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm first")
    edit("work.py", "100", "200")
    done = call("runner", "run", "e.toml", "--against", "HEAD", code=1)
    assert "100" in done.stdout and "200" in done.stdout
