"""The commands of Python's task runners: tox environments, nox sessions, and the scripts of Hatch, PDM and Poe."""

import ast
import posixpath
import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

from wakeline.services.kit.manifests import table
from wakeline.services.planner.detection import shell
from wakeline.services.planner.detection.files import RepoFiles, items, string, strings
from wakeline.services.planner.detection.steps import UNKNOWN, ShellStep, anchor, options

TOX_BASE = "py"
_FACTORS = re.compile(r"([\w!,.{}-]+):\s+(.*)")
_SUBSTITUTION = re.compile(r"(?<!\$)\{([^{}]*)\}")
_KNOWN = {"envpython": "python", "env_python": "python", "/": "/", ":": ":"}
_STARTS = (("hatch", "run"), ("pdm", "run"), ("poe",))


@dataclass(frozen=True)
class ToxConfig:
    path: str
    environments: dict[str, dict[str, Any]]
    listed: list[str]
    """The environments that a plain `tox` runs."""


def tox_config(files: RepoFiles, folder: str) -> ToxConfig | None:
    for name in ("tox.ini", "setup.cfg"):
        sections = files.data(folder, name)
        if found := {key.partition(":")[2] or TOX_BASE: sections[key] for key in sections if key.startswith("testenv")}:
            core = table(sections, "tox") or table(sections, "tox:tox")
            listed = re.findall(r"[\w.-]+", string(core.get("envlist") or core.get("env_list")))
            return ToxConfig(posixpath.join(folder, name), found, listed)
    for name, keys in (("pyproject.toml", ("tool", "tox")), ("tox.toml", ())):
        if core := files.data(folder, name, *keys):
            named = {key: table(env) for key, env in table(core, "env").items()}
            found = {TOX_BASE: table(core, "env_run_base")} | named
            return ToxConfig(posixpath.join(folder, name), found, strings(core.get("env_list")))
    return None


