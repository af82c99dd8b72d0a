"""Matches as text for a model, within a size limit."""

from collections.abc import Sequence

import numpy as np

from wakeline.services.kit.text import one_line
from wakeline.services.memory.code.ranking import CodeMatch
from wakeline.services.memory.search.terms import Terms, terms_of

SNIPPET_LINES = 14
LINE_CHARACTERS = 200
CHARACTERS_PER_TOKEN = 3
SYMBOLS_PER_FILE = 5
NOTHING = "No code matches."


def results(matches: Sequence[CodeMatch], query: str, characters: int) -> str:
    """Each match's path, lines and snippet. Once snippets no longer fit, only its path and lines."""
    terms, text = terms_of(query), ""
    for match in matches:
        chunk = match.chunk
        place = f"{one_line(match.path, 300)}:{chunk.start}-{chunk.end} {chunk.symbol}".rstrip()
        forms = (f"{place}\n{_snippet(match, terms)}\n\n", f"{place}\n")
        text += next((form for form in forms if len(text) + len(form) <= characters), "")
    return text.rstrip() if matches else NOTHING[:characters]


def outline(matches: Sequence[CodeMatch], tokens: int) -> str:
    """Files in the order of their best match, each with its matching symbols in the order of their lines."""
    room = tokens * CHARACTERS_PER_TOKEN
    files: dict[str, dict[str, tuple[int, str]]] = {}
    for match in matches:
        path, chunk = one_line(match.path, 300), match.chunk
        listed = files.get(path, {})
        line = f"  {chunk.start}-{chunk.end} {_described(match)}"
        cost = len(line) + 1 + (0 if listed else len(path) + 1)
        if chunk.symbol not in listed and len(listed) < SYMBOLS_PER_FILE and cost <= room:
            files[path] = listed | {chunk.symbol: (chunk.start, line)}
            room -= cost
    return "\n".join("\n".join([path, *(line for _, line in sorted(each.values()))]) for path, each in files.items())


def _described(match: CodeMatch) -> str:
    chunk = match.chunk
    scope = chunk.symbol.rpartition(".")[0]
    if chunk.signature:
        return chunk.signature.rstrip(" {:") + (f" (in {scope})" if scope else "")
    return chunk.symbol or one_line(chunk.text.lstrip().partition("\n")[0], 80)


def _snippet(match: CodeMatch, query: Terms) -> str:
    """The run of lines that holds most of the query's terms, and the earliest of equals."""
    lines = match.chunk.text.split("\n")
    held = [set(np.intersect1d(terms_of(line).ids, query.ids).tolist()) for line in lines]
    starts = range(max(1, len(lines) - SNIPPET_LINES + 1))
    start = max(starts, key=lambda at: len(set().union(*held[at : at + SNIPPET_LINES])))
    if start:  # The earliest run ends on a matching line, so move on to show what follows it.
        first_held = next(at for at in range(start, len(lines)) if held[at])
        start = min(max(start, first_held - 2), starts[-1])
    shown = enumerate(lines[start : start + SNIPPET_LINES], match.chunk.start + start)
    return "\n".join(f"{number:>5}  {line[:LINE_CHARACTERS]}".rstrip() for number, line in shown)
