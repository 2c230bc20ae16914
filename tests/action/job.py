"""Runs a workflow's job, and the steps of action.yml in it, on this machine.

The `run` steps are executed as written, with their own `if` and `env`. GitHub's own actions for the checkout, the cache
and artifacts are imitated with local folders. Any syntax that isn't known here is an error.
"""

import fnmatch
import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from mock_github import REPOSITORY, MockGitHub

ACTION_REPOSITORY = "OWNER/runner"


def lookup(path: str, contexts: Any) -> str:
    for name in path.split("."):
        contexts = contexts.get(name, {})
    return "" if contexts == {} else str(contexts)


def expand(value: Any, contexts: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    expanded = re.sub(r"\$\{\{ ([\w.-]+) \}\}", lambda found: lookup(found[1], contexts), text)
    assert text.count("${{") == len(re.findall(r"\$\{\{ [\w.-]+ \}\}", text)), text
    return expanded


def should_run(condition: str, contexts: Any, has_failed: bool) -> bool:
    """As on GitHub, a step without a status function is skipped after a failure."""
    terms = condition.removeprefix("${{ ").removesuffix(" }}").split(" && ") if condition else []
    result = "!cancelled()" in terms or not has_failed
    for term in (term for term in terms if term != "!cancelled()"):
        found = re.fullmatch(r"([\w.-]+) (==|!=) '(.*)'", term)
        assert found, term
        result = result and (lookup(found[1], contexts) == found[3]) == (found[2] == "==")
    return result


@dataclass
class Site:
    """What jobs share."""

    # Holds the repository `origin`, the `cache`, the `artifacts` of each run, and a folder for each job.
    folder: Path
    api: MockGitHub
    # The files that `uses: OWNER/runner@REF` gets.
    action: Path
    path: list[str] = field(default_factory=list)


class Job:
    """Running it is part of making it. `github` is the context of that name, with at least the event and the commit."""

    def __init__(self, site: Site, workflow: Any, github: dict[str, Any]) -> None:
        ((name, job),) = workflow["jobs"].items()
        self.site, self.home = site, Path(tempfile.mkdtemp(prefix="job ", dir=site.folder))
        self.workspace, self.temp, self.summary = self.home / "work", self.home / "temp", ""
        self.workspace.mkdir()
        self.temp.mkdir()
        (self.home / "event.json").write_text(json.dumps(github["event"]))
        token = ",".join(f"{scope}:{access}" for scope, access in workflow["permissions"].items())
        self.github = {**github, "job": name, "token": token}
        self.path, self.log = [*site.path, os.environ["PATH"]], ""
        self.passed = self.run_steps(job["steps"], {"github": self.github})

    def run_steps(self, steps: list[Any], contexts: dict[str, Any]) -> bool:
        contexts = {**contexts, "steps": {}, "runner": {"temp": self.temp}, "strategy": {"job-index": 0}}
        has_failed = False
        for step in steps:
            assert set(step) <= {"name", "id", "if", "run", "shell", "env", "uses", "with"}, step
            if should_run(step.get("if", ""), contexts, has_failed):
                outputs: dict[str, str] = {}
                values = step.get("env" if "run" in step else "with", {})
                values = {name: expand(value, contexts) for name, value in values.items()}
                if "run" in step:
                    assert step["shell"] == "bash" and "${{" not in step["run"]
                    values["GITHUB_ACTION_PATH"] = contexts["github"]["action_path"]
                    has_failed |= not self.run_script(step["run"], values, outputs)
                else:
                    has_failed |= not self.use(step["uses"], values, outputs)
                contexts["steps"][step.get("id")] = {"outputs": outputs}
        return not has_failed

    def run_script(self, script: str, env: dict[str, str], outputs: dict[str, str]) -> bool:
        files = {name: self.home / name for name in ["GITHUB_OUTPUT", "GITHUB_PATH", "GITHUB_STEP_SUMMARY"]}
        for file in files.values():
            file.write_text("")
        # Nothing but the PATH is inherited, so the mock's is the only address that a step can know.
        variables = {
            "PATH": os.pathsep.join(self.path),
            "HOME": str(self.home),
            "RUNNER_TEMP": str(self.temp),
            "GITHUB_API_URL": f"{self.site.api.url}/api",
            "GITHUB_SERVER_URL": self.site.api.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_EVENT_PATH": str(self.home / "event.json"),
            **{f"GITHUB_{name.upper()}": self.github[name] for name in ["event_name", "sha", "job"]},
            **{name: str(file) for name, file in files.items()},
            **env,
        }
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, cwd=self.workspace, env=variables, capture_output=True, encoding="utf-8")
        assert "Traceback" not in done.stderr, done.stderr
        self.log += done.stdout + done.stderr
        self.summary += files["GITHUB_STEP_SUMMARY"].read_text()
        self.path[:0] = files["GITHUB_PATH"].read_text().splitlines()
        outputs.update(re.findall("(.+?)=(.*)", files["GITHUB_OUTPUT"].read_text()))
        return done.returncode == 0

    def use(self, action: str, inputs: dict[str, str], outputs: dict[str, str]) -> bool:
        name, _, ref = action.partition("@")
        cache, artifacts = self.site.folder / "cache", self.site.folder / "artifacts"
        if name in (ACTION_REPOSITORY, "./"):
            definition = yaml.safe_load((self.site.action / "action.yml").read_text())
            assert set(inputs) <= set(definition["inputs"]), inputs
            defaults = {name: entry.get("default", "") for name, entry in definition["inputs"].items()}
            github = {**self.github, "action_path": str(self.site.action), "action_ref": ref}
            github["action_repository"] = name if ref else ""
            return self.run_steps(definition["runs"]["steps"], {"github": github, "inputs": defaults | inputs})
        if name == "actions/checkout":
            for command in [
                ["init", "-q"],
                ["remote", "add", "origin", (self.site.folder / "origin").as_uri()],
                [
                    "fetch",
                    "-q",
                    "--depth",
                    inputs.get("fetch-depth", "1"),
                    "origin",
                    inputs.get("ref", self.github["sha"]),
                ],
                ["checkout", "-q", "FETCH_HEAD"],
            ]:
                subprocess.run(["git", *command], cwd=self.workspace, check=True, capture_output=True)
        elif name == "actions/cache/restore":
            if (cache / inputs["key"]).exists():
                shutil.copytree(cache / inputs["key"], inputs["path"], dirs_exist_ok=True)
                outputs["cache-hit"] = "true"
        elif name == "actions/cache/save":
            shutil.copytree(inputs["path"], cache / inputs["key"])
        elif name == "actions/upload-artifact":
            shutil.copytree(inputs["path"], artifacts / str(self.github["run_id"]) / inputs["name"])
        else:
            assert name == "actions/download-artifact" and inputs["merge-multiple"] == "true", action
            assert "actions:read" in inputs["github-token"]
            for artifact in (artifacts / inputs["run-id"]).glob("*"):
                if fnmatch.fnmatch(artifact.name, inputs["pattern"]):
                    shutil.copytree(artifact, inputs["path"], dirs_exist_ok=True)
        return True
