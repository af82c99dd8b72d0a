"""Text cut to fit a prompt or an event."""

import re
from collections.abc import Mapping, Sequence

from wakeline.contracts.cuts import cut_to, gap

COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
"""`grep --color` puts such codes inside a secret, which is whole again where it is shown."""


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail, where a command or a file says the most, and count what is left out."""
    if len(text) <= limit:
        return text
    head = limit // 3
    tail = len(text) - limit + head
    # The rest of a quoted line keeps its mark, or a third party's words could pass for the person's own.
    line = text.rfind("\n", 0, tail) + 1
    mark = "> " if line < tail and text.startswith("> ", line) else ""
    return f"{text[:head]}\n{gap(len(text) - limit)}\n{mark}{text[tail:]}"


def clip_items(items: Sequence[str], most: int = 100, limit: int = 40_000) -> tuple[str, ...]:
    """Each item once. The last holds all those that there is no room for. Over `limit` in all, each gets a share."""
    unique = list(dict.fromkeys(item.strip() for item in items))
    kept = [item for item in (*unique[: most - 1], "\n".join(unique[most - 1 :])) if item]
    share = limit if sum(map(len, kept)) <= limit else limit // len(kept)
    return tuple(clip(item, share) for item in kept)


def one_line(text: str, limit: int) -> str:
    """For masked text. `error_line` is for any other."""
    return cut_to(" ".join(text.split()), limit)


def whole_characters(text: str) -> str:
    """A stream can split a surrogate pair, and JSON can carry half of one, which UTF-8 cannot."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def subject_of(arguments: Mapping[str, object], limit: int) -> str:
    """What a tool call is about: its file, or else its first argument."""
    return one_line(str(arguments.get("file_path") or next(iter(arguments.values()), "")), limit)
