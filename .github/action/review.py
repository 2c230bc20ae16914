"""Plans and measures the experiments against the base, and fails if one got worse or couldn't be judged.

The report goes into the job's summary. It also goes into a folder, a file for each part, for `comment.py` to post.
"""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import github
import report_parts
from github import StepError

# GitHub drops a step's summary if it is larger than 1 MiB.
MAX_SUMMARY_BYTES = 1_000_000
MAX_MESSAGE_LINES = 30


@dataclass
class Outcome:
    """What one command of runner gave."""

    status: int
    markdown: str
    messages: list[str]

    def verdict(self) -> str:
        return {0: "passed", 1: "**failed**"}.get(self.status, "**error**")

    def headline(self) -> str:
        """The answer with which runner opens a report, in bold."""
        return next((line[2:-2] for line in self.markdown.splitlines() if line.startswith("**")), "See below.")

    def details(self) -> str:
        """The report and the warnings. If there is no report, the last messages say why."""
        shown = [line for line in self.messages if line.startswith("warning:") or not self.markdown]
        # Without a paragraph before it, an indented block would continue a list that ends the report.
        block = "Messages:\n\n" + report_parts.code_block("\n".join(shown[-MAX_MESSAGE_LINES:])) if shown else ""
        return f"{self.markdown}\n{block}"


def runner(*arguments: str) -> Outcome:
    """Runs runner, and passes its messages on to the log as they come."""
    print("runner", shlex.join(arguments), flush=True)
    messages = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(["runner", *arguments], stdout=output, stderr=subprocess.PIPE) as process:
            for line in process.stderr or ():
                sys.stderr.buffer.write(line)
                sys.stderr.flush()
                messages.append(line.decode(errors="replace").rstrip())
        output.seek(0)
        return Outcome(process.returncode, output.read().decode(errors="replace"), messages)


def git(*arguments: str) -> str | None:
    """What git prints, or `None` if it fails."""
    done = subprocess.run(["git", *arguments], stdout=subprocess.PIPE, check=False)
    return os.fsdecode(done.stdout).rstrip("\n") if done.returncode == 0 else None


def setting(name: str) -> str:
    return os.environ.get("INPUT_" + name.upper().replace("-", "_"), "").strip()


def words(name: str) -> list[str]:
    """An input, split at spaces and line ends. Quotes work as in a shell, but nothing is expanded."""
    try:
        return shlex.split(setting(name))
    except ValueError as error:
        raise StepError(f"`{name}` can't be read: {error}.") from error


def base_revision() -> str:
    if setting("against"):
        return setting("against")
    event_name = github.variable("GITHUB_EVENT_NAME")
    if event_name == "merge_group":
        return str(github.event()["merge_group"]["base_sha"])
    if event_name != "pull_request":
        raise StepError(f"A `{event_name}` event has no base to compare with. Set `against`, or `install-only: true`.")
    # The event's `base.sha` can be older than what GitHub merged the branch into, and the branch would then be blamed
    # for the commits between. A shallow clone hides a commit's parents from `rev-parse`, but not from `cat-file`.
    header = (git("cat-file", "commit", "HEAD") or "").partition("\n\n")[0]
    parents = [line.split()[1] for line in header.splitlines() if line.startswith("parent ")]
    if len(parents) != 2 or git("rev-parse", "HEAD") != github.variable("GITHUB_SHA"):
        raise StepError("The checkout isn't the pull request's merge commit. Leave out its `ref`, or set `against`.")
    return parents[0]


def fetched_commit(revision: str) -> str:
    def resolve(name: str) -> str | None:
        return git("rev-parse", "--quiet", "--verify", "--end-of-options", name + "^{commit}")

    commit = resolve(revision)
    depth = ["--depth=1"] if git("rev-parse", "--is-shallow-repository") == "true" else []
    if not commit and git("fetch", "--quiet", "--no-tags", *depth, "--end-of-options", "origin", revision) is not None:
        commit = resolve("FETCH_HEAD")
    if not commit:
        raise StepError(f"The checkout lacks `{revision}`, and git can't fetch it. Raise the checkout's `fetch-depth`.")
    if commit == resolve("HEAD") and git("status", "--porcelain") == "":
        raise StepError(f"`{revision}` is the commit that is checked out, so there is no change to review.")
    return commit


