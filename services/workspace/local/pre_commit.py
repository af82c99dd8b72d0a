"""The hooks that pre-commit has installed for this repository. Its cache also has other projects' hooks and patches."""

import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.worktree import Worktree, read_text

INDEX = ".cache/pre-commit/db.db"


class Hooks(NamedTuple):
    """A row of pre-commit's index."""

    repo: str
    ref: str
    path: str


def find_hooks(worktree: Worktree, environ: Mapping[str, str]) -> list[Hooks]:
    configs = worktree.named(".pre-commit-config.yaml", ".pre-commit-config.yml")
    text = "\n".join(read_text(worktree.root / path) for path in configs)
    usual = Path(environ.get("XDG_CACHE_HOME") or toolchains.user_home(environ) / ".cache") / "pre-commit"
    cache = Path(environ.get("PRE_COMMIT_HOME") or usual).resolve()
    if not text:
        return []
    try:
        with closing(sqlite3.connect(f"{(cache / 'db.db').as_uri()}?mode=ro", uri=True)) as index:
            rows = [Hooks(*row) for row in index.execute("SELECT repo, ref, path FROM repos ORDER BY path")]
    except sqlite3.Error:
        return []
    words = set(text.translate(str.maketrans("\"',{}", "     ")).split())
    addresses = [word for word in words if word == "local" or "/" in word]
    wanted = [row for row in rows if any(_is_named(row, address, text) for address in addresses)]
    return [row for row in wanted if Path(row.path).resolve().parent == cache and Path(row.path).is_dir()]


def _is_named(row: Hooks, address: str, config: str) -> bool:
    """Further dependencies follow the address, after a colon. Another project's may be private, or have a login."""
    if not f"{row.repo}:".startswith(f"{address}:"):
        return False
    told = config + read_text(Path(row.path, ".pre-commit-hooks.yaml"))
    return all(dependency in told for dependency in row.repo[len(address) + 1 :].split(","))


def write_index(place: Path, hooks: Sequence[Hooks]) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(place)) as index, index:
        index.execute("PRAGMA synchronous = OFF")
        index.execute(
            "CREATE TABLE repos (repo TEXT NOT NULL, ref TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (repo, ref))"
        )
        index.executemany("INSERT INTO repos VALUES (?, ?, ?)", hooks)
