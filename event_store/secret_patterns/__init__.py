"""Finds secrets by pattern: tokens, passwords and private keys. Nothing is ever checked over the network."""

import re
from collections.abc import Iterator

from wakeline.event_store.secret_patterns.passwords import find_passwords
from wakeline.event_store.secret_patterns.private_keys import find_private_keys
from wakeline.event_store.secret_patterns.shapes import Found, long_words
from wakeline.event_store.secret_patterns.tokens import find_tokens

SHORTEST = 12
_ESCAPES = re.compile(r"\\{1,8}[nrt]|\x1b\[[0-9;]*m")
_WORD_DIFF = re.compile(r"\[-|-\]|\{\+|\+\}")


def find_secrets(text: str) -> Iterator[Found]:
    """The secrets that patterns find in a text, in no order. Some may overlap."""
    if len(text) < SHORTEST:
        return
    # In a JSON string or in coloured output, the letter that ends an escape would pass for the start of a word.
    text = _ESCAPES.sub(_blank, text) if "\\" in text or "\x1b" in text else text
    text = _WORD_DIFF.sub("  ", text) if "-]" in text or "+}" in text else text
    words = long_words(text)
    yield from find_private_keys(text, words)
    yield from find_tokens(text, words)
    yield from find_passwords(text)


def _blank(escape: re.Match[str]) -> str:
    return ("\n" if escape[0].endswith("n") else " ").rjust(len(escape[0]))
