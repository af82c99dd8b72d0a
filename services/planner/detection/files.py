"""The base tree: which of its files detection reads, and their parsed contents."""

import json
import posixpath
import re
import tomllib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import Any, TypeVar, cast

import yaml

from wakeline.services.kit.manifests import load_ini, table
from wakeline.services.kit.paths import is_large, is_test, is_vendored, parent, upwards

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
JUSTFILES = ("justfile", "Justfile", ".justfile")
RAKEFILES = ("Rakefile", "rakefile", "Rakefile.rb")
GUIDES = ("AGENTS.md", "AGENT.md", "README.md")
ACTIONS = ("action.yml", "action.yaml")
WORKFLOW = re.compile(r"\.github/workflows/[^/]+\.ya?ml")
MAX_YAML_DEPTH = 50
MAX_SCRIPTS, MAX_SCRIPTS_OF_A_LARGE_TREE = 300, 50
"""How many scripts are read, the nearest first, and how many Makefiles with no manifest beside them."""
MAX_NODE_TESTS = 30

_READ = re.compile(
    rf"{'|'.join(map(re.escape, (*JUSTFILES, *RAKEFILES)))}|.+\.gemspec|Gemfile"
    r"|package\.json|pnpm-workspace\.yaml|lerna\.json|Cargo\.toml|go\.(mod|work)|pom\.xml|(build|settings)\.gradle(\.kts)?"
    r"|(pyproject|tox|hatch|\.?pytest)\.toml|(tox|\.?pytest|\.?mypy)\.ini|setup\.(cfg|py)|(manage|noxfile)\.py|Pipfile"
    r"|requirements([-_](dev|tests?))?\.txt|(dev|test)[-_]requirements\.txt"
    r"|\.yarnrc\.yml|meson\.build|\.pre-commit-config\.yaml|\.gitlab-ci\.yml"
)
_NODE_SUFFIXES = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".tsx")
_SCRIPT_FOLDERS = ("scripts", "script", "bin", "ci", ".ci", "tools", "hack")
_NOT_A_PACKAGE = re.compile(
    r"(?i)(^|/)(([\w.-]+[_-])?(examples?|samples?|demos?|fixtures?|templates?|playgrounds?|bench(es|marks?)?)"
    r"|(example|sample|demo|template|fixture)s?[_-][^/]*|tests?|spec|e2e|__\w+__|test[_-]?(data|cases|projects?)"
    r"|docs?|fuzz(ing)?|extern(al)?|deps|subprojects|dist|\.[^/]+|[^/]*\{\{[^/]*)/"
)
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

Parsed = TypeVar("Parsed")


def wanted(paths: Collection[str], folder: str) -> list[str]:
    """The paths of the files that detection needs, for a session that works in `folder`."""
    at_the_top = {posixpath.join(place, name) for place in ("", folder) for name in (*GUIDES, "CMakeLists.txt")}
    manifests, makefiles, scripts = [], [], []
    for path in paths:
        place, _, name = path.rpartition("/")
        if name in MAKEFILES or name.endswith(".mk"):
            makefiles += [path] if may_be_package(place, folder) else []
        elif (
            path in at_the_top or WORKFLOW.fullmatch(path) or (_READ.fullmatch(name) and may_be_package(place, folder))
        ):
            manifests.append(path)
        elif name in ACTIONS and not is_vendored(path):
            scripts.append(path)
        elif place.rpartition("/")[2] in _SCRIPT_FOLDERS and (name.endswith(".sh") or "." not in name):
            scripts += [path] if may_be_package(parent(place), folder) or place.startswith(".github/") else []
        elif name.endswith(".sh") and (may_be_package(place, folder) or place.startswith(".github/")):
            scripts.append(path)
    most, packages = (MAX_SCRIPTS_OF_A_LARGE_TREE if is_large(paths) else MAX_SCRIPTS), set(map(parent, manifests))

    def nearest(found: Iterable[str]) -> list[str]:
        return sorted(found, key=lambda path: path.removeprefix(f"{folder}/").count("/"))[:most]

    manifests += [path for path in makefiles if parent(path) in packages]
    others = (path for path in makefiles if parent(path) not in packages)
    return manifests + nearest(others) + nearest(scripts) + node_tests(paths, folder)


