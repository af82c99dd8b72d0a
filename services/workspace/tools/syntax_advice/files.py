"""Chooses the parser for a file, or none. Parsers block."""

import re

from wakeline.services.kit.grammars import grammar_for
from wakeline.services.kit.paths import is_test_data, language_of
from wakeline.services.workspace.tools.syntax_advice import by_grammar, python
from wakeline.services.workspace.tools.syntax_advice.fault import Fault

MAX_CHARS = 500_000
_TEMPLATE = re.compile(r"(?m)\{\{\s*cookiecutter\.|^[ \t]*\{%-? *(if|for|set|raw)\b|^[/* ]*@flow\b")


def new_faults(path: str, before: str, after: str) -> list[Fault]:
    language = "bash" if language_of(path) == "shell" else grammar_for(path)
    if not language or max(len(before), len(after)) > MAX_CHARS or is_test_data(path):
        return []
    try:
        faults = python.in_file(before, after) if language == "python" else by_grammar.added(language, before, after)
    except TimeoutError:
        return []
    return [] if faults and _TEMPLATE.search(after) else faults
