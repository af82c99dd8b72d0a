"""A stand-in for Telegram's Bot API, with its limits on messages and buttons, its topics and its updates."""

import html
import re
import threading
from itertools import count

from tests.support.waiting import until

TOKEN = "123456:standIn-0123456789abcdefABCDEF"


def refusal(status, description, **parameters):
    return status, {"ok": False, "error_code": status, "description": description, "parameters": parameters}


class Telegram:
    def __init__(self):
        self.updates, self.sent, self.faults = [], [], []
        self._ids = count(1)
        self._arrived = threading.Condition()
        self._read = 0
        self.topics = {}
        """The message that created each open topic, by its id."""

    def create_topic(self, user, chat):
        message = self._message(user, chat) | {"forum_topic_created": {"name": "A topic", "icon_color": 7322096}}
        topic = message["message_id"]
        self.topics[topic] = message | {"message_thread_id": topic, "is_topic_message": True}
        self._add(message=self.topics[topic])
        return topic

    def say(self, user, text, *, chat=None, topic=None, reply_to=None):
        """A reply is written where the message that it answers is."""
        if reply_to:
            chat, topic = reply_to["chat"]["id"], reply_to.get("message_thread_id")
        message = self._message(user, chat or user) | {"text": text} | self._in_topic(topic)
        if reply_to:
            # In a group, a reply begins a thread, which is no topic.
            thread = {"message_thread_id": topic or reply_to["message_id"]} if chat < 0 else {}
            message |= {"reply_to_message": reply_to, **thread}
        self._add(message=message)

    def press(self, user, message, label):
        (row,) = message["reply_markup"]["inline_keyboard"]
        data = next(button["callback_data"] for button in row if button["text"] == label)
        self._add(callback_query={"id": "1", "from": {"id": user}, "message": message, "data": data})

    def next_with(self, words, chat=None):
        """The bot's next message that holds these words, in its text or on a button."""

        def fits(message):
            return words in f"{message['text']} {message.get('reply_markup')}" and chat in (None, message["chat_id"])

        found = until(lambda: list(filter(fits, self.sent[self._read :])))
        self._read = self.sent.index(found[0]) + 1
        return found[0]

    def answer(self, request):
        bot, _, method = request.path.rpartition("/")
        if bot != f"/bot{TOKEN}":
            return refusal(401, "Unauthorized")
        if method == "sendMessage":
            return self.faults.pop(0) if self.faults else self._send(request.json)
        return 200, {"ok": True, "result": self._poll(request.json) if method == "getUpdates" else True}

    def _message(self, user, chat):
        return {"message_id": next(self._ids), "date": 1, "from": {"id": user}, "chat": {"id": chat}}

    def _in_topic(self, topic):
        if topic is None:
            return {}
        return {"message_thread_id": topic, "is_topic_message": True, "reply_to_message": self.topics[topic]}

    def _add(self, **update):
        with self._arrived:
            self.updates.append({"update_id": next(self._ids), **update})
            self._arrived.notify_all()

    def _poll(self, asked):
        with self._arrived:
            self.updates = [update for update in self.updates if update["update_id"] >= asked.get("offset", 0)]
            self._arrived.wait_for(lambda: self.updates, asked["timeout"])
            return self.updates[: asked["limit"]]

    def _send(self, sent):
        inner = re.fullmatch(r"<pre>((?:[^<>&]|&(?:lt|gt|amp);)*)</pre>", sent["text"])
        if inner is None:
            return refusal(400, "Bad Request: can't parse entities")
        text = html.unescape(inner[1])
        if not text.strip() or len(text.encode("utf-16-le")) > 2 * 4096:
            return refusal(400, "Bad Request: message is empty or too long")
        rows = sent.get("reply_markup", {}).get("inline_keyboard", [])
        if any(len(button["callback_data"].encode()) > 64 for row in rows for button in row):
            return refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        topic = sent.get("message_thread_id")
        if topic is not None and self.topics.get(topic, {}).get("chat") != {"id": sent["chat_id"]}:
            return refusal(400, "Bad Request: message thread not found")
        message = sent | self._message(0, sent["chat_id"]) | {"text": text} | self._in_topic(topic)
        self.sent.append(message)
        return 200, {"ok": True, "result": message}
