"""A session's branch name and commit messages, with subjects and trailers in the project's own style."""

import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePosixPath

from wakeline.contracts.commits import CONVENTIONAL, KIND_TRAILER, Conventions, kind_in, strictest
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.repository import Repository
from wakeline.services.kit.paths import is_documentation, is_test

MAX_LINE = 72
MAX_BODY = 4000
_CLOSES = re.compile(r"(?i)\b((?:clos|resolv)e[sd]?|fix(?:e[sd])?)(:?\s+)(?=[\w./-]*#\d|GH-\d|https?://\S+/issues/\d)")
_KIND_BY_VERB = {"fix": "fix", "correct": "fix", "repair": "fix", "refactor": "refactor", "document": "docs"}
_PARTS = re.compile(r"(?P<type>\w+)(\((?P<scope>[^()]+)\))?(?P<breaks>!?): (?P<words>.+)")
_OWN_AREA = re.compile(r"(?P<area>[\w./-]+): (?P<words>.+)")
_NAMES_NOTHING = {"src", "lib", "pkg", "internal", "packages", "crates", "apps", "main", "index", "mod", "__init__"}
_OTHER_NAMES = {"feat": ("feature", "add"), "fix": ("bugfix", "bug"), "docs": ("doc",), "test": ("tests",)}
_EMOJI = {
    "feat": "✨",
    "fix": "🐛",
    "refactor": "♻️",
    "perf": "⚡️",
    "test": "✅",
    "docs": "📝",
    "build": "📦️",
    "ci": "👷",
    "chore": "🔧",
    "style": "🎨",
    "revert": "⏪️",
}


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


def restyled(conventional: str, conventions: Conventions, paths: Sequence[str] = ()) -> str:
    """`paths` are those that the commit changes."""
    parts = _PARTS.fullmatch(conventional)
    assert parts, "a subject is first written as a Conventional Commit"
    scope, words = parts["scope"], parts["words"]
    if conventions.prefix in ("area:", "[area]") and (own := _OWN_AREA.fullmatch(words)):
        scope, words = own["area"], own["words"]
    if scope is None or (conventions.only_these_scopes and scope not in conventions.scopes):
        scope = _scope(conventions, paths)
    prefix = {
        "kind": f"{_type(parts['type'], conventions.types)}{f'({scope})' if scope else ''}{parts['breaks']}: ",
        "area:": f"{scope}: ",
        "[area]": f"[{scope}] ",
        "emoji": f"{_EMOJI[parts['type']]} ",
        "none": "",
    }[conventions.prefix]
    subject = prefix + _in_case(words, capital=conventions.capital) + "." * conventions.full_stop
    return subject if len(subject) <= conventions.max_length else subject[: conventions.max_length - 1].rstrip() + "…"


def sign_off(repository: Repository) -> list[str]:
    author = repository.author
    return [f"Signed-off-by: {author.name} <{author.email}>"] if repository.conventions.sign_off else []


def _in_case(words: str, *, capital: bool) -> str:
    """A name such as `add_item`, `iOS` or `API` keeps its spelling."""
    if not re.match(r"[A-Za-z][a-z]*(-[a-z]+)*([ ,]|$)", words):
        return words
    return (words[0].upper() if capital else words[0].lower()) + words[1:]


def _type(wanted: str, allowed: Sequence[str]) -> str:
    nearest = (wanted, *_OTHER_NAMES.get(wanted, ()), "chore", "refactor", *allowed)
    return next(each for each in nearest if each in allowed) if allowed else wanted


def _scope(conventions: Conventions, paths: Sequence[str]) -> str | None:
    """The project's own name for the place of most of the code, or else the name of that place."""
    code = [path for path in paths if not (is_test(path) or is_documentation(path))] or paths
    places = [(*file.parent.parts, file.stem) for file in map(PurePosixPath, code)]
    joined = [f"/{'/'.join(place)}/".lower() for place in places]
    known = {scope: sum(f"/{scope.lower()}/" in place for place in joined) for scope in conventions.scopes}
    if found := [scope for scope, files in known.items() if 2 * files > len(places)]:
        return max(found, key=lambda scope: (known[scope], scope.count("/")))
    if not conventions.needs_scope:
        return None
    if conventions.only_these_scopes:
        return max(known, key=known.__getitem__, default=None)
    names = Counter(_name_of(place) for place in places)
    return names.most_common(1)[0][0] if names else "all"


def _name_of(place: Sequence[str]) -> str:
    folders = [part for part in place[:-1] if part not in _NAMES_NOTHING]
    return re.sub(r"[^\w.-]+", "-", (folders or place)[-1]).strip(".-").lower() or "all"
