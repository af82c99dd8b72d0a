"""Takes goals and repositories from GitHub, and sends it branches and issues when a person asks."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from wakeline.cli.connection import Connection, connect, is_remote, person
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.github import FeedbackPulled, GitHubEvent, GitHubHost, PullRequestAsked, PullRequestPublished
from wakeline.contracts.model.commands import discovery_of
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import MAX_GOAL_CHARS, CancelRequested
from wakeline.gateway.github.api import GitHubApi
from wakeline.gateway.github.repository import GitHubRepository
from wakeline.launcher import remotes, stdin
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.services.kit.git import Git
from wakeline.services.workspace.git.checkout import inspect_repository
from wakeline.services.workspace.git.signing import Signer, as_it_is_now

SOURCE = "gateway"


async def resolved(flags: Mapping[str, Any], issue: str | None) -> dict[str, Any]:
    """The flags of `run`, with an issue as the goal, and a clone in place of an address."""
    goal, repo, base = flags["goal"], flags["repo"], flags["base"]
    if flags.get("include_uncommitted") and remotes.is_url(repo):
        raise Refused("invalid", "--include-uncommitted needs --repo to be a checkout, and not a URL")
    if goal == "-":
        goal = stdin.read_text("the goal", MAX_GOAL_CHARS)
    if issue is not None:
        name, number = _site().issue_at(issue)
        async with GitHubApi.connect(_site(), remotes.github_token()) as rest:
            goal, dropped = await GitHubRepository(rest, name).goal(number, goal)
        if dropped:
            lacks = " and ".join(dropped)
            Screen().note(f"Issue {number} is too long for a goal, so the agents will not see {lacks}.", "yellow")
    if goal is None:
        raise Refused("invalid", "give a goal, or --issue URL")
    if remotes.is_url(repo):
        repo, base = await asyncio.to_thread(remotes.clone, Home.from_environment(), _site(), repo, base)
        Screen().note(f"The branch will be in the clone at {repo}")
    return {**flags, "goal": goal, "repo": str(Path(repo).absolute()), "base": base}


async def wish(repo: str, base: str | None) -> PullRequestAsked:
    """Refuses what would stop the pull request, before anything is spent."""
    repository = await asyncio.to_thread(inspect_repository, Path(repo), base)
    async with project_of(repository) as project:
        remotes.base_branch(repository)
        return PullRequestAsked(repository=project.name, by=person())


async def publish_if_asked(connection: Connection, session: SessionView) -> SessionView:
    """The session keeps its outcome, whatever becomes of the pull request."""
    if not (session.ending and session.ending.branch):
        return session
    asked = connection.client.events(session_id=session.session_id, types=[PullRequestAsked.WIRE])
    # An imported session may hold someone else's wish.
    if person() not in [each.data["by"] async for each in asked]:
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
        published = await _publish(connection, session)
    _show(session, published, _announcement(published), as_json=as_json)


async def file_issue(prefix: str, discovery_id: str, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix)
        discovery = discovery_of(session.discoveries, discovery_id)
        filed = next((issue for issue in session.issues if issue.discovery_id == discovery_id), None)
        if filed is None:
            async with project_of(session.repository) as project:
                filed = await project.file(discovery, person())
            await record(connection, session.session_id, filed)
    _show(session, filed, f"{discovery_id} is filed as {filed.url}", as_json=as_json)


async def remote_branch(connection: Connection, session: SessionView) -> str:
    """Feedback is answered on the pull request's branch, even if the local one had to take another name."""
    if not (session.ending and session.ending.branch):
        raise Refused("conflict", f"session {session.session_id} has delivered no branch")
    pulled = connection.client.events(session_id=session.session_id, types=[FeedbackPulled.WIRE])
    branches = [each.event.branch async for each in pulled if isinstance(each.event, FeedbackPulled)]
    return branches[0] if branches else session.ending.branch


async def record(connection: Connection, session_id: str, *events: GitHubEvent) -> None:
    async with connection.log() as log:
        await log.append(session_id, SOURCE, events)


@asynccontextmanager
async def project_of(repository: Repository | None) -> AsyncIterator[GitHubRepository]:
    if is_remote():
        raise Refused("setup", "pull requests and issues are made only for this machine's sessions; unset WAKELINE_URL")
    if repository is None:
        raise Refused("conflict", "this is another tool's run, so it has no repository")
    if (token := remotes.github_token()) is None:
        raise Refused("setup", "set GITHUB_TOKEN to a token that may write to the repository")
    site = _site()
    async with GitHubApi.connect(site, token) as rest:
        yield GitHubRepository(rest, remotes.name_on(site, Path(repository.root)))


async def _publish(connection: Connection, session: SessionView) -> PullRequestPublished:
    branch, ending, repository = await remote_branch(connection, session), session.ending, session.repository
    assert repository and ending and ending.commit, "a session with a branch has these"
    async with project_of(repository) as project:
        if ending.new_start:
            repository = repository.model_copy(update={"base_commit": ending.new_start.commit})
        base = remotes.base_branch(repository) or await project.default_branch()
        root = Path(repository.root)
        commit = await asyncio.to_thread(as_it_is_now, Git.of_user(root), ending.branch or branch, ending.commit)
        # Wakeline never force-pushes, so commits that go out unsigned would stay so.
        if ending.unsigned and commit == ending.commit and Signer(Git.of_user(root)).is_wanted:
            raise Refused("conflict", f"its commits are not signed; run `wakeline sign {session.session_id}` first")
        await asyncio.to_thread(remotes.push, _site(), root, project.name, commit, branch)
        session = session.model_copy(update={"ending": ending.model_copy(update={"commit": commit})})
        published = await project.publish(session, branch, base, person())
    await record(connection, session.session_id, published)
    return published


def _site() -> GitHubHost:
    return load_config(Home.from_environment()).github


def _announcement(published: PullRequestPublished) -> str:
    return f"{published.action.capitalize()} the pull request {published.url}"


def _show(session: SessionView, event: GitHubEvent, words: str, *, as_json: bool) -> None:
    if as_json:
        Screen().json({"session_id": session.session_id, **event.model_dump(mode="json")})
    else:
        Screen().result(words)
