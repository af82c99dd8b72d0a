"""Parsing of project manifests, shared by the planner's detection and the workspace's installs and splits."""

import configparser
import json
import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

Table = dict[str, Any]

NODE_LOCK_FILES = {
    "pnpm-lock.yaml": "pnpm",
    "yarn.lock": "yarn",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "package-lock.json": "npm",
}


def table(value: object, *keys: str) -> Table:
    """The table under these keys, or an empty one if the value has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def load_json(text: str) -> Table:
    if not isinstance(table := json.loads(text or "{}"), dict):
        raise ValueError("it is not an object")
    return table


def load_ini(text: str) -> Table:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError(error) from error
    return {name: dict(parser[name]) for name in parser.sections()}


def value_at(table: Any, key: str) -> Any:
    """The value at a dotted key such as `tool.uv.sources`, or None."""
    for part in key.split("."):
        table = table.get(part) if isinstance(table, dict) else None
    return table


def is_workspace_member(folder: str, globs: Iterable[str]) -> bool:
    """Whether one of a workspace's globs matches the folder, and no `!` glob does. Both are relative to its root."""

    def matches(glob: str) -> bool:
        glob = posixpath.normpath(glob.lstrip("!"))
        return fnmatchcase(folder, glob.replace("**/", "*")) and ("**" in glob or folder.count("/") == glob.count("/"))

    return {glob.startswith("!") for glob in globs if matches(glob)} == {False}
