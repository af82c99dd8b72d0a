"""Shows sessions and steers them.

A person's words are masked before they are sent, because the gateway may not know this shell's secrets.
"""

import shlex
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial
from pathlib import Path

from pydantic import JsonValue, TypeAdapter, ValidationError

from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import board, gates, health, outcome
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.gateway import (
    Answer,
    Cancellation,
    NewIntervention,
    NewMessage,
    Recorded,
    Resumption,
    SessionSummary,
    SessionView,
    Signed,
    Steering,
)
from wakeline.contracts.guardian import InjectedCall
from wakeline.contracts.tools.workspace import Bash
from wakeline.gateway.views.awaited import paused_tasks
from wakeline.launcher import this_machine


async def sessions(limit: int, repo: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        found = await (_sessions_of(connection, repo, limit) if repo else connection.client.sessions(limit=limit))
    if as_json:
        for session in found:
            screen.json(session.model_dump(mode="json") | outcome.headline(session))
    elif found:
        screen.out.print(board.session_table(found))
    else:
        where = " of that repository" if repo else ""
        screen.note(f'There are no sessions{where} yet. Start one with `wakeline run "GOAL"`.')


async def _sessions_of(connection: Connection, repo: str, limit: int) -> list[SessionSummary]:
    names = {"root": repo} if "://" in repo else checkout_names(Path(repo).resolve())
    try:
        return await connection.client.sessions(limit=limit, repo=names["root"], repo_identity=names.get("identity"))
    except Refused as refused:
        if refused.code == "not_found" and "identity" in names:
            return []  # It is a repository, so its name is no mistake.
        raise


def checkout_names(folder: Path) -> dict[str, str]:
    """A checkout that is gone is known only by its path."""
    root = next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)
    if root is None or not folder.exists():
        return {"root": str(folder)}
    repository = this_machine.inspect_repository(root, None)
    return {"root": repository.root, "identity": repository.identity}


