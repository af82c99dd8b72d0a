"""The endpoints for pull requests and issues. They call GitHub, and ask the workspace service for anything in git."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused, Unavailable
from wakeline.contracts.github import (
    NO_TOKEN,
    FeedbackPulled,
    FindOrigin,
    GitHubAccess,
    GitHubEvent,
    IssueFiled,
    PullRequestAsked,
    PullRequestPublished,
)
from wakeline.contracts.model.commands import discovery_of
from wakeline.event_store.client import LONG_SECONDS, Log
from wakeline.gateway.rest.endpoint import Endpoint, Gateway
from wakeline.gateway.views import sessions

if TYPE_CHECKING:
    from wakeline.gateway.github.repository import GitHubRepository

SOURCE = "gateway"
SESSION = "/sessions/{session_id}"
NOT_HERE = "this server cannot see the session's checkout, so give `repository`, and for a pull request `pushed`"


async def own_github(gateway: Gateway, _: api.NoInput) -> api.OwnGitHub:
    """Tell which GitHub this gateway calls, and whether it has a token of its own."""
    return api.OwnGitHub(api_url=gateway.github.api_url, has_token=bool(gateway.github.token))


async def ask_for_pull_request(gateway: Gateway, body: api.PullRequestWish, session_id: str) -> api.Recorded:
    """Record that the `wakeline run` or `resume` which ends this session is to publish its branch."""
    return await _record(gateway, session_id, PullRequestAsked(repository=body.repository, by=body.by))


async def publish_pull_request(gateway: Gateway, body: api.NewPullRequest, session_id: str) -> PullRequestPublished:
    """Push the session's branch, never by force, and open or update its draft pull request."""
    session = (await gateway.sessions.session(session_id)).view
    branch = api.remote_branch(session, await _pulled(gateway.log, session_id))
    async with _repository(gateway, body, session) as (repository, log):
        if (pushed := body.pushed) is None:
            # Asked first, so that the token goes on the bus only if a service that sees the checkout is there.
            if await _origin(log, _access(gateway, body), session) != repository.name:
                raise Refused("invalid", f"{repository.name} is not the origin of the session's checkout")
            request = api.push_request(session, _access(gateway, body), repository.name, branch)
            pushed = await log.bus.ask(request, timeout=LONG_SECONDS)
        published = await repository.publish(session, pushed, body.by)
        await log.append(session_id, SOURCE, [published], first_id=gateway.request_id)
    return published


async def read_feedback(gateway: Gateway, body: api.GitHubRequest, session_id: str) -> api.PullRequestFeedback:
    """Read the pull request's comments and failed checks that neither this session nor an ancestor was given."""
    session = (await gateway.sessions.session(session_id)).view
    branch = api.remote_branch(session, await _pulled(gateway.log, session_id))
    branch = session.pull_request.branch if session.pull_request else branch
    history = await gateway.log.history(session_id)
    known = {item for each in history if each.type == FeedbackPulled.WIRE for item in each.data["items"]}
    async with _repository(gateway, body, session) as (repository, log):
        return await repository.feedback(branch, known, body.by, log.secrets)


async def record_feedback(gateway: Gateway, body: api.TakenFeedback, session_id: str) -> api.Recorded:
    """Record that this follow-up was started from the feedback that was read."""
    return await _record(gateway, session_id, body.pulled)


async def file_issue(gateway: Gateway, body: api.GitHubRequest, session_id: str, discovery_id: str) -> IssueFiled:
    """File a discovery as an issue. A repeat gives the same issue."""
    session = (await gateway.sessions.session(session_id)).view
    discovery = discovery_of(session.discoveries, discovery_id)
    filed = next((issue for issue in session.issues if issue.discovery_id == discovery_id), None)
    if filed is None:
        async with _repository(gateway, body, session) as (repository, log):
            filed = await repository.file(discovery, body.by)
            await log.append(session_id, SOURCE, [filed], first_id=gateway.request_id)
    return filed


async def queue_issues(gateway: Gateway, body: api.NewIssues) -> api.QueuedIssues:
    """Add issues to the queue. One that a queue has already is not added again, unless it failed or was removed."""
    from wakeline.gateway.github import intake  # It loads httpx, which would slow a host's start.

    access = _access(gateway, body)
    if body.label and access.token is None:
        raise Refused("setup", f"only a token can show who may set a label: {NO_TOKEN}")
    return await intake.queue_issues(gateway, access, body)


def _access(gateway: Gateway, body: api.GitHubRequest) -> GitHubAccess:
    access = body.access or gateway.github
    access.check_host(gateway.github.api_url)
    if gateway.github.token and not (body.access and body.access.token):
        gateway.caller.require("admin", "using the server's GitHub token in place of your own")
    return access if access.token else gateway.github


@asynccontextmanager
async def _repository(
    gateway: Gateway, body: api.GitHubRequest, session: api.SessionView
) -> AsyncIterator[tuple["GitHubRepository", Log]]:
    """The session's repository on GitHub, and a log. The request's token is masked in its events and in refusals."""
    from wakeline.gateway.github.repository import GitHubRepository  # It loads httpx, which would slow a host's start.

    access = _access(gateway, body)
    if session.repository is None:
        raise Refused("conflict", "this is another tool's run, so it has no repository")
    if access.token is None:
        raise Refused("setup", NO_TOKEN)
    log = Log(gateway.log.bus, gateway.log.secrets.including([access.token]))
    try:
        name = body.repository or await _origin(log, access, session)
        async with GitHubRepository.connect(access, name) as repository:
            yield repository, log
    except Refused as refused:
        raise Refused(refused.code, log.secrets.mask_known(refused.detail)) from None


async def _origin(log: Log, access: GitHubAccess, session: api.SessionView) -> str:
    if session.repository is None or session.repository.pack:
        raise Refused("conflict", NOT_HERE)
    try:
        return (await log.bus.ask(FindOrigin(api_url=access.api_url, root=session.repository.root))).repository
    except Unavailable as error:
        raise Refused("conflict", NOT_HERE) from error


async def _pulled(log: Log, session_id: str) -> list[FeedbackPulled]:
    own = log.read(session_id=session_id, types=[FeedbackPulled.WIRE])
    return [each.event async for each in own if isinstance(each.event, FeedbackPulled)]


async def _record(gateway: Gateway, session_id: str, event: GitHubEvent) -> api.Recorded:
    await sessions.summary(gateway.log, session_id)  # Refuses an unknown session.
    appended = await gateway.log.append(session_id, SOURCE, [event], first_id=gateway.request_id)
    return api.Recorded(seq=appended.last_seq, type=event.WIRE)


ENDPOINTS = (
    Endpoint("GET", "/github", "read", api.NoInput, api.OwnGitHub, own_github),
    Endpoint("POST", "/github/issues", "steer", api.NewIssues, api.QueuedIssues, queue_issues),
    Endpoint(
        "POST", SESSION + "/pull-request", "steer", api.NewPullRequest, PullRequestPublished, publish_pull_request
    ),
    Endpoint("POST", SESSION + "/pull-request/ask", "steer", api.PullRequestWish, api.Recorded, ask_for_pull_request),
    Endpoint("POST", SESSION + "/feedback/read", "steer", api.GitHubRequest, api.PullRequestFeedback, read_feedback),
    Endpoint("POST", SESSION + "/feedback", "steer", api.TakenFeedback, api.Recorded, record_feedback),
    Endpoint("POST", SESSION + "/discoveries/{discovery_id}/issue", "steer", api.GitHubRequest, IssueFiled, file_issue),
)
