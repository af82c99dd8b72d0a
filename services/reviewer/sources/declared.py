"""A test as its source declares it, whatever the language."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Declared:
    path: str
    name: str
    """The function's name, or the title in JavaScript."""
    scope: str
    """The class or the suites around it."""
    body: str
    """Without comments and layout."""
    skips: int
    """How many marks and calls skip it, or expect it to fail."""
    asserts: bool

    @property
    def label(self) -> str:
        return "::".join(filter(None, (self.path, self.scope, self.name)))

    @property
    def shape(self) -> str:
        """The body without the names that the test is called after, so that both can be renamed together."""
        own = _letters(self.name)

        def blank(word: re.Match[str]) -> str:
            return "_" if len(letters := _letters(word[0])) > 2 and letters in own else word[0]

        return re.sub(r"[A-Za-z_]\w*", blank, self.body)


def _letters(name: str) -> str:
    return name.replace("_", "").lower()
