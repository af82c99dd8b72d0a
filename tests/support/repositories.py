"""Real git repositories, made without the config of whoever runs the tests."""

import os
import subprocess
from pathlib import Path


def git(repo, *args) -> str:
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(["git", "-C", str(repo), *map(str, args)], env=environ, capture_output=True, check=False)
    assert done.returncode == 0, f"git {args} failed: {done.stderr.decode(errors='replace')}"
    return done.stdout.decode(errors="replace").rstrip("\n")


def make_repository(path, files: dict[str, str | bytes], branch="main") -> Path:
    """A repository with one commit that holds `files`, or with no commits if there are none."""
    path = Path(path)
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "--quiet", "--initial-branch", branch)
    git(path, "config", "user.name", "Test User")
    git(path, "config", "user.email", "test@example.com")
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    if files:
        git(path, "add", "--all")
        git(path, "commit", "--quiet", "--message", "Start")
    return path


def plant(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)


def rewrite_history(repo, *removed, message="Rewritten"):
    """Amend the last commit, without these files, and leave no trace of the old one."""
    if removed:
        git(repo, "rm", "--quiet", *removed)
    git(repo, "commit", "--quiet", "--amend", "--allow-empty", "--message", message)
    prune(repo)


def prune(repo):
    git(repo, "reflog", "expire", "--expire=now", "--all")
    git(repo, "gc", "--quiet", "--prune=now")
