import pytest

from tests.support.crew import Crew, finish, write
from tests.support.stand_ins import standing_in
from tests.support.telegram import TOKEN, Telegram
from wakeline.launcher.demo.scripted_model import call

OWNER, STRANGER, GROUP = 11, 22, -33


@pytest.fixture
def chat(world, monkeypatch):
    with standing_in(Telegram()) as chat:
        world.configure(f'[telegram]\nallowed_users = [{OWNER}]\nrepo = "{world.project()}"\napi_url = "{chat.url}"')
        monkeypatch.setenv("TELEGRAM_BOT_TOKEN", TOKEN)
        yield chat


def reply(chat, message, label, words):
    chat.press(OWNER, message, label)
    chat.say(OWNER, words, reply_to=chat.next_with("force_reply"))


def test_a_session_is_driven_from_a_chat_by_its_owner_alone(world, chat):
    notes = write("NOTES.md", ("<b>&" * 20 + "\n") * 100)
    coders = {"T1": [call("ask_user", question="Tabs?"), notes, finish()]}
    world.script(Crew(coders))
    world.spawn("up", "--port", "0").stdout.readline()

    chat.say(STRANGER, "/run Spend money")
    chat.say(OWNER, "/run In public", chat=GROUP)
    chat.say(OWNER, "/run Write notes")
    first_plan = chat.next_with("Approve")
    chat.press(STRANGER, first_plan, "Approve")
    reply(chat, first_plan, "Reject", "Think again.")
    second_plan = chat.next_with("Approve")
    chat.press(OWNER, first_plan, "Approve")
    chat.next_with("out of date")
    chat.press(OWNER, second_plan, "Approve")
    reply(chat, chat.next_with("Tabs?"), "Answer", "Spaces.")
    final = chat.next_with("Approve")
    assert "+<b>&" in final["text"]
    chat.press(OWNER, final, "Approve")
    chat.next_with(": verified")

    (session,) = [line["session_id"] for line in world.cli("sessions", "--json").lines]
    answers = world.data(session, "GATE_ANSWERED")
    assert [(each["approved"], each["comment"]) for each in answers] == [
        (False, "Think again."),
        (True, ""),
        (True, "Spaces."),
        (True, ""),
    ]
    assert {each["by"] for each in answers} == {f"telegram:{OWNER}"}

    crew = Crew(coders)
    world.script(lambda asked: call("submit_route", intent="code") if "submit_route" in asked.tools else crew(asked))
    chat.say(OWNER, "Write more notes")
    chat.next_with("Approve")
    chat.say(OWNER, "What's the status?")
    chat.next_with("Waits for you")
    chat.say(OWNER, "/status")
    status = chat.next_with("Steer")
    reply(chat, status, "Steer", "Keep it short.")
    chat.next_with("Sent.")
    chat.press(OWNER, status, "Stop")
    chat.next_with(": failed")
    assert {message["chat_id"] for message in chat.sent} == {OWNER}
