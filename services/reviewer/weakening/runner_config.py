"""Changes to what a test command runs: its runner's settings, its recipe and its scripts."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from wakeline.services.kit.text import one_line
from wakeline.services.reviewer.sources.python_source import interference_in

Settings = dict[str, str]

_PYTEST_FILES = ("pyproject.toml", "pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "setup.cfg", "tox.ini")
_PYTEST_INCLUDES = ("testpaths", "python_files", "python_classes", "python_functions")
_PYTEST_KEYS = ("addopts", "norecursedirs", *_PYTEST_INCLUDES)
_HARMLESS_OPTION = re.compile(
    r"(?<!\S)(-[qvsl]+|-r\w+|--(strict[\w-]*|verbose|quiet|showlocals|coverage|doctest-modules)"
    r"|(--(cov[\w-]*|tb|color|durations|import-mode|junit-?xml|reporters?|timeout)|-n)([= ](?!-)[^\s&|;]+)?)(?!\S)"
)
_SCRIPT_CONFIG = re.compile(r"(jest|vitest|vite|playwright)\.(config|workspace)\.\w+|\.mocharc\.\w+")
_SCRIPT_SELECTION = re.compile(
    r"\b(testMatch|testRegex|testPathIgnorePatterns|modulePathIgnorePatterns|testNamePattern|testIgnore|testDir|roots"
    r"|projects|passWithNoTests|testFailureExitCode|testResultsProcessor|runner|include|exclude|spec|ignore|grep)"
    r"""["']?\s*:\s*(\[[^\]]*\]|[^,\n}]+)"""
)
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_SHADOW = re.compile(r"(_?pytest|unittest|pluggy|sitecustomize|usercustomize)(\.py|/__(init|main)__\.py)")
_PROGRAM = re.compile(
    r"""(?:^|[;&|(])\s*(?:(?:if|then|do|exec|env|cross-env)\s+)*(?:\w+=\S*\s+)*(?:(?:(?:uv|poetry) run|npx)\s+)?"""
    r"""(?:(?:\S*/)?(?:(?:ba|z|da)?sh|python[\d.]*|node|tsx|ts-node|php|ruby|perl|source|\.)\s+(?:-\S+\s+)*)?["']?([^\s;&|"')]+)"""
)


@dataclass(frozen=True)
class ChangedFile:
    """One file's texts. A file that is not there is empty."""

    path: str
    before: str
    after: str


def programs_of(command: str) -> list[str]:
    return _PROGRAM.findall(command)


def commands_in(path: str, text: str, command: str) -> list[str]:
    """The lines of a Makefile, a package.json or a shell script that a command runs."""
    name, text = PurePosixPath(path).name, text.replace("\r\n", "\n")
    if name == "package.json":
        return list(_scripts(text, command).values())
    if name not in MAKEFILES:
        return [re.sub(r"""["']?\$(\(dirname [^)]*\)|\{?\w+\}?)["']?/""", "", line) for line in statements(text)]
    settings = {"the variable MAKE": "make", "the variable CURDIR": ".", **_makefile(text, command)}
    recipes = "\n".join(value for key, value in settings.items() if key.startswith("the recipe"))
    expanded = re.sub(r"\$[({](\w+)[)}]", lambda used: settings.get(f"the variable {used[1]}", ""), recipes)
    return [line.lstrip("-+@") for line in expanded.splitlines()]


def is_script_of(command: str, path: str) -> bool:
    """Whether the command executes this file, from whichever folder it runs in."""
    programs = [re.sub(r"^(\.\.?/)+", "", program) for program in programs_of(command)]
    modules = [module.replace(".", "/") + ".py" for module in re.findall(r"-m\s+([\w.]+)", command)]
    runners = ("pytest", "pytest.py", "unittest.py", "make", "npm", "go", "cargo")
    return any(f"/{path}".endswith(f"/{named}") for named in (*programs, *modules) if named not in runners)


def shadows_the_runner(path: str) -> bool:
    return bool(_SHADOW.fullmatch(path))


