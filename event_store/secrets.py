"""The secrets that a process knows, so that they can be kept out of the log. A model sees only what the log holds."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "[secret]"
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_ID)?$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_QUERY_PASSWORD = re.compile(r"[?&](?:ssl)?password=([^&\s]+)")


class Secrets:
    def __init__(self, values: Iterable[str] = (), mask: str = MASK) -> None:
        self.replacement = mask
        self.values = tuple(sorted(set(values), key=len, reverse=True))

    @classmethod
    def from_environment(cls, environ: Mapping[str, str], *others: str) -> "Secrets":
        named = [value.strip() for name, value in environ.items() if _SECRET_NAME.search(name)]
        in_urls = [password for value in environ.values() for password in _URL_PASSWORD.findall(value)]
        in_urls += [password for value in environ.values() for password in _QUERY_PASSWORD.findall(value)]
        return cls(filter(_is_distinctive, (*named, *in_urls, *map(unquote, in_urls), *others)))

    def add(self, values: Iterable[str]) -> None:
        self.values = Secrets([*self.values, *filter(_is_distinctive, values)]).values

    def mask(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, self.replacement)
        return text

    def mask_data(self, data: Any) -> Any:
        match data:
            case str():
                return self.mask(data)
            case list():
                return [self.mask_data(item) for item in data]
            case dict():
                return {self.mask(key): self.mask_data(value) for key, value in data.items()}
            case _:
                return data

    def spans(self, content: bytes) -> Iterator[tuple[int, int]]:
        """The offset and length of each secret in a file."""
        if self.values:
            for found in re.finditer(b"|".join(re.escape(value.encode()) for value in self.values), content):
                yield found.start(), found.end() - found.start()


class StreamMask:
    """Masks a text that comes in pieces. What it has given out is always the start of `Secrets.mask` of the whole."""

    def __init__(self, secrets: Secrets) -> None:
        self._replacement = secrets.replacement
        self._held = dict.fromkeys(secrets.values, "")
        """For each secret, the end of the text that may yet turn out to be it."""

    def feed(self, text: str) -> str:
        for value, held in self._held.items():
            *before, rest = (held + text).split(value)
            cut = _start_of_unfinished(value, rest)
            text, self._held[value] = self._replacement.join([*before, rest[:cut]]), rest[cut:]
        return text


def _start_of_unfinished(value: str, text: str) -> int:
    """Where the longest end of `text` starts that is also a start of `value`."""
    starts = range(max(0, len(text) - len(value) + 1), len(text))
    return next((start for start in starts if value.startswith(text[start:])), len(text))


def _is_distinctive(value: str) -> bool:
    # Masking a placeholder such as "postgres", or the path of a key file, would garble the code that agents read.
    is_word = value.isalpha() and value.islower() and len(value) < 16
    return len(value) >= 8 and not is_word and not value.startswith(("/", "~/", "./"))
