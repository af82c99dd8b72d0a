"""tree-sitter's grammars, each loaded when it is first needed."""

import importlib
from functools import cache
from pathlib import PurePosixPath

from tree_sitter import Language

from wakeline.services.kit.paths import language_of

_BY_LANGUAGE = {
    **{language: language.lower() for language in ("C", "Go", "Java", "JavaScript", "PHP", "Python", "Ruby", "Rust")},
    "C#": "c_sharp",
    "C++": "cpp",
}
_BY_SUFFIX = {"h": "cpp", "pyi": "python", "tsx": "tsx", **dict.fromkeys(("ts", "mts", "cts"), "typescript")}
_PACKAGES = {"tsx": "typescript"}
_ENTRY_POINTS = {"typescript": "language_typescript", "tsx": "language_tsx", "php": "language_php"}


def grammar_for(path: str) -> str | None:
    """The name of the grammar that parses this file."""
    return _BY_SUFFIX.get(PurePosixPath(path).suffix[1:].lower()) or _BY_LANGUAGE.get(language_of(path) or "")


@cache
def grammar(language: str) -> Language:
    package = importlib.import_module(f"tree_sitter_{_PACKAGES.get(language, language)}")
    return Language(getattr(package, _ENTRY_POINTS.get(language, "language"))())
