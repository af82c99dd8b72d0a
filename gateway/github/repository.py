"""One repository on GitHub: its issues, its pull requests, and what people and checks said about them."""

from collections.abc import AsyncIterator, Container, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote as escape

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import Discovery, PullRequestFeedback, SessionView
from wakeline.contracts.github import FeedbackPulled, GitHubAccess, IssueFiled, PullRequestPublished, Pushed
from wakeline.contracts.session import MAX_QUOTED_CHARS, Quotation
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.github import issues, markdown
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.checks import FailedChecks
from wakeline.gateway.github.quoting import Remark, login_of, quote, remark_of

_ASKING = ("CHANGES_REQUESTED", "COMMENTED")


@dataclass(frozen=True)
class GitHubRepository:
    api: GitHubApi
    name: str

    @classmethod
    @asynccontextmanager
    async def connect(cls, access: GitHubAccess, name: str) -> AsyncIterator["GitHubRepository"]:
        async with GitHubApi.connect(access) as api:
            yield cls(api, name)

    async def goal(self, number: int, own_words: str | None) -> tuple[str, list[str]]:
        """The goal, and the parts of the issue that did not fit in it."""
        path = f"repos/{self.name}/issues/{number}"
        issue, comments = await self.api.call("GET", path), await self.api.every(f"{path}/comments")
        return issues.goal(self.name, issue, comments, own_words)

    async def may_write(self, login: str | None) -> bool:
        """`author_association` cannot tell: a member or a collaborator may have only read or triage access."""
        path = f"repos/{self.name}/collaborators/{escape(login or '', safe='')}/permission"
        with _needed(f"only a token whose owner has write access can tell whether {login} has"):
            # Any other 404 is about the token, and must not be taken for an answer.
            found = await self.api.find(path, absent="is not a user") if login else None
        return found is not None and found["permission"] in ("admin", "write")

    async def labelled(self, label: str) -> list[dict[str, Any]]:
        """The open issues that have the label, oldest first. GitHub lists pull requests among them."""
        query = {"labels": label, "state": "open", "sort": "created", "direction": "asc"}
        found = await self.api.every(f"repos/{self.name}/issues", **query)
        return [issue for issue in found if "pull_request" not in issue]

    async def as_labelled(
        self, issue: dict[str, Any], label: str, seen: Container[int] = (), own_words: str | None = None
    ) -> issues.Labelled | None:
        """None if the label's event is among those `seen`, or the label has just been changed."""
        path = f"repos/{self.name}/issues/{issue['number']}"
        events = await self.api.every(f"{path}/events")
        labelling = issues.labelling(self.name, label, events)
        if labelling is None or labelling.event_id in seen:
            return None
        if not await self.may_write(labelling.by):
            return issues.untrusted(labelling)
        then, history = issues.time_of(labelling, events), await self._history(issue)
        issue = issue | {"title": history["title"], "body": issues.text_at(history, then)}
        comments = await self.api.every(f"{path}/comments")
        earlier = [await self._as_of(each, then) for each in comments if issues.was_before(each["created_at"], then)]
        # Read again after the title, so that they have any change of it that it shows.
        events = await self.api.every(f"{path}/events")
        if issues.labelling(self.name, label, events) != labelling:
            return None
        return issues.as_it_stood(labelling, issue, earlier, events, own_words)

    async def _as_of(self, comment: issues.Json, then: datetime) -> issues.Json:
        if issues.was_before(comment["updated_at"], then):
            return comment
        return comment | {"body": issues.text_at(await self._history(comment), then)}

    async def _history(self, written: issues.Json) -> issues.Json:
        with _needed("only GitHub's GraphQL API tells what an issue said when it was labelled"):
            found = await self.api.query(issues.HISTORY_QUERY, id=written["node_id"], count=issues.KEPT_VERSIONS)
        history: issues.Json = found["node"]
        return history

    async def pull_request(self, number: int) -> dict[str, Any]:
        pull: dict[str, Any] = await self.api.call("GET", f"repos/{self.name}/pulls/{number}")
        return pull

    async def _open_pull_request(self, branch: str) -> int | None:
        head = f"{self.name.split('/')[0]}:{branch}"
        found = await self.api.every(f"repos/{self.name}/pulls", head=head, state="open")
        return next((int(pull["number"]) for pull in found if pull["head"]["ref"] == branch), None)

    async def publish(self, session: SessionView, pushed: Pushed, by: str) -> PullRequestPublished:
        """An update leaves the title, the base and the draft mark as people have set them."""
        assert session.ending, "only a delivered branch is published"
        branch, ending = pushed.branch, session.ending.model_copy(update={"commit": pushed.commit})
        body, path = markdown.pull_request(session, ending), f"repos/{self.name}/pulls"
        if number := await self._open_pull_request(branch):
            pull = await self.api.call("PATCH", f"{path}/{number}", body=body)
        else:
            first_goal = next(iter(session.requests), session.goal)
            title = markdown.title(session.tasks[0].title if len(session.tasks) == 1 else first_goal)
            base = pushed.base or (await self.api.call("GET", f"repos/{self.name}"))["default_branch"]
            pull = await self.api.call("POST", path, title=title, body=body, head=branch, base=base, draft=True)
        return PullRequestPublished(
            repository=self.name,
            by=by,
            action="updated" if number else "opened",
            number=pull["number"],
            url=pull["html_url"],
            title=pull["title"],
            draft=pull["draft"],
            branch=branch,
            base=pull["base"]["ref"],
            commit=pushed.commit,
        )

    async def feedback(self, branch: str, known: Container[str], by: str, secrets: Secrets) -> PullRequestFeedback:
        """The comments and failed checks of the branch's pull request, but for those whose ids are `known`."""
        if (number := await self._open_pull_request(branch)) is None:
            raise Refused("not_found", f"{branch} has no open pull request; `wakeline pr` opens one")
        path = f"repos/{self.name}/pulls/{number}"
        pull = await self.pull_request(number)
        reviews = await self.api.every(f"{path}/reviews")
        on_lines = await self.api.every(f"{path}/comments")
        comments = await self.api.every(f"repos/{self.name}/issues/{number}/comments")
        checks = FailedChecks(self.api, self.name, pull["head"]["sha"], secrets)
        remarks = [
            *await checks.read(known),
            *(remark_of("Review", review) for review in reviews if _is_submitted_text(review)),
            *map(_note, on_lines),
            *(remark_of("Comment", comment) for comment in comments),
        ]
        new = [remark for remark in remarks if remark.id not in known]
        return self._quoted(number, branch, new, checks.unread, by, secrets)

    async def trusted_feedback(
        self, published: PullRequestPublished, known: Container[str], by: str, secrets: Secrets
    ) -> PullRequestFeedback:
        """For use with nobody watching: failed jobs' logs, and the reviews by writers that are not approvals."""
        path = f"repos/{self.name}/pulls/{published.number}"
        asking = [each for each in await self.api.every(f"{path}/reviews") if each["state"] in _ASKING]
        notes = await self.api.every(f"{path}/comments") if asking else []
        review_ids = {review["id"] for review in asking}
        written = [
            *((review, remark_of("Review", review)) for review in asking if review["body"]),
            *((note, _note(note)) for note in notes if note["pull_request_review_id"] in review_ids),
        ]
        new = [(login_of(each["user"]), remark) for each, remark in written if remark.id not in known]
        writers = {login for login in {login for login, _ in new} if await self.may_write(login)}
        checks = FailedChecks(self.api, self.name, published.commit, secrets)
        remarks = [*await checks.logs_on(published.branch, known), *(each for login, each in new if login in writers)]
        return self._quoted(published.number, published.branch, remarks, checks.unread, by, secrets)

    def _quoted(
        self, number: int, branch: str, new: list[Remark], unread: list[str], by: str, secrets: Secrets
    ) -> PullRequestFeedback:
        text, shown = quote("", new, MAX_QUOTED_CHARS)
        source, items = f"pull request {number} of {self.name}", tuple(remark.id for remark in new[:shown])
        return PullRequestFeedback(
            pulled=FeedbackPulled(repository=self.name, by=by, number=number, branch=branch, items=items),
            quotation=Quotation(source=source, text=secrets.mask(text.strip())) if new else None,
            left=len(new) - shown,
            unread=tuple(map(secrets.mask, unread)),
        )

    async def file(self, discovery: Discovery, by: str) -> IssueFiled:
        path = f"repos/{self.name}/issues"
        # A day's margin allows for a clock that is wrong.
        since = f"{discovery.time - timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"
        recent = await self.api.every(path, state="all", since=since)
        issue = next((each for each in recent if markdown.marker(discovery) in (each["body"] or "")), None)
        if issue is None:
            title = markdown.title(discovery.title)
            issue = await self.api.call("POST", path, title=title, body=markdown.issue(discovery))
        number, url = issue["number"], issue["html_url"]
        return IssueFiled(repository=self.name, by=by, discovery_id=discovery.discovery_id, number=number, url=url)


@contextmanager
def _needed(why: str) -> Iterator[None]:
    try:
        yield
    except Refused as refused:
        raise Refused(refused.code, f"{refused.detail} ({why})") from refused


def _is_submitted_text(review: dict[str, Any]) -> bool:
    return bool(review["body"]) and review["state"] not in ("PENDING", "DISMISSED")


def _note(note: dict[str, Any]) -> Remark:
    return remark_of("Note", note, f" on {note['path']}:{note.get('line') or note.get('original_line') or 1}")
