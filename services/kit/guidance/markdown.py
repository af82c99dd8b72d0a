"""What a Markdown file says to the program that loads it: its front matter and its `@` imports."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress

import yaml

MAX_FRONT_MATTER_CHARS = 8000
MAX_BRACKETS = 100
"""Past this, the YAML parser can take a second over one file."""

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+):(.*(?:\n[ \t].*)*)", re.MULTILINE)
_IMPORT = re.compile(r"(?<![\w@/\\.+-])@((?:\\ |\S){1,300})")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_PUNCTUATION = ".,;:!?)]>*_\"'”’。，）"  # noqa: RUF001


def front_matter(text: str) -> dict[str, str]:
    """The fields that are text or lists of text. Many files are not valid YAML, most often for an unquoted colon."""
    if not (found := _FRONT_MATTER.match(text[:MAX_FRONT_MATTER_CHARS])):
        return {}
    if sum(map(found[1].count, "[{")) <= MAX_BRACKETS:
        with suppress(yaml.YAMLError, RecursionError):
            fields = yaml.load(found[1], yaml.BaseLoader)
            return {name: _as_text(value) for name, value in fields.items()} if isinstance(fields, dict) else {}
    return {name: " ".join(value.split()).strip("\"'") for name, value in _FIELD.findall(found[1])}


def _as_text(value: object) -> str:
    return ", ".join(each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str))


def imports(path: str, text: str) -> list[str]:
    """The paths that the file may import, from the repository's root. Those that name no file were only words."""
    if not _IMPORT.search(text):
        return []
    named = (name.replace("\\ ", " ").replace("\\", "/") for prose in _prose(text) for name in _IMPORT.findall(prose))
    names = (name.partition("#")[0].rstrip(_PUNCTUATION) for name in named)
    paths = (posixpath.normpath(posixpath.join(posixpath.dirname(path), name)) for name in names if name)
    return list(dict.fromkeys(each for each in paths if each.partition("/")[0] not in ("", "..", "~")))


def is_only_imports(text: str) -> bool:
    return not _IMPORT.sub("", text).strip()


def _prose(text: str) -> Iterator[str]:
    """The text outside code spans, code blocks and comments."""
    from markdown_it import MarkdownIt  # Most guidance has no import, and start-up need not pay for the parser.

    # Left on, these two would take the underscores and backslashes out of paths.
    for block in MarkdownIt().disable(["emphasis", "escape"]).parse(text):
        if block.type == "html_block":
            inner = re.sub(r"<[^<>\n]*>", " ", _COMMENT.sub("", block.content))
            yield from _prose(inner.replace("<", " "))
        yield from (token.content for token in block.children or () if token.type == "text")