def node_tests(paths: Iterable[str], folder: str) -> list[str]:
    """An even sample of the folder's Node test files, enough to show whether the tests import build output."""
    scripts = (path for path in paths if path.endswith(_NODE_SUFFIXES) and is_within(path, folder))
    tests = sorted(path for path in scripts if is_test(path) and not is_vendored(path))
    return tests[:: len(tests) // MAX_NODE_TESTS + 1]


def may_be_package(place: str, folder: str) -> bool:
    """False for a `place` among examples, fixtures or vendored code, unless the session's `folder` is inside it."""
    if is_within(folder, place):
        return True
    below = f"{place}/".removeprefix(f"{folder}/")
    return not (_NOT_A_PACKAGE.search(below) or is_vendored(below))


def is_within(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def resolve(folder: str, path: str) -> str | None:
    """Joins and normalises a path. The repository's root is the empty string, and a path outside it gives None."""
    joined = posixpath.normpath(posixpath.join(folder, path))
    return None if joined.startswith(("/", "~")) or joined.split("/")[0] == ".." else "" if joined == "." else joined


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def strings(value: object) -> list[str]:
    return [each for each in items(value) if isinstance(each, str)]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


class RepoFiles:
    def __init__(self, paths: Iterable[str], texts: Mapping[str, str]) -> None:
        is_others = cache(lambda folder: is_vendored(f"{folder}/"))
        self.paths = sorted(path for path in paths if not is_others(parent(path)) or path in texts)
        self.problems: dict[str, str] = {}
        """By path, a sentence for each file that could not be parsed."""
        self._present = frozenset(self.paths)
        self._texts = {path: text.removeprefix("\ufeff").replace("\r\n", "\n") for path, text in texts.items()}
        self._parsed: dict[tuple[str, object], object] = {}
        self._folders: dict[str, list[str]] = defaultdict(list)
        for path in self.paths:
            folder, _, name = path.rpartition("/")
            self._folders[name].append(folder)

    def first(self, folder: str, *names: str) -> str | None:
        """The path of the first of these that the folder has."""
        return next((path for name in names if (path := posixpath.join(folder, name)) in self._present), None)

    def nearest(self, folder: str, *names: str) -> str | None:
        return next(filter(None, (self.first(place, *names) for place in upwards(folder))), None)

    def folders_with(self, *names: str) -> set[str]:
        return {folder for name in names for folder in self._folders.get(name, ())}

    def under(self, folder: str) -> list[str]:
        if not folder:
            return self.paths
        return self.paths[bisect_left(self.paths, f"{folder}/") : bisect_left(self.paths, f"{folder}0")]

    def text(self, folder: str, *names: str) -> str:
        return "\n".join(filter(None, (self._texts.get(posixpath.join(folder, name)) for name in names)))

    def parsed(self, path: str, parse: Callable[[str], Parsed]) -> Parsed:
        """The file's parsed content, cached. A malformed file counts as empty, and is noted in `problems`."""
        if (path, parse) not in self._parsed:
            try:
                self._parsed[path, parse] = parse(self._texts.get(path, ""))
            except (ValueError, SyntaxError, RecursionError, MemoryError, yaml.YAMLError) as error:
                why = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:160].rstrip(".")
                self.problems[path] = f"Passed over {path}, which is malformed: {why}."
                self._parsed[path, parse] = parse("")
        return cast(Parsed, self._parsed[path, parse])

    def data(self, folder: str, name: str, *keys: str) -> dict[str, Any]:
        """The table under these keys in a JSON, TOML, YAML or INI file."""
        parse = _PARSERS[name.rpartition(".")[2]]
        return table(self.parsed(posixpath.join(folder, name), parse), *keys)


def _yaml(text: str) -> object:
    """Loads scalars as strings. The depth is checked first, since the C parser would overflow its stack."""
    depth = 0
    for event in yaml.parse(text, Loader=_LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            raise ValueError("it is nested too deeply")
    return [None, *filter(None, yaml.load_all(text, Loader=_LOADER))][-1]


_PARSERS: dict[str, Callable[[str], object]] = {
    "json": lambda text: json.loads(text or "{}"),
    "toml": tomllib.loads,
    "yaml": _yaml,
    "yml": _yaml,
    "ini": load_ini,
    "cfg": load_ini,
}
