"""A person's words are masked here too: the gateway may be a process that does not know this shell's keys."""

import shlex

from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateAnswered, GateOpened
from wakeline.contracts.gateway import Answer, NewMessage, Recorded, Resumption, SessionSummary, SessionView, Steering
from wakeline.launcher.loans import loans_of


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
    confirm(session, recorded, "Answered the question." if recorded.type == GateAnswered.WIRE else "Sent.", as_json)


async def pause(prefix: str | None, task_id: str | None, *, wait: bool, as_json: bool) -> None:
    async with connect() as connection:
        session = await connection.find(prefix, unfinished=True)
        if task_id and wait and connection.address:
            from wakeline.cli.actions.manual_edit import take_over

            await take_over(connection, session.session_id, task_id, as_json=as_json)
            return
        recorded = await connection.client.pause(session.session_id, Steering(task_id=task_id, by=person()))
    confirm(session, recorded, f"{task_id or 'The session'} pauses after the current step.", as_json)


async def lift_pause(
    connection: Connection, session_id: str, task_id: str | None, *, as_json: bool, repo: str | None = None
) -> bool:
    """Hands back what was taken over, and lets a live session go on. False when it must be resumed in the usual way."""
    session = await connection.client.session(session_id)
    loans = loans_of(connection.home, session_id)
    paused = {pause.task_id for pause in session.pauses} | {loan.task_id for loan in loans}
    if session.status != "running":
        _require_only_pause(session, task_id, paused)
    if due := [loan for loan in loans if task_id in (None, loan.task_id)]:
        from wakeline.cli.actions.manual_edit import hand_back

        await hand_back(connection, due, repo)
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
        session_id = (await connection.find(prefix, unfinished=True)).session_id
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
        from wakeline.cli.actions.follow import carry_on

        watch = await carry_on(connection, session_id, Resumption(attended=False), as_json=as_json)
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
    if session.status in ("waiting", "interrupted"):
        screen.note(f"The session is not running. Continue it with: wakeline resume {session.session_id}")
