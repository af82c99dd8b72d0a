"""Follows one session until it stops: lines of progress, a live board on a terminal, and gates asked inline."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing, suppress

from rich.live import Live

from wakeline.cli.connection import Connection, person
from wakeline.cli.terminal import board, gates
from wakeline.cli.terminal.live import Replies, follow
from wakeline.cli.terminal.screen import Line, Screen, one_line
from wakeline.cli.terminal.timeline import progress_line
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateOpened, TaskCreated
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.gateway import Answer, SessionView, Steering
from wakeline.contracts.live import LiveFrame
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.session import Claim
from wakeline.contracts.settings import ceiling_notice
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested
from wakeline.gateway.client import Unreachable
from wakeline.gateway.views.narration import is_of_the_base
from wakeline.gateway.views.wording import correction_notice

PATHS_SHOWN = 10
REMINDER_SECONDS = 10
REFRESH_SECONDS = 2
TAKEN_OVER = "Another command has taken the session over."


class SessionWatch:
    def __init__(
        self,
        connection: Connection,
        session: SessionView,
        stop: asyncio.Event,
        *,
        asks: frozenset[str],
        as_json: bool,
    ) -> None:
        self.session = session
        self.trouble: str | None = None
        """Why the watch ended, when the log does not say."""
        self._connection = connection
        self._stop = stop
        self._asks = asks
        self._as_json = as_json
        self._screen = Screen()
        self._live: Live | None = None
        self._replies = Replies()
        self._held: list[Line] | None = None
        """Progress that came while a question was on the screen."""
        self._moved = asyncio.Event()
        self._printed = session.seq
        """The last event that was shown. `session` may be older or newer."""
        self._has_tasks = self._has_shown_base_result = bool(session.tasks)

    async def run(self) -> None:
        try:
            self._introduce()
            self._show_board()
            async with asyncio.TaskGroup() as tasks:
                asking = tasks.create_task(self._ask_gates())
                reminding = tasks.create_task(self._remind())
                await self._follow()
                asking.cancel()
                reminding.cancel()
        except* (Unreachable, Refused, OSError) as lost:
            self.trouble = f"Lost touch with the session: {lost.exceptions[0]}"
        finally:
            self._hide_board()

    async def catch_up(self) -> None:
        client, session_id = self._connection.client, self.session.session_id
        async for envelope in client.events(session_id=session_id, after=self._printed):
            self._show_event(envelope)
        self._update(await client.session(session_id))

    async def try_refresh(self) -> None:
        """Fetch the session's view, unless the gateway is slow or gone."""
        with suppress(TimeoutError, Unreachable, Refused):
            async with asyncio.timeout(REFRESH_SECONDS):
                self._update(await self._connection.client.session(self.session.session_id))

    def _update(self, session: SessionView) -> None:
        if session.seq >= self.session.seq:
            self.session = session
            self._moved.set()

    def _introduce(self) -> None:
        self._screen.err.print(board.heading(self.session), soft_wrap=True)
        for model in self.session.unpriced_models:
            self._screen.note(ceiling_notice(one_line(model, 200)), "yellow")
        if self.session.corrected:
            self._screen.note(correction_notice(self.session.corrected))
        if (repository := self.session.repository) and self.session.epoch == 1:
            if repository.included:
                self._list("Uncommitted changes are included, as the branch's first commit", repository.included.paths)
            self._list("Uncommitted changes are left out", repository.uncommitted)
            self._list("Submodules are empty, as you have not checked them out", repository.absent_submodules)

    def _list(self, heading: str, paths: Sequence[str]) -> None:
        if paths:
            more = ", and more" if len(paths) > PATHS_SHOWN else ""
            self._screen.note(f"{heading}: {one_line(', '.join(paths[:PATHS_SHOWN]), 1000)}{more}", "yellow")

    async def _follow(self) -> None:
        epoch = self.session.epoch
        live = self._screen.err.is_interactive or bool(self._asks)
        async with aclosing(follow(self._connection.client, self.session, live=live)) as feed:
            async for item in feed:
                if isinstance(item, LiveFrame):
                    self._replies.add(item)
                elif isinstance(item, SessionView):
                    self._update(item)
                else:
                    self._show_event(item)
                    if isinstance(item.event, Claim):
                        self.trouble = TAKEN_OVER
                if self.trouble:
                    return
        if self.session.epoch != epoch:
            self.trouble = TAKEN_OVER

    def _show_event(self, envelope: Envelope) -> None:
        if envelope.seq <= self._printed:
            return
        self._printed = envelope.seq
        if self._as_json:
            self._screen.json(envelope.model_dump(mode="json"))
        if line := self._narrate(envelope):
            if self._held is None:
                self._screen.note(*line)
            else:
                self._held.append(line)

    def _narrate(self, envelope: Envelope) -> Line | None:
        event, repository = envelope.event, self.session.repository
        line, base = progress_line(envelope, repository), repository.base_tree if repository else None
        if envelope.is_newer_version:
            return line
        self._has_tasks |= isinstance(event, TaskCreated)
        if isinstance(event, BriefPrepared):
            self._has_shown_base_result = False
        if isinstance(event, ChecksRequested) and is_of_the_base(event, base) and not self._has_tasks:
            return "Setting up, and checking the base", "dim"
        if isinstance(event, ChecksCompleted) and line and is_of_the_base(event, base):
            # The tester runs the base again when it doubts a result, or is to repeat it.
            is_news, self._has_shown_base_result = not self._has_shown_base_result, True
            return line if is_news else None
        return line

    async def _remind(self) -> None:
        """A set-up or a suite can run for many minutes. On a terminal, the board shows it."""
        while True:
            await asyncio.sleep(REMINDER_SECONDS)
            if self._live is None and self._held is None:
                await self.try_refresh()
                for command in self.session.running:
                    self._screen.note(board.running(command), "dim")

    async def _ask_gates(self) -> None:
        while not self._stop.is_set():
            self._moved.clear()
            if gate := next((gate for gate in self.session.gates if gate.kind in self._asks), None):
                await self._ask_until_closed(gate)
            else:
                await self._moved.wait()

    async def _ask_until_closed(self, gate: GateOpened) -> None:
        self._hide_board()
        held: list[Line] = []
        self._held = held
        asking = asyncio.create_task(self._ask(gate))
        asking.add_done_callback(lambda _: self._moved.set())
        try:
            while gate in self.session.gates:
                if asking.done():
                    asking.result()
                self._moved.clear()
                await self._moved.wait()
        finally:
            asking.cancel()
            await asyncio.wait([asking])
            self._held = None
            for line in held:
                self._screen.note(*line)
        self._show_board()

    async def _ask(self, gate: GateOpened) -> None:
        client = self._connection.client
        await gates.show(self._screen.err, client, gate)
        try:
            if (reply := await gates.ask(self._screen.err, gate)) is None:
                await client.cancel(self.session.session_id, Steering(by=person()))
                return
            approved, comment = reply
            answer = Answer(approved=approved, comment=self._connection.secrets.mask(comment), by=person())
            await client.answer(self.session.session_id, gate.gate_id, answer)
        except EOFError:
            self._stop.set()
        except Refused as refused:
            if refused.code != "conflict":
                raise
            self._screen.note(f"Your answer was not recorded: {refused.detail}", "yellow")

    def _show_board(self) -> None:
        if self._screen.err.is_interactive:
            self._live = Live(
                console=self._screen.err,
                get_renderable=lambda: board.board(self.session, self._replies),
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()

    def _hide_board(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None
