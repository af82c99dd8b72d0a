"""Queues the issues that a person names, by their addresses or by a label."""

from collections.abc import AsyncIterator

from wakeline.contracts.batches import QUEUE, Work
from wakeline.contracts.gateway import NewIssues, NewItems, QueuedIssue, QueuedIssues
from wakeline.contracts.github import GitHubAccess
from wakeline.contracts.worker import StartRequest
from wakeline.gateway.github import decisions, issues
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.repository import GitHubRepository
from wakeline.gateway.rest import batches
from wakeline.gateway.rest.endpoint import Gateway


async def queue_issues(gateway: Gateway, access: GitHubAccess, asked: NewIssues) -> QueuedIssues:
    """Adds all that are new together, so none if one cannot be read."""
    queues = await gateway.queues.read()
    results: dict[str, QueuedIssue] = {}
    works: dict[str, Work] = {}
    secrets = gateway.log.secrets.including([access.token] if access.token else [])
    async with GitHubApi.connect(access) as github:
        async for repository, number, listed in _named(github, access, asked):
            if (url := access.issue_url(repository.name, number)) in results:
                continue
            if holder := decisions.holder_of(queues, url):
                results[url] = QueuedIssue(url=url, batch_id=holder[0].id, item_id=holder[1].id)
                continue
            goal, note = await _goal(repository, number, listed, asked)
            results[url] = QueuedIssue(url=url, note=note)
            if goal:
                works[url] = Work(
                    **asked.model_dump(include={"priority", "after", "pull_request"}),
                    request=StartRequest(**{**dict(asked.request), "goal": secrets.mask(goal)}),
                    origin=decisions.origin_for(queues, url, kind="issue"),
                )
    if works:
        added = await batches.add_items(gateway, NewItems(items=tuple(works.values()), by=asked.by), QUEUE)
        for url, item_id in zip(works, added.item_ids, strict=True):
            results[url] = QueuedIssue(
                url=url, batch_id=added.batch_id, item_id=item_id, is_new=True, note=results[url].note
            )
    return QueuedIssues(issues=tuple(results.values()))


async def _named(
    github: GitHubApi, access: GitHubAccess, asked: NewIssues
) -> AsyncIterator[tuple[GitHubRepository, int, issues.Json | None]]:
    """Each issue's repository and number, and its entry in the label's list if that is where it was found."""
    for name, number in [access.issue_at(url) for url in asked.urls]:
        yield GitHubRepository(github, name), number, None
    if asked.label and asked.repository:
        repository = GitHubRepository(github, asked.repository)
        for issue in await repository.labelled(asked.label):
            yield repository, issue["number"], issue


async def _goal(
    repository: GitHubRepository, number: int, listed: issues.Json | None, asked: NewIssues
) -> tuple[str, str]:
    """The goal, which is empty if the issue is declined, and what the person should know."""
    if listed is None or asked.label is None:
        goal, dropped = await repository.goal(number, asked.request.goal)
        return goal, issues.too_long(dropped)
    if found := await repository.as_labelled(listed, asked.label, own_words=asked.request.goal):
        return found.goal, found.declined or issues.too_long(found.dropped)
    return "", "The issue was not taken: its label has just been changed."