def started_by_tox(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    if step.program != "tox" or not (tox := tox_config(files, step.folder)):
        return None
    named = ",".join(options(step.argv, "-e")) or step.env.get("TOXENV", "")
    names = named.split(",") if named else [TOX_BASE, *(name for name in tox.listed if name in tox.environments)]
    return "", [found for name in dict.fromkeys(names) for found in _tox_commands(tox, name, step)]


def _tox_commands(tox: ToxConfig, name: str, step: ShellStep) -> list[ShellStep]:
    written = (tox.environments.get(TOX_BASE, {}), tox.environments.get(name, {}))
    settings = {key.replace("_", ""): value for each in written for key, value in each.items()}
    variables = settings.get("setenv")
    pairs = [line.split("=", 1) for line in _tox_lines(string(variables), name) if "=" in line]
    pairs += [[key, value] for key, value in table(variables).items() if isinstance(value, str)]
    env = {key.strip(): _with_tox_values(value.strip(), step.folder) for key, value in pairs}
    at = replace(step, source=tox.path, env={**step.env, **env})
    at = at.moved(_with_tox_values(string(settings.get("changedir")), step.folder))
    commands = settings.get("commands")
    lines = (
        _tox_lines(commands, name) if isinstance(commands, str) else [_tox_command(words) for words in items(commands)]
    )
    filled = (_with_tox_values(line, step.folder) for line in lines if not line.startswith("-"))
    return [found for line in filled for found in shell.read(line, at)]


def _tox_lines(text: str, name: str) -> list[str]:
    """A line such as `lint,!pypy: ruff check` counts only for the environments that it names."""

    def applies(condition: str) -> bool:
        factors = name.split("-")
        alternatives = (each.split("-") for each in condition.split(","))
        return any(all((part.lstrip("!") in factors) != part.startswith("!") for part in each) for each in alternatives)

    lines = [(_FACTORS.fullmatch(line), line) for line in map(str.strip, text.replace("\\\n", " ").splitlines())]
    return [found[2] if found else line for found, line in lines if line and (not found or applies(found[1]))]


def _tox_command(words: object) -> str:
    parts = (strings(word.get("default")) if isinstance(word, dict) else strings(word) for word in items(words))
    return " ".join(word if "{" in word else shlex.quote(word) for part in parts for word in part)


def _with_tox_values(text: str, folder: str) -> str:
    known = _KNOWN | dict.fromkeys(("toxinidir", "tox_root"), anchor(folder))

    def value(found: re.Match[str]) -> str:
        kind, _, rest = found[1].partition(":")
        if kind == "env":
            return rest.partition(":")[2] if ":" in rest else "\0"
        return rest if kind == "posargs" else "" if kind == "tty" else known.get(found[1], "\0")

    return _SUBSTITUTION.sub(value, _SUBSTITUTION.sub(value, text)).replace("\0", UNKNOWN)


def nox_sessions(files: RepoFiles, folder: str) -> list[str]:
    path = files.first(folder, "noxfile.py")
    return list(files.parsed(path, _parse_noxfile)) if path else []


def started_by_nox(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    if step.program != "nox" or not (path := files.first(step.folder, "noxfile.py")):
        return None
    known = files.parsed(path, _parse_noxfile)
    named = options(step.argv, "-s", "-e", "--session", "--sessions")
    names = [name if name in known else name.partition("-")[0] for name in named]
    return "", [
        replace(step, source=path, words=run.words, env={**step.env, **run.env}, exact=step.exact and run.exact)
        for name in names
        for run in known.get(name, ())
    ]


def _parse_noxfile(text: str) -> dict[str, list[ShellStep]]:
    return {
        function.name: _nox_runs(function)
        for function in ast.parse(text).body
        if isinstance(function, ast.FunctionDef) and "session" in "".join(map(ast.unparse, function.decorator_list))
    }


def _nox_runs(function: ast.FunctionDef) -> list[ShellStep]:
    """The session's `session.run` calls that are outside any condition or loop."""
    calls = [each.value for each in function.body if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call)]
    stays = not any(isinstance(node, ast.Attribute) and node.attr in ("chdir", "cd") for node in ast.walk(function))
    return [
        ShellStep(
            "", words=tuple(word for each in call.args for word in _nox_words(each)), env=_nox_env(call), exact=stays
        )
        for call in calls
        if isinstance(call.func, ast.Attribute) and call.func.attr == "run" and call.args
    ]


def _nox_words(node: ast.expr) -> list[str]:
    match node:
        case ast.Constant(value=str(word)):
            return [shlex.quote(word)]
        case ast.Starred(value=ast.Attribute(attr="posargs")):
            return []
        case ast.Starred(value=ast.BoolOp(values=[ast.Attribute(attr="posargs"), ast.List() | ast.Tuple() as usual])):
            return [word for each in usual.elts for word in _nox_words(each)]
    return [UNKNOWN]


def _nox_env(call: ast.Call) -> dict[str, str]:
    tables = (each.value for each in call.keywords if each.arg == "env" and isinstance(each.value, ast.Dict))
    return {
        str(name.value): str(value.value)
        for each in tables
        for name, value in zip(each.keys, each.values, strict=True)
        if isinstance(name, ast.Constant) and isinstance(value, ast.Constant)
    }


def scripts(files: RepoFiles, folder: str) -> dict[tuple[str, ...], Any]:
    """The scripts of Hatch, PDM and Poe, by the words of the command that starts each."""
    tool = files.data(folder, "pyproject.toml", "tool")
    found: dict[tuple[str, ...], Any] = {}
    for name, settings in (table(tool, "hatch", "envs") | files.data(folder, "hatch.toml", "envs")).items():
        prefix = "" if name == "default" else f"{name}:"
        for script, lines in table(settings, "scripts").items():
            found["hatch", "run", prefix + script] = {"cmd": lines, "env": table(settings, "env-vars")}
    found |= {("pdm", "run", name): script for name, script in table(tool, "pdm", "scripts").items()}
    return found | {("poe", name): script for name, script in table(tool, "poe", "tasks").items()}


def started_by(files: RepoFiles, step: ShellStep) -> tuple[str, list[ShellStep]] | None:
    start = next((start for start in _STARTS if step.argv[: len(start)] == start), None)
    if not start or len(step.argv) == len(start):
        return None
    known, name = scripts(files, step.folder), step.argv[len(start)]
    if (script := known.get((*start, name))) is None:
        return None
    settings = table(script) or {"cmd": script}
    env = {key: string(value) for key, value in table(settings, "env").items()}
    source = files.first(step.folder, "hatch.toml") if start[0] == "hatch" else None
    at = replace(step, source=source or posixpath.join(step.folder, "pyproject.toml"), env={**step.env, **env})
    lines = [line for key in ("cmd", "shell", "composite", "sequence") for line in strings(settings.get(key))]
    if start[0] == "pdm" and isinstance(settings.get("cmd"), list):
        lines = [" ".join(lines)]
    found = [each for line in lines for each in shell.read(_with_arguments(line, step.words[len(start) + 1 :]), at)]
    prefix = name[: name.rfind(":") + 1]
    return "", [
        each.running([*start, prefix + each.program, *each.words[1:]])
        if (*start, prefix + each.program) in known and prefix + each.program != name
        else each
        for each in found
    ]


def _with_arguments(line: str, arguments: tuple[str, ...]) -> str:
    line = re.sub(r"\{args(?::([^{}]*))?\}", lambda found: " ".join(arguments) or found[1] or "", line)
    return re.sub(r"(?<!\$)\{[\w:.-]+\}", UNKNOWN, line)