def is_config(path: str, command: str) -> bool:
    return PurePosixPath(path).name == "conftest.py" or _reader(path, command) is not None


def new_hooks(changes: list[ChangedFile]) -> Iterator[str]:
    conftests = [change for change in changes if PurePosixPath(change.path).name == "conftest.py"]
    known = {code for change in conftests for code in interference_in(change.before)}
    for change in conftests:
        for code, name in interference_in(change.after).items():
            if code not in known:
                yield f"{change.path} adds or changes `{name}`, which can drop tests or decide their outcome."


def changed_script(change: ChangedFile) -> Iterator[str]:
    if statements(change.before) != statements(change.after):
        yield f"{change.path}, which the test command runs, was changed."


def changed_settings(changes: list[ChangedFile], command: str, same_tests_ran: bool) -> Iterator[str]:
    """Settings are compared by folder, so that moving them from one file to another is no change."""
    before: dict[tuple[PurePosixPath, str], str] = {}
    after: dict[tuple[PurePosixPath, str], str] = {}
    files = {}
    for change in changes:
        if read := _reader(change.path, command):
            for settings, text in ((before, change.before), (after, change.after)):
                for name, value in read(text, command).items():
                    key = PurePosixPath(change.path).parent, name
                    settings[key], files[key] = value, change.path
    for key, path in files.items():
        old, new = before.get(key, ""), after.get(key, "")
        if not _runs_no_less(key[1], old, new, same_tests_ran):
            yield f"{path} changes what the test command runs: {key[1]} went from {_shown(old)} to {_shown(new)}."


def _runs_no_less(name: str, old: str, new: str, same_tests_ran: bool) -> bool:
    if name in (*_PYTEST_INCLUDES, "testMatch", "include", "roots", "projects", "spec"):
        return set(old.split()) <= set(new.split()) if old and new else same_tests_ran or old == new
    if name.startswith("the recipe"):
        return bool(old) <= bool(new) and set(old.splitlines()) <= set(new.splitlines())
    old, new = (" ".join(_HARMLESS_OPTION.sub("", value).split()) for value in (old, new))
    if name.startswith("the script"):
        steps_added = set(old.split(" && ")) <= set(new.split(" && ")) and not re.search(r"[|;]|\bexit\b", new)
        return old == new or steps_added
    if name.startswith("the variable"):
        return set(old.split()) <= set(new.split()) and not re.search(r"(?<!\S)-|[|;]", new.removeprefix(old))
    return old == new or (name in ("addopts", "norecursedirs") and not new and same_tests_ran)


def _shown(value: str) -> str:
    return f"`{one_line(value, 100)}`" if value else "nothing"


def statements(text: str) -> list[str]:
    return [line for line in map(str.rstrip, text.splitlines()) if line and not re.match(r"\s*(#(?!!)|//)", line)]


def _reader(path: str, command: str) -> Callable[[str, str], Settings] | None:
    name = PurePosixPath(path).name
    if name in _PYTEST_FILES:
        return _pytest_toml if name.endswith(".toml") else _pytest_ini
    if name in MAKEFILES:
        return _makefile if re.search(r"\bg?make\b", command) else None
    if _SCRIPT_CONFIG.fullmatch(name):
        return _vite if name.startswith("vite.") else _selection
    return {"package.json": _package, "Cargo.toml": _cargo}.get(name)


def _loaded(load: Callable[[str], Any], text: str, *keys: str) -> Mapping[str, Any]:
    """The table at `keys`. A file that cannot be parsed fails the test command, so it needs no report here."""
    try:
        value = load(text)
    except (ValueError, RecursionError):
        return {}
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _pytest_settings(section: Mapping[str, Any]) -> Settings:
    values = {key: section[key] for key in _PYTEST_KEYS if key in section}
    words = {key: value if isinstance(value, list) else str(value).split() for key, value in values.items()}
    return {key: " ".join(map(str, value)) for key, value in words.items()}


def _pytest_toml(text: str, command: str) -> Settings:
    places = (("pytest",), ("tool", "pytest"), ("tool", "pytest", "ini_options"))
    return _pytest_settings({key: value for at in places for key, value in _loaded(tomllib.loads, text, *at).items()})


