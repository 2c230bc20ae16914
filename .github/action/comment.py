"""Keeps one comment on a pull request up to date with the reports of a finished workflow run.

This runs with a token that may write, and the branch's code could have put anything into the reports. So they are only
ever treated as text. Which pull request is meant, and whether the run passed, are taken from GitHub.
"""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

import github
import report_parts
from github import RequestError, StepError

# GitHub accepts 65,536 characters, of which the heading needs a few hundred.
MAX_REPORT_BYTES = 64_000
AUTHOR = "github-actions[bot]"
CONCLUSIONS = {"success": "passed", "failure": "failed", "cancelled": "was cancelled", "timed_out": "timed out"}


def pull_requests(repository: str, run: Any) -> list[int]:
    """The open pull requests whose newest commit the run is for. The event itself lists none that come from a fork."""
    if not (origin := run["head_repository"]):
        return []
    pulls = github.items(f"{repository}/pulls", state="open", head=f"{origin['owner']['login']}:{run['head_branch']}")
    return [
        pull["number"]
        for pull in pulls
        if pull["head"]["sha"] == run["head_sha"] and (pull["head"]["repo"] or {}).get("id") == origin["id"]
    ]


def read_parts(folder: Path, number: int) -> list[str]:
    parts = []
    for path in sorted(folder.glob(f"pull-{number}-*.md")):
        if path.is_file() and not path.is_symlink():
            with path.open(encoding="utf-8", errors="replace") as file:
                # An invisible space after the sign keeps GitHub from notifying anyone.
                parts.append(re.sub(r"@(?=\w)", "@\u200b", file.read(MAX_REPORT_BYTES)))
    return parts


def own_comment(repository: str, number: int, marker: str) -> int | None:
    """The ID of the comment that this workflow wrote. Anyone can copy the marker, so the author counts too."""
    for comment in github.items(f"{repository}/issues/{number}/comments"):
        if (comment["user"] or {}).get("login") == AUTHOR and comment["body"].startswith(marker):
            return int(comment["id"])
    return None


def update_comments(folder: Path) -> None:
    run, repository = github.event()["workflow_run"], f"/repos/{github.variable('GITHUB_REPOSITORY')}"
    numbers = pull_requests(repository, run) if run["event"] == "pull_request" else []
    if not numbers:
        print("The run isn't for the newest commit of an open pull request, so no comment is changed.")
    # One branch can have pull requests into several bases. Each has its own run, and the reports say whose this is.
    numbers = [number for number in numbers if len(numbers) == 1 or read_parts(folder, number)]
    marker = f"<!-- runner review {run['workflow_id']} -->"
    conclusion = CONCLUSIONS.get(run["conclusion"], "didn't run")
    heading = f"{marker}\n**The review of {run['head_sha'][:12]} {conclusion}.** [See the run]({run['html_url']})."
    for number in numbers:
        parts, existing = read_parts(folder, number), own_comment(repository, number, marker)
        body = {"body": f"{heading}\n\n{report_parts.joined(parts, MAX_REPORT_BYTES) or 'It left no report.'}"}
        # Even without a report, an earlier commit's verdict must not stay up.
        if existing is not None:
            github.api("PATCH", f"{repository}/issues/comments/{existing}", body)
        elif parts:
            github.api("POST", f"{repository}/issues/{number}/comments", body)


def main() -> None:
    try:
        update_comments(Path(sys.argv[1]))
    except RequestError as error:
        if error.status == 403:
            raise StepError(f"{error}. The workflow needs the permission `pull-requests: write`.") from error
        raise


if __name__ == "__main__":
    github.run_step(main)
