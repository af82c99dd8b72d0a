"""One tab of the chat: turns a typed line into a request to the gateway, and shows the session's progress."""

import asyncio
import re
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from io import StringIO

from pydantic import ValidationError
from rich.console import Console
from rich.text import Text

from wakeline.cli.actions import ask as asking
from wakeline.cli.actions import upload
from wakeline.cli.connection import Connection, person
from wakeline.cli.terminal import board, gates
from wakeline.cli.terminal.live import Replies, follow
from wakeline.cli.terminal.screen import styled
from wakeline.cli.terminal.timeline import progress_line
from wakeline.contracts.ask import Ask, NewFollowUp, NewProfile, plain_intent
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.gateway import Answer, Cancellation, NewMessage, Recorded, Resumption, SessionView, Steering
from wakeline.contracts.live import LiveFrame
from wakeline.contracts.worker import RunOptions
from wakeline.gateway.client import Unreachable
from wakeline.gateway.problems import reason_of
from wakeline.gateway.views.wording import closing_lines, spaced

COMMANDS = "/approve [GATE], /reject [GATE] WHY, /pause, /resume, /cancel [WHY], /profile NAME, /plan TEXT"
GATE_ID = re.compile(r"(plan|final|host)\d+|\S+\.\S*\d")


@dataclass(frozen=True)
class ChatOptions:
    """What every tab shares."""

    connection: Connection
    worker: str | None
    repo: str
    test: str | None
    choices: RunOptions


