"""Markdown, source code and diffs as HTML. Whatever the text holds, it stays text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, zip_longest
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt
from markupsafe import Markup, escape
from pygments import token
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound

from wakeline.contracts.diffs import Hunk

HIGHLIGHTED_CHARS = 60_000
HIGHLIGHTED_LINE_CHARS = 500
"""Some lexers take quadratic time on a long line."""
CLASSES = (
    (token.Comment, "c"),
    (token.Keyword, "k"),
    (token.Operator.Word, "k"),
    (token.Name.Tag, "k"),
    (token.String, "s"),
    (token.Number, "n"),
    (token.Name.Builtin, "n"),
    (token.Name.Function, "f"),
    (token.Name.Class, "f"),
    (token.Name.Decorator, "f"),
)
PLAIN: Lexer = TextLexer(stripnl=False)
UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]")
"""Control characters, and those that reorder text so that code reads as what it is not."""
COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
CODE = re.compile(r"(?<!`)`([^`\n]+)`(?!`)")


def markdown(text: str) -> Markup:
    tokens = _MARKDOWN.parse(text)
    for each in tokens:
        # A table's alignment is an inline style, which the content security policy refuses.
        each.attrs.pop("style", None)
    return Markup(_MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {}))


def with_code(text: str) -> Markup:
    """Plain text, but for what is between backticks."""
    return Markup(CODE.sub(r"<code>\1</code>", str(escape(text))))


def highlight(code: str, language: str) -> Markup:
    return Markup("\n").join(highlight_lines(code.split("\n"), _lexer_named(language)))


def highlight_lines(lines: list[str], lexer: Lexer) -> list[Markup]:
    """One piece of HTML for each line."""
    lines = [visible(line.removesuffix("\r")) for line in lines]
    lengths = list(map(len, lines))
    if sum(lengths) > HIGHLIGHTED_CHARS or max(lengths, default=0) > HIGHLIGHTED_LINE_CHARS:
        return list(map(escape, lines))
    pieces: list[list[str]] = [[]]
    for kind, text in lexer.get_tokens("\n".join(lines) + "\n"):
        name = _class_of(kind)
        for index, part in enumerate(text.split("\n")):
            if index:
                pieces.append([])
            pieces[-1].append(f'<span class="t-{name}">{escape(part)}</span>' if name and part else escape(part))
    coloured = [Markup("".join(parts)) for parts in pieces[: len(lines)]]
    # A reviewer must see the file's own text, even if a lexer drops some.
    is_whole = [re.sub("<[^>]*>", "", line) for line in coloured] == list(map(escape, lines))
    return coloured if is_whole else list(map(escape, lines))


def visible(text: str) -> str:
    return UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", text)


def terminal(output: str) -> str:
    return visible(COLOURS.sub("", output).replace("\r\n", "\n").replace("\r", "\n")).strip("\n")


def lexer_for(path: str) -> Lexer:
    name = PurePosixPath(path)
    # Most suffixes are also a lexer's name, which is far quicker to look up than a file's.
    if (lexer := _lexer_named(name.suffix.removeprefix(".") or "text")) is not PLAIN and name.suffix:
        return lexer
    return _lexer_of_file(f"file{name.suffix}" if name.suffix else name.name)


@lru_cache(256)
def _lexer_of_file(name: str) -> Lexer:
    try:
        return get_lexer_for_filename(name, stripnl=False)
    except ClassNotFound:
        return PLAIN


@lru_cache(256)
def _lexer_named(language: str) -> Lexer:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return PLAIN


@lru_cache(1024)
def _class_of(kind: token._TokenType) -> str | None:
    return next((name for family, name in CLASSES if token.is_token_subtype(kind, family)), None)


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))


_OPTIONS = {"breaks": True, "highlight": lambda code, language, _: str(highlight(code, language or "text"))}
# An image would be fetched unasked, and a reference's definition would vanish from the text.
_MARKDOWN = _Markdown("js-default", _OPTIONS).disable(["image", "reference"])


class DiffRow(NamedTuple):
    """One line of a diff, with its old and new numbers."""

    kind: Literal["added", "removed", "same", "note"]
    old: int | None
    new: int | None
    html: Markup


@lru_cache(256)
def rows(hunk: Hunk, path: str) -> list[DiffRow]:
    """Each side is highlighted as a whole, so that a string or comment can span lines."""
    before, after = _side(hunk, "-", hunk.old_start, path), _side(hunk, "+", hunk.new_start, path)
    found = []
    for line in hunk.lines:
        if line.startswith("-"):
            number, html = next(before)
            found.append(DiffRow("removed", number, None, html))
        elif line.startswith("+"):
            found.append(DiffRow("added", None, *next(after)))
        elif line.startswith(" "):
            found.append(DiffRow("same", next(before)[0], *next(after)))
        else:
            found.append(DiffRow("note", None, None, Markup.escape(line)))
    return found


def row_pairs(hunk: Hunk, path: str) -> Iterator[tuple[DiffRow | None, DiffRow | None]]:
    """The rows of the left and the right column."""
    for is_change, group in groupby(rows(hunk, path), lambda row: row.kind != "same"):
        run = list(group)
        if is_change:
            yield from zip_longest(*([row for row in run if row.kind == kind] for kind in ("removed", "added")))
        yield from ((row, row) for row in run if row.kind in ("same", "note"))


def _side(hunk: Hunk, sign: str, first: int, path: str) -> Iterator[tuple[int, Markup]]:
    lines = [line[1:] for line in hunk.lines if line.startswith((sign, " "))]
    return enumerate(highlight_lines(lines, lexer_for(path)), first)
