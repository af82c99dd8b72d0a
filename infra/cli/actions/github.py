"""`pr`, `pull-feedback`, `file-issue`, and the GitHub flags of `run`.

A gateway calls GitHub and records what was done, with this shell's `GITHUB_TOKEN` if there is one. The command itself
finds the origin and pushes the branch, unless the session's checkout is a server's.
"""

import asyncio
import os
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any

from wakeline.cli import stdin
from wakeline.cli.actions import follow, upload
from wakeline.cli.caller import is_attended
from wakeline.cli.connection import Connection, connect, is_private, person
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts import gateway as api
from wakeline.contracts.ask import NewFollowUp
from wakeline.contracts.base import Refused
from wakeline.contracts.github import (
    FEEDBACK_REQUEST,
    NO_TOKEN,
    FeedbackPulled,
    GitHubAccess,
    GitHubEvent,
    PullRequestAsked,
    PullRequestPublished,
    is_url,
)
from wakeline.contracts.session import MAX_GOAL_CHARS, CancelRequested
from wakeline.gateway.client import Client
from wakeline.gateway.github.repository import GitHubRepository
from wakeline.launcher import this_machine
from wakeline.launcher.home import Home


async def resolved(flags: Mapping[str, Any], issue: str | None) -> dict[str, Any]:
    """The flags of `run`, with an issue as the goal, and a clone in place of an address."""
    goal, repo, base = flags["goal"], flags["repo"], flags["base"]
    if flags.get("include_uncommitted") and is_url(repo):
        raise Refused("invalid", "--include-uncommitted needs --repo to be a checkout, and not a URL")
    if goal == "-":
        goal = stdin.read_text("the goal", MAX_GOAL_CHARS)
    if issue is not None:
        name, number = (access := _own_access()).issue_at(issue)
        async with GitHubRepository.connect(access, name) as repository:
            goal, dropped = await repository.goal(number, goal)
        if dropped:
            lacks = " and ".join(dropped)
            Screen().note(f"Issue {number} is too long for a goal, so the agents will not see {lacks}.", "yellow")
    if goal is None:
        raise Refused("invalid", "give a goal, or --issue URL")
    if is_url(repo):
        repo, base = await asyncio.to_thread(this_machine.clone, Home.from_environment(), _own_access(), repo, base)
        Screen().note(f"The branch will be in the clone at {repo}")
    return {**flags, "goal": goal, "repo": str(Path(repo).absolute()), "base": base}


async def check_publishable(connection: Connection, order: api.NewSession) -> api.PullRequestWish:
    """Refuses what would stop the pull request, before anything is spent."""
    access = await _access(connection)
    name = await asyncio.to_thread(this_machine.check_publishable, access, Path(order.repo), order.base)
    return api.PullRequestWish(repository=name, by=person())


async def check_origin(repo: str, base: str | None) -> None:
    """For an item of the queue, whose runner has the token."""
    await asyncio.to_thread(this_machine.check_publishable, _own_access(), Path(repo), base)


async def queue_issues(connection: Connection, request: api.IssueStart, fields: Mapping[str, Any]) -> api.QueuedIssues:
    access, name = await _access(connection, needs_token=False), None
    if fields["label"] is not None:
        name = await asyncio.to_thread(this_machine.origin_of, access, request.repo)
    asked = api.NewIssues(**fields, request=request, access=access, repository=name, by=person())
    async with _gateway(connection) as gateway:
        return await gateway.queue_issues(asked)


def publishing_items(connection: Connection) -> AbstractAsyncContextManager[None]:
    """A server publishes for itself."""
    if connection.address is None:
        return nullcontext()
    home, secrets = connection.home, connection.secrets
    return this_machine.publishing_items(home, connection.address, secrets, _own_access(), Screen().note)


async def publish_if_asked(connection: Connection, session: api.SessionView) -> api.SessionView:
    """The session keeps its outcome, whatever becomes of the pull request."""
    if not (session.ending and session.ending.branch):
        return session
    asked = connection.client.events(session_id=session.session_id, types=[PullRequestAsked.WIRE])
    # An imported session may hold someone else's wish.
    if (await connection.caller()).name not in [each.data["by"] async for each in asked]:
        return session
    cancels = connection.client.events(session_id=session.session_id, types=[CancelRequested.WIRE])
    if None in [each.data["task_id"] async for each in cancels]:
        Screen().note(f"The session was cancelled, so nothing is pushed. To push it: wakeline pr {session.session_id}")
        return session
    try:
        published = await _publish(connection, session)
    except Refused as refused:
        complain(f"no pull request: {refused}. To try again: wakeline pr {session.session_id}")
        return session
    Screen().note(_announcement(published), "bold")
    return session.model_copy(update={"pull_request": published})


async def pull_request(prefix: str | None, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix)
        published = await _publish(connection, await upload.with_its_branch(connection, session))
    _show(session, published, _announcement(published), as_json=as_json)


