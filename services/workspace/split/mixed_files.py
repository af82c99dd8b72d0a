"""Splits files that hold both code and test content: manifests, build files, and source with inline tests."""

import configparser
import io
import json
import posixpath
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import regex
import tomlkit

from wakeline.services.kit.manifests import Table, load_ini, load_json, value_at
from wakeline.services.workspace.split import inline_tests


@dataclass(frozen=True)
class Splitter:
    """How to split one kind of file. Both functions raise ValueError for a text that they cannot parse."""

    test_part: Callable[[str], str]
    mix: Callable[[str, str], str]
    """The code of the first text, with the test side of the second."""


@dataclass(frozen=True)
class FileFormat:
    load: Callable[[str], Table]
    dump: Callable[[Table], str]


def splitter_for(path: str) -> Splitter | None:
    name = posixpath.basename(path)
    if name in _BY_KEY:
        return Splitter(partial(_keys_part, *_BY_KEY[name]), partial(_mix_keys, *_BY_KEY[name]))
    for names, units in _BY_LINE:
        if re.fullmatch(names, name):
            return Splitter(partial(_lines_part, units), partial(_mix_lines, units))
    if find := inline_tests.FINDERS.get(posixpath.splitext(name)[1]):
        return Splitter(partial(inline_tests.test_part, find), partial(inline_tests.mix, find))
    return None


def test_part_of(path: str) -> Callable[[str], str] | None:
    """A function that extracts the test content of a manifest or build file, or all of one that it cannot parse."""
    if (kind := splitter_for(path)) is None or posixpath.splitext(path)[1] in inline_tests.FINDERS:
        return None

    def part(text: str) -> str:
        try:
            return kind.test_part(text)
        except ValueError:
            return text

    return part


def _dump_ini(table: Table) -> str:
    parser, file = configparser.RawConfigParser(), io.StringIO()
    parser.read_dict(table)
    parser.write(file)
    return file.getvalue()


JSON = FileFormat(load_json, partial(json.dumps, indent=2))
TOML = FileFormat(tomllib.loads, tomlkit.dumps)
_BY_KEY: dict[str, tuple[FileFormat, str]] = {
    "package.json": (JSON, "scripts config jest mocha ava tap jasmine c8 nyc"),
    "composer.json": (JSON, "scripts"),
    "pyproject.toml": (
        TOML,
        "tool.pytest tool.coverage tool.tox tool.hatch.envs tool.pdm.scripts tool.poe tool.taskipy "
        "project.entry-points.pytest11 tool.poetry.plugins.pytest11",
    ),
    "setup.cfg": (FileFormat(load_ini, _dump_ini), "tool:pytest pytest coverage:run coverage:report tox:tox testenv"),
    "Cargo.toml": (
        TOML,
        "test lib.test lib.doctest lib.harness package.autotests profile.test workspace.default-members",
    ),
}


def set_at(table: Table, key: str, value: Any) -> None:
    """Sets the value at a dotted key. None removes the key, and any tables that this leaves empty."""
    first, _, rest = key.partition(".")
    if rest:
        inner = table[first] if isinstance(table.get(first), dict) else {}
        was_empty = first in table and not inner
        set_at(inner, rest, value)
        value = inner if inner or was_empty else None
    if value is None:
        table.pop(first, None)
    else:
        table[first] = value


def _keys_part(file_format: FileFormat, keys: str, text: str) -> str:
    table = file_format.load(text)
    return json.dumps([value_at(table, key) for key in keys.split()], default=str)


def _mix_keys(file_format: FileFormat, keys: str, code: str, tests: str) -> str:
    mixed, theirs = file_format.load(code), file_format.load(tests)
    for key in keys.split():
        set_at(mixed, key, value_at(theirs, key))
    return file_format.dump(mixed)


Units = Callable[[str], list[tuple[int, int]]]
"""Gives the spans of a text that are on the test side."""
_TESTING = re.compile(r"(?i)test|check")
_BUILDING = re.compile(
    r"\.(c|cc|cpp|cxx|h|hpp|o|a|so|go|rs|java|f90)\b|\b(C|CXX|CPP|LD)FLAGS\b|\$[({](CC|CXX|AR)\b|OBJ|SRC"
)


def _of_make(text: str) -> list[tuple[int, int]]:
    """Any variable or special target can change what a recipe does, so only what plainly builds is code."""
    units = re.finditer(r"(?m)^[^\t\r\n](?:.*\\\r?\n)*.*(?:(?:\r?\n)+\t(?:.*\\\r?\n)*.*)*", text)
    return [
        unit.span() for unit in units if _TESTING.search(re.split("[:=]", unit[0])[0]) or not _BUILDING.search(unit[0])
    ]


def _matching(unit: str, about: str, text: str) -> list[tuple[int, int]]:
    return [found.span() for found in regex.finditer(unit, text) if regex.search(about, found[0])]


_BY_LINE: list[tuple[str, Units]] = [
    (r"(GNU)?[Mm]akefile(\.am|\.in)?|.*\.mk", _of_make),
    (r"CMakeLists\.txt|meson\.build", partial(_matching, r"(?m)^[^\n(]*(\((?:[^()]++|(?1))*\)).*", r"(?i)test")),
    (
        r".*\.gradle(\.kts)?|gradle\.properties",
        partial(_matching, r"(?m)^.*\b[Tt]est\b[^{\n]*(\{(?:[^{}]++|(?1))*\})?.*", r""),
    ),
    (
        r"pom\.xml",
        partial(_matching, r"(?s)<plugin>.*?</plugin>|<[^<>]*>[^<>]*</[^<>]*>", r"(?i)surefire|failsafe|<[^<>]*test"),
    ),
]


def _marked(units: Units, text: str) -> list[tuple[str, bool]]:
    """Each line, and whether it is on the test side."""
    lines = [line + "\n" for line in text.removesuffix("\n").split("\n")] if text else []
    marked: set[int] = set()
    for start, end in units(text):
        marked.update(range(text.count("\n", 0, start), text.count("\n", 0, end) + 1))
    return [(line, number in marked) for number, line in enumerate(lines)]


def _lines_part(units: Units, text: str) -> str:
    return "".join(line for line, is_test in _marked(units, text) if is_test)


def _mix_lines(units: Units, code: str, tests: str) -> str:
    ours, theirs = _marked(units, code), _marked(units, tests)
    mixed: list[str] = []
    for _, start, end, their_start, their_end in SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes():
        if (own := ours[start:end]) == theirs[their_start:their_end]:
            mixed += [line for line, _ in own]
        else:
            mixed += [line for line, is_test in own if not is_test]
            mixed += [line for line, is_test in theirs[their_start:their_end] if is_test]
    return "".join(mixed)
