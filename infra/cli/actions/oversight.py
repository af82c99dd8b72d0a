"""A person's interventions, and their say on discoveries."""

from typing import NamedTuple

from pydantic import JsonValue, TypeAdapter, ValidationError

from wakeline.cli.actions.steering import confirm
from wakeline.cli.connection import connect, person
from wakeline.cli.terminal import board
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import NewIntervention, Signed
from wakeline.contracts.guardian import InjectedCall
from wakeline.contracts.tools import Bash


class CallFlags(NamedTuple):
    run: str | None
    tool: str | None
    input: str | None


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
