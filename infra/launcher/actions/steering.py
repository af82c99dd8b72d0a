"""A person's words are masked here too: the gateway may be a process that does not know this shell's keys."""

import shlex
from collections.abc import Collection

from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.gateway import Answer, NewMessage, Recorded, Resumption, SessionSummary, SessionView, Steering
from wakeline.launcher import last_shown
from wakeline.launcher.connection import Connection, connect, person
from wakeline.launcher.loans import loans_of
from wakeline.launcher.terminal import outcome
from wakeline.launcher.terminal.screen import Screen, one_line


async def answer(prefix: str | None, gate_id: str | None, comment: str, *, approved: bool, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.client.session((await _session_meant(connection, prefix)).session_id)
        shown = last_shown.recall(connection.home).get(session.session_id, [])
        gate = choose_gate(session, gate_id, shown)
        given = Answer(approved=approved, comment=connection.secrets.mask(comment), by=person())
        recorded = await connection.client.answer(session.session_id, gate.gate_id, given)
        _note_answer(connection, session)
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
        if is_answer := recorded.type == GateAnswered.WIRE:
            _note_answer(connection, session)
    confirm(session, recorded, "Answered the question." if is_answer else "Sent.", as_json)


async def _session_meant(connection: Connection, prefix: str | None) -> SessionSummary:
    """With no prefix, the latest unfinished one, unless the person was last shown another that is unfinished."""
    session = await connection.find(prefix, unfinished=True)
    shown = next(reversed(last_shown.recall(connection.home)), session.session_id)
    if prefix is None and shown != session.session_id:
        for other in await connection.client.sessions(limit=1, prefix=shown, unfinished=True):
            both = f"{other.session_id} was shown last, and {session.session_id} is newer"
            raise Refused("invalid", f"name the session: {both}")
    return session


def _note_answer(connection: Connection, session: SessionView) -> None:
    """The person knows that the session moves on from here, so their next answer may be for a gate that is to come."""
    last_shown.note(connection.home, session.model_copy(update={"gates": ()}))


async def pause(prefix: str | None, task_id: str | None, *, wait: bool, as_json: bool) -> None:
    async with connect() as connection:
        session = await _session_meant(connection, prefix)
        if task_id and wait and connection.address:
            from wakeline.launcher.actions.taking_over import take_over

            await take_over(connection, session.session_id, task_id, as_json=as_json)
            return
        recorded = await connection.client.pause(session.session_id, Steering(task_id=task_id, by=person()))
    confirm(session, recorded, f"{task_id or 'The session'} pauses after the current step.", as_json)


async def lift_pause(connection: Connection, session_id: str, task_id: str | None, *, as_json: bool) -> bool:
    """Hands back what was taken over, and lets a live session go on. False when it must be resumed in the usual way."""
    session = await connection.client.session(session_id)
    loans = loans_of(connection.home, session_id)
    paused = {pause.task_id for pause in session.pauses} | {loan.task_id for loan in loans}
    if session.status != "running":
        _require_only_pause(session, task_id, paused)
    if due := [loan for loan in loans if task_id in (None, loan.task_id)]:
        from wakeline.launcher.actions.taking_over import hand_back

        await hand_back(connection, due)
        session = await connection.client.session(session_id)
    if session.status == "running" and (session.pauses or task_id):
        try:
            recorded = await connection.client.unpause(session_id, Steering(task_id=task_id, by=person()))
        except Refused as refused:
            if refused.code != "not_live":
                raise
        else:
            confirm(session, recorded, f"{task_id or 'The session'} goes on where it is running.", as_json)
            return True
    _require_only_pause(session, task_id, paused)
    return False


def _require_only_pause(session: SessionView, task_id: str | None, paused: set[str | None]) -> None:
    if task_id and session.is_unfinished and paused != {task_id}:
        trouble = "other work is paused too" if task_id in paused else f"{task_id} has no pause of its own"
        raise Refused("conflict", f"the session has stopped, and {trouble}; leave out --task to resume all of it")


async def cancel(prefix: str | None, task_id: str | None, *, as_json: bool) -> int:
    async with connect() as connection:
        session_id = (await _session_meant(connection, prefix)).session_id
        recorded = await connection.client.cancel(session_id, Steering(task_id=task_id, by=person()))
        for loan in loans_of(connection.home, session_id):
            if task_id in (None, loan.task_id):
                Screen().note(f"Your copy of the files of {loan.task_id} stays in {loan.folder}", "yellow")
        session = await connection.find(session_id)
        if task_id or session.status in ("running", "ended"):
            confirm(session, recorded, f"Cancelled {task_id or 'session ' + session_id}.", as_json)
            if session.repository and not session.repository.pack:
                command = shlex.join(["wakeline", "branch", session_id, *(["--task", task_id] if task_id else [])])
                Screen().note(f"To put unfinished work on a branch: {command}")
            return 0
        from wakeline.launcher.actions.attending import carry_on

        watch = await carry_on(connection, session_id, Resumption(attended=False), as_json=as_json)
    code = outcome.report(watch.session, watch.trouble, as_json=as_json)
    return 0 if watch.session.ending else code


def choose_gate(session: SessionView, name: str | None, shown: Collection[str]) -> GateOpened:
    """`name` is a gate's id or its task's. Only its id can choose a gate that came after those which were `shown`."""
    exact = [gate for gate in session.gates if gate.gate_id == name]
    matching = exact or [gate for gate in session.gates if name in (None, gate.task_id)]
    if len(matching) == 1 and not exact and shown and matching[0].gate_id not in shown:
        newer = f"gate {matching[0].gate_id} has opened since you were shown {', '.join(shown)}"
        raise Refused("conflict", f"{newer}; read it with `wakeline status {session.session_id}`, or name it")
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
    if session.status in ("waiting", "interrupted"):
        screen.note(f"The session is not running. Continue it with: wakeline resume {session.session_id}")
