"""One repository on GitHub: its issues, its pull requests, and what people and checks said about them."""

from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import Discovery, PullRequestFeedback, SessionView
from wakeline.contracts.github import FeedbackPulled, GitHubAccess, IssueFiled, PullRequestPublished, Pushed
from wakeline.contracts.session import MAX_GOAL_CHARS, MAX_QUOTED_CHARS, Quotation
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.github import markdown
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.checks import FailedChecks
from wakeline.gateway.github.quoting import CUT_SHORT, UNTRUSTED, Remark, quote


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
        issue = await self.api.call("GET", path)
        remarks = [
            _remark("Issue", issue, f": {issue['title']}"),
            *(_remark("Comment", comment) for comment in await self.api.every(f"{path}/comments")),
        ]
        request = f"Resolve GitHub issue {number} of {self.name}.\n\n{UNTRUSTED}"
        goal, shown = quote(f"{own_words.strip()}\n\n{request}" if own_words else request, remarks, MAX_GOAL_CHARS)
        dropped = ["the end of its text"] if CUT_SHORT in goal else []
        if left := len(remarks) - shown:
            dropped.append("its last comment" if left == 1 else f"its last {left} comments")
        return goal, dropped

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
        pull = await self.api.call("GET", path)
        reviews = await self.api.every(f"{path}/reviews")
        on_lines = await self.api.every(f"{path}/comments")
        comments = await self.api.every(f"repos/{self.name}/issues/{number}/comments")
        checks = FailedChecks(self.api, self.name, pull["head"]["sha"], secrets)
        remarks = [
            *await checks.read(known),
            *(_remark("Review", review) for review in reviews if _is_submitted_text(review)),
            *(_remark("Note", note, f" on {_place(note)}") for note in on_lines),
            *(_remark("Comment", comment) for comment in comments),
        ]
        new = [remark for remark in remarks if remark.id not in known]
        text, shown = quote("", new, MAX_QUOTED_CHARS)
        source, items = f"pull request {number} of {self.name}", tuple(remark.id for remark in new[:shown])
        return PullRequestFeedback(
            pulled=FeedbackPulled(repository=self.name, by=by, number=number, branch=branch, items=items),
            quotation=Quotation(source=source, text=secrets.mask(text.strip())) if new else None,
            left=len(new) - shown,
            unread=tuple(map(secrets.mask, checks.unread)),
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


def _is_submitted_text(review: dict[str, Any]) -> bool:
    return bool(review["body"]) and review["state"] not in ("PENDING", "DISMISSED")


def _place(note: dict[str, Any]) -> str:
    return f"{note['path']}:{note.get('line') or note.get('original_line') or 1}"


def _remark(kind: str, written: dict[str, Any], more: str = "") -> Remark:
    author = written["user"]["login"] if written["user"] else "a deleted account"
    association = written.get("author_association", "none").lower()
    return Remark(f"{kind.lower()}-{written['id']}", f"{kind} by {author} ({association}){more}", written["body"] or "")
