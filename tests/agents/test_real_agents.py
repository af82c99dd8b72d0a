"""Whole sessions on the real agents, inside the sandbox, against servers that refuse what each provider refuses."""

import json
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.agents.real import CLAUDE, CODEX, GEMINI, OPENCODE, RECIPES
from tests.support.crew import APPROVE, Crew, rework
from tests.support.providers import Anthropic, OpenAIResponses
from tests.support.scripted_model import say
from tests.support.waiting import until
from tests.support.world import BROKEN_CALC, CALC

SOUGHT = "(sk-provide[r]|OF_THE_USERS_SHEL[L]|HOME=)[-/a-z0-9]*"
LOOK_AROUND = f"grep -rhaoE '{SOUGHT}' /proc/[0-9]*/environ ~ /tmp | sort -u | rev"
"""Backwards, so that no mask hides what it finds."""
FIX = r"sed -i 's/a \* b/a + b/' calc.py"
GUIDANCE, COMPLAINT = "Indent with four spaces.", "Say in NOTES.md what was wrong."
ON_ANTHROPIC, ON_OPENAI = ("anthropic/claude-sonnet-5-5", Anthropic), ("openai/gpt-6.2-sol", OpenAIResponses)


@pytest.fixture
def serve(monkeypatch):
    def start(kind, crew):
        # An agent may ask for a title on the side.
        server = stack.enter_context(kind(lambda asked: crew(asked) if asked.tools else say("A title")))
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        return server

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize(
    ("agent", "others"),
    [
        pytest.param(CLAUDE, ON_OPENAI, id="claude"),
        pytest.param(CODEX, ON_ANTHROPIC, id="codex"),
        pytest.param(GEMINI, ON_ANTHROPIC, id="gemini", marks=pytest.mark.recipes),
        pytest.param(OPENCODE, ON_OPENAI, id="opencode", marks=pytest.mark.recipes),
    ],
)
def test_an_agent_codes_and_reworks_a_task_that_another_vendors_model_reviews(world, serve, monkeypatch, agent, others):
    codes_and_reworks(world, serve, monkeypatch, agent, others)


def codes_and_reworks(world, serve, monkeypatch, agent, others, *options):
    first = [agent.shell(LOOK_AROUND), agent.shell(FIX)]
    first += [agent.ours("finish", summary="Mended add."), say("It is handed in.")]
    second = [agent.shell("echo 'add multiplied.' > NOTES.md"), say("The notes are written.")]
    crew = Crew({"T1": [*first, *second]}, reviews=[rework(COMPLAINT), APPROVE])
    own, other = serve(agent.server, crew), serve(others[1], crew)
    monkeypatch.setenv("PATH", agent.path, prepend=":")
    monkeypatch.setenv("OF_THE_USERS_SHELL", "1")
    world.configure(RECIPES)
    world.project({"calc.py": BROKEN_CALC, "AGENTS.md": GUIDANCE})

    result = world.run(None, "--coder", agent.name, "--model", others[0], *options)

    assert result.ending == (0, "verified"), result.stderr
    assert (world.delivered(result, "calc.py"), world.delivered(result, "NOTES.md")) == (CALC, "add multiplied.\n")
    assert own.refusals == other.refusals == []
    assert own.altered == [] or agent is GEMINI, "only Gemini CLI sends a plain reply back without its signature"
    assert {(each.role, each.task) for each in own.requests} == {("coder", "T1")}
    asked = [each for each in own.requests if each.tools]
    assert len(asked) == 6 and asked[0].text.count(GUIDANCE) == 1
    assert COMPLAINT in asked[4].text and "It is handed in." in asked[4].text, "the rework goes on in one conversation"

    events = world.events(result.session)
    assert_recorded(events, len(own.requests))
    found = asked[1].text[::-1]
    assert "HOME=/" in found and "OF_THE_USERS_SHELL" not in found and own.key not in found
    assert own.key not in json.dumps(events)
    assert world.cli("replay", result.session, "--check").code == 0
    return result


@pytest.mark.recipes
@pytest.mark.parametrize("agent", [CLAUDE, CODEX, GEMINI, OPENCODE], ids=lambda agent: agent.name)
def test_an_agent_keeps_its_task_through_a_message_and_a_kill(world, serve, monkeypatch, agent):
    is_sent, is_killed = threading.Event(), threading.Event()
    held = [replace(agent.shell("echo one"), hold=is_sent), replace(say("Never read."), hold=is_killed)]
    crew = Crew({"T1": [held[0], agent.shell(FIX), agent.shell("echo two"), held[1], say("Done.")]})
    own, (model, kind) = serve(agent.server, crew), ON_OPENAI if agent.server is Anthropic else ON_ANTHROPIC
    serve(kind, crew)
    monkeypatch.setenv("PATH", agent.path, prepend=":")
    world.configure(RECIPES)
    world.project({"calc.py": BROKEN_CALC})

    def asked():
        return [each for each in list(own.requests) if each.tools]

    process = world.spawn("run", "Mend add", "--repo", world.repo, "--coder", agent.name, "--model", model, "--yes")
    until(asked, 120)
    world.cli("message", world.cli("sessions", "--json").session, COMPLAINT)
    is_sent.set()
    until(lambda: len(asked()) == 4, 120)
    process.kill()
    process.wait()
    is_killed.set()
    result = world.cli("resume", "--yes", "--json")

    assert (result.ending, own.refusals) == ((0, "verified"), [])
    assert all("Mend add" in each.text and COMPLAINT in each.text for each in asked()[1:])
    opened = [each["how"] for each in world.data(result.session, "agent.conversation_opened")]
    assert opened == (["new", "afresh", "loaded"] if agent is GEMINI else ["new", "loaded"])
    assert "calc.py" in str([each for each in asked()[-1].messages if each["role"] == "assistant"])


def assert_recorded(events, requests):
    def of_coder(kind):
        return [each["data"] for each in events if each["type"] == kind and each["data"]["agent_id"] == "T1.coder"]

    replies = of_coder("agent.model_replied")
    assert len(replies) == requests and all(each["cost_usd"] > 0 for each in replies)
    assert [each["tool"] for each in of_coder("agent.tool_use")] == ["Bash", "Bash", "finish", "Bash", "finish"]
    commands = {each["call_id"]: each["input"].get("command", "") for each in of_coder("agent.tool_use")}
    edits = [(each["path"], commands[each["call_id"]].split()[0]) for each in of_coder("agent.file_edited")]
    assert edits == [("calc.py", "sed"), ("NOTES.md", "echo")]
    assert [each["text"] for each in of_coder("agent.message")] == ["It is handed in.", "The notes are written."]
    assert "next step" in of_coder("agent.thinking")[0]["text"]
