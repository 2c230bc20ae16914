"""Tests of action.yml, through the workflows that docs/action.md gives its readers and through this project's own.

tests/cli/action.rs runs them. By hand: RUNNER=/path/to/runner python3 tests/action/scenarios.py [CLASS]
"""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import yaml
from job import ACTION_REPOSITORY, Job, Site
from mock_github import MockGitHub

PROJECT = Path(__file__).resolve().parents[2]
RUNNER = os.environ["RUNNER"]
WORKFLOWS = ["review.yml", "comment.yml"]
FORK = {"id": 2, "owner": {"login": "visitor"}}
# The program prints its own time, so that no verdict depends on the machine.
EXPERIMENT = """
[params]
n = [1, 2]
[backend.command]
run = ["sh", "work.sh", "{{ n }}"]
[metrics]
time = { regex = '(.+)' }
[checks]
positive = "time > 0"
[profile.quick]
"""
SLOWER = {"bench/work.sh": "echo $(($1 * 2))"}
HARMLESS = {"bench/work.sh": "echo $1 # as before"}


def documented(file: str) -> Any:
    """A workflow from the manual."""
    found = re.search(
        rf"```yaml\n(# \.github/workflows/{file}\n.*?)```", (PROJECT / "docs/action.md").read_text(), re.S
    )
    assert found, file
    return yaml.safe_load(found[1])


def steps(workflow: Any) -> Any:
    return next(iter(workflow["jobs"].values()))["steps"]


