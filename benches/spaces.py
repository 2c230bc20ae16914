"""Recorded tuning spaces, as experiments that replay them."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

from harness import Row, write


@dataclass
class Space:
    name: str
    file: Path
    experiment: Path
    params: list[str]
    metric: str
    times: dict[tuple[str, ...], float]

    def score(self, points: list[Row]) -> float:
        """The best recorded time ÷ the best recorded time among `points`."""
        found = [self.times.get(tuple(str(row[name]) for name in self.params)) for row in points]
        return min(self.times.values()) / min((time for time in found if time), default=float("inf"))


def load(data: Path | None) -> list[Space]:
    """Loads the CSV files in `spaces/`. Each has a column for every parameter, then one for the time."""
    if data is None:
        print("  skipped: it needs --data")
        return []
    spaces = []
    for path in sorted((data / "spaces").glob("*.csv")):
        (*params, metric), *lines = csv.reader(path.read_text().splitlines())
        text = f"""params.case = {{ file = "{path}", columns = {json.dumps(params)} }}
backend.replay.file = "{path}"
objective.minimize = "{metric}"
"""
        times = {tuple(line[:-1]): float(line[-1]) for line in lines if line[-1]}
        spaces.append(Space(path.stem, path, write(f"{path.stem}.toml", text), params, metric, times))
    return spaces
