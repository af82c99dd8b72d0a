"""Publishes the branches of the queue's items as they end, with nobody watching."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Event, Refused
from wakeline.contracts.github import (
    NO_TOKEN,
    GitHubAccess,
    GitHubHost,
    PullRequestPublished,
    PullRequestWithheld,
    PushBranch,
    Pushed,
)
from wakeline.contracts.model.batch import Item
from wakeline.gateway.github import decisions
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.repository import GitHubRepository
from wakeline.gateway.rest.commands import SOURCE
from wakeline.gateway.rest.endpoint import Gateway

logger = logging.getLogger(__name__)

BY = "the queue"


@contextmanager
def failing_as_refusal() -> Iterator[None]:
    """Even an unforeseen error, such as from a reply of another shape, must hold up only the item that it is about."""
    try:
        yield
    except Refused:
        raise
    except Exception as error:
        logger.exception("the work with GitHub goes on after an error")
        detail = f"an unforeseen {type(error).__name__}, which is in logs/commands.log of the home folder"
        raise Refused("internal", detail) from error


@dataclass(frozen=True)
class Checkouts:
    """git on this machine. Each of these blocks."""

    clone: Callable[[GitHubAccess, str, str | None], tuple[Path, str | None]]
    origin_of: Callable[[GitHubHost, str], str]
    ci_files: Callable[[PushBranch], list[str]]
    push: Callable[[PushBranch], Pushed]


@dataclass(frozen=True)
class Publisher:
    """Each step can be repeated, so a crash, or a second publisher, opens no second pull request."""

    gateway: Gateway
    github: GitHubApi
    checkouts: Checkouts
    tell: Callable[[str], None]

    async def publish_due(self) -> None:
        """Goes on until nothing is newly due, since publishing one item lets the item after it go."""
        tried = set[str | None]()
        while True:
            queues = await self.gateway.queues.read()
            due = decisions.due_to_publish(queues, datetime.now(UTC))
            item, below = next(((item, below) for item, below in due if item.session_id not in tried), (None, None))
            if item is None:
                return
            tried.add(item.session_id)
            await self._attempt(item, queues.of(item), below)

    async def _attempt(self, item: Item, state: decisions.Publication, below: PullRequestPublished | None) -> None:
        log, session_id = self.gateway.log, item.session_id or ""
        known = (Pushed(branch=below.branch, commit=below.commit),) if below else ()
        if (answers := item.work.origin.answers) and not state.has_feedback:
            # This also tells `wakeline pr` which pull request the commits belong to.
            await self._record(session_id, state, answers)
            state = (await self.gateway.queues.read()).of(item)
        result: PullRequestPublished | PullRequestWithheld
        if self.gateway.github.token is None:
            if state.withheld:
                return
            result = PullRequestWithheld(reason=NO_TOKEN, retry_seconds=0)  # By a process that has one.
        else:
            try:
                with failing_as_refusal():
                    result = await self._publish(item, await self.gateway.sessions.view(session_id), known)
            except Refused as refused:
                result = decisions.after_failure(state, log.secrets.mask(refused.detail))
        if isinstance(result, PullRequestPublished):
            await log.append(session_id, SOURCE, [result])
            self.tell(f"{item.id}: {result.action} the pull request {result.url}")
        elif await self._record(session_id, state, result.model_copy(update={"builds_on": known})):
            self.tell(f"{item.id}: {result.advice(session_id)}")

    async def _publish(
        self, item: Item, session: api.SessionView, known: tuple[Pushed, ...]
    ) -> PullRequestPublished | PullRequestWithheld:
        access, answers = self.gateway.github, item.work.origin.answers
        branch = api.remote_branch(session, [answers] if answers else [])
        if session.repository is None or session.repository.pack:
            return PullRequestWithheld(reason="its checkout is not on the server")
        name = await asyncio.to_thread(self.checkouts.origin_of, access, session.repository.root)
        repository = GitHubRepository(self.github, name)
        if answers and (await repository.pull_request(answers.number))["state"] != "open":
            return PullRequestWithheld(reason=f"pull request {answers.number} is no longer open")
        request = api.push_request(session, access, name, branch).model_copy(update={"published": known})
        if paths := await asyncio.to_thread(self.checkouts.ci_files, request):
            return decisions.for_ci_files(paths)
        return await repository.publish(session, await asyncio.to_thread(self.checkouts.push, request), BY)

    async def _record(self, session_id: str, state: decisions.Publication, event: Event) -> bool:
        """False if someone else has recorded something of this branch meanwhile."""
        expected = {f"{session_id}/{event.stream}": state.version}
        return await self.gateway.log.try_append(session_id, SOURCE, [event], expected=expected) is not None
