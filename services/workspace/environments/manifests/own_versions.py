"""cargo and uv lock the project's own version too, and with `--locked` refuse a lock file that was left behind."""

import posixpath
import tomllib
from contextlib import suppress

from packaging.utils import canonicalize_name

from wakeline.services.workspace.environments.manifests.packages import MISREADINGS, folders_above, picked, text_of
from wakeline.services.workspace.sides.versions import Version

_LOCKS = {"Cargo.toml": "Cargo.lock", "pyproject.toml": "uv.lock"}


def lock_left_behind(manifest: str, base: Version, tree: Version) -> str | None:
    """The lock file that still has the version which this manifest had in the base, and not its new one."""
    if (name := _LOCKS.get(posixpath.basename(manifest))) is None or manifest not in base.paths:
        return None
    places = (posixpath.join(folder, name) for folder in folders_above(manifest))
    if manifest not in tree.paths or (lock := next((each for each in places if each in tree.paths), None)) is None:
        return None
    with suppress(*MISREADINGS):
        (_, old), (package, new) = (_name_and_version(text_of(each, manifest)) for each in (base, tree))
        entries = tomllib.loads(text_of(tree, lock))["package"]
        own = (each for each in entries if "registry" not in str(each.get("source")))
        locked = {each.get("version") for each in own if package in (None, canonicalize_name(each["name"]))}
        return lock if old and new and old in locked and new not in locked else None
    return None


def _name_and_version(text: str) -> tuple[str | None, str | None]:
    """No name, for the version that a workspace's members share."""
    for table in picked(tomllib.loads(text), "project package workspace.package").values():
        if isinstance(version := table.get("version"), str):
            return canonicalize_name(table["name"]) if "name" in table else None, version
    return None, None
