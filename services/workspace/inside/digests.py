"""Hashes small files without `hashlib`, whose OpenSSL takes most of a megabyte in each sandbox."""

from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

SMALL_BYTES = 100_000
"""For a larger file, OpenSSL's speed is worth its memory."""


def new_digest(algorithm: str, size: int) -> "Any":
    if algorithm == "sha1" and size <= SMALL_BYTES:
        with suppress(ImportError):  # Some builds of Python have only OpenSSL's.
            return __import__("_sha1").sha1()
    import hashlib

    return hashlib.new(algorithm)
