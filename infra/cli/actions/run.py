"""Starts, resumes, forks or syncs a session, checks a branch, or stays up to host the sessions that others start."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

from wakeline.cli.actions import github, upload
from wakeline.cli.actions.follow import follow_session
from wakeline.cli.actions.head_start import EarlyStart
from wakeline.cli.actions.sessions import lift_pause
from wakeline.cli.caller import is_attended, is_remote
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewCheck, NewFork, NewSession, NewSync, Resumption, SessionSummary, SessionView
from wakeline.contracts.images import MAX_GOAL_IMAGES, MAX_IMAGE_FILE_BYTES, PreparedImage, plain_name
from wakeline.contracts.session import SessionEnded
from wakeline.gateway.github.markdown import check_summary
from wakeline.gateway.views.next_steps import is_uploaded
from wakeline.launcher import this_machine
from wakeline.launcher.home import Home, given_token
from wakeline.launcher.stop_signals import on_stop_signal, stop_requests

JUST_ENDED = timedelta(minutes=1)

Attachments = Sequence[tuple[str, PreparedImage]]


async def run(
    flags: Mapping[str, Any],
    *,
    as_json: bool,
    issue: str | None = None,
    images: Sequence[Path] = (),
    pr: bool = False,
    early: EarlyStart | None = None,
) -> int:
    if pr and flags.get("include_uncommitted"):
        raise Refused("invalid", "--pr would push your uncommitted changes; commit and push them yourself first")
    attachments = await read_images(images)
    request = NewSession(**await github.resolved(flags, issue), by=person(), attended=is_attended())
    async with _connect_to_work(request) as connection:
        wish = await github.check_publishable(connection, request) if pr else None
        request = await with_images(connection, request, attachments)
        if is_remote():
            # After an early request Ctrl-C is held back, so nothing here may wait for the gateway.
            request = await upload.for_a_server(connection, request, is_seen=bool(early and early.is_awaited))

        async def start(request: NewSession) -> SessionView:
            if early and (reply := await early.reply()):
                return SessionView.model_validate_json(reply, extra="ignore")
            session = await connection.client.start(request, key=early.key if early else None)
            if wish:
                await connection.client.ask_for_pull_request(session.session_id, wish)
            return session

        watch = await follow_session(connection, start, request, as_json=as_json)
        session = await github.publish_if_asked(connection, watch.session) if wish else watch.session
    return outcome.report(session, watch.trouble, as_json=as_json)


async def check(flags: Mapping[str, Any], *, as_json: bool, as_markdown: bool) -> int:
    if as_json and as_markdown:
        raise Refused("invalid", "--json and --markdown both write to stdout, so choose one")
    request = NewCheck(**flags, by=person(), attended=is_attended()).session
    async with _connect_to_work(request) as connection:
        if is_remote():
            request = await upload.for_a_server(connection, request)
        watch = await follow_session(connection, connection.client.start, request, as_json=as_json)
    ending = watch.session.ending
    if as_markdown and ending and ending.evidence:
        print(check_summary(watch.session, ending))
        return outcome.EXIT_CODES[ending.outcome]
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


@asynccontextmanager
async def _connect_to_work(request: NewSession) -> AsyncIterator[Connection]:
    """Importing the services is slow, so it is done while the host starts and git copies the history."""
    async with AsyncExitStack() as stack:
        imports = []
        if not is_remote():
            (home := Home.from_environment()).prepare()
            cache = None if request.names_remote else home.cache
            end_copy = await stack.enter_async_context(
                this_machine.starting_early(
                    cache, request.repo, request.base, request.check, uncommitted=request.include_uncommitted
                )
            )
            stack.enter_context(on_stop_signal(end_copy))  # Its git would outlive this process.
            imports.append(asyncio.create_task(asyncio.to_thread(this_machine.import_services)))
        try:
            connection = await stack.enter_async_context(connect())
        finally:
            await asyncio.gather(*imports)
        yield connection


async def detach(
    flags: Mapping[str, Any], *, as_json: bool, issue: str | None = None, images: Sequence[Path] = (), pr: bool = False
) -> None:
    """Starts a session on a server, and returns. It waits at its gates for an answer from a terminal or a browser."""
    if pr:
        raise Refused("invalid", "--pr needs this command to stay for the branch, so it cannot go with --detach")
    attachments = await read_images(images)
    request, screen = NewSession(**await github.resolved(flags, issue), by=person(), attended=True), Screen()
    if not is_remote():
        raise Refused("setup", "--detach leaves the session to a server: start `wakeline up`, and set WAKELINE_URL")
    async with connect() as connection:
        request = await with_images(connection, request, attachments)
        session = await connection.client.start(await upload.for_a_server(connection, request))
    name = session.session_id
    steps = [f"wakeline status {name}", *([f"wakeline fetch {name}"] if is_uploaded(session) else [])]
    if as_json:
        screen.json({**outcome.headline(session), "next": steps})
    else:
        screen.note(f"The session runs on the server. Next: {', then '.join(steps)}")
        screen.result(name)


async def resume(prefix: str | None, task_id: str | None, flags: Mapping[str, Any], *, as_json: bool) -> int:
    resumption = Resumption(**flags, by=person(), attended=is_attended())
    async with connect() as connection:
        session = await (_latest_to_resume(connection) if prefix is None else connection.find(prefix))
        edits = this_machine.manual_edits(connection.home, session.session_id)
        lifted = (task_id,) if task_id else tuple(edit.task_id for edit in edits)
        resumption = resumption.model_copy(update={"unpause": lifted})
        if resumption.test is not None and session.status == "running" and not session.carried_on:
            raise Refused("conflict", f"session {session.session_id} is running; pause it before you change its tests")
        if await lift_pause(connection, session.session_id, task_id, as_json=as_json, repo=resumption.repo):
            return 0
        resumption = await upload.with_todays_checks(connection, session, resumption)
        send = partial(connection.client.resume, session.session_id)
        watch = await follow_session(connection, send, resumption, as_json=as_json)
        ended = await github.publish_if_asked(connection, watch.session)
    return outcome.report(ended, watch.trouble, as_json=as_json)


async def _latest_to_resume(connection: Connection) -> SessionSummary:
    """A session that an answer has only just taken to its end is still the one that is meant, and not an older one."""
    for session in await connection.client.sessions(limit=20):
        if session.is_unfinished:
            return session
        if session.carried_on:
            endings = connection.client.events(session_id=session.session_id, types=[SessionEnded.WIRE])
            if any([datetime.now(UTC) - each.time < JUST_ENDED async for each in endings]):
                return session
    return await connection.find(None, unfinished=True)


async def fork(prefix: str, flags: Mapping[str, Any], *, as_json: bool) -> int:
    request = NewFork(**flags, by=person(), attended=is_attended())
    async with connect() as connection:
        parent = await connection.find(prefix)
        request = await upload.with_todays_checks(connection, parent, request)
        request = request.model_copy(update={"message": request.message and connection.secrets.mask(request.message)})
        send = partial(connection.client.fork, parent.session_id)
        watch = await follow_session(connection, send, request, as_json=as_json)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


async def sync(prefix: str, flags: Mapping[str, Any], *, as_json: bool) -> int:
    request = NewSync(**flags, by=person(), attended=is_attended())
    async with connect() as connection:
        parent = await connection.find(prefix)
        request = await upload.with_todays_checks(connection, parent, request)
        send = partial(connection.client.sync, parent.session_id)
        watch = await follow_session(connection, send, request, as_json=as_json)
    await asyncio.to_thread(_warn_of_added_commits, parent, watch.session)
    return outcome.report(watch.session, watch.trouble, as_json=as_json)


def _warn_of_added_commits(parent: SessionSummary, synced: SessionSummary) -> None:
    ending, moved = parent.ending, synced.repository
    if ending and moved and (added := this_machine.added_commits(Path(moved.root), ending, moved.base_commit or "")):
        left = f"{ending.branch} has commits that are not the session's, and the new branch lacks them"
        Screen().note(f"{left}. On it, run: git cherry-pick {' '.join(added)}", "yellow")


async def up(port: int) -> None:
    screen = Screen()
    server = this_machine.LocalServer(Home.from_environment(), screen.note)
    token = given_token() or token_hex(24)
    # While the host starts, so that the first session waits for none of this.
    importing = asyncio.create_task(asyncio.to_thread(this_machine.warm_up))
    async with connect(token) as connection:
        await importing
        with stop_requests() as stop:
            async with server.serving(connection.host, connection.secrets, port, token) as url:
                screen.note(f"Wakeline is up at {url}. Ctrl-C stops it.")
                screen.note(f"Sign in to the dashboard: {server.sign_in_link(url, token)}", "bold")
                if server.bot:
                    screen.note(f"The Telegram bot is on. Its errors go to {connection.home.logs / 'commands.log'}")
                for watch in server.watches:
                    screen.note(f"Watching {watch.repository} for issues with the label {watch.label}.")
                screen.note("To use it from another shell:")
                screen.result(f"export WAKELINE_URL={url}" + ("" if given_token() else f" WAKELINE_TOKEN={token}"))
                await stop.wait()


async def read_images(paths: Sequence[Path]) -> Attachments:
    """They are prepared here, so that a bad file is refused at once and no metadata leaves this machine."""
    if len(paths) > MAX_GOAL_IMAGES:
        raise Refused("too_large", f"--image was given {len(paths)} times, and the limit is {MAX_GOAL_IMAGES}")
    images = [(path.name, await this_machine.prepare_named_image(_read_image_file(path), str(path))) for path in paths]
    for name, image in images:
        if image.is_scaled:
            Screen().note(f"{plain_name(name)}: {image.dimensions}", "dim")
    return images


async def with_images(connection: Connection, start: NewSession, images: Attachments) -> NewSession:
    mask = connection.secrets.mask
    stored = [await connection.client.put_image(image.content, plain_name(mask(name))) for name, image in images]
    return start.model_copy(update={"images": tuple(stored)})


def _read_image_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_IMAGE_FILE_BYTES + 1)
    except OSError as error:
        raise Refused("invalid", f"{plain_name(str(path))}: the image cannot be read: {error.strerror}") from error
