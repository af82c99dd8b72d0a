"""An agent sees and edits a file with its secrets masked. This puts the values back, from the file itself.

Nothing has to be remembered, so it works the same after a resume or in a fork.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import takewhile

from wakeline.contracts.masks import MASK, MASKS
from wakeline.event_store.secrets import Secrets

_DAMAGED = re.compile(r"\[secret:(?![0-9a-f]{6}\])")
_SUBSCRIPTED = re.compile(r"[\w\])]$")
"""As in `vault[secret]`, which is code."""
_KEEP_IT = "Keep each mask whole, in the file and the place where you found it. To move a secret, use mv, cp or sed."


class MaskError(Exception):
    """The model reads the reason, which holds no secret."""


@dataclass(frozen=True)
class _Place:
    mask: str
    before: str
    """The masked line, up to the mask."""
    above: list[str] = field(compare=False)
    """The lines above it, nearest first."""

    def lines_shared_with(self, other: "_Place") -> int:
        return len(list(takewhile(bool, map(str.__eq__, self.above, other.above))))


class MaskedFile:
    def __init__(self, content: bytes, secrets: Secrets) -> None:
        self._secrets = secrets
        text = content.decode(errors="surrogateescape")
        found = secrets.find(text)
        self._masks = {text[each.start : each.end]: each.mask for each in found}
        self.text = secrets.mask(text)
        # A mask that the file itself spells out stands for just that.
        literal = [(mask.start(), mask[0]) for mask in MASKS.finditer(text)]
        values = sorted([*literal, *((each.start, text[each.start : each.end]) for each in found)])
        self._values = list(zip(_places(self.text), (value for _, value in values), strict=False))

    @property
    def content(self) -> bytes:
        return self.text.encode(errors="surrogateescape")

    def as_shown(self, text: str) -> str:
        """Mask the file's secrets in `text`. An agent may quote a dummy token that it wrote itself."""
        if text in self.text:
            return text
        for value in sorted(self._masks, key=len, reverse=True):
            text = text.replace(value, self._masks[value])
        return text

    def unmasked(self, content: bytes) -> bytes:
        text = content.decode(errors="surrogateescape")
        if self._masks and len(_DAMAGED.findall(text)) > len(_DAMAGED.findall(self.text)):
            raise MaskError(f"This would damage a mask, which stands for a secret in this file. {_KEEP_IT}")
        places = _places(text)
        if not places:
            return content
        totals, earlier, values = Counter(places), Counter[_Place](), []
        for place in places:
            values.append(self._value(place, earlier[place], totals[place]))
            earlier[place] += 1
        remaining = iter(values)
        whole = MASKS.sub(lambda _: next(remaining), text)
        shown = self._secrets.mask(whole)
        for place, value in zip(places, values, strict=True):
            if value in self._masks and shown.count(value) > text.count(value):
                raise MaskError(f"The secret behind {place.mask} would no longer be recognised there. {_KEEP_IT}")
        return whole.encode(errors="surrogateescape")

    def _value(self, place: _Place, index: int, total: int) -> str:
        under_it = [(its, value) for its, value in self._values if its.mask == place.mask]
        in_place = [value for its, value in under_it if its == place]
        if place.mask == MASK and not in_place and (not self._masks or _SUBSCRIPTED.search(place.before)):
            return MASK
        if not under_it:
            raise MaskError(f"{place.mask} stands for a secret that this file does not hold. {_KEEP_IT}")
        for values in ({value for _, value in under_it}, set(in_place)):
            if len(values) == 1:
                return values.pop()
        # Lines that start alike are told apart by their order, unless the lines above show that it has changed.
        fits = [place.lines_shared_with(its) for its, _ in under_it if its == place]
        if len(in_place) == total and fits[index] == max(fits):
            return in_place[index]
        raise MaskError(
            f"{place.mask} stands for several secrets in this file, and it is not clear which is meant after "
            f"{place.before[-80:]!r}. Leave the start of that line and its order as they are, or use sed."
        )


def with_secrets_restored(content: bytes, previous: bytes, secrets: Secrets) -> bytes:
    """Put the secrets back into a file that a command wrote with masks. If that is not possible, change nothing."""
    try:
        return MaskedFile(previous, secrets).unmasked(content)
    except MaskError:
        return content


def cuts_a_mask(text: str, match: re.Match[str]) -> bool:
    near = MASKS.finditer(text, max(0, match.start() - 20), match.end() + 20)
    return any(mask.start() < edge < mask.end() for mask in near for edge in match.span())


def _places(text: str) -> list[_Place]:
    places = []
    for mask in MASKS.finditer(text):
        line, *above = reversed(text[max(0, mask.start() - 1000) : mask.start()].split("\n"))
        places.append(_Place(mask[0], line[-200:].lstrip("\ufeff \t"), above))
    return places
