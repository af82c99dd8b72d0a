"""The commands of tox's environments, from any of the files that can hold them."""

import posixpath
import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import Files, items, string, strings, table
from wakeline.services.planner.detection.steps import UNKNOWN, Step, anchor, options

BASE = "py"
_FACTORS = re.compile(r"([\w!,.{}-]+):\s+(.*)")
_SUBSTITUTION = re.compile(r"(?<!\$)\{([^{}]*)\}")
_KNOWN = {"envpython": "python", "env_python": "python", "/": "/", ":": ":"}


@dataclass(frozen=True)
class Tox:
    path: str
    environments: dict[str, dict[str, Any]]
    listed: list[str]
    """Those that a plain `tox` runs."""


def configuration(files: Files, folder: str) -> Tox | None:
    for name in ("tox.ini", "setup.cfg"):
        sections = files.data(folder, name)
        if found := {key.partition(":")[2] or BASE: sections[key] for key in sections if key.startswith("testenv")}:
            core = table(sections, "tox") or table(sections, "tox:tox")
            listed = re.findall(r"[\w.-]+", string(core.get("envlist") or core.get("env_list")))
            return Tox(posixpath.join(folder, name), found, listed)
    for name, keys in (("pyproject.toml", ("tool", "tox")), ("tox.toml", ())):
        if core := files.data(folder, name, *keys):
            found = {BASE: table(core, "env_run_base")} | {key: table(env) for key, env in table(core, "env").items()}
            return Tox(posixpath.join(folder, name), found, strings(core.get("env_list")))
    return None


def started_by(files: Files, step: Step) -> tuple[str, list[Step]] | None:
    if step.program != "tox" or not (tox := configuration(files, step.folder)):
        return None
    named = ",".join(options(step.argv, "-e")) or step.env.get("TOXENV", "")
    names = named.split(",") if named else [BASE, *(name for name in tox.listed if name in tox.environments)]
    return "", [found for name in dict.fromkeys(names) for found in _commands(tox, name, step)]


def _commands(tox: Tox, name: str, step: Step) -> list[Step]:
    written = (tox.environments.get(BASE, {}), tox.environments.get(name, {}))
    settings = {key.replace("_", ""): value for each in written for key, value in each.items()}
    variables = settings.get("setenv")
    pairs = [line.split("=", 1) for line in _lines(string(variables), name) if "=" in line]
    pairs += [[key, value] for key, value in table(variables).items() if isinstance(value, str)]
    env = {key.strip(): _filled(value.strip(), step.folder) for key, value in pairs}
    at = replace(step, source=tox.path, env={**step.env, **env})
    at = at.moved(_filled(string(settings.get("changedir")), step.folder))
    commands = settings.get("commands")
    lines = _lines(commands, name) if isinstance(commands, str) else [_joined(words) for words in items(commands)]
    filled = (_filled(line, step.folder) for line in lines if not line.startswith("-"))
    return [found for line in filled for found in shell.read(line, at)]


def _lines(text: str, name: str) -> list[str]:
    """A line such as `lint,!pypy: ruff check` counts only for the environments that it names."""

    def applies(condition: str) -> bool:
        factors = name.split("-")
        alternatives = (each.split("-") for each in condition.split(","))
        return any(all((part.lstrip("!") in factors) != part.startswith("!") for part in each) for each in alternatives)

    lines = [(_FACTORS.fullmatch(line), line) for line in map(str.strip, text.replace("\\\n", " ").splitlines())]
    return [found[2] if found else line for found, line in lines if line and (not found or applies(found[1]))]


def _joined(words: object) -> str:
    parts = (strings(word.get("default")) if isinstance(word, dict) else strings(word) for word in items(words))
    return " ".join(word if "{" in word else shlex.quote(word) for part in parts for word in part)


def _filled(text: str, folder: str) -> str:
    known = _KNOWN | dict.fromkeys(("toxinidir", "tox_root"), anchor(folder))

    def value(found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        if kind == "env":
            return rest.partition(":")[2] if ":" in rest else "\0"
        return rest if kind == "posargs" else "" if kind == "tty" else known.get(found[1], "\0")

    return _SUBSTITUTION.sub(value, _SUBSTITUTION.sub(value, text)).replace("\0", UNKNOWN)
