import pytest

from tests.support.crew import Crew, finish, write
from tests.support.scripted_model import call
from tests.support.stand_ins import standing_in
from tests.support.telegram import TOKEN, Telegram

OWNER, STRANGER, GROUP, FORUM = 11, 22, -33, -44


@pytest.fixture
def chat(world, monkeypatch, request):
    with standing_in(Telegram()) as chat:
        who = f"allowed_users = [{OWNER}]\ngroup_chats = {getattr(request, 'param', [])}"
        world.configure(f'[telegram]\n{who}\nrepo = "{world.project()}"\napi_url = "{chat.url}"')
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
    chat.press(OWNER, chat.next_with("Yes, stop it"), "Yes, stop it")
    chat.next_with(": cancelled")
    world.script(Crew({"T3": [call("ask_user", question="How long?")]}))
    chat.say(OWNER, f"/followup {session[0]} word or two")
    chat.next_with("whole id")
    chat.say(OWNER, f"/followup {session} Shorten them")
    chat.next_with("How long?")
    assert {message["chat_id"] for message in chat.sent} == {OWNER}


@pytest.mark.parametrize("chat", [[FORUM]], indirect=True)
def test_in_a_forum_a_session_stays_in_its_topic_across_a_restart_until_the_topic_is_deleted(world, chat):
    crew = Crew({"T1": [call("ask_user", question="Tabs?"), write("NOTES.md", "x\n"), finish()]})
    world.script(lambda asked: call("submit_route", intent="code") if "submit_route" in asked.tools else crew(asked))
    up = world.spawn("up", "--port", "0")
    up.stdout.readline()
    notes, other = chat.create_topic(OWNER, FORUM), chat.create_topic(OWNER, FORUM)

    chat.say(OWNER, "Write notes", chat=FORUM, topic=notes)
    plan = chat.next_with("Approve", FORUM)
    chat.say(OWNER, "What's the status?", chat=FORUM, topic=other)
    status = chat.next_with("Waits for you")
    reply(chat, plan, "Reject", "Think again.")
    chat.next_with("Approve", FORUM)
    up.terminate()
    up.wait()

    world.spawn("up", "--port", "0").stdout.readline()
    (session,) = [line["session_id"] for line in world.cli("sessions", "--json").lines]
    chat.say(OWNER, f"resume {session}")
    chat.next_with("goes on")
    chat.say(OWNER, "/status", chat=FORUM, topic=notes)
    chat.press(OWNER, chat.next_with("Approve", FORUM), "Approve")
    question = chat.next_with("Tabs?", FORUM)
    in_forum = [message for message in chat.sent if message["chat_id"] == FORUM and message is not status]
    assert (status["message_thread_id"], {each.get("message_thread_id") for each in in_forum}) == (other, {notes})

    del chat.topics[notes]
    in_private = next(each for each in chat.sent if each["text"] == question["text"] and each["chat_id"] == OWNER)
    reply(chat, in_private, "Answer", "Spaces.")
    final = chat.next_with("Approve", FORUM)
    assert "message_thread_id" not in final
    chat.say(OWNER, "/help", reply_to=final)
    assert "message_thread_id" not in chat.next_with("waits for no reply", FORUM)
