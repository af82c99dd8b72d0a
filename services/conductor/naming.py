"""The names that a session leaves in a repository: its branch and its commits' messages."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence
from datetime import datetime

from wakeline.contracts.kinds import CONVENTIONAL, KIND_TRAILER, kind_in, strictest
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.repository import Repository
from wakeline.services.kit.commit_subjects import restyled, sign_off

MAX_LINE = 72
MAX_BODY = 4000
_CLOSES = re.compile(r"(?i)\b((?:clos|resolv)e[sd]?|fix(?:e[sd])?)(:?\s+)(?=[\w./-]*#\d|GH-\d|https?://\S+/issues/\d)")
_KIND_BY_VERB = {"fix": "fix", "correct": "fix", "repair": "fix", "refactor": "refactor", "document": "docs"}


def slug(text: str, limit: int = 40) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    words = " ".join(word[:limit] for word in re.findall(r"[a-z0-9]+", plain))
    return textwrap.shorten(words, limit, placeholder="").replace(" ", "-") or "change"


def branch_name(goal: str, started_at: datetime) -> str:
    return f"feature/{started_at:%Y-%m-%d}-{slug(goal)}"


def commit_message(session_id: str, spec: TaskSpec, summary: str, repository: Repository, paths: Sequence[str]) -> str:
    """`paths` are those that the task changed."""
    subject = restyled(_subject(spec), repository.conventions, paths)
    trailers = [f"Wakeline-Session: {session_id}", f"Wakeline-Task: {spec.id}"]
    kind = strictest(filter(None, (spec.kind, kind_in(spec.title))))
    if kind and kind != kind_in(subject):
        trailers.append(f"{KIND_TRAILER}: {kind}")
    message = "\n\n".join(filter(None, [subject, _body(summary), "\n".join([*trailers, *sign_off(repository)])])) + "\n"
    # A forge closes an issue that follows one of these words, and that is not for a model to decide.
    return _CLOSES.sub(r"\1\2issue ", message)


def _subject(spec: TaskSpec) -> str:
    title = " ".join(_printable(spec.title).split()).rstrip(".") or spec.id
    if conventional := CONVENTIONAL.match(title.lower()):
        return conventional[1] + title[conventional.end(1) :]
    return f"{spec.kind or _KIND_BY_VERB.get(title.split()[0].lower(), 'feat')}: {title}"


def _body(summary: str) -> str:
    """A model's words must not pass for our trailers, nor for the `---` line after which git stops looking for them."""
    lines = _printable(summary[:MAX_BODY]).split("\n")
    wrapped = (textwrap.fill(line, MAX_LINE, break_long_words=False, break_on_hyphens=False) for line in lines)
    return re.sub(r"(?im)^(?=---|wakeline-\w+:)", " ", "\n".join(wrapped).strip())


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)