class Scenario(unittest.TestCase):
    """A repository with one experiment, and pull request 7 from a fork."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="action é ")
        self.addCleanup(folder.cleanup)
        self.api = MockGitHub()
        self.addCleanup(self.api.stop)
        self.site = Site(Path(folder.name), self.api, PROJECT)
        self.origin, self.run_id = self.site.folder / "origin", 0
        self.origin.mkdir()
        self.git("init", "-q", "-b", "main")
        self.first = self.commit("main", {"bench/e.toml": EXPERIMENT, "bench/work.sh": "echo $1"})
        self.git("branch", "change")

    def git(self, *arguments: str) -> str:
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.origin, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, branch: str, files: dict[str, str], deleted: str | None = None) -> str:
        if self.git("branch", "--show-current") != branch:
            self.git("checkout", "-q", branch)
        for name, text in files.items():
            (self.origin / name).parent.mkdir(exist_ok=True)
            (self.origin / name).write_text(text)
        if deleted:
            self.git("rm", "-q", deleted)
        self.git("add", ".")
        self.git("commit", "-q", "--allow-empty", "-m", "parent of the next commit")
        return self.git("rev-parse", "HEAD")

    def push(self, files: dict[str, str], deleted: str | None = None) -> None:
        """Adds a commit to the pull request, and merges that into `main` on the side, as GitHub does."""
        self.head = self.commit("change", files, deleted)
        self.git("checkout", "-q", "--detach", "main")
        self.git("merge", "-q", "--no-ff", "-m", "Merge", "change")
        self.merge = self.git("rev-parse", "HEAD")
        self.git("update-ref", "refs/pull/7/merge", self.merge)
        self.api.pulls = [{"number": 7, "head": {"label": "visitor:change", "sha": self.head, "repo": FORK}}]

    def review(self, workflow: Any = None, event_name: str = "pull_request", **inputs: str) -> Job:
        workflow = workflow or documented("review.yml")
        steps(workflow)[-1]["with"] |= {"binary": RUNNER, **inputs}
        self.run_id += 1
        event = {"number": 7, "pull_request": {"base": {"sha": self.first}}, "merge_group": {"base_sha": self.first}}
        job = Job(
            self.site, workflow, {"event_name": event_name, "event": event, "sha": self.merge, "run_id": self.run_id}
        )
        self.conclusion = "success" if job.passed else "failure"
        return job

    def comment(self, workflow: Any = None, **changes: Any) -> Job:
        """Runs the second workflow after the latest review."""
        run = {"id": self.run_id, "workflow_id": 1, "event": "pull_request", "conclusion": self.conclusion}
        run |= {"head_sha": self.head, "head_branch": "change", "head_repository": FORK, "pull_requests": []}
        run |= {"html_url": f"{self.api.url}/runs/{self.run_id}", **changes}
        github = {"event_name": "workflow_run", "event": {"workflow_run": run}, "sha": self.git("rev-parse", "main")}
        return Job(self.site, workflow or documented("comment.yml"), github)

    def passes(self, job: Job, *texts: str) -> Job:
        self.assertTrue(job.passed, job.log)
        for text in texts:
            self.assertIn(text, job.summary + job.log)
        return job

    def fails(self, job: Job, *texts: str) -> Job:
        self.assertFalse(job.passed, job.log)
        for text in ("::error::", *texts):
            self.assertIn(text, job.summary + job.log)
        return job

    def only_comment(self) -> str:
        self.assertEqual([comment["issue"] for comment in self.api.comments], [7])
        return str(self.api.comments[0]["body"])


class Review(Scenario):
    def test_a_regression_fails_and_its_repair_updates_the_same_comment(self) -> None:
        self.push(SLOWER)
        self.fails(self.review(), "`bench/e.toml`: **failed**. time at 2 points: 2 worse")
        self.passes(self.comment())
        self.assertRegex(self.only_comment(), f"(?s)The review of {self.head[:12]} failed.*2 worse")
        self.push({**HARMLESS, "bench/e.toml": EXPERIMENT.replace('positive = "time > 0"', "")})
        self.passes(self.review(), "- Plan: This change weakens the evidence")
        self.passes(self.comment())
        self.assertRegex(self.only_comment(), f"(?s)The review of {self.head[:12]} passed.*2 same.*checks.positive")
        self.assertNotIn("worse", self.only_comment())

    def test_the_branch_is_not_blamed_for_what_the_base_gained_since_the_event(self) -> None:
        newer = self.commit("main", SLOWER)
        self.push({"notes.txt": "unrelated"})
        self.passes(self.review(), f"against {newer[:12]}", "2 same")
        self.fails(self.review(against=self.first), "2 worse")

    def test_a_checkout_of_the_branch_itself_is_refused(self) -> None:
        self.commit("main", {"notes.txt": "unrelated"})
        self.commit("change", SLOWER)
        # The branch now ends in a merge whose first parent already has the regression.
        self.git("merge", "-q", "-m", "Merge", "main")
        workflow = documented("review.yml")
        steps(workflow)[0]["with"] = {"ref": self.git("rev-parse", "HEAD")}
        self.push({})
        self.fails(self.review(workflow), "isn't the pull request's merge commit")

    def test_every_name_must_match(self) -> None:
        self.push(HARMLESS)
        self.fails(self.review(measure="bench/e.toml\nbench/typo.toml"), "`bench/typo.toml` in `measure` matches no")
        self.passes(self.comment())
        self.assertIn("bench/typo.toml", self.only_comment())
        self.fails(self.review(plan="benches/*.toml"), "`benches/*.toml` in `plan` matches no file")
        self.fails(self.review(measure="!bench/e.toml"), "only excludes")
        self.fails(self.review(measure=""), "No experiment is named")
        self.fails(self.review(flags="--where 'n > 1"), "`flags` can't be read")

    def test_renaming_an_experiment_hides_no_regression(self) -> None:
        self.push({**SLOWER, "bench/new name.toml": EXPERIMENT, "bench/site.toml": "?"}, deleted="bench/e.toml")
        job = self.review(measure="**/*.toml !bench/site.toml", flags="--where 'n > 1'")
        self.fails(job, "`bench/e.toml`: deleted", "`bench/new name.toml`: **failed**", "1 worse")

    def test_an_error_is_reported_and_the_other_files_are_still_measured(self) -> None:
        self.push({**HARMLESS, "bench/a.toml": EXPERIMENT.replace("[checks]", "[cheks]")})
        self.fails(self.review(), "`bench/a.toml`: **error**", "    error: ", "`bench/e.toml`: passed")

    def test_other_events(self) -> None:
        self.push(SLOWER)
        self.fails(self.review(event_name="merge_group"), "2 worse")
        self.fails(self.review(event_name="pull_request_target", against="main"), "Use `on: pull_request`")
        self.fails(self.review(event_name="push"), "Set `against`")
        self.fails(self.review(event_name="push", against="HEAD"), "no change to review")
        self.fails(self.review(event_name="push", against="mian"), "git can't fetch it")
        self.passes(self.review(event_name="push", against="main", measure="", plan="bench/e.toml"), "2 points changed")

    def test_the_workflows_of_this_project(self) -> None:
        first, second = (yaml.safe_load((PROJECT / ".github/workflows" / it).read_text()) for it in WORKFLOWS)
        for review, comment in [(first, second), tuple(map(documented, WORKFLOWS))]:
            # YAML 1.1 reads the key `on` as true.
            self.assertEqual((review[True], review["permissions"]), ("pull_request", {"contents": "read"}))
            self.assertEqual(comment[True]["workflow_run"]["workflows"], [review["name"]])
        shipped = [str(file.relative_to(PROJECT)) for file in PROJECT.glob("experiments/**/*.toml")]
        self.commit("main", dict.fromkeys(shipped, EXPERIMENT.replace("work.sh", "../bench/work.sh")))
        self.push(SLOWER)
        self.assertEqual(self.fails(self.review(first)).summary.count("**failed**"), 3)
        self.passes(self.comment(second))
        self.assertIn("experiments/scaling.toml", self.only_comment())


class Comment(Scenario):
    def setUp(self) -> None:
        super().setUp()
        self.push(HARMLESS)
        self.conclusion = "failure"

    def upload(self, parts: dict[str, str]) -> None:
        """Gives a new run a report of any content."""
        self.run_id += 1
        folder = self.site.folder / "artifacts" / str(self.run_id) / "runner-review-job"
        folder.mkdir(parents=True)
        for name, text in parts.items():
            (folder / name).write_text(text)

    def test_its_own_comment_is_found_among_many_and_a_copy_is_left_alone(self) -> None:
        copy = "<!-- runner review 1 -->\nA copy"
        for _ in range(150):
            self.api.add_comment(7, {"login": "visitor"}, copy)
        for text in ["first", "second"]:
            self.upload({"pull-7-a.md": text})
            self.passes(self.comment())
        bodies = [comment["body"] for comment in self.api.comments]
        self.assertEqual(bodies[:-1], [copy] * 150)
        self.assertTrue(bodies[-1].endswith("second"))

    def test_only_the_pull_request_of_the_run_gets_the_comment(self) -> None:
        self.api.pulls.append({"number": 8, "head": {"label": "other:change", "sha": self.head, "repo": {"id": 3}}})
        self.upload({"pull-7-a.md": "ours, @someone", "pull-8-a.md": "theirs"})
        self.passes(self.comment(head_sha=self.first), "no comment is changed")
        self.passes(self.comment(event="push"), "no comment is changed")
        self.passes(self.comment(head_repository={**FORK, "id": 4}), "no comment is changed")
        self.assertEqual(self.api.comments, [])
        self.api.pulls.append({**self.api.pulls[0], "number": 9})
        self.passes(self.comment())
        self.assertTrue(self.only_comment().endswith("ours, @\u200bsomeone"))

    def test_a_run_without_a_report_takes_the_old_verdict_down(self) -> None:
        self.passes(self.comment())
        self.assertEqual(self.api.comments, [])
        self.upload({"pull-7-a.md": "2 same"})
        self.passes(self.comment(conclusion="success"))
        self.upload({})
        self.passes(self.comment(conclusion="cancelled"))
        self.assertRegex(self.only_comment(), r"was cancelled.*\n\nIt left no report\.$")

    def test_long_parts_are_cut_and_short_ones_are_kept(self) -> None:
        long = "<details>\n\n" + "| é |\n" * 20_000 + "</details>"
        self.upload({"pull-7-a.md": long, "pull-7-b.md": long, "pull-7-c.md": "1 worse"})
        self.passes(self.comment())
        body = self.only_comment()
        self.assertEqual([body.count(text) for text in ["</details>", "left out", "1 worse"]], [2, 2, 1])

    def test_failures_of_the_api(self) -> None:
        self.upload({"pull-7-a.md": "report"})
        workflow = documented("comment.yml")
        workflow["permissions"]["pull-requests"] = "read"
        self.fails(self.comment(workflow), "needs the permission `pull-requests: write`")
        self.api.failures = [502]
        self.passes(self.comment())
        self.assertIn("report", self.only_comment())


class Install(Scenario):
    """The action is a copy with version 9.0.0, and `cargo` is a script that installs the runner under test."""

    def setUp(self) -> None:
        super().setUp()
        self.push(SLOWER)
        self.site.action = self.site.folder / "action"
        shutil.copytree(PROJECT / ".github", self.site.action / ".github")
        shutil.copy(PROJECT / "action.yml", self.site.action)
        (self.site.action / "Cargo.toml").write_text('[package]\nversion = "9.0.0"\n')
        self.program = f'#!/bin/sh\nexec "{RUNNER}" "$@"\n'
        (self.site.action / "program").write_text(self.program)
        cargo = self.site.folder / "cargo"
        cargo.write_text(
            '#!/bin/sh\necho Compiling\nwhile [ "$1" != --root ]; do shift; done\ninstall program "$2/bin/runner"'
        )
        cargo.chmod(0o755)
        self.site.path = [str(self.site.folder)]

    def release(self, first_line: str = "") -> str:
        """Publishes what scripts/package makes of a script around runner, and returns the archive's path."""
        program, out = self.site.folder / "program", self.site.folder / "dist"
        own_answers = "case $1 in --version) echo runner 9.0.0; exit ;; man | schema | completions) exit 0 ;; esac"
        program.write_text(self.program.replace("\n", f"\n{first_line}\n{own_answers}\n", 1))
        program.chmod(0o755)
        subprocess.run([PROJECT / "scripts/package", program, out, "v9.0.0"], check=True)
        folder = f"/{ACTION_REPOSITORY}/releases/download/v9.0.0"
        self.api.downloads = {f"{folder}/{file.name}": file.read_bytes() for file in out.iterdir()}
        return min(self.api.downloads)

    def install(self, ref: str, **inputs: str) -> Job:
        workflow = documented("review.yml")
        steps(workflow)[-1]["uses"] = f"{ACTION_REPOSITORY}@{ref}"
        return self.review(workflow, **{"binary": "", **inputs})

    def test_a_release_is_downloaded_only_for_its_own_commit(self) -> None:
        self.release()
        self.api.commits = {"v9.0.0": "a" * 40, "a" * 40: "a" * 40, "main": "b" * 40}
        for ref, is_built in [("v9.0.0", False), ("a" * 40, False), ("main", True)]:
            self.assertEqual("Compiling" in self.fails(self.install(ref), "2 worse").log, is_built, ref)

    def test_a_build_is_cached_even_by_a_job_that_fails(self) -> None:
        self.fails(self.install("v9.0.0"), "No prebuilt runner", "Compiling", "2 worse")
        self.assertNotIn("Compiling", self.fails(self.install("v9.0.0"), "2 worse").log)
        (self.site.action / "build.rs").write_text("")
        self.assertEqual(self.passes(self.install("v9.0.0", **{"install-only": "true"}), "Compiling").summary, "")

    def test_a_damaged_download_is_refused_and_an_unusable_one_is_replaced(self) -> None:
        path = self.release('[ "$ACTION_REF" ] && exit 1')
        self.fails(self.install("v9.0.0"), "doesn't start here", "Compiling", "2 worse")
        self.api.downloads[path] += b"?"
        self.assertEqual(self.fails(self.install("v9.0.0"), "doesn't match its checksum").summary, "")
        self.fails(self.install("v9.0.0", binary="target/runner"), "no executable file")


if __name__ == "__main__":
    unittest.main()