class ChatTab:
    def __init__(self, options: ChatOptions, show: Callable[[Text], None]) -> None:
        self.session: SessionView | None = None
        self.replies = Replies()
        self._options = options
        self._client = options.connection.client
        self._show = show
        self._branched: str | None = None
        """The last of its sessions that delivered a branch."""
        self._lock = asyncio.Lock()
        self._following: asyncio.Task[None] | None = None

    async def submit(self, line: str, seen: SessionView | None) -> None:
        """`seen` is the session as it stood when the line was begun, so the line never applies to what came later."""
        self._show(styled(f"> {line}", "bold cyan"))
        async with self._lock:
            try:
                line = self._options.connection.secrets.mask(line)
                await (self._run_command(line, seen) if line.startswith("/") else self._send_text(line, seen))
            except (Refused, Unreachable, ValidationError) as error:
                self._show(styled(reason_of(error), "red"))

    async def leave(self) -> str | None:
        """Gives the session that is left unfinished. One on a server is paused; one here stops with its worker."""
        if self._options.worker is None:
            await self._lock.acquire()  # A request that is under way may yet start a session.
        if self._following:
            self._following.cancel()
        if self.session is None or not self.session.is_unfinished:
            return None
        name = self.session.session_id
        if self._options.worker is None and (await self._client.session(name)).status == "running":
            await self._client.pause(name, Steering(by=person()))
        return name

    async def _send_text(self, text: str, seen: SessionView | None) -> None:
        options, chosen = self._options, self._options.choices.model_dump()
        if seen and len(asked := [gate for gate in seen.gates if gate.kind == "question"]) == 1:
            answer = Answer(approved=True, comment=text, by=person())
            await self._tell(seen.session_id, await self._client.answer(seen.session_id, asked[0].gate_id, answer))
        elif session := next((each for each in (seen, self.session) if each and each.is_unfinished), None):
            await self._client.message(session.session_id, NewMessage(text=text, may_answer=False, by=person()))
            if self.session and any(gate.kind == "question" for gate in self.session.gates):
                self._show(styled("That went as a message. `/approve GATE ANSWER` answers a question.", "yellow"))
        elif self._branched and plain_intent(text) != "status":
            await self._follow_up(self._branched, text)
        else:
            ask = Ask(**chosen, text=text, repo=options.repo, test=options.test, worker=options.worker)
            routed = await self._client.ask(await asking.for_the_gateway(options.connection, ask))
            self._show(styled(routed.reply))
            if routed.session:
                self._start_following(routed.session)

    async def _follow_up(self, session_id: str, text: str, *, plan: bool | None = None) -> None:
        chosen = self._options.choices.model_dump(exclude={"profile"})
        more = NewFollowUp(**chosen, message=text, plan=plan, worker=self._options.worker)
        self._start_following(await self._client.follow_up(session_id, more))

    async def _run_command(self, line: str, seen: SessionView | None) -> None:
        if (session := seen or self.session) is None:
            raise Refused("invalid", "There is no session here yet. Say what you want first.")
        name, (command, _, rest) = session.session_id, line.partition(" ")
        match command:
            case "/approve" | "/reject":
                gate_id, comment = _gate_meant(seen.gates if seen else (), rest.strip())
                answer = Answer(approved=command == "/approve", comment=comment, by=person())
                await self._tell(name, await self._client.answer(name, gate_id, answer))
            case "/plan" if rest.strip():
                await self._follow_up(name if session.is_unfinished else self._branched or name, rest, plan=True)
            case "/pause":
                await self._client.pause(name, Steering(by=person()))
            case "/cancel":
                await self._tell(name, await self._client.cancel(name, Cancellation(reason=rest, by=person())))
            case "/profile":
                await self._client.change_profile(name, NewProfile(profile=rest.strip(), by=person()))
            case "/resume":
                chosen = self._options.choices.model_dump(exclude={"profile"})
                self._start_following(
                    await self._client.resume(name, Resumption(**chosen, worker=self._options.worker))
                )
            case _:
                raise Refused("invalid", f"The commands are {COMMANDS}.")

    async def _tell(self, session_id: str, recorded: Recorded) -> None:
        if recorded.note:
            self._show(styled(recorded.note, "yellow"))
        if recorded.effect == "resumed":
            session = await self._client.session(session_id)
            self._start_following(session.model_copy(update={"seq": recorded.seq}))

    def _start_following(self, session: SessionView) -> None:
        if self._following:
            self._following.cancel()
        self.session = session.model_copy(update={"gates": ()})
        self._following = asyncio.create_task(self._follow(session))

    async def _follow(self, session: SessionView) -> None:
        """`self.session` is set after a gate is shown, so only a gate that is on the screen can be answered."""
        try:
            for gate in session.gates:
                await self._show_gate(gate)
            self.session = session
            async with aclosing(follow(self._client, session, live=True)) as feed:
                async for item in feed:
                    if isinstance(item, LiveFrame):
                        self.replies.add(item)
                    elif isinstance(item, SessionView):
                        session = item
                        if session.status == "running":
                            self.session = session
                    elif isinstance(item.event, GateOpened):
                        await self._show_gate(item.event)
                    elif line := progress_line(item, session.repository):
                        self._show(styled(*line))
            self._show_ending(await upload.with_its_branch(self._options.connection, session))
        except (Refused, Unreachable) as error:
            self._show(styled(f"Lost touch with session {session.session_id}: {error}", "red"))

    async def _show_gate(self, gate: GateOpened) -> None:
        page = StringIO()
        await gates.show(Console(file=page, force_terminal=True, color_system="standard"), self._client, gate)
        self._show(Text.from_ansi(page.getvalue()))
        how = "Type your answer." if gate.kind == "question" else f"/approve {gate.gate_id}, or /reject and say why."
        self._show(styled(how, "yellow"))

    def _show_ending(self, session: SessionView) -> None:
        self.session, status, lines = session, session.label, closing_lines(session)
        if session.suspension:
            lines.append("/resume goes on.")
        if session.ending and session.ending.branch:
            self._branched = session.session_id
            lines.append("What you type next is a follow-up on that branch.")
        self._show(styled(f"{spaced(status).capitalize()}: {session.session_id}", f"bold {board.style_of(status)}"))
        self._show(styled("\n".join(lines)))


def _gate_meant(seen: tuple[GateOpened, ...], words: str) -> tuple[str, str]:
    """The gate's id, and the comment."""
    names, (first, _, rest) = [gate.gate_id for gate in seen], words.partition(" ")
    if first in names:
        return first, rest
    if len(names) == 1 and not GATE_ID.fullmatch(first):
        return names[0], words
    raise Refused("invalid", f"Name an open gate: {', '.join(names)}." if names else "No gate is open.")
