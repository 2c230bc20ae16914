"""The decorator. The setting that should win sleeps far less than the others."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import edit, python, write
from experiment_runner import RunnerError, autotune


def quick(params, *arguments, **options):
    return autotune(params, *arguments, measure={"repeat": 3, "warmup": 0}, **options)


def pause_unless(is_best):
    time.sleep(0.001 if is_best else 0.05)


def tunings():
    return len(list(Path("results/runs").glob("*/")))


def test_each_problem_is_tuned_once():
    calls = []

    @quick({"chunk": [1, 2, 4]}, per=["n"])
    def f(n, chunk):
        calls.append(chunk)
        pause_unless(chunk == n)
        return chunk

    assert f.best(n=4) is None and not calls
    assert (f(4), f(n=2)) == (4, 2)
    calls.clear()
    assert (f(n=4), f(2), f(2, chunk=1), f(2, 7)) == (4, 2, 1, 7)
    assert calls == [4, 2, 1, 7]
    assert f.best(n=4) == {"chunk": 4} and f.__name__ == "f"


PROGRAM = """
    import sys, time
    from experiment_runner import autotune
    import helper

    SCALE = 1
    TABLE = {"a": 1}
    class Limits:
        low = 1

    @autotune(params={"chunk": [1, 2]}, per={"n": lambda data: len(data)}, measure={"repeat": 3})
    def f(data, chunk):
        time.sleep(0.001 if chunk == helper.best() else 0.05)
        return SCALE + TABLE["a"] + Limits.low + 1

    def unrelated(): return 1

    if sys.argv[1:]:
        f([0])
    print(f.best(n=1))
