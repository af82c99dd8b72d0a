"""Bytes from a sandbox, as text that is safe to store and to show. Masking comes before any cut."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.contracts.cuts import gap
from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.failures import LINE_CHARS, clip_output
from wakeline.services.workspace.inside import capture

_ESCAPES = re.compile(capture.ESCAPES)
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_WORD_CHARS = string.ascii_letters + string.digits + "+/_-.="
MAX_CUT_WORD = 2000
MAX_REDRAWS = 5


@dataclass(frozen=True)
class Output:
    """What a command printed. Of a long output, only the two ends and the failures between them were kept."""

    head: bytes
    omitted: int = 0
    """The size of all that lies between the head and the tail."""
    tail: bytes = b""
    excerpts: Sequence[capture.Piece] = ()


def plain(content: bytes, secrets: Secrets) -> str:
    text = _ESCAPES.sub("", content.decode(errors="replace"))
    if "\r" in text:
        text = "\n".join(map(_as_drawn, text.split("\n")))
    return secrets.mask(_CONTROLS.sub("", text))


def _as_drawn(line: str) -> str:
    """A progress bar draws its line again and again, and would crowd out everything else."""
    states = [state for state in line.split("\r") if state]
    if len(states) > MAX_REDRAWS:
        states = [states[0], gap(len(states) - 2, "redraws of this line left out"), states[-1]]
    return "\n".join(states)


def text_of(output: Output, secrets: Secrets) -> str:
    """All that was kept, with the size of each gap."""
    pieces = [(0, output.head), *output.excerpts, (len(output.head) + output.omitted, output.tail)]
    texts = []
    for skipped, content, is_cut in capture.stretches(pieces):
        text = plain(content.lstrip(_CONTINUATION_BYTES) if skipped else content, secrets)
        if skipped:
            texts.append(f"\n{gap(skipped)}\n")
            text = _after_cut(text, secrets)
        texts.append(before_cut(text, secrets) if is_cut else text)
    return "".join(texts)


def shown(output: Output, secrets: Secrets, limit: int) -> str:
    """At most `limit` characters, with the failures in them and a count of what is left out."""
    return clip_output(text_of(output, secrets), limit)


def last_bytes(text: str, limit: int) -> str:
    """The end of the text, which starts on a whole character."""
    return text.encode()[-limit:].lstrip(_CONTINUATION_BYTES).decode()


def before_cut(text: str, secrets: Secrets) -> str:
    """Half of a secret is not recognised, so the line that was cut goes too, or of a long line the word."""
    if (end := text.rfind("\n", -LINE_CHARS)) >= 0:
        return text[:end]
    text = text.removesuffix("\N{REPLACEMENT CHARACTER}")  # The cut fell inside a character.
    halves = [size for value in secrets.hidden for size in range(len(value)) if text.endswith(value[:size])]
    return text[: len(text) - max([*halves, _unless_huge(len(text) - len(text.rstrip(_WORD_CHARS)))])]


def _after_cut(text: str, secrets: Secrets) -> str:
    if start := text.find("\n", 0, LINE_CHARS) + 1:
        return text[start:]
    halves = [size for value in secrets.hidden for size in range(1, len(value)) if text.startswith(value[-size:])]
    return text[max([*halves, _unless_huge(len(text) - len(text.lstrip(_WORD_CHARS)))]) :]


def _unless_huge(word_chars: int) -> int:
    return word_chars if word_chars <= MAX_CUT_WORD else 0
