"""An issue as a goal: as it is now, or as it stood when a label was set."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from wakeline.contracts.github import Labelling
from wakeline.contracts.session import MAX_GOAL_CHARS
from wakeline.gateway.github.quoting import CUT_SHORT, UNTRUSTED, login_of, quote, remark_of

Json = dict[str, Any]
KEPT_VERSIONS = 100
"""Of a text that has more, GitHub keeps the first and the latest."""
HISTORY_QUERY = """
query($id: ID!, $count: Int!) {
  node(id: $id) {
    ... on Issue { title }
    ... on Comment { body createdAt lastEditedAt userContentEdits(first: $count) { nodes { editedAt deletedAt diff } } }
  }
}"""
"""For an issue or a comment. REST has no earlier texts, and no time for the last edit of an issue's."""


@dataclass(frozen=True)
class Labelled:
    labelling: Labelling
    goal: str = ""
    dropped: Sequence[str] = ()
    """The parts of the issue that did not fit in the goal."""
    declined: str | None = None
    """Why there is no goal."""


def request_for(repository: str, number: int) -> str:
    return f"Resolve GitHub issue {number} of {repository}."


def goal(repository: str, issue: Json, comments: Sequence[Json], own_words: str | None) -> tuple[str, list[str]]:
    """The goal, and the parts of the issue that did not fit in it."""
    remarks = [remark_of("Issue", issue, f": {issue['title']}"), *(remark_of("Comment", each) for each in comments)]
    request = f"{request_for(repository, issue['number'])}\n\n{UNTRUSTED}"
    text, shown = quote(f"{own_words.strip()}\n\n{request}" if own_words else request, remarks, MAX_GOAL_CHARS)
    dropped = ["the end of its text"] if CUT_SHORT in text else []
    if left := len(remarks) - shown:
        dropped.append("its last comment" if left == 1 else f"its last {left} comments")
    return text, dropped


def too_long(dropped: Sequence[str]) -> str:
    return f"It is too long for a goal, so the agents will not see {' and '.join(dropped)}." if dropped else ""


def labelling(repository: str, label: str, events: Sequence[Json]) -> Labelling | None:
    """Who last set the label. None if it has been removed since. Its `event_id` is 0 if there is no record of it."""
    changes = [each for each in events if each["event"] in ("labeled", "unlabeled")]
    ours = [each for each in changes if each["label"]["name"].casefold() == label.casefold()]
    if not ours:
        return Labelling(repository=repository, label=label, event_id=0, by=None)
    last = max(ours, key=_order)
    if last["event"] == "unlabeled":
        return None
    return Labelling(repository=repository, label=label, event_id=last["id"], by=login_of(last["actor"]))


def untrusted(labelling: Labelling) -> Labelled:
    if labelling.by is None:
        return _declined(labelling, "GitHub does not say who set its label")
    return _declined(labelling, f"its label was set by {labelling.by}, who has no write access")


def time_of(labelling: Labelling, events: Sequence[Json]) -> datetime:
    return next(_time(each["created_at"]) for each in events if each["id"] == labelling.event_id)


def was_before(time: str, then: datetime) -> bool:
    """GitHub's times are whole seconds, so what happened in the label's second counts as later."""
    return _time(time) < then


def text_at(history: Json, then: datetime) -> str | None:
    """The text that a reply to `HISTORY_QUERY` had before that time. None if that is not certain."""
    if history["lastEditedAt"] is None or was_before(history["lastEditedAt"], then):
        return str(history["body"])
    versions = (history["userContentEdits"] or {}).get("nodes")
    # GitHub documents `diff` as a summary, and gives the whole text, newest first. So the newest must be today's text.
    if not versions or None in versions or versions[0]["diff"] != history["body"]:
        return None
    is_from_the_start = versions[-1]["editedAt"] == history["createdAt"]
    older = (each for each in versions[1:] if was_before(each["editedAt"], then))
    stood = next(older, versions[-1] if is_from_the_start and len(versions) > 1 else None)
    if stood is None or stood["deletedAt"] or (stood is versions[-1] and len(versions) >= KEPT_VERSIONS):
        return None
    return stood["diff"] or ""


def as_it_stood(
    labelling: Labelling, issue: Json, earlier: Sequence[Json], events: Sequence[Json], own_words: str | None = None
) -> Labelled:
    """The `body` of the issue, and of each comment from before the label, is as `text_at` gives it."""
    then = time_of(labelling, events)
    for what, parts in (("its text", [issue]), ("one of its comments", earlier)):
        if any(each["body"] is None for each in parts):
            return _declined(labelling, f"{what} was edited after the label was set, and the earlier version is lost")
    renames = [each for each in events if each["event"] == "renamed" and _time(each["created_at"]) >= then]
    title = min(renames, key=_order)["rename"]["from"] if renames else issue["title"]
    return Labelled(labelling, *goal(labelling.repository, issue | {"title": title}, earlier, own_words))


def _declined(labelling: Labelling, why: str) -> Labelled:
    remedy = f"Someone with write access can read it, and then remove the label {labelling.label} and set it again."
    return Labelled(labelling, declined=f"The issue was not taken: {why}. {remedy}")


def _order(event: Json) -> tuple[datetime, int]:
    return _time(event["created_at"]), event["id"]


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text)
