"""Puts the runner that belongs to this version of the action on the PATH.

`install.py prebuilt` takes the input `binary`, or else the release's binary. Failing both, it outputs a cache key, and
`install.py build` is run if the cache has nothing under that key.
"""

from __future__ import annotations

import hashlib
import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.parse
import urllib.request
from pathlib import Path

import github
from github import RequestError, StepError

# What the binary is built from. It embeds the shipped experiments.
SOURCES = ["Cargo.toml", "Cargo.lock", "build.rs", "src", "experiments"]


def source() -> Path:
    return Path(github.variable("GITHUB_ACTION_PATH"))


def installed() -> Path:
    return Path(github.variable("RUNNER_TEMP"), "runner-install", "bin", "runner")


def prebuilt() -> None:
    if sys.platform != "linux":
        raise StepError("runner needs Linux. Use `runs-on: ubuntu-latest`.")
    folder = installed().parent
    folder.mkdir(parents=True, exist_ok=True)
    # An earlier use of the action in this job may have left a link here, which must not be written through.
    installed().unlink(missing_ok=True)
    github.append("GITHUB_PATH", str(folder))
    if given := os.environ.get("BINARY"):
        if not (found := shutil.which(given)):
            raise StepError(f"`binary` is {given}, which is no executable file.")
        installed().symlink_to(Path(found).resolve())
    elif not install_release():
        github.append("GITHUB_OUTPUT", f"cache-key={cache_key()}\nfolder={folder}")


def install_release() -> bool:
    """Installs the release's binary, if the action was taken from the very commit of a release."""
    repository, ref = os.environ.get("ACTION_REPOSITORY"), os.environ.get("ACTION_REF")
    version = re.search(r'^version = "(.+)"', (source() / "Cargo.toml").read_text(encoding="utf-8"), re.MULTILINE)
    if not (repository and ref and version):
        return False
    tag, name = f"v{version[1]}", f"runner-{version[1]}-{platform.machine()}-linux"
    url = f"{github.variable('GITHUB_SERVER_URL')}/{repository}/releases/download/{tag}/{name}.tar.gz"
    try:
        if ref != tag and commit_of(repository, ref) != commit_of(repository, tag):
            github.annotate("notice", f"{ref} isn't the release {tag}, so runner is built or taken from the cache.")
            return False
        archive, checksum = (github.send(urllib.request.Request(url + ending)) for ending in ("", ".sha256"))
    except RequestError as error:
        github.annotate("notice", f"No prebuilt runner was found, so it is built or taken from the cache. {error}")
        return False
    if checksum.split()[:1] != [hashlib.sha256(archive).hexdigest().encode()]:
        raise StepError(f"{url} doesn't match its checksum.")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        member = f"{name}/bin/runner"
        if member not in files.getnames() or not (binary := files.extractfile(member)):
            raise StepError(f"{url} holds no {member}.")
        installed().write_bytes(binary.read())
    installed().chmod(0o755)
    if not starts(installed()):
        github.annotate("notice", "The prebuilt runner doesn't start here, so it is built or taken from the cache.")
        installed().unlink()
        return False
    return True


def commit_of(repository: str, ref: str) -> bytes:
    path = f"/repos/{repository}/commits/{urllib.parse.quote(ref)}"
    return github.api("GET", path, accept="application/vnd.github.sha").strip()


def starts(program: Path) -> bool:
    """Whether a program can be loaded, which it can't if the C library is older than the one it was built with."""
    try:
        return subprocess.run([program, "--version"], check=False).returncode == 0
    except OSError:
        return False


def cache_key() -> str:
    digest = hashlib.sha256()
    for top in (source() / name for name in SOURCES):
        for file in filter(Path.is_file, [top, *sorted(top.rglob("*"))]):
            digest.update(os.fsencode(file.relative_to(source())) + b"\0" + hashlib.sha256(file.read_bytes()).digest())
    return f"runner-{platform.machine()}-{''.join(platform.libc_ver())}-{digest.hexdigest()}"


def build() -> None:
    if not shutil.which("cargo"):
        raise StepError("runner has to be built, and there is no cargo. Install Rust first, or use a release's tag.")
    root = installed().parent.parent
    command = ["cargo", "install", "--locked", "--force", "--path", ".", "--root", str(root)]
    # In the action's own folder, the toolchain and the cargo settings of the user's project don't apply.
    if subprocess.run([*command, "--target-dir", str(root / "target")], cwd=source(), check=False).returncode != 0:
        raise StepError("runner failed to build. The log has cargo's messages.")


if __name__ == "__main__":
    github.run_step({"prebuilt": prebuilt, "build": build}[sys.argv[1]])
