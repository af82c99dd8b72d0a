"""The user's package caches and pre-commit hooks, which let a sandbox work offline, without their credentials."""

import os
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wakeline.services.workspace.local import toolchains
from wakeline.services.workspace.local.user_checkout import UserCheckout, read_text
from wakeline.services.workspace.sandboxes.defaults import PNPM_STORE

PRE_COMMIT_INDEX = ".cache/pre-commit/db.db"
BY_CONTENT = (".npm/_cacache", PNPM_STORE, ".cache/pnpm")
"""The caches that mix packages, so that no one package can be hidden in them. Only installs read them."""
# These keep the addresses of git remotes, and an address can have a token in it.
_WITH_REMOTES = ("git-v[0-9]*", "cache/vcs", "*/cache/bundler", "*/bundler/gems/*/.git/config")


@dataclass(frozen=True)
class Cache:
    source: Path
    place: str
    """Where the sandbox's tool looks for it: relative to the home folder, or absolute."""
    works_read_only: bool


_KNOWN: dict[str, tuple[bool, tuple[str, ...]]] = {
    ".cache/uv": (False, ("UV_CACHE_DIR/", "XDG_CACHE_HOME/uv")),
    ".cache/pip/wheels": (False, ("PIP_CACHE_DIR/wheels", "XDG_CACHE_HOME/pip/wheels")),
    ".npm/_cacache": (False, ("npm_config_cache/_cacache", "NPM_CONFIG_CACHE/_cacache")),
    PNPM_STORE: (False, ("PNPM_HOME/store", "XDG_DATA_HOME/pnpm/store")),
    # The version of pnpm that a `packageManager` field pins.
    ".local/share/pnpm/.tools": (True, ("PNPM_HOME/.tools", "XDG_DATA_HOME/pnpm/.tools")),
    ".cache/pnpm": (False, ("XDG_CACHE_HOME/pnpm",)),
    ".cache/yarn": (False, ("YARN_CACHE_FOLDER/", "XDG_CACHE_HOME/yarn")),
    ".yarn/berry/cache": (True, ()),
    ".cache/node/corepack": (True, ("COREPACK_HOME/", "XDG_CACHE_HOME/node/corepack")),
    ".cargo/registry": (True, ("CARGO_HOME/registry",)),
    ".cargo/git": (True, ("CARGO_HOME/git",)),
    "go/pkg/mod": (True, ("GOMODCACHE/", "GOPATH/pkg/mod")),
    # Go checks a toolchain that it has downloaded against this, each time that it runs it.
    "go/pkg/sumdb": (True, ("GOPATH/pkg/sumdb",)),
    ".m2/repository": (True, ()),
    ".m2/wrapper": (True, ("MAVEN_USER_HOME/wrapper",)),
    # Gradle's other caches have compiled init scripts, and the outputs of other projects' builds.
    ".gradle/caches/modules-2": (False, ("GRADLE_USER_HOME/caches/modules-2",)),
    ".gradle/wrapper/dists": (False, ("GRADLE_USER_HOME/wrapper/dists",)),
    ".gradle/jdks": (True, ("GRADLE_USER_HOME/jdks",)),
    ".gem/ruby": (True, ()),
    ".local/share/gem/ruby": (True, ("XDG_DATA_HOME/gem/ruby",)),
}
"""By each cache's usual place: whether it works read-only, and each `VARIABLE/subfolder` that can move it."""


def find_caches(environ: Mapping[str, str], named: Iterable[Path] = ()) -> list[Cache]:
    """`named` are caches that build settings name. They keep their own paths, since the sandbox gets those settings."""
    home, found = toolchains.user_home(environ), []
    for place, (works_read_only, moves) in _KNOWN.items():
        parts = (move.partition("/") for move in moves)
        sources = [
            *(Path(environ[name].split(":")[0], rest) for name, _, rest in parts if name in environ),
            home / place,
        ]
        source = next((each for each in sources if each.is_absolute() and os.access(each, os.R_OK | os.X_OK)), None)
        if source and source.is_dir() and not home.resolve().is_relative_to(source.resolve()):
            found.append(Cache(source, place, works_read_only))
    places = {str(each.relative_to(home) if each.is_relative_to(home) else each): each for each in sorted(named)}
    return [
        *(each for each in found if each.place not in places),
        *(Cache(places[each], each, True) for each in places),
    ]


def find_remotes(folders: Iterable[Path]) -> list[Path]:
    """The files in these folders that record git remotes, and so must be hidden."""
    return [path.resolve() for folder in folders for pattern in _WITH_REMOTES for path in folder.glob(pattern)]


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that move caches, for commands that run with no sandbox."""
    names = {move.partition("/")[0] for _, moves in _KNOWN.values() for move in moves}
    return {name: environ[name] for name in sorted(names) if name in environ}


class HookRepo(NamedTuple):
    """A row of pre-commit's index."""

    repo: str
    ref: str
    path: str


def find_hooks(checkout: UserCheckout, environ: Mapping[str, str]) -> list[HookRepo]:
    configs = checkout.named(".pre-commit-config.yaml", ".pre-commit-config.yml")
    text = "\n".join(read_text(checkout.root / path) for path in configs)
    usual = toolchains.configured_folder(environ, "XDG_CACHE_HOME", "~/.cache") / "pre-commit"
    cache = toolchains.configured_folder(environ, "PRE_COMMIT_HOME", usual).resolve()
    if not text:
        return []
    try:
        with closing(sqlite3.connect(f"{(cache / 'db.db').as_uri()}?mode=ro", uri=True)) as index:
            rows = [HookRepo(*row) for row in index.execute("SELECT repo, ref, path FROM repos ORDER BY path")]
    except sqlite3.Error:
        return []
    words = set(text.translate(str.maketrans("\"',{}", "     ")).split())
    addresses = [word for word in words if word == "local" or "/" in word]
    wanted = [row for row in rows if any(_is_named(row, address, text) for address in addresses)]
    return [row for row in wanted if Path(row.path).resolve().parent == cache and Path(row.path).is_dir()]


def _is_named(row: HookRepo, address: str, config: str) -> bool:
    """A row is `ADDRESS:DEPENDENCY,...`. A row that the config does not name may be another project's, with a login."""
    if not f"{row.repo}:".startswith(f"{address}:"):
        return False
    declared = config + read_text(Path(row.path, ".pre-commit-hooks.yaml"))
    return all(dependency in declared for dependency in row.repo[len(address) + 1 :].split(","))


def write_pre_commit_index(place: Path, hooks: Sequence[HookRepo]) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(place)) as index, index:
        index.execute("PRAGMA synchronous = OFF")
        index.execute(
            "CREATE TABLE repos (repo TEXT NOT NULL, ref TEXT NOT NULL, path TEXT NOT NULL, PRIMARY KEY (repo, ref))"
        )
        index.executemany("INSERT INTO repos VALUES (?, ?, ?)", hooks)
