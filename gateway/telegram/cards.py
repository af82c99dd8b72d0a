"""The bot's messages, and the buttons under them. No I/O."""

import html
from dataclasses import dataclass
from typing import Any, NamedTuple

from wakeline.contracts.base import digest_of
from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.gateway import SessionView
from wakeline.gateway.views.awaited import also_drops
from wakeline.gateway.views.wording import closing_lines, cost_of, how_far, spaced

MESSAGE_UNITS = 4096
PATCH_CHARS = 30_000
LABELS = {"drop": "Cancel the task", "stop!": "Yes, stop it", "drop!": "Yes, cancel it"}
"""A verb that ends in `!` is the confirmation of the one without."""


class Button(NamedTuple):
    verb: str
    session_id: str
    gate: str = ""
    """The `gate_key` of the one gate that it can answer."""

    @property
    def label(self) -> str:
        return LABELS.get(self.verb, self.verb.capitalize())


@dataclass(frozen=True)
class BotMessage:
    text: str
    buttons: tuple[Button, ...] = ()
    wants_reply: bool = False

    def markup(self) -> dict[str, Any]:
        if self.wants_reply:
            return {"reply_markup": {"force_reply": True}}
        row = [{"text": button.label, "callback_data": " ".join(button)} for button in self.buttons]
        return {"reply_markup": {"inline_keyboard": [row]}} if row else {}


def gate_key(gate: GateOpened) -> str:
    """A button holds only 64 bytes, and a gate's id can be longer."""
    return digest_of(gate.gate_id.encode())[:16]


def split_message(text: str) -> list[str]:
    """Parts that each fit a message, measured in UTF-16. In `<pre>`, a model's text makes no link or command."""
    parts = []
    while text:
        head = text[:MESSAGE_UNITS].encode("utf-16-le", "replace")[: 2 * MESSAGE_UNITS].decode("utf-16-le", "ignore")
        end = len(head) if len(head) == len(text) else head.rfind("\n") + 1 or len(head)
        parts.append(head[:end])
        text = text[end:]
    return [f"<pre>{html.escape(part, quote=False)}</pre>" for part in parts if part.strip()]


def status(session: SessionView) -> BotMessage:
    lines = [
        f"Session {session.session_id}: {spaced(session.label)}",
        session.title,
        how_far(session).capitalize(),
        *(f"{task.task_id} ({spaced(task.label)}): {task.title}" for task in session.tasks),
        *closing_lines(session),
        f"Cost: {cost_of(session.spend)}",
    ]
    is_moving = session.status == "running" and not session.pauses
    verbs = ("status", "steer", "pause" if is_moving else "resume", "stop") if session.is_unfinished else ()
    return BotMessage("\n".join(filter(None, lines)), tuple(Button(verb, session.session_id) for verb in verbs))


def confirmation(session: SessionView, opened: GateOpened | None, button: Button) -> BotMessage:
    what = f"task {opened.task_id} of session" if opened else "session"
    question = f"Cancel {what} {session.session_id}? Its work can still be had as a branch."
    question = f"{question} {also_drops(session, opened.task_id if opened else None)}".strip()
    return BotMessage(f"{question}\n{session.title}", (button._replace(verb=f"{button.verb}!"),))


def gate(session_id: str, opened: GateOpened, patch: str) -> BotMessage:
    clipped = f"Only the start of the diff is shown. Read all of it with: wakeline diff {session_id}"
    tasks = (
        "\n".join([f"{task.id}: {task.title}", task.description, *(f"- {each}" for each in task.acceptance)])
        for task in opened.tasks
    )
    parts = [
        f"Session {session_id}: {opened.title}",
        opened.text,
        *tasks,
        patch[:PATCH_CHARS],
        clipped if len(patch) > PATCH_CHARS else "",
        *(f"Look closely: {flag}" for flag in opened.flags),
        *(each.line for each in opened.concerns),
    ]
    verbs = ("answer" if opened.kind == "question" else "approve", "drop" if opened.by_guardian else "reject")
    return BotMessage(
        "\n\n".join(filter(None, parts)), tuple(Button(verb, session_id, gate_key(opened)) for verb in verbs)
    )
