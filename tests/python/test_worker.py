"""The worker's copies of arguments, and its comparison of results."""

import dataclasses
import functools
import threading

import numpy as np
import pandas
import polars
import pytest
from experiment_runner._worker.arguments import Arguments, CopiedArguments
from experiment_runner._worker.comparison import Expectation, WrongResult
from experiment_runner._worker.snapshot import Snapshot, Uncopyable


@dataclasses.dataclass
class Box:
    item: object


def test_a_copy_keeps_layouts_and_overlaps():
    whole, lock = np.arange(12.0).reshape(3, 4), threading.Lock()
    copy, column, fortran, same_lock = Snapshot([whole, whole[:, 1], np.asfortranarray(whole), lock]).copy()
    column[:] = -1
    assert copy[:, 1].tolist() == [-1, -1, -1] and whole[:, 1].tolist() == [1, 5, 9]
    assert fortran.flags.f_contiguous and same_lock is lock


def test_a_file_is_not_copied():
    with open("file", "w") as file, pytest.raises(Uncopyable):
        Snapshot(file)


@pytest.mark.parametrize(
    "make, change",
    [
        (lambda: np.array([np.nan, 0.0]), lambda it: it.put(1, -0.0)),
        (lambda: Box({"deep": [np.zeros(2)]}), lambda it: it.item["deep"][0].fill(1)),
        (lambda: bytearray(2), lambda it: it.append(1)),
        (lambda: np.random.default_rng(1), lambda it: it.random()),
        (lambda: pandas.DataFrame({"a": [2, 1]}), lambda it: it.iloc.__setitem__((0, 0), 5)),
    ],
)
def test_a_change_is_noticed_and_undone(make, change):
    arguments = CopiedArguments(((make(),), {}), may_use_originals=False)
    for _ in range(2):
        assert not arguments.use(lambda values: None)[1]
        assert arguments.use(lambda values: change(values[0][0]))[1]


def check(actual, expected, rtol=None):
    Expectation(lambda _: functools.partial(lambda: expected), Arguments(((), {})), rtol, None).check(actual, ((), {}))


@pytest.mark.parametrize(
    "actual, expected",
    [
        (0.1 + 0.2, 0.3),
        (np.float32([3]), np.array([3])),
        (np.float32([0.1, np.nan, np.inf]), np.array([0.1, np.nan, np.inf])),
        ({"a": (1, Box(np.ones(2)))}, {"a": [1, Box(np.ones(2))]}),
        ({"result": 3, "steps": 7}, 3),
        (pandas.DataFrame({"a": [0.1 + 0.2]}), pandas.DataFrame({"a": [0.3]})),
        (np.random.default_rng(1), np.random.default_rng(1)),
    ],
)
def test_a_right_result_passes(actual, expected):
    check(actual, expected)


@pytest.mark.parametrize(
    "actual, expected",
    [
        (None, 0),
        (None, np.zeros(1)),
        (float("nan"), 1.0),
        (float("inf"), -float("inf")),
        (2**60 + 1, 2**60),
        (2.0**60, 2**60 + 1),
        (np.float32(1000003000), 1000003000),
        (np.array([2.0**60]), np.array([2**60 + 1])),
        (np.array([2**60 + 1]), np.array([2**60])),
        (np.zeros(2), np.full(2, 1e-30)),
        (np.ones(1), np.ones(3)),
        (np.array([1.0, np.nan]), np.ones(2)),
        ([1], [1, 2]),
        ({"a": 1}, {"a": 1, "b": 2}),
        (Box(1), Box(2)),
        (len, abs),
        (lambda: 1, lambda: 2),
        (np.random.default_rng(1), np.random.default_rng(2)),
        (pandas.Series([1], index=[1]), pandas.Series([1], index=[2])),
        (polars.DataFrame({"a": [1]}), polars.DataFrame({"b": [1]})),
    ],
)
def test_a_wrong_result_fails(actual, expected):
    with pytest.raises(WrongResult):
        check(actual, expected)


def test_a_tolerance_can_be_given():
    check(1.05, 1.0, rtol=0.1)
    with pytest.raises(WrongResult):
        check(1.2, 1.0, rtol=0.1)