"""


def test_a_later_process_finds_the_setting_until_an_edit():
    write("main.py", PROGRAM)
    write("helper.py", "def best(): return 2")
    assert python("main.py", "call").stdout == "{'chunk': 2}\n"
    count = tunings()
    edit("main.py", "def unrelated(): return 1", "def unrelated(): return 2")
    edit("main.py", "import helper", "import helper\n\n")
    assert python("main.py", "call").stdout == "{'chunk': 2}\n" and tunings() == count
    for file, old, new in [
        ("main.py", "low + 1", "low + 2"),
        ("main.py", "SCALE = 1", "SCALE = 2"),
        ("main.py", '"a": 1', '"a": 2'),
        ("main.py", "low = 1", "low = 2"),
        ("main.py", "[1, 2]", "[1, 2, 3]"),
        ("main.py", "len(data)", "len(data) * 2"),
        ("helper.py", "return 2", "return 1"),
    ]:
        edit(file, old, new)
        assert python("main.py").stdout == "None\n", new
        edit(file, new, old)
    assert python("main.py").stdout == "{'chunk': 2}\n"
    edit("helper.py", "return 2", "return 1")
    assert python("main.py", "call").stdout == "{'chunk': 1}\n"


def test_a_problem_may_be_named_by_something_other_than_an_argument():
    gpus = ["first"]
    f = quick({"a": [1, 2]}, per={"gpu": lambda: gpus[0]})(lambda a: None)
    f()
    assert f.best(gpu="first") and not f.best(gpu="second")


def test_a_helper_that_a_notebook_defines_again_makes_the_setting_stale():
    notebook = {"__name__": "__main__", "quick": quick, "pause_unless": pause_unless}
    exec("def best(): return 1", notebook)
    exec("@quick({'chunk': [1, 2]})\ndef f(chunk):\n pause_unless(chunk == best())\n return chunk", notebook)
    assert notebook["f"]() == 1
    exec("def best(): return 2", notebook)
    assert notebook["f"].best() is None
    assert notebook["f"]() == 2


def test_the_callers_arguments_change_only_once():
    @quick({"step": [1, 2]}, per="x")
    def f(x, log, *, step):
        assert not x.any() and not log
        x += 1
        log.append("called")

    x, log = np.zeros(4, "float32"), []
    f(x, log=log)
    assert x.tolist() == [1, 1, 1, 1] and log == ["called"]
    assert f.best(x=np.ones(4, "float32")) and not f.best(x=np.ones(4)) and not f.best(x=np.ones(5, "float32"))


def test_a_numba_kernel_that_skips_work_does_not_win():
    def double(x, out):
        out[:] = 2 * x

    @quick({"block": [1 << 20, 8, 3]}, per={"n": lambda x: len(x)}, reference=double)
    @numba.njit
    def kernel(x, out, block):
        for start in range(0, len(x) - block + 1, block):
            for index in range(start, start + block):
                out[index] = 2 * x[index]

    x, out = np.arange(65536.0), np.zeros(65536)
    kernel(x, out)
    assert kernel.best(n=65536) == {"block": 8} and (out == 2 * x).all()


def test_without_a_reference_different_results_get_a_warning(capsys):
    quick({"step": [1, 2]})(lambda x, step: x.sum())(np.ones(4))
    assert "different results" not in capsys.readouterr().err
    quick({"step": [1, 2]})(lambda x, step: x[::step].sum())(np.ones(4))
    assert "give different results" in capsys.readouterr().err


def test_nothing_is_stored_if_no_setting_is_right():
    f = quick({"a": [1, 2]}, reference=lambda: 0)(lambda a: a)
    with pytest.raises(RunnerError, match="but the reference has 0"):
        f()
    assert f.best() is None


def test_a_setting_that_raises_is_left_out(capsys):
    @quick({"a": [0, 1]}, per="b")
    def f(b, a):
        return 1 / (a * b)

    assert f(1) == 1 and "ZeroDivisionError" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        f(0)


def test_a_generator_is_timed_to_its_end():
    @quick({"a": [1, 2, 3]})
    def f(a):
        pause_unless(a == 3)
        yield a

    assert list(f()) == [3]


@pytest.mark.parametrize(
    "values",
    [
        ["1", "true", "01"],
        ["10ms", "{{ a }}", 'it\'s\n"é"'],
        [None, 1, (8, 8)],
        [0.5, 2, 1.0],
        [False, True],
        [np.float32, np.int64(3), sorted],
    ],
)
def test_values_come_back_as_they_were(values):
    @quick({"status": values}, per="samples")
    def f(samples, status):
        pause_unless(status is values[-1])
        return [status]

    assert f(values[0])[0] is values[-1]


def test_constraints_and_a_fixed_parameter_narrow_the_search():
    @quick({"a": [1, 2, 4], "b": [1, 2]}, per="n", constraints={"divides": "n % a == 0"})
    def f(n, a, b):
        assert n % a == 0
        pause_unless(a == b == 2 or a == b == 1 and n == 3)
        return a, b

    assert f(6) == (2, 2) and f(3, b=1) == (1, 1) and f(6, b=2) == (2, 2)


def test_a_method_may_call_itself():
    class Counter:
        count = 0

        @quick({"a": [1, 2]}, per="depth")
        def add(self, depth, a):
            self.count += 1
            if depth:
                self.add(depth - 1)

    counter = Counter()
    counter.add(1)
    assert counter.count == 2


def test_threads_share_one_tuning():
    f = quick({"a": [1, 2]})(lambda a: pause_unless(a == 2) or a)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: f(), range(3))) == [2, 2, 2]
    assert tunings() == 1


def test_an_interrupt_reaches_the_caller_and_stores_nothing():
    @quick({"a": [1, 2]})
    def f(a):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        f()
    assert f.best() is None


def test_an_argument_that_cannot_be_copied_must_be_shared():
    def f(file, a):
        file.flush()

    with open("log", "w") as file:
        with pytest.raises(TypeError, match=r"shared=\['file'\]"):
            quick({"a": [1, 2]})(f)(file)
        tuned = quick({"a": [1, 2]}, shared=["file"])(f)
        tuned(file)
    assert tuned.best()


def test_the_reference_may_not_leave_its_answer_in_a_shared_array():
    f = quick({"a": [1, 2]}, shared=["out"], reference=lambda out: np.add(out, 1, out))(lambda out, a: out)
    with pytest.raises(ValueError, match="writes to a `shared` array"):
        f(np.zeros(2))


async def coroutine(a):
    pass


@pytest.mark.parametrize(
    "mistake, message",
    [
        (lambda: autotune(lambda a: 0), "name the values to try"),
        (lambda: autotune({"a": []}), "has no values"),
        (lambda: autotune({"a": [float("nan")]}), "NaN"),
        (lambda: autotune({"b": [1]})(lambda a: 0), "no argument `b`"),
        (lambda: autotune({"a": [1]}, per=["n"])(lambda a: 0), "no argument `n`"),
        (lambda: autotune({"a": [1]})(coroutine), "async function"),
        (lambda: autotune({"a": [1]}, per=["n"])(lambda n, a: 0)([1]), "a list can't name a problem"),
        (lambda: autotune({"a": [1]}, per=["n"])(lambda n, a: 0)(float("nan")), "NaN"),
        (lambda: autotune({"a": [1]}, per=["n"])(lambda n, a: 0).best(m=1), "`m` names no problem"),
        (lambda: autotune({"a": [1]}, measure={"repeats": 1})(lambda a: 0)(), "repeats"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError, RunnerError), match=message):
        mistake()


def test_closures_over_different_lists_are_tuned_apart():
    def make(weights):
        @quick({"way": ["sum", "uniform"]}, reference=lambda: sum(weights))
        def total(way):
            pause_unless(way == "uniform")
            return weights[0] * len(weights) if way == "uniform" else sum(weights)

        return total

    assert (make([1, 1])(), make([1, 5])()) == (2, 6)


def test_frames_of_other_types_are_other_problems():
    f = quick({"a": [1, 2]}, per=["frame"])(lambda frame, a: None)
    f(pd.DataFrame({"x": [1]}, dtype="int8"))
    assert f.best(frame=pd.DataFrame({"x": [2]}, dtype="int8"))
    assert not f.best(frame=pd.DataFrame({"x": [1]}, dtype="int64"))


@pytest.mark.parametrize("make", [pl.Series, lambda values: pd.Series(values, dtype="Int64")])
def test_integers_beside_a_null_must_be_equal(make):
    @quick({"error": [0, 1]}, reference=lambda: make([10**12, None]))
    def f(error):
        pause_unless(error == 1)
        return make([10**12 + error, None])

    assert f()[0] == 10**12


@pytest.mark.parametrize(
    "helper",
    [
        "import numpy\n@numpy.vectorize\ndef pick(_): return 2\ndef best(): return pick(0)",
        "import functools\n@functools.singledispatch\ndef pick(_): pass\n@pick.register(int)\ndef _(_): return 2\n"
        "def best(): return pick(0)",
        "import numba.extending\ndef pick(): pass\n@numba.extending.overload(pick)\ndef compiled():\n"
        " def run(): return 2\n return run\n@numba.njit\ndef best(): return pick()",
    ],
)
def test_an_edit_to_a_registered_implementation_makes_the_setting_stale(helper):
    write("main.py", PROGRAM)
    write("helper.py", helper)
    assert python("main.py", "call").stdout == python("main.py").stdout == "{'chunk': 2}\n"
    edit("helper.py", "return 2", "return 1")
    assert python("main.py").stdout == "None\n"


@pytest.mark.parametrize(
    "helper, constants",
    [
        ("from constants import T\ndef best(): return T(0).itemsize", "T = numpy.int16"),
        ("from constants import T as U\ndef best(): return int(U[0])", "T = numpy.array([16]) // 8"),
        ("from constants import *\ndef best(): return T[-1]", "T = [0] * 500 + [16 // 8]"),
        ("from constants import best", "def best(kind=numpy.dtype('int16')): return kind.itemsize"),
    ],
)
def test_an_edit_to_an_imported_object_makes_the_setting_stale(helper, constants):
    write("main.py", PROGRAM)
    write("helper.py", helper)
    write("constants.py", f"import numpy\n{constants}")
    assert python("main.py", "call").stdout == python("main.py").stdout == "{'chunk': 2}\n"
    edit("constants.py", "16", "8")
    assert python("main.py").stdout == "None\n"


def test_trials_leave_a_tuned_list_alone_and_a_winner_that_changes_its_input_is_reported(capsys):
    @quick({"scratch": [[1], [2]]}, reference=lambda x: min(x))
    def least(x, scratch):
        pause_unless(scratch[0] == 2)
        scratch.append(0)
        if scratch[0] == 2:
            x.sort()
        return min(x)

    assert least([2, 1]) == 1 and least.best() == {"scratch": [2, 0]}
    assert "changes its arguments" in capsys.readouterr().err