def _pytest_ini(text: str, command: str) -> Settings:
    ini = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        ini.read_string(text)
    except configparser.Error:
        return {}
    sections = [name for name in ("pytest", "tool:pytest") if name in ini]
    settings = _pytest_settings({key: value for name in sections for key, value in ini[name].items()})
    if re.search(r"\btox\b", command):
        settings["the script of testenv"] = " && ".join(
            ini.get("testenv", "commands", fallback="").strip().splitlines()
        )
    return settings


def _scripts(text: str, command: str) -> Settings:
    scripts = _loaded(json.loads, text, "scripts")
    settings: Settings = {}
    pending = [command]
    while pending:
        line = pending.pop()
        for word in re.findall(r"[\w:.-]+", line) if re.search(r"\b(npm|pnpm|yarn|bun|run-[sp])\b", line) else ():
            for name in (word, f"pre{word}", f"post{word}"):
                if name in scripts and f"the script {name}" not in settings:
                    pending.append(settings.setdefault(f"the script {name}", str(scripts[name])))
    return settings


def _package(text: str, command: str) -> Settings:
    settings = _scripts(text, command)
    # A step that is new or that builds is not a check. The script that calls it shows any change that matters.
    checks = {name: line for name, line in settings.items() if _is_check(name.removeprefix("the script "), command)}
    for runner in ("jest", "vitest", "mocha"):
        checks |= _selection(json.dumps(_loaded(json.loads, text, runner)), command)
    return checks


def _is_check(name: str, command: str) -> bool:
    return name in command.split() or (bool(re.search(r"test|check|spec|unit|e2e", name)) and not name.startswith("p"))


def _selection(text: str, command: str) -> Settings:
    settings: Settings = {}
    without_coverage = re.sub(r"\bcoverage\W?\s*:\s*\{[^{}]*(\{[^{}]*\}[^{}]*)*\}", "", "\n".join(statements(text)))
    for key, value in _SCRIPT_SELECTION.findall(without_coverage):
        settings[key] = " ".join([*settings.get(key, "").split(), *re.findall(r"""[^\s"'\[\],]+""", value)])
    return settings


def _vite(text: str, command: str) -> Settings:
    return _selection("".join(re.split(r"\btest\s*:", text, maxsplit=1)[1:]), command)


def _cargo(text: str, command: str) -> Settings:
    switched_off = re.findall(r"^\s*(test|doctest|autotests)\s*=\s*false", text, re.MULTILINE)
    return {key: " ".join(["false"] * switched_off.count(key)) for key in switched_off}


def _makefile(text: str, command: str) -> Settings:
    text = "\n".join(statements(text.replace("\\\n", " "))) + "\n"
    recipes: dict[str, list[str]] = {}
    for targets, rest, lines in re.findall(r"^([\w./ -]+)::?(?!=)(.*)\n((?:\t.*\n)*)", text, re.MULTILINE):
        needs, _, inline = rest.partition(";")
        for target in targets.split():
            steps = [*needs.split(), *(line.strip().lstrip("@") for line in (inline, *lines.splitlines()))]
            recipes.setdefault(target, []).extend(filter(None, steps))
    settings = {".IGNORE": "set"} if ".IGNORE" in recipes else {}
    pending = re.findall(r"[\w./-]+", command)
    while pending:
        target = pending.pop()
        if target in recipes and f"the recipe of {target}" not in settings:
            recipe = settings[f"the recipe of {target}"] = "\n".join(recipes[target])
            pending += [word for word in recipe.split() if _is_check(word, command)]
    used = {"MAKEFLAGS", "SHELL", *re.findall(r"\$[({](\w+)[)}]", "\n".join(settings.values()))}
    for name, value in re.findall(r"^(?:export\s+)?(\w+)\s*[:?+]*=(.*)", text, re.MULTILINE):
        if name in used or name.startswith("PYTEST"):
            settings[f"the variable {name}"] = f"{settings.get(f'the variable {name}', '')} {value.strip()}".strip()
    return settings