async def status(prefix: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        session = await connection.view(prefix)
        figures = await connection.client.health(session.session_id)
        if as_json:
            shown = session.model_dump(mode="json") | outcome.result(session)
            screen.json(shown | {"health": figures.model_dump(mode="json")})
            return
        screen.out.print(board.heading(session), soft_wrap=True)
        if people := board.people(session):
            screen.out.print(people)
        screen.out.print(board.board(session))
        if session.spend_by_role:
            screen.result("")
            screen.out.print(board.role_table(session))
        if not session.imported_from:
            health.show(screen, figures, has_ended=session.ending is not None)
        outcome.show_review_notes(screen, session)
        for gate in session.gates:
            await gates.show(screen.out, connection.client, gate)
    screen.result("")
    outcome.describe(screen, session, gates_shown=True)


async def events(prefix: str | None, after: int, *, follow: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        session_id = None if prefix is None else (await connection.find(prefix)).session_id
        read = connection.client.follow if follow else connection.client.events
        async with aclosing(read(session_id=session_id, after=after)) as envelopes:
            async for envelope in envelopes:
                screen.json(envelope.model_dump(mode="json"))


async def answer(prefix: str | None, gate_id: str | None, comment: str, *, approved: bool, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.view(prefix, unfinished=True)
        gate = _choose_gate(session, gate_id)
        given = Answer(approved=approved, comment=connection.secrets.mask(comment), by=person())
        recorded = await connection.client.answer(session.session_id, gate.gate_id, given)
    confirm(session, recorded, f"{'Approved' if approved else 'Rejected'}: {one_line(gate.title)}", as_json)


async def message(
    prefix: str, text: str, task_id: str | None, gate_id: str | None, *, may_answer: bool, as_json: bool
) -> None:
    if gate_id and (task_id or not may_answer):
        raise Refused("invalid", "--gate names the question to answer, so it goes with neither --task nor --no-answer")
    async with connect() as connection:
        session, words = await connection.view(prefix), connection.secrets.mask(text)
        if any(gate.gate_id == gate_id and gate.kind != "question" for gate in session.gates):
            raise Refused("invalid", f"gate {gate_id} is no question; use `wakeline approve` or `wakeline reject`")
        if gate_id:
            given = Answer(approved=True, comment=words, by=person())
            recorded = await connection.client.answer(session.session_id, gate_id, given)
        else:
            sent = NewMessage(text=words, task_id=task_id, may_answer=may_answer, by=person())
            recorded = await connection.client.message(session.session_id, sent)
    said = "Answered the question." if recorded.type == GateAnswered.WIRE else "Sent."
    confirm(session, recorded, said, as_json)


async def pause(prefix: str | None, task_id: str | None, *, wait: bool, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.find(prefix, unfinished=True)
        if task_id and wait and connection.address:
            await _start_manual_edit(connection, session.session_id, task_id, as_json=as_json)
            return
        recorded = await connection.client.pause(session.session_id, Steering(task_id=task_id, by=person()))
    confirm(session, recorded, f"{task_id or 'The session'} pauses after the current step.", as_json)


async def _start_manual_edit(connection: Connection, session_id: str, task_id: str, *, as_json: bool) -> None:
    screen = Screen()
    async with _manual_editor(connection, session_id) as editor:
        folder, seq = await editor.start(task_id)
    if as_json:
        screen.json({"session_id": session_id, "seq": seq, "task_id": task_id, "folder": folder and str(folder)})
    elif folder:
        screen.note(f"Edit the files of {task_id} in this folder, then run: wakeline resume {session_id}")
        screen.result(str(folder))


def _manual_editor(connection: Connection, session_id: str) -> AbstractAsyncContextManager["this_machine.ManualEditor"]:
    here = (connection.home, connection.host, connection.secrets, connection.client)
    return this_machine.manual_editor(*here, session_id, person(), Screen().note)


async def lift_pause(
    connection: Connection, session_id: str, task_id: str | None, *, as_json: bool, repo: str | None = None
) -> bool:
    """Hands back what was taken over, and lets a live session go on. False when it must be resumed in the usual way."""
    session = await connection.client.session(session_id)
    edits = this_machine.manual_edits(connection.home, session_id)
    paused = {pause.task_id for pause in session.pauses} | {edit.task_id for edit in edits}
    if session.status != "running":
        _require_own_pause(session, task_id, paused)
    if due := [edit for edit in edits if task_id in (None, edit.task_id)]:
        async with _manual_editor(connection, session_id) as editor:
            for edit in due:
                await editor.finish(edit, repo)
        session = await connection.client.session(session_id)
    # One that an answer carried on is joined, unless something was paused since, or this names a task.
    is_joined = session.carried_on and not (task_id or due or session.pauses[len(paused_tasks(session)) :])
    if session.status == "running" and (session.pauses or task_id) and not is_joined:
        try:
            await _unpause(connection, session, task_id, [edit.task_id for edit in due], as_json=as_json)
        except Refused as refused:
            if refused.code != "not_live":
                raise
        else:
            return True
    _require_own_pause(session, task_id, paused)
    return False


async def _unpause(
    connection: Connection, session: SessionView, task_id: str | None, handed_back: list[str], *, as_json: bool
) -> None:
    unpause = partial(connection.client.unpause, session.session_id)
    recorded = await unpause(Steering(task_id=task_id, by=person()))
    for name in paused_tasks(await connection.client.session(session.session_id)):
        if name in handed_back:
            recorded = await unpause(Steering(task_id=name, by=person()))
    confirm(session, recorded, f"{task_id or 'The session'} goes on where it is running.", as_json)


def _require_own_pause(session: SessionView, task_id: str | None, paused: set[str | None]) -> None:
    if task_id and session.is_unfinished and (None in paused or task_id not in paused):
        trouble = "all of it is paused" if task_id in paused else f"{task_id} has no pause of its own"
        raise Refused("conflict", f"the session has stopped, and {trouble}; leave out --task to resume it")


async def cancel(prefix: str | None, task_id: str | None, reason: str, *, as_json: bool) -> int:
    async with connect() as connection:
        session_id = (await connection.find(prefix, unfinished=True)).session_id
        cancellation = Cancellation(task_id=task_id, reason=connection.secrets.mask(reason), by=person())
        recorded = await connection.client.cancel(session_id, cancellation)
        for edit in this_machine.manual_edits(connection.home, session_id):
            if task_id in (None, edit.task_id):
                Screen().note(f"Your copy of the files of {edit.task_id} stays in {edit.folder}", "yellow")
        session = await connection.find(session_id)
        if task_id or recorded.effect == "running":
            confirm(session, recorded, f"Cancelled {task_id or 'session ' + session_id}.", as_json)
            if session.repository and not session.repository.pack:
                command = shlex.join(["wakeline", "branch", session_id, *(["--task", task_id] if task_id else [])])
                Screen().note(f"To put unfinished work on a branch: {command}")
            return 0
        from wakeline.cli.actions.follow import follow_session

        send = partial(connection.client.resume, session_id)
        watch = await follow_session(connection, send, Resumption(by=person(), attended=False), as_json=as_json)
    code = outcome.report(watch.session, watch.trouble, as_json=as_json)
    return 0 if watch.session.ending else code


def _choose_gate(session: SessionView, name: str | None) -> GateOpened:
    exact = [gate for gate in session.gates if gate.gate_id == name]
    matching = exact or [gate for gate in session.gates if name in (None, gate.task_id)]
    if len(matching) == 1:
        return matching[0]
    if not session.gates:
        raise Refused("conflict", f"session {session.session_id} has no open gate")
    raise Refused("invalid", f"name one of the open gates: {', '.join(gate.gate_id for gate in session.gates)}")


def confirm(session: SessionSummary, recorded: Recorded, words: str, as_json: bool) -> None:
    screen = Screen()
    if as_json:
        screen.json({"session_id": session.session_id, **recorded.model_dump()})
    else:
        screen.result(words)
    if recorded.note:
        screen.note(one_line(recorded.note, 2000))
    if recorded.effect == "waiting":
        screen.note(f"Continue it with: wakeline resume {session.session_id}")


CallFlags = tuple[str | None, str | None, str | None]
"""The values of --run, --tool and --input."""


async def steer(prefix: str, kind: str, text: str, task_id: str | None, flags: CallFlags, *, as_json: bool) -> None:
    call = _call(flags)
    if kind == "inject_tool_call" and call is None:
        raise Refused("invalid", "inject_tool_call needs --run CMD, or --tool NAME with --input JSON")
    async with connect() as connection:
        session = await connection.find(prefix)
        words = connection.secrets.mask_data({"text": text, "call": call and call.model_dump()})
        asked = NewIntervention.model_validate({**words, "kind": kind, "task_id": task_id, "by": person()})
        recorded = await connection.client.intervene(session.session_id, asked)
    confirm(session, recorded, "Sent. The coder reads it before its next model call.", as_json)


async def discoveries(prefix: str | None, *, as_json: bool) -> None:
    screen = Screen()
    async with connect() as connection:
        session = await connection.view(prefix)
    if as_json:
        for discovery in session.discoveries:
            screen.json(discovery.model_dump(mode="json"))
    elif not session.discoveries:
        screen.note(f"The coders of session {session.session_id} have reported no discovery.")
    else:
        for discovery in session.discoveries:
            screen.out.print(board.discovery_entry(discovery), soft_wrap=True)


async def accept(prefix: str, discovery_id: str, *, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.find(prefix)
        recorded = await connection.client.accept(session.session_id, discovery_id, Signed(by=person()))
    confirm(session, recorded, f"Accepted. {discovery_id} becomes a task.", as_json)


def _call(flags: CallFlags) -> InjectedCall | None:
    match flags:
        case (None, None, None):
            return None
        case (str(command), None, None):
            return InjectedCall(tool="Bash", input=Bash(command=command).model_dump(exclude_unset=True))
        case (None, str(tool), str(given)):
            try:
                arguments = TypeAdapter(dict[str, JsonValue]).validate_json(given)
            except ValidationError as error:
                raise Refused("invalid", '--input must be a JSON object, such as {"file_path": "a.py"}') from error
            return InjectedCall.model_validate({"tool": tool, "input": arguments})
    raise Refused("invalid", "give either --run, or both --tool and --input")
