"""A tree's files, as the rules in this package read them."""

from collections.abc import Collection, Mapping
from typing import Protocol


class Version(Protocol):
    @property
    def paths(self) -> Collection[str]: ...

    def read(self, path: str) -> bytes:
        """Empty for a file that the tree does not have."""

    def naming(self, words: Collection[str]) -> Mapping[str, Collection[str]]:
        """For each of these words that any file holds, those files."""


def as_text(content: bytes) -> str:
    return content.decode("utf-8-sig", "surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")
