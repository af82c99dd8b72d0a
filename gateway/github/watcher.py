"""Queues the issues that have a watched label, and the repairs of their pull requests."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from wakeline.contracts.base import Refused
from wakeline.contracts.batches import QUEUE, Work
from wakeline.contracts.gateway import NewItems, Removal
from wakeline.contracts.github import LeavingCause, PullRequestLeft, Watch
from wakeline.contracts.worker import StartRequest
from wakeline.gateway.github import decisions, issues
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.decisions import WATCHER, Followed
from wakeline.gateway.github.publisher import Checkouts, failing_as_refusal
from wakeline.gateway.github.repository import GitHubRepository
from wakeline.gateway.rest import batches
from wakeline.gateway.rest.commands import SOURCE
from wakeline.gateway.rest.endpoint import Gateway


@dataclass(frozen=True)
class Watcher:
    watch: Watch
    gateway: Gateway
    github: GitHubApi
    checkouts: Checkouts
    tell: Callable[[str], None]
    _troubled: set[str] = field(default_factory=set)

    @property
    def _repository(self) -> GitHubRepository:
        return GitHubRepository(self.github, self.watch.repository)

    async def poll(self) -> None:
        name = self.watch.repository
        with self._surviving(f"read the issues of {name}"):
            for issue in await self._repository.labelled(self.watch.label):
                with self._surviving(f"queue issue {issue['number']} of {name}"):
                    await self._take(issue)
        for ours in list(decisions.followed(await self.gateway.queues.read(), self.watch)):
            with self._surviving(f"follow {ours.latest.url}"):
                await self._follow(ours)

    async def _take(self, issue: dict[str, Any]) -> None:
        watch, access, queues = self.watch, self.gateway.github, await self.gateway.queues.read()
        url = access.issue_url(watch.repository, issue["number"])
        if decisions.holder_of(queues, url):
            return
        found = await self._repository.as_labelled(issue, watch.label, decisions.seen_labellings(queues, url))
        if found is None:
            return
        address = f"{access.web}/{watch.repository}"
        clone, base = await asyncio.to_thread(self.checkouts.clone, access, address, watch.base)
        request = StartRequest(
            **watch.model_dump(include={"test", "profile", "budget_usd"}),
            goal=found.goal or issues.request_for(watch.repository, issue["number"]),
            repo=str(clone),
            base=base,
        )
        origin = decisions.origin_for(queues, url, kind="label", labelling=found.labelling, declined=found.declined)
        item_id = await self._add(Work(request=request, origin=origin, pull_request=True))
        self.tell(f"{item_id}: {url}: {found.declined or 'queued.'} {issues.too_long(found.dropped)}".strip())

    async def _follow(self, ours: Followed) -> None:
        pull = await self._repository.pull_request(ours.latest.number)
        if cause := decisions.cause_to_leave(ours, pull):
            return await self._leave(ours, cause)
        if ours.is_busy:
            return None
        feedback = await self._repository.trusted_feedback(
            ours.latest, ours.answered, WATCHER, self.gateway.log.secrets
        )
        if feedback.quotation is None:
            if feedback.unread:
                raise Refused("github", feedback.unread[-1])
            return None
        if (work := decisions.next_round(await self.gateway.queues.read(), ours, feedback)) is None:
            return await self._leave(ours, "rounds")
        item_id = await self._add(work)
        return self.tell(f"{item_id}: {ours.latest.url}: queued repair {len(ours.rounds) + 1} of {self.watch.rounds}.")

    async def _leave(self, ours: Followed, cause: LeavingCause) -> None:
        for batch, item in ours.rounds:
            if not item.outcome:
                await batches.remove_items(self.gateway, Removal(item_ids=(item.id,), by=WATCHER), batch.id)
        left = PullRequestLeft(repository=self.watch.repository, by=WATCHER, number=ours.latest.number, cause=cause)
        await self.gateway.log.append(ours.first_session, SOURCE, [left])
        self.tell(f"{ours.latest.url}: {left.sentence}")

    async def _add(self, work: Work) -> str:
        return (await batches.add_items(self.gateway, NewItems(items=(work,), by=WATCHER), QUEUE)).item_ids[0]

    @contextmanager
    def _surviving(self, task: str) -> Iterator[None]:
        """A task that fails is tried again at each poll, and is reported once until it has worked."""
        try:
            with failing_as_refusal():
                yield
        except Refused as refused:
            if task not in self._troubled:
                self.tell(f"Cannot {task} for now: {self.gateway.log.secrets.mask(refused.detail)}")
            self._troubled.add(task)
        else:
            self._troubled.discard(task)
