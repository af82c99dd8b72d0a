"""Checks that a change leaves a JSON, YAML, TOML, XML or INI file as valid as it was.

These parsers are exact, so a fault counts against the task. `tools/syntax_advice` only advises, on source code.
"""

import codecs
import configparser
import json
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn
from xml.parsers import expat

import yaml

MAX_BYTES = 2_000_000
MAX_DEPTH = 200
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TRAILING_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*+[\]}])')
_TAG = r"(?:(?<!\$)\{\{[^{}\n]*+\}\}|\{%[^%\n]*+%\}|<%[^%\n]*+%>)"
_TAG_LINE = re.compile(rf"(?m)^[ \t]*+{_TAG}[ \t]*$")

Parser = Callable[[str], object]
"""Raises one of `_FAULTS`."""
_FAULTS = (ValueError, yaml.YAMLError, expat.ExpatError, configparser.Error)


def _json(text: str) -> object:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is not a JSON value")

    return json.loads(text, parse_int=str, parse_constant=refuse)


def _json_with_comments(text: str) -> object:
    def blank(found: re.Match[str]) -> str:
        """So that the parser's line and column are the file's."""
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    return json.loads(_TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)), parse_int=str)


def _json_lines(text: str) -> None:
    for number, line in enumerate(text.split("\n"), 1):
        try:
            json.loads(line.strip() or "0", parse_int=str)
        except json.JSONDecodeError as error:
            raise ValueError(f"{error.msg}: line {number} column {error.colno}") from error


def _notebook(text: str) -> None:
    match json.loads(text):
        case {"cells": list(cells), "nbformat": int(), "metadata": dict()}:
            for number, cell in enumerate(cells, 1):
                is_code = isinstance(cell, dict) and cell.get("cell_type") == "code"
                needed = ("cell_type", "metadata", "source", *(("outputs", "execution_count") if is_code else ()))
                if missing := [key for key in needed if not isinstance(cell, dict) or key not in cell]:
                    raise ValueError(f"cell {number} has no {', '.join(missing)}")
        case _:
            raise ValueError("a notebook needs cells, metadata and nbformat")


@dataclass
class _Collection:
    is_mapping: bool
    nodes: int = 0
    keys: set[str] = field(default_factory=set)


def _yaml(text: str, *, unique_keys: bool = True) -> None:
    """This reads parser events, so any tag is accepted, no alias is expanded, and nesting cannot overflow the stack."""
    stack, anchors = [_Collection(is_mapping=False)], set()
    for event in yaml.parse(text, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop()
        if not isinstance(event, yaml.NodeEvent):
            continue
        parent, line = stack[-1], event.start_mark.line + 1 if event.start_mark else 0
        if isinstance(event, yaml.AliasEvent) and event.anchor not in anchors:
            raise ValueError(f"found undefined alias {event.anchor!r}: line {line}")
        anchors.add(event.anchor)
        if unique_keys and parent.is_mapping and parent.nodes % 2 == 0 and isinstance(event, yaml.ScalarEvent):
            if event.value in parent.keys and event.value != "<<":
                raise ValueError(f"found duplicate key {event.value!r}: line {line}")
            parent.keys.add(event.value)
        parent.nodes += 1
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Collection(isinstance(event, yaml.MappingStartEvent)))
        if len(stack) > MAX_DEPTH:
            return


def _xml(text: str) -> None:
    parser = expat.ParserCreate()
    parser.DefaultHandler = lambda _: None  # With it, entities are not expanded.
    parser.Parse(text, True)


def _ini(text: str) -> None:
    configparser.RawConfigParser(allow_no_value=True).read_string(text)


_KNOWN_FOR_COMMENTS = (
    r"\.(jsonc|code-workspace|code-snippets)|(^|/)\.(vscode|devcontainer|zed)/.*\.json|\.(eslintrc|babelrc|swcrc)\.json"
    r"|(^|/)\.?([jt]sconfig|devcontainer|deno|biome|turbo|typedoc|tslint|appsettings|api-extractor)[^/]*\.json"
)
_FORMATS: Sequence[tuple[str, str, Sequence[Parser]]] = (
    ("JSON", _KNOWN_FOR_COMMENTS, [_json_with_comments]),
    ("JSON", r"\.(json|geojson|webmanifest|avsc|sarif)|(Pipfile|composer|flake)\.lock", [_json, _json_with_comments]),
    ("JSON Lines", r"\.(jsonl|ndjson)", [_json_lines]),
    ("notebook JSON", r"\.ipynb", [_notebook, _json]),
    ("TOML", r"\.toml|(^|/)(Pipfile|(Cargo|uv|poetry|pdm)\.lock)", [tomllib.loads]),
    ("YAML", r"\.(ya?ml|cff)", [_yaml, partial(_yaml, unique_keys=False)]),
    ("XML", r"\.(xml|xsd|xslt?|svg|plist|xaml|resx|xlf|xliff|wsdl|nuspec|props|targets|(cs|fs|vb|vcx)proj)", [_xml]),
    ("INI", r"\.ini|(^|/)setup\.cfg", [_ini]),
)
"""Each format's name, its file names, and a parser for each of its dialects, the strictest first."""
_NAMES = [(re.compile(f"(?:{names})$", re.IGNORECASE), name, parsers) for name, names, parsers in _FORMATS]


def fault(path: str, content: bytes, read_previous: Callable[[], bytes | None]) -> str | None:
    """The parser's words, if `content` is not valid in the strictest dialect in which the previous version was.

    With no previous version, any dialect will do.
    """
    name, parsers = next(((name, parsers) for names, name, parsers in _NAMES if names.search(path)), ("", ()))
    if not parsers or len(content) > MAX_BYTES or not _parse_error(parsers[0], text := decoded(content)):
        return None
    if (previous := read_previous()) is None:
        parser: Parser | None = parsers[-1]
    else:
        parser = next((each for each in parsers if not _parse_error(each, decoded(previous))), None)
    if parser is None or not (error := _parse_error(parser, text)) or _is_template(path, text, parser):
        return None
    return f"not valid {name}: {error}"


def _is_template(path: str, text: str, parser: Parser) -> bool:
    filled = re.sub(_TAG, "0", _TAG_LINE.sub("", text))
    return filled != text and ("/templates/" in f"/{path}" or not _parse_error(parser, filled))


def _parse_error(parser: Parser, text: str) -> str | None:
    try:
        parser(text)
    except _FAULTS as error:
        return re.sub(r'in "<unicode string>", ', "at ", str(error))
    except RecursionError:
        return None
    return None


def decoded(content: bytes) -> str:
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace").replace("\r\n", "\n")
