"""Bytes from a sandbox, as text that is safe to store and to show. Masking comes before any cut."""

import re
import string
from dataclasses import dataclass

from wakeline.event_store.secrets import Secrets
from wakeline.services.kit.text import clip

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_WORD_CHARS = string.ascii_letters + string.digits + "+/_-.="
MAX_CUT_WORD = 2000
MAX_REDRAWS = 5


@dataclass(frozen=True)
class Output:
    """What a command printed. Of a long output, only the two ends were kept."""

    head: bytes
    omitted: int = 0
    tail: bytes = b""


def plain(content: bytes, secrets: Secrets) -> str:
    text = _ESCAPES.sub("", content.decode(errors="replace"))
    if "\r" in text:
        text = "\n".join(map(_as_drawn, text.split("\n")))
    return secrets.mask(_CONTROLS.sub("", text))


def _as_drawn(line: str) -> str:
    """A progress bar draws its line again and again, and would crowd out everything else."""
    states = [state for state in line.split("\r") if state]
    if len(states) > MAX_REDRAWS:
        states = [states[0], f"[... {len(states) - 2:,} redraws of this line left out ...]", states[-1]]
    return "\n".join(states)


def shown(output: Output, secrets: Secrets, limit: int) -> str:
    """At most `limit` characters, with a count of what is left out."""
    room = limit - 60
    if not output.omitted:
        return clip(plain(output.head + output.tail, secrets), room)
    head = _before_cut(plain(output.head, secrets), secrets)[: room // 3]
    tail = _after_cut(plain(output.tail, secrets), secrets)[-(room - room // 3) :]
    left_out = len(output.head) + output.omitted + len(output.tail) - len((head + tail).encode())
    return f"{head}\n[... {left_out:,} bytes left out ...]\n{tail}"


def last_bytes(output: Output, secrets: Secrets, limit: int) -> str:
    """The end of the output, which starts on a whole character."""
    if output.omitted:
        text = _after_cut(plain(output.tail.lstrip(_CONTINUATION_BYTES), secrets), secrets)
    else:
        text = plain(output.head + output.tail, secrets)
    return text.encode()[-limit:].lstrip(_CONTINUATION_BYTES).decode()


def _before_cut(text: str, secrets: Secrets) -> str:
    """Half of a secret is not recognised, so a word that was cut goes too."""
    halves = [size for value in secrets.hidden for size in range(len(value)) if text.endswith(value[:size])]
    return text[: len(text) - max([*halves, _unless_huge(len(text) - len(text.rstrip(_WORD_CHARS)))])]


def _after_cut(text: str, secrets: Secrets) -> str:
    halves = [size for value in secrets.hidden for size in range(1, len(value)) if text.startswith(value[-size:])]
    return text[max([*halves, _unless_huge(len(text) - len(text.lstrip(_WORD_CHARS)))]) :]


def _unless_huge(word_chars: int) -> int:
    return word_chars if word_chars <= MAX_CUT_WORD else 0
