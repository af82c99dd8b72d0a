"""Sends a repository to a server that cannot see it, and brings the delivered branch back."""

import asyncio
from datetime import datetime
from pathlib import Path
from typing import TypeVar

from wakeline.cli.connection import Connection, connect
from wakeline.cli.terminal.screen import Screen, complain
from wakeline.contracts.base import Refused
from wakeline.contracts.bases import lost_base, not_signed
from wakeline.contracts.gateway import Checkout, NewSession, SessionSummary, SessionView
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import SessionEnded
from wakeline.contracts.worker import Continuation, Sent
from wakeline.contracts.workspace import BranchDelivered
from wakeline.gateway.client import Unreachable, mark_of
from wakeline.launcher.config import read_repository_file, read_users_file
from wakeline.services.kit.git import Git, GitFailed
from wakeline.services.workspace.git.candidates import repository_of
from wakeline.services.workspace.git.checkout import git_problem, has_identity, is_older
from wakeline.services.workspace.git.delivery import receive, receive_without_base
from wakeline.services.workspace.git.signing import holders
from wakeline.services.workspace.git.uncommitted import pack_up

Choice = TypeVar("Choice", bound=Continuation)


async def for_a_server(connection: Connection, order: NewSession) -> NewSession:
    """The server knows none of this machine's secrets, so they are kept back here."""
    mask = connection.secrets.mask
    order = order.model_copy(update={"goal": mask(order.goal), "test": order.test and mask(order.test)})
    if (mark := mark_of(order.repo)) and await connection.client.sees(Checkout(path=order.repo, mark=mark)):
        return order
    repository = await asyncio.to_thread(repository_of, order)
    config = mask(read_repository_file(repository).text)
    home, uncommitted = connection.home.path, order.include_uncommitted
    repository, packs = await asyncio.to_thread(
        pack_up, repository, connection.secrets, home, uncommitted=uncommitted, to_send=True
    )
    Screen().note(f"Sending {repository.root} at {repository.base_name}: {sum(map(len, packs)) / 1e6:.1f} MB", "dim")
    for pack in packs:
        await connection.client.put_pack(pack)
    return order.model_copy(update={"sent": Sent(repository=repository, config=config)})


async def with_todays_checks(connection: Connection, session: SessionSummary, choices: Choice) -> Choice:
    """A server cannot read a sent repository's `wakeline.toml` again, so it goes along if the checkout is here."""
    mask, repository, config = connection.secrets.mask, session.repository, None
    if repository and repository.pack and not repository.candidate and Path(repository.root, ".git").exists():
        file = await asyncio.to_thread(read_users_file, repository)
        config = file and mask(file.text)
    return choices.model_copy(update={"test": choices.test and mask(choices.test), "config": config})


async def with_its_branch(connection: Connection, session: SessionView) -> SessionView:
    """The session as it stands once its branch is here. One that cannot be fetched now still has its outcome."""
    if not (session.repository and session.repository.pack and session.ending and session.ending.branch):
        return session
    try:
        root, ending = await _bring(connection, session, None)
    except (Refused, Unreachable) as error:
        complain(f"the branch was not fetched: {error}")
        return session
    repository = session.repository.model_copy(update={"root": str(root), "pack": None})
    return session.model_copy(update={"repository": repository, "ending": ending})


async def fetch(prefix: str, folder: Path | None, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix)
        root, ending = await _bring(connection, session, folder)
    screen = Screen()
    for sentence in lost_base(ending.new_start, ending.branch or ""):
        screen.note(sentence, "yellow")
    if ending.unsigned:
        screen.note(f"{not_signed(session.session_id)} ({ending.unsigned})", "yellow")
    if as_json:
        where = {"branch": ending.branch, "commit": ending.commit, "repo": str(root), "unsigned": ending.unsigned}
        screen.json({"session_id": session.session_id, "outcome": ending.outcome, **where})
    else:
        screen.note(f"Session {session.session_id} ended as {ending.outcome}. Its branch is in {root}:")
        screen.result(ending.branch or "")


async def _bring(connection: Connection, session: SessionView, folder: Path | None) -> tuple[Path, SessionEnded]:
    """The checkout, and the ending as it is there."""
    name, repository, ending = session.session_id, session.repository, session.ending
    if session.is_unfinished:
        raise Refused("conflict", f"session {name} is {session.status}, and has no branch until it ends")
    if not (repository and ending and ending.branch and ending.commit):
        raise Refused("conflict", f"session {name} delivered no branch")
    events = connection.client.events(session_id=name, types=[BranchDelivered.WIRE])
    delivered = [envelope.event async for envelope in events if isinstance(envelope.event, BranchDelivered)][-1]
    git = await asyncio.to_thread(receiver, repository, session.started, folder)
    if delivered.pack is None:
        if (tip := dict(holders(git, delivered.branch, ending.commit)).get(delivered.branch)) is None:
            raise Refused("conflict", f"session {name} delivered {delivered.branch} straight to {repository.root}")
        unsigned = ending.unsigned if tip == ending.commit else None
        return git.folder, ending.model_copy(update={"commit": tip, "unsigned": unsigned})
    digests = [*([repository.included.pack] if repository.included else []), delivered.pack]
    packs = [await connection.client.get_pack(digest) for digest in digests]
    try:
        if (
            repository.pack
            and (base := repository.users_commit)
            and not await asyncio.to_thread(git.has_files_of, base)
        ):
            sent = await connection.client.get_pack(repository.pack)
            here = await asyncio.to_thread(receive_without_base, git, repository, delivered, sent, packs[-1])
        else:
            here = await asyncio.to_thread(receive, git, repository, delivered, *packs)
    except GitFailed as error:
        raise Refused("damaged", f"git cannot take the branch of session {name}: {error}") from error
    if delivered.extends and here.branch != delivered.branch:
        Screen().note(f"{delivered.branch} has moved or is checked out, so it was left alone.", "yellow")
    reasons = (*ending.reasons, *lost_base(here.new_start, here.branch), *([not_signed(name)] if here.unsigned else []))
    changes = {"branch": here.branch, "commit": here.commits[-1], "unsigned": here.unsigned, "reasons": reasons}
    return git.folder, ending.model_copy(update=changes | {"new_start": here.new_start})


def receiver(repository: Repository, began: datetime, folder: Path | None) -> Git:
    if problem := git_problem():
        raise Refused("setup", problem)
    root, base = Path(repository.root), repository.users_commit
    # Without a base commit, nothing could show that the current folder is the same project.
    folder = (folder or (root if (root / ".git").exists() or base is None else Path())).absolute()
    try:
        git = Git.of_user(Path(Git.of_user(folder).text("rev-parse", "--show-toplevel")))
    except GitFailed as error:
        raise Refused("bad_request", f"{folder} is not in a git checkout; name one with --repo") from error
    is_recorded = git.folder == root and is_older(git, began)
    if base and not (git.has(base) or is_recorded or has_identity(repository.at(str(git.folder)))):
        lacks = f"{git.folder} lacks the session's base commit {base[:12]}"
        raise Refused("conflict", f"{lacks}; `git fetch` it, or name another checkout with --repo")
    return git
