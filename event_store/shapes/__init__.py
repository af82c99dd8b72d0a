"""Finds secrets by their looks: private keys, tokens and passwords. Nothing is ever checked over the network."""

import re
from collections.abc import Iterator

from wakeline.event_store.shapes import passwords, private_keys, tokens
from wakeline.event_store.shapes.text import Found, long_words

SHORTEST = 12
_ESCAPES = re.compile(r"\\{1,8}[nrt]|\x1b\[[0-9;]*m")
_WORD_DIFF = re.compile(r"\[-|-\]|\{\+|\+\}")


def find(text: str) -> Iterator[Found]:
    """In no order. Some may overlap."""
    if len(text) < SHORTEST:
        return
    # In a JSON string or in coloured output, the letter that ends an escape would pass for the start of a word.
    text = _ESCAPES.sub(_blank, text) if "\\" in text or "\x1b" in text else text
    text = _WORD_DIFF.sub("  ", text) if "-]" in text or "+}" in text else text
    words = long_words(text)
    yield from private_keys.find(text, words)
    yield from tokens.find(text, words)
    yield from passwords.find(text)


def _blank(escape: re.Match[str]) -> str:
    return ("\n" if escape[0].endswith("n") else " ").rjust(len(escape[0]))
