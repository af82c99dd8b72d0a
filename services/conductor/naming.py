"""The names that a session leaves in a repository: its branch and its commits' messages."""

import re
import textwrap
import unicodedata
from datetime import datetime

from wakeline.contracts.kinds import CONVENTIONAL
from wakeline.contracts.planner import TaskSpec

MAX_SUBJECT = 72
MAX_BODY = 4000
_CLOSES = re.compile(r"(?i)\b((?:clos|resolv)e[sd]?|fix(?:e[sd])?)(:?\s+)(?=[\w./-]*#\d|GH-\d|https?://\S+/issues/\d)")
_KIND_BY_VERB = {"fix": "fix", "correct": "fix", "repair": "fix", "refactor": "refactor", "document": "docs"}


def slug(text: str, limit: int = 40) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = " ".join(word[:limit] for word in re.findall(r"[a-z0-9]+", plain))
    return textwrap.shorten(words, limit, placeholder="").replace(" ", "-") or "change"


def branch_name(goal: str, started_at: datetime) -> str:
    return f"feature/{started_at:%Y-%m-%d}-{slug(goal)}"


def commit_message(session_id: str, spec: TaskSpec, summary: str) -> str:
    trailers = f"Wakeline-Session: {session_id}\nWakeline-Task: {spec.id}"
    message = "\n\n".join(filter(None, [_subject(spec), _body(summary), trailers])) + "\n"
    # A forge closes an issue that follows one of these words, and that is not for a model to decide.
    return _CLOSES.sub(r"\1\2issue ", message)


def kind_of(spec: TaskSpec) -> str:
    if conventional := CONVENTIONAL.match(spec.title):
        return conventional[1]
    return spec.kind or _KIND_BY_VERB.get(spec.title.split()[0].lower(), "feat")


def with_session(message: str, session_id: str) -> str:
    return re.sub(r"(?m)^Wakeline-Session: .*$", f"Wakeline-Session: {session_id}", message)


def _subject(spec: TaskSpec) -> str:
    title = " ".join(_printable(spec.title).split()).rstrip(".") or spec.id
    if not CONVENTIONAL.match(title):
        verb = title.split()[0]
        title = f"{kind_of(spec)}: {title[0].lower() + title[1:] if verb.istitle() and verb.isalpha() else title}"
    return title if len(title) <= MAX_SUBJECT else title[: MAX_SUBJECT - 1].rstrip() + "…"


def _body(summary: str) -> str:
    """A model's words must not pass for our trailers, nor for the `---` line after which git stops looking for them."""
    lines = _printable(summary[:MAX_BODY]).split("\n")
    wrapped = (textwrap.fill(line, MAX_SUBJECT, break_long_words=False, break_on_hyphens=False) for line in lines)
    return re.sub(r"(?im)^(?=---|wakeline-\w+:)", " ", "\n".join(wrapped).strip())


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)
