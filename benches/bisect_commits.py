"""How often `bisect` names the right one of 64 commits, for a 5% step at 3% noise with some commits broken."""

import json
import os
import random
import statistics
import subprocess
from pathlib import Path

from harness import call, figure

TRIALS = 20
COMMITS = 64
BROKEN = 8
EXPERIMENT = "metrics.time.regex = '(.+)'\nbackend.command.run = ['sh', 'job.sh']\n"
# Each launch draws new normal noise, by the Box-Muller transform, and counts itself.
JOB = """# commit {index}
echo >> "$LAUNCHES"
od -An -N8 -tu4 /dev/urandom |
    awk '{{ print {level} * (1 + 0.03 * sqrt(-2 * log(($1 + 1) / 2^32)) * cos(6.2831853 * $2 / 2^32)) }}'
"""


def make_repository(folder: Path, culprit: int, broken: list[int]) -> None:
    """Commit 0 is the good one, and each commit's subject is its index."""
    stream = ""
    for index in range(COMMITS + 1):
        job = "exit 1\n" if index in broken else JOB.format(index=index, level=105 if index >= culprit else 100)
        stream += f"commit refs/heads/main\ncommitter bench <bench@example.com> {index} +0000\n"
        stream += f"data {len(str(index))}\n{index}\n"
        for name, text in [("e.toml", EXPERIMENT), ("job.sh", job)]:
            stream += f"M 644 inline {name}\ndata {len(text)}\n{text}\n"
    call("git", "init", "-q", "-b", "main", folder)
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input=stream, text=True, check=True)
    call("git", "-C", folder, "reset", "-q", "--hard")


def trial(seed: int) -> tuple[str, int]:
    """The outcome and the number of launches. The culprit and its parent work, or no tool could name it."""
    source, folder, launches = random.Random(seed), Path(f"repo-{seed}"), Path(f"launches-{seed}").resolve()
    culprit = source.randint(1, COMMITS)
    make_repository(folder, culprit, source.sample(sorted(set(range(1, COMMITS)) - {culprit - 1, culprit}), BROKEN))
    command = [os.environ["RUNNER"], "bisect", f"{folder}/e.toml", f"HEAD~{COMMITS}..HEAD", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LAUNCHES": str(launches)})
    if done.returncode > 1:
        raise SystemExit(done.stderr)
    named = [int(row["subject"]) for row in json.loads(done.stdout)]
    outcome = "undecided" if done.returncode else "right" if named == [culprit] else "wrong"
    return outcome, len(launches.read_text())


def run(_: Path | None) -> None:
    outcomes, launches = zip(*map(trial, range(TRIALS)), strict=True)
    others = f"{outcomes.count('wrong')} wrong, {outcomes.count('undecided')} undecided"
    figure(f"the right commit, in {TRIALS} bisections", outcomes.count("right"), others)
    figure("launches in one bisection, median", statistics.median(launches), f"at most {max(launches)}")