def listed(*command: str) -> list[str]:
    """The files that a git command lists."""
    names = git(command[0], "-z", *command[1:])
    if names is None:
        raise StepError(f"`git {shlex.join(command)}` failed. The log has its message.")
    return names.split("\0")[:-1]


def matching_files(name: str, base: str) -> tuple[list[str], list[str]]:
    """The files that an input's patterns match, and those that they matched at the base but which are now deleted."""
    excluded = [f":(glob,exclude){word[1:]}" for word in words(name) if word.startswith("!")]
    patterns = [word for word in words(name) if not word.startswith("!")]
    if excluded and not patterns:
        raise StepError(f"`{name}` only excludes files. Add a pattern without `!`.")
    files, deleted = [], []
    for pattern in patterns:
        pathspecs = ["--", f":(glob){pattern}", *excluded]
        if not (found := listed("ls-files", "--cached", "--others", "--exclude-standard", *pathspecs)):
            raise StepError(f"`{pattern}` in `{name}` matches no file. Paths start at the top of the repository.")
        files += found
        deleted += listed("diff", "--name-only", "--no-renames", "--diff-filter=D", base, *pathspecs)
    return list(dict.fromkeys(files)), list(dict.fromkeys(deleted))


def review() -> tuple[list[str], list[str]]:
    """Returns the parts of the report, and a message for each failure."""
    if github.variable("GITHUB_EVENT_NAME") == "pull_request_target":
        raise StepError("`pull_request_target` would give the branch's code your secrets. Use `on: pull_request`.")
    if not words("measure") and not words("plan"):
        raise StepError("No experiment is named. Set `measure` or `plan`.")
    if not git("rev-parse", "--show-toplevel"):
        raise StepError("There is no repository here. Put `actions/checkout` before this action.")
    flags = ["--threshold", setting("threshold"), "--max-time", setting("max-time"), *words("flags")]
    base = fetched_commit(base_revision())
    (measured, deleted), (planned, also_deleted) = matching_files("measure", base), matching_files("plan", base)
    common = ["--against", git("rev-parse", "--short=12", base) or base, "--format", "markdown"]

    # The plan comes first, since measuring runs the branch's code, which may change any file.
    plan = runner("plan", *common, "--", *dict.fromkeys(measured + planned + deleted + also_deleted))
    overview = [f"- Plan: {plan.verdict() + '. ' if plan.status else ''}{plan.headline()}"]
    overview += [f"- {report_parts.code(file)}: deleted, so it is no longer measured." for file in deleted]
    parts = [plan.details() if plan.markdown else f"## Plan\n{plan.details()}"]
    failures = ["The experiments can't be planned."] if plan.status else []
    for file in measured:
        outcome = runner("run", *common, *flags, "--", file)
        overview.append(f"- {report_parts.code(file)}: {outcome.verdict()}. {outcome.headline()}")
        parts.append(f"## Measured: {report_parts.code(file)}\n\n{outcome.details()}")
        if outcome.status:
            failures.append(f"{file}: " + (outcome.headline() if outcome.markdown else "It can't be measured."))
    return ["\n".join(overview), *parts], failures


def publish(parts: list[str]) -> None:
    github.append("GITHUB_STEP_SUMMARY", report_parts.joined(parts, MAX_SUMMARY_BYTES))
    if github.variable("GITHUB_EVENT_NAME") != "pull_request":
        return
    # An artifact's name must be unique within the run, and the same when a job is run again.
    inputs = sorted((name, value) for name, value in os.environ.items() if name.startswith("INPUT_"))
    name = f"{github.variable('GITHUB_JOB')}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    folder = Path(tempfile.mkdtemp(dir=github.variable("RUNNER_TEMP")))
    for index, part in enumerate(parts):
        file = folder / f"pull-{github.event()['number']}-{name}-{index:04}.md"
        file.write_text(part, encoding="utf-8")
    github.append("GITHUB_OUTPUT", f"artifact=runner-review-{name}\nfolder={folder}")


def main() -> None:
    try:
        parts, failures = review()
    except StepError as error:
        parts, failures = [f"**Nothing was reviewed.**\n\n{report_parts.code_block(str(error))}"], [str(error)]
    publish([part.encode(errors="replace").decode() for part in parts])
    if failures:
        raise StepError("\n".join(failures))


if __name__ == "__main__":
    github.run_step(main)
