"""What stands in a text in place of a secret."""

import re

from wakeline.contracts.base import digest_of

MASK = "[secret]"
"""For the value of one of the user's variables."""
TAGGED_MASKS = re.compile(r"\[secret:[0-9a-f]{6}\]")
"""For any other secret. The tag tells two secrets apart, and is the same in every process."""
MASKS = re.compile(rf"{re.escape(MASK)}|{TAGGED_MASKS.pattern}")


def tagged_mask(identity: str) -> str:
    return f"[secret:{digest_of(identity.encode(errors='replace'))[:6]}]"
