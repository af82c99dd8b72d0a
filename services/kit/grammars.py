"""tree-sitter's grammars, each loaded when it is first needed."""

import importlib
from functools import cache

from tree_sitter import Language

_PACKAGES = {"tsx": "typescript"}
_ENTRY_POINTS = {"typescript": "language_typescript", "tsx": "language_tsx", "php": "language_php"}


@cache
def grammar(language: str) -> Language:
    package = importlib.import_module(f"tree_sitter_{_PACKAGES.get(language, language)}")
    return Language(getattr(package, _ENTRY_POINTS.get(language, "language"))())
