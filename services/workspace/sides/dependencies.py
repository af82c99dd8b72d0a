"""What a change does to the dependencies that its manifests declare."""

import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from typing import Any

from wakeline.services.workspace.sides.sections import JSON, TOML, Notation, set_at, value_at
from wakeline.services.workspace.sides.versions import Version, as_text

_TABLES: dict[str, tuple[Notation, str]] = {
    "package.json": (JSON, "dependencies devDependencies"),
    "Cargo.toml": (TOML, "dependencies dev-dependencies build-dependencies workspace.dependencies"),
    "pyproject.toml": (
        TOML,
        "project.dependencies project.optional-dependencies dependency-groups tool.poetry.group "
        "tool.poetry.dependencies",
    ),
}
_REQUIREMENTS = re.compile(r"(^|/)(requirements/[^/]*|[^/]*requirements[^/]*)\.(txt|in)$")
_LISTS = re.compile(rf"{_REQUIREMENTS.pattern}|(^|/)(go\.mod|Gemfile)$")
LOCKS = re.compile(r"(^|/)([^/]*\.lockb?|[^/]*-lock\.(json|yaml)|pylock[^/]*\.toml|go\.sum|vendor/modules\.txt)$")
_NAME = re.compile(r"""^\s*(?:require\s+|gem\s+["'])?([A-Za-z0-9][\w./-]*)""")
_PYTHON_LISTS = (
    "project.dependencies",
    *(
        f"{table}.{name}"
        for table in ("dependency-groups", "project.optional-dependencies")
        for name in ("test", "tests")
    ),
)
_PYTHON_PROBE = """\
import sys
from importlib.metadata import PackageNotFoundError, version
try:
    from packaging.requirements import Requirement
except ImportError:
    from pip._vendor.packaging.requirements import Requirement
for wanted in map(Requirement, sys.argv[1:]):
    if wanted.marker is None or wanted.marker.evaluate():
        try:
            if not wanted.specifier.contains(version(wanted.name), prereleases=True):
                sys.exit(f"{wanted} is declared, and {version(wanted.name)} is installed")
        except PackageNotFoundError:
            sys.exit(f"{wanted} is declared, and is not installed")
"""


def with_added(path: str, old: str, new: str) -> str:
    """`old`, with the dependencies that only `new` has. One that is merely at another version is part of the code."""
    if _LISTS.search(path):
        added = _new_names(old.splitlines(), new.splitlines())
        if added and not _REQUIREMENTS.search(path):
            return new
        return "\n".join([old, *added, ""]) if added else old
    if (name := posixpath.basename(path)) not in _TABLES:
        return old
    notation, keys = _TABLES[name]
    try:
        table, theirs = notation.load(old), notation.load(new)
    except ValueError:
        return old
    for key in keys.split():
        set_at(table, key, _joined(value_at(table, key), value_at(theirs, key)))
    return old if table == notation.load(old) else notation.dump(table)


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _joined(old.get(name), value) for name, value in new.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [*old, *_new_names(old, new)]
    return new if old is None else old


def _new_names(old: list[Any], new: list[Any]) -> list[Any]:
    def name(entry: Any) -> str | None:
        found = _NAME.match(str(entry))
        return found[1].lower().replace("_", "-") if found else None

    known = {None, *map(name, old)}
    return [entry for entry in new if name(entry) not in known]


def probe(changed: Collection[str], before: Version, after: Version, folder: str) -> str | None:
    """Go and cargo resolve their manifests on each run. Python and Node run on whatever is installed."""
    python, commands = [], []
    for path in sorted(filter(declares, changed)):
        old, new = (set(_declared(path, as_text(version.read(path)))) for version in (before, after))
        if (added := sorted(new - old)) and path.endswith("package.json"):
            place = posixpath.relpath(f"/{posixpath.dirname(path)}", f"/{folder}")
            names = shlex.join(each.partition(" ")[0] for each in added)
            commands.append(f"(cd {shlex.quote(place)} && npm ls --depth=0 -- {names})")
        else:
            python += added
    commands += [shlex.join(["python3", "-c", _PYTHON_PROBE, *python])] if python else []
    return " && ".join(commands) or None


def _declared(path: str, text: str) -> Iterator[str]:
    """Those that the tests cannot do without: not other extras, nor those of the documentation or the examples."""
    name = posixpath.basename(path)
    if re.search(
        r"(?i)\b(docs?|examples?|bench\w*|fixtures|testdata|lint|typing|release|build|templates?)\b",
        path.replace("_", "-"),
    ):
        return
    if _REQUIREMENTS.search(path):
        lines = (re.split(r"\s+(#|--)|\\$", line)[0].strip() for line in text.splitlines())
        yield from (line for line in lines if re.match(r"[A-Za-z0-9][\w.-]*\s*([\[<>=!~;]|$)", line))
    elif name in ("package.json", "pyproject.toml"):
        try:
            table = _TABLES[name][0].load(text)
        except ValueError:
            return
        yield from (each for key in _PYTHON_LISTS for each in value_at(table, key) or () if isinstance(each, str))
        for key in ("tool.poetry.dependencies", "tool.poetry.group.test.dependencies"):
            yield from _from_poetry(value_at(table, key))
        for group in (table.get(key) for key in ("dependencies", "devDependencies") if name == "package.json"):
            yield from (
                f"{package} {version}" for package, version in (group.items() if isinstance(group, dict) else ())
            )


def _from_poetry(table: Any) -> Iterator[str]:
    """Of a range such as `^1.2`, only the lowest version is looked for."""
    for name, wanted in table.items() if isinstance(table, dict) else ():
        if name != "python" and isinstance(wanted, str):
            found = re.fullmatch(r"(\^|~|>=|==)?\s*(\d[\w.]*)(,.*)?", wanted)
            yield f"{name}{'==' if found[1] in (None, '==') else '>='}{found[2]}" if found else name


def declares(path: str) -> bool:
    return posixpath.basename(path) in _TABLES or bool(_LISTS.search(path))
