"""`run` and `load`, with a program that prints its own figures."""

import json
from pathlib import Path

import experiment_runner as er
import pandas
import polars
import pytest
from conftest import call, write

EXPERIMENT = """
    params = { n = [1, 2], code = ["01", "2"] }
    backend.command.shell = "echo cost=$(({{ n }} * 10 + {{ code }}))"
    metrics.cost = { regex = 'cost=(\\d+)', unit = "ms" }
    measure = { repeat = 3, warmup = 0 }
    objective = { minimize = "cost", per = "n" }
"""


@pytest.mark.parametrize("library", [polars, pandas])
def test_frames_have_values_and_units(library):
    write("my 'file'.toml", EXPERIMENT)
    results = er.run("my 'file'.toml")
    assert results.exit_code == 0
    assert er.load("my 'file'.toml").path == er.load(results.path).path == results.path
    frames = [table(library.__name__) for table in (results.points, results.samples, results.best)]
    for frame in frames:
        assert isinstance(frame, library.DataFrame)
        units = frame.units if library is polars else frame.attrs["units"]
        assert (units["cost"], units["time"]) == ("ms", "s") and "n" not in units
    points, samples, best = frames
    assert list(points["cost"]) == [11, 12, 21, 22]
    assert list(points["code"]) == ["01", "2", "01", "2"]
    assert len(samples) >= 12 and set(samples["cost"]) == {11, 12, 21, 22}
    assert list(best["code"]) == ["01", "01"] and list(best["cost"]) == [11, 21]


def test_parquet_has_units():
    write("e.toml", EXPERIMENT)
    results = er.run("e.toml", set={"params.n": [3]}, where="code == '2'")
    call("runner", "show", "e.toml", "--out", "points.parquet")
    assert json.loads(polars.read_parquet_metadata("points.parquet")["units"])["cost_low"] == "ms"
    assert polars.read_parquet("points.parquet")["cost"].to_list() == results.points()["cost"].to_list() == [32]


def test_a_dicts_run_is_not_taken_for_that_of_a_file():
    write("experiment.toml", EXPERIMENT)
    results = er.run({"backend": {"command": {"run": ["false"]}}})
    assert results.exit_code == 1 and results.points("pandas")["status"].tolist() == ["failed"]
    assert results.samples("pandas").empty and results.samples("polars").is_empty()
    with pytest.raises(er.RunnerError, match="has no run"):
        er.load("experiment.toml")
    with pytest.raises(er.RunnerError, match="study"):
        results.best()


def test_a_published_folder_loads():
    write("e.toml", EXPERIMENT)
    er.run("e.toml")
    call("runner", "publish", "e.toml")
    [folder] = Path("results").glob("**/checksums.b3")
    assert er.load(folder.parent).best()["cost"].to_list() == [11, 21]


def test_an_unfinished_run_loads_with_a_warning():
    write("e.toml", EXPERIMENT)
    call("runner", "run", "e.toml", "--shard", "1/2")
    with pytest.warns(UserWarning, match="unfinished"):
        er.load("e.toml").points()


def test_errors_have_runners_message():
    with pytest.raises(er.RunnerError, match="did you mean `params`") as raised:
        er.run({"param": {"n": [1]}, "backend": {"command": {"run": ["true"]}}})
    assert raised.value.exit_code == 2
    with pytest.raises(TypeError, match="backend.python.function"):
        er.run({"backend": {"python": {"function": len}}})
    with pytest.raises(er.RunnerError, match="doesn't exist"):
        er.load("none")
    with pytest.raises(er.RunnerError, match="holds no run"):
        er.load(Path.cwd())
