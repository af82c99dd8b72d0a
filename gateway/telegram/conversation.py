"""Turns the messages and button presses of allowed people into requests to the gateway."""

import logging
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from wakeline.contracts import gateway as api
from wakeline.contracts.ask import Ask, NewFollowUp
from wakeline.contracts.base import Refused
from wakeline.contracts.conductor import GateOpened
from wakeline.gateway.client import Client, Unreachable
from wakeline.gateway.problems import reason_of
from wakeline.gateway.telegram import cards
from wakeline.gateway.telegram.bot_api import BotApi, TelegramFailed
from wakeline.gateway.telegram.cards import BotMessage, Button
from wakeline.gateway.telegram.settings import Telegram
from wakeline.gateway.telegram.topics import ChatTopic, Topics, is_about_a_topic, replied_to, topic_of
from wakeline.gateway.views.awaited import all_paused, awaited, paused_tasks

logger = logging.getLogger(__name__)

HELP = """Ask for a change, or ask a question about the code.
/run GOAL starts a task.
/followup SESSION TEXT asks for more on that session's branch.
/status [SESSION] shows a session, with buttons to steer or stop it."""
PROMPTS = {"reject": "What should change?", "answer": "What is your answer?", "steer": "What should the agents know?"}


class UpdateHandler:
    def __init__(self, bot: BotApi, client: Client, settings: Telegram, topics: Topics) -> None:
        self._bot = bot
        self._client = client
        self._settings = settings
        self._topics = topics
        self._awaiting: dict[tuple[int, int | None], Button] = {}
        """The buttons that need words, by the chat and the message that asked for them."""

    async def handle_update(self, update: dict[str, Any]) -> None:
        press = update.get("callback_query")
        message = (press or update).get("message") or {}
        user, place = (press or message).get("from", {}).get("id", 0), topic_of(message)
        if not self._settings.admits(user, place.chat):
            logger.warning("ignored Telegram user %s in chat %s", user, place.chat)
            return
        try:
            if press:
                # Telegram refuses this for a press that has waited long, and the press still counts.
                with suppress(TelegramFailed):
                    await self._bot.call("answerCallbackQuery", callback_query_id=press["id"])
                await self._handle_button(place, f"telegram:{user}", Button(*press.get("data", "").split(" ")), "")
            elif not is_about_a_topic(message):
                await self._handle_message(place, f"telegram:{user}", message)
        except (Refused, Unreachable, ValidationError) as error:
            await self._bot.send(place, BotMessage(f"That did not work: {reason_of(error)}"))

    async def gate_card(self, session_id: str, gate: GateOpened) -> BotMessage:
        return cards.gate(session_id, gate, await self._client.patch_text(gate.diff.patch) if gate.diff else "")

    async def _handle_message(self, place: ChatTopic, by: str, message: dict[str, Any]) -> None:
        text = message.get("text", "").strip()
        first, *rest = text.split(maxsplit=1) or [""]
        command, words = first.partition("@")[0], "".join(rest)
        key = f"telegram {place.chat} {message['message_id']} {message['date']}"
        earlier = replied_to(message)
        if "forward_origin" in message:
            raise Refused("invalid", "a forwarded message is someone else's words; type your own")
        if text and (button := self._awaiting.pop((place.chat, earlier), None)):
            await self._handle_button(place, by, button, text)
        elif command == "/run":
            order = api.NewSession(goal=words, repo=self._repo(), by=by)
            self._topics.expect(key, place)
            session = await self._client.start(order, key=key)
            await self._topics.choose(session.session_id, place)
            await self._bot.send(place, cards.status(session))
        elif command == "/status":
            found = await self._client.sessions(limit=1, prefix=words[:100])
            if not found:
                raise Refused("not_found", "there is no such session")
            await self._show(place, found[0].session_id)
        elif command == "/followup":
            await self._follow_up(place, by, words, key)
        elif earlier:
            raise Refused("conflict", "that message waits for no reply; press the button again")
        elif text and not text.startswith("/"):
            self._topics.expect(key, place)
            asked = await self._client.ask(Ask(text=text, repo=self._settings.repo, by=by), key=key)
            if asked.session:
                await self._topics.choose(asked.session.session_id, place)
            await self._bot.send(
                place, BotMessage(asked.reply, cards.status(asked.session).buttons if asked.session else ())
            )
        else:
            await self._bot.send(place, BotMessage(HELP))

    async def _follow_up(self, place: ChatTopic, by: str, words: str, key: str) -> None:
        parent, *text = words.split(maxsplit=1) or [""]
        # The whole id, or the "a" of "/followup a test for it" would spend money on some session that begins so.
        found = await self._client.sessions(limit=1, prefix=parent[:100])
        if not text or [each.session_id for each in found] != [parent]:
            raise Refused("invalid", "send /followup SESSION TEXT, with the session's whole id")
        more = NewFollowUp(message=text[0], by=by)
        self._topics.expect(key, place)
        session = await self._client.follow_up(parent, more, key=key)
        await self._topics.choose(session.session_id, place)
        await self._bot.send(place, cards.status(session))

    async def _handle_button(self, place: ChatTopic, by: str, button: Button, words: str) -> None:
        session = await self._client.session(button.session_id)
        name = session.session_id
        gate = next((gate for gate in session.gates if cards.gate_key(gate) == button.gate), None)
        if button.gate and gate is None:
            raise Refused("conflict", "that button is out of date; /status shows what waits now")
        if button.verb == "status":
            await self._show(place, name)
        elif button.verb in ("stop", "drop"):
            await self._bot.send(place, cards.confirmation(session, gate, button))
        elif button.verb in PROMPTS and not words:
            asked = await self._bot.send(
                place, BotMessage(f"{PROMPTS[button.verb]} Reply to this message.", wants_reply=True)
            )
            self._awaiting[place.chat, asked] = button
        else:
            if session.status != "running":
                await self._topics.choose(name, place)
            done, recorded = await self._act(session, gate, button.verb, words, by)
            buttons = (Button("resume", name),) if recorded and recorded.effect == "waiting" else ()
            await self._bot.send(place, BotMessage(f"{done} {recorded.note if recorded else ''}".strip(), buttons))

    async def _act(
        self, session: api.SessionView, gate: GateOpened | None, verb: str, words: str, by: str
    ) -> tuple[str, api.Recorded | None]:
        client, name = self._client, session.session_id
        match verb:
            case "approve" | "reject" | "answer" if gate:
                answer = api.Answer(approved=verb != "reject", comment=words, by=by)
                done = {"approve": "Approved.", "reject": "Rejected.", "answer": "Answered."}[verb]
                return done, await client.answer(name, gate.gate_id, answer)
            case "drop!" if gate:
                refusal = api.Answer(approved=False, by=by)
                return "The task is cancelled.", await client.answer(name, gate.gate_id, refusal)
            case "steer":
                return "Sent.", await client.message(name, api.NewMessage(text=words, may_answer=False, by=by))
            case "pause":
                return "It pauses after the current step.", await client.pause(name, api.Steering(by=by))
            case "stop!":
                return "Cancelled. Finished tasks are still delivered.", await client.cancel(name, api.Steering(by=by))
            case "resume" if session.status == "running" or awaited(session) == [all_paused(session)]:
                return "Resumed.", await client.unpause(name, api.Steering(by=by))
            case "resume":
                paused = ", ".join(paused_tasks(await client.resume(name, api.Resumption(by=by))))
                return f"Resumed. Still paused: {paused}." if paused else "Resumed.", None
        raise Refused("invalid", "that is not one of this bot's buttons")

    async def _show(self, place: ChatTopic, session_id: str) -> None:
        session = await self._client.session(session_id)
        await self._bot.send(place, cards.status(session))
        for gate in session.gates:
            await self._bot.send(place, await self.gate_card(session_id, gate))

    def _repo(self) -> str:
        if self._settings.repo is None:
            raise Refused("setup", "set telegram.repo in config.toml, to say where tasks run")
        return self._settings.repo
