"""The screen, with a tab for each conversation. Closing it stops or pauses its sessions, so none goes on spending."""

import asyncio
import signal
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any, ClassVar

from rich.console import Group
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Footer, Input, Static, TabbedContent, TabPane

from wakeline.cli.caller import is_attended
from wakeline.cli.chat.tab import COMMANDS, ChatOptions, ChatTab
from wakeline.cli.connection import connect, person
from wakeline.cli.terminal import board
from wakeline.cli.terminal.screen import Screen, one_line, styled
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.worker import RunOptions
from wakeline.gateway.client import Unreachable
from wakeline.gateway.views.wording import spaced

REFRESH_SECONDS = 0.25
LINES_A_WIDGET = 40


class Transcript(VerticalScroll, can_focus=False):
    """Lines share a widget, since Textual lays out every widget again whenever one is added."""

    def __init__(self, opening: Text) -> None:
        self._last, self._text = Static(opening), opening
        super().__init__(self._last)

    def add(self, text: Text) -> None:
        if self._text.plain.count("\n") + 1 < LINES_A_WIDGET:
            self._text = Text("\n").join([self._text, text])
            self._last.update(self._text)
        else:
            self._last, self._text = Static(text), text
            self.mount(self._last)


class Chat(App[None]):
    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = "Input"
    CSS = """
    TabbedContent, ContentSwitcher, TabPane { height: 1fr; }
    VerticalScroll, #standing { padding: 0 1; }
    #replies { max-height: 40%; }
    #standing { height: 1; color: $text-muted; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+n", "new", "New session", priority=True),
        Binding("tab", "switch(1)", "Next", priority=True),
        Binding("shift+tab", "switch(-1)", show=False, priority=True),
        Binding("pageup", "scroll(-1)", "Scroll", priority=True),
        Binding("pagedown", "scroll(1)", show=False, priority=True),
        Binding("ctrl+q", "quit", "Stop and leave", priority=True),
    ]

    def __init__(self, options: ChatOptions) -> None:
        super().__init__()
        self.conversations: dict[str, ChatTab] = {}
        self._options = options
        self._tabs = TabbedContent()
        self._replies = Static(id="replies")
        self._status_line = Static(id="standing")
        self._submissions: set[asyncio.Task[None]] = set()
        """Not Textual's workers, since those are cancelled on leaving, and a request may have started a session."""
        self._seen: dict[str, SessionView | None] | None = None
        """Each tab's session, as it stood when the line that is being typed was begun."""

    def compose(self) -> ComposeResult:
        yield self._tabs
        yield self._replies
        yield self._status_line
        yield Input(placeholder="A change, a question, a message, or a /command")
        yield Footer()

    async def on_mount(self) -> None:
        await self.action_new()
        self.set_interval(REFRESH_SECONDS, self._label)
        self.set_interval(REFRESH_SECONDS, self._show_replies)

    async def action_new(self) -> None:
        name = f"tab-{len(self.conversations) + 1}"
        page = Transcript(styled(f"In {self._options.repo}. Commands: {COMMANDS}", "dim"))

        def show(text: Text) -> None:
            if self.is_running and page.is_attached:
                page.add(text)

        self.conversations[name] = ChatTab(self._options, show)
        await self._tabs.add_pane(TabPane("new", page, id=name))
        self._tabs.active = name
        page.anchor()

    def action_switch(self, step: int) -> None:
        names = list(self.conversations)
        self._tabs.active = names[(names.index(self._tabs.active) + step) % len(names)]

    def action_scroll(self, pages: int) -> None:
        page = self._tabs.get_pane(self._tabs.active).query_one(VerticalScroll)
        (page.scroll_page_down if pages > 0 else page.scroll_page_up)(animate=False)

    def on_input_changed(self, changed: Input.Changed) -> None:
        if not changed.value:
            self._seen = None
        elif self._seen is None:
            self._seen = {name: conversation.session for name, conversation in self.conversations.items()}

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        seen = (self._seen or {}).get(self._tabs.active)
        submitted.input.clear()
        if line := submitted.value.strip():
            submission = asyncio.create_task(self.conversations[self._tabs.active].submit(line, seen))
            self._submissions.add(submission)
            submission.add_done_callback(self._submissions.discard)

    def _show_replies(self) -> None:
        if not (self.is_running and self._tabs.active):
            return
        conversation = self.conversations[self._tabs.active]
        agents = conversation.session.agents if conversation.session else ()
        writing = [board.activity(agent, reply) for agent in agents if (reply := conversation.replies.of(agent))]
        self._replies.display = bool(writing)
        if writing:
            self._replies.update(Group(*writing))

    def _label(self) -> None:
        if not self.is_running:
            return
        for name, conversation in self.conversations.items():
            if session := conversation.session:
                label, tab = f"{one_line(session.title, 24)} ({spaced(session.label)})", self._tabs.get_tab(name)
                if tab.label_text != label:
                    tab.label = Content(label)
        shown = self.conversations[self._tabs.active].session if self._tabs.active else None
        standing = styled(f"{shown.session_id}  {board.spending(shown.spend)}" if shown else "")
        self._status_line.update(standing, layout=False)


async def chat(repo: str, test: str | None, flags: Mapping[str, Any]) -> None:
    if not is_attended():
        raise Refused("setup", "chat needs a terminal; in a script, use `wakeline ask`")
    async with opened(repo, test, RunOptions(**flags, by=person())) as app:
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, app.exit)
        await app.run_async()


@asynccontextmanager
async def opened(repo: str, test: str | None, choices: RunOptions) -> AsyncIterator[Chat]:
    async with connect() as connection, connection.worker() as worker:
        app = Chat(ChatOptions(connection, worker.name if worker else None, repo, test, choices))
        try:
            yield app
        finally:
            # Every session is stopped before anything is printed, since the terminal may be gone.
            notices = await asyncio.gather(*map(_leave, app.conversations.values()))
            for notice in filter(None, notices):
                Screen().note(notice)


async def _leave(conversation: ChatTab) -> str | None:
    try:
        name = await conversation.leave()
    except (Refused, Unreachable) as error:
        return f"A session may still be running, since it could not be paused: {error}"
    return name and f"Session {name} is stopped. `wakeline resume {name}` continues it."