async def file_issue(prefix: str, discovery_id: str, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix)
        filed = next((issue for issue in session.issues if issue.discovery_id == discovery_id), None)
        if filed is None:
            async with _gateway(connection) as gateway:
                filed = await gateway.file_issue(session.session_id, discovery_id, await _request(connection, session))
    _show(session, filed, f"{discovery_id} is filed as {filed.url}", as_json=as_json)


async def pull_feedback(prefix: str | None, flags: Mapping[str, Any], *, pr: bool, as_json: bool) -> int:
    async with connect() as connection:
        client, parent = connection.client, await connection.find(prefix)
        async with _gateway(connection) as gateway:
            feedback = await gateway.read_feedback(parent.session_id, await _request(connection, parent))
        order = await upload.with_todays_checks(connection, parent, _follow_up_for(connection, feedback, flags))

        async def start(request: NewFollowUp) -> api.SessionView:
            session = await client.follow_up(parent.session_id, request)
            await client.record_feedback(session.session_id, api.TakenFeedback(pulled=feedback.pulled))
            if pr:
                wish = api.PullRequestWish(repository=feedback.pulled.repository, by=person())
                await client.ask_for_pull_request(session.session_id, wish)
            return session

        watch = await follow.follow_session(connection, start, order, as_json=as_json)
        ended = await publish_if_asked(connection, watch.session)
    return outcome.report(ended, watch.trouble, as_json=as_json)


def _follow_up_for(connection: Connection, feedback: api.PullRequestFeedback, flags: Mapping[str, Any]) -> NewFollowUp:
    """The gateway has masked the secrets that it knows, and this command's are masked here."""
    mask = connection.secrets.mask
    for sentence in feedback.unread:
        Screen().note(mask(sentence), "yellow")
    if (quotation := feedback.quotation) is None:
        caveat = " that could be read" if feedback.unread else ""
        raise Refused("conflict", f"pull request {feedback.pulled.number} has no new comment or failed check{caveat}")
    if left := feedback.left:
        Screen().note(f"{left} more did not fit. Run `wakeline pull-feedback` on this follow-up for them.", "yellow")
    masked = quotation.model_copy(update={"text": mask(quotation.text)})
    return NewFollowUp(**flags, message=FEEDBACK_REQUEST, untrusted=masked, by=person(), attended=is_attended())


async def _publish(connection: Connection, session: api.SessionView) -> PullRequestPublished:
    """`session` is as `upload.with_its_branch` gives it, so a fetched branch has its checkout on this machine."""
    name, pushed = session.session_id, None
    events = connection.client.events(session_id=name, types=[FeedbackPulled.WIRE])
    branch = api.remote_branch(session, [FeedbackPulled(**each.data) async for each in events])
    if session.repository and session.repository.pack:
        raise Refused("conflict", f"its branch is not in your checkout; run `wakeline fetch {name}` first")
    request = await _request(connection, session)
    if request.access and request.repository:
        push = api.push_request(session, request.access, request.repository, branch)
        pushed = await asyncio.to_thread(this_machine.push, push)
    async with _gateway(connection) as gateway:
        return await gateway.publish_pull_request(name, api.NewPullRequest(**dict(request), pushed=pushed))


def _gateway(connection: Connection) -> AbstractAsyncContextManager[Client]:
    """The server's, or one in this process. A home's host would use the proxy and certificates of another shell."""
    if connection.address is None:
        return nullcontext(connection.client)
    return this_machine.own_gateway(connection.address, connection.secrets, _own_access())


async def _request(connection: Connection, session: api.SessionSummary) -> api.GitHubRequest:
    """The request names the repository if the session's checkout is on this machine."""
    access, name = await _access(connection), None
    recorded = (await connection.find(session.session_id)).repository
    if session.repository and recorded and (connection.address or recorded.pack):
        name = await asyncio.to_thread(this_machine.origin_of, access, session.repository.root)
    return api.GitHubRequest(access=access, repository=name, by=person())


def _own_access() -> GitHubAccess:
    return this_machine.load_config(Home.from_environment()).github.with_token(os.environ)


async def _access(connection: Connection, *, needs_token: bool = True) -> GitHubAccess:
    """This shell's token. If only the server has one, the result has none, and git uses its own credentials."""
    if (access := _own_access()).token and not is_private():
        remedy = "use https, or unset GITHUB_TOKEN to use the server's"
        raise Refused("setup", f"WAKELINE_URL is plain HTTP to another machine, which would show the token; {remedy}")
    if connection.address is None:
        server = await connection.client.own_github()
        if access.token:
            access.check_host(server.api_url)
        elif server.has_token or not needs_token:
            return GitHubAccess(api_url=server.api_url)
    if access.token is None and needs_token:
        raise Refused("setup", NO_TOKEN)
    return access


def _announcement(published: PullRequestPublished) -> str:
    return f"{published.action.capitalize()} the pull request {published.url}"


def _show(session: api.SessionSummary, event: GitHubEvent, words: str, *, as_json: bool) -> None:
    if as_json:
        Screen().json({"session_id": session.session_id, **event.model_dump(mode="json")})
    else:
        Screen().result(words)
