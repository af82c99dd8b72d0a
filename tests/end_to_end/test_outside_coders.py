"""Whole sessions in which a scripted ACP agent codes."""

import json

import pytest

from tests.support.acp_agent import install
from tests.support.chaos import processes_of
from tests.support.crew import APPROVE, Crew, plan, rework, task
from tests.support.scripted_model import Answer
from tests.support.waiting import until
from tests.support.world import API_KEY, BROKEN_CALC, CALC, TESTS

FIX = ("bash", "sed -i 's/a \\* b/a + b/' calc.py")
FINISH = ("tool", "finish", {"summary": "Mend add."})
PLANS = [plan(task("T1", "Mend add", kind="fix"))]
HELLO = Answer(text="Hello.")


def configure(world, script, more="", **agent):
    world.configure(install(world.folder / "agent", script, **agent) + more)
    world.project({"calc.py": BROKEN_CALC, "AGENTS.md": "Prefer plain words.\n", "docs/AGENTS.md": "Wrap at 70.\n"})


def prompts(world, session):
    """Those of its conversation, each time that the agent recalled them."""
    said = (each["text"] for each in world.data(session, "agent.message") if each["agent_id"].startswith("T"))
    return [json.JSONDecoder().raw_decode(text)[0] for text in said if text.startswith('["')]


def replays(world, *results):
    checks = [world.cli("replay", result.session, "--check") for result in results]
    return [each.stdout + each.stderr for each in checks if each.code] == []


def test_an_agent_is_confined_recorded_sent_back_forked_and_followed_up(world):
    script = {
        "Add a note": [("recall",), ("write", "NOTES.md", "x\n"), FINISH],
        "Explain it": [
            ("recall",),
            ("write", "docs/add.md", "It adds.\n"),
            ("bash", "grep -a 'sleep.20[0]' /proc/*/cmdline >>docs/add.md"),
            ("say", "Mend and explain add."),
        ],
        "Wrap at 70": [
            FIX,
            ("quietly", "(sleep 200; :) >/dev/null 2>&1 &"),
            ("tool", "save_memory", {"content": "add once multiplied.", "memory_type": "error_fix"}),
            ("tool", "report_discovery", {"type": "technical_debt", "title": "Tidy sub", "description": "It is far."}),
            FINISH,
            ("bash", "echo late >late.txt"),
        ],
        "": [
            ("junk",),
            ("model",),
            ("bash", "(env; cat /proc/*/environ; grep -rh . ~ 2>/dev/null) | tr '\\0' '\\n' | grep -a sk- | rev"),
            ("bash", "cat docs/AGENTS.md >/dev/null"),
            ("model",),
        ],
    }
    configure(world, script, model="openai/a", http=False)
    crew = Crew({"T1": [HELLO]}, plans=PLANS, reviews=[rework("Explain it."), APPROVE])

    result = world.run(crew, "--coder", "scripted")

    assert result.ending == (0, "verified")
    assert world.git("diff", "--name-only", "main", result.final["branch"]).split() == ["calc.py", "docs/add.md"]
    assert world.delivered(result, "docs/add.md") == "It adds.\n", "its first turn's command has outlived that"
    ((first, guidance, feedback),) = prompts(world, result.session)
    assert "Mend add" in first and "Prefer plain words." in first and "Wrap at 70." in guidance
    assert "Explain it." in feedback and "Mend add" not in feedback
    assert [each["summary"] for each in world.data(result.session, "TASK_SUBMITTED")] == [
        "Mend add.",
        world.data(result.session, "agent.turn_ended")[-1]["last_words"],
    ]
    (asked,) = world.asked("T1")
    assert asked.headers["Authorization"] == f"Bearer {API_KEY}" and world.asked("review")[0].model != asked.model
    log = json.dumps(world.events(result.session))
    assert API_KEY not in log and API_KEY[::-1] not in log
    assert result.final["spend_by_role"]["coder"]["model_calls"] == 1 and world.data(result.session, "MEMORY_SAVED")
    assert "It is proposed to the developer" in str(world.data(result.session, "agent.thinking"))
    assert "sed -i" in world.cli("blame", "calc.py:2", "--repo", world.repo, "--rev", result.final["branch"]).stdout

    returned = world.events(result.session, "TASK_RETURNED")[0]["append_end"]
    fork = world.cli("fork", result.session, "--at", returned, "--yes", "--json")
    later = world.cli("follow-up", result.session, "Add a note", "--yes", "--json")

    assert fork.ending == later.ending == (0, "verified")
    assert prompts(world, fork.session)[-1] == [first, guidance, feedback]
    assert prompts(world, later.session)[-1][:3] == [first, guidance, feedback]
    assert replays(world, result, fork, later)


def test_the_budget_and_a_question_stop_an_agent_and_one_that_cannot_load_starts_afresh(world):
    script = {
        "Spaces.": [("recall",), FINISH],
        "was stopped": [("tool", "ask_user", {"question": "Tabs or spaces?"})],
        "": [FIX, *[("model",)] * 20, FINISH],
    }
    configure(world, script, model="openai/a", loads=False)
    dear = Answer(text="Hm.", usage={"prompt_tokens": 400_000, "completion_tokens": 0})

    stopped = world.run(Crew({"T1": [dear]}, plans=PLANS), "--coder", "scripted", "--budget", "1")

    assert (*stopped.ending, stopped.final["cause"], len(world.asked("T1"))) == (3, "waiting", "budget", 3)
    assert stopped.final["cost_usd"] == pytest.approx(1.2, abs=0.05)

    asking = world.cli("resume", "--budget", "2", "--yes", "--json")
    assert (*asking.ending, asking.final["cause"]) == (3, "waiting", "question")
    world.cli("message", asking.session, "Spaces.")
    result = world.cli("resume", "--yes")

    assert result.code == 0 and "starts afresh" in result.stderr and "cannot load a conversation" in result.stderr
    ((only,),) = prompts(world, asking.session)
    assert all(words in only for words in ("You are a coder", "Mend add", "Bash(sed -i", "Tabs or spaces?"))
    assert replays(world, asking)


def test_a_message_reaches_an_agent_and_it_goes_on_in_its_conversation_after_a_kill(world):
    script = {
        "was cut off": [("recall",), FINISH],
        "Be brief.": [FIX, ("bash", "touch half.txt; sleep 200")],
        "": [("bash", "true"), ("wait",)],
    }
    configure(world, script)
    world.script(Crew({}, plans=PLANS))

    def commands():
        return [
            each for each in world.cli("events").lines if each["type"] == "agent.tool_use" and each["data"]["reported"]
        ]

    process = world.spawn("run", "Fix add", "--repo", world.repo, "--coder", "scripted", "--yes")
    world.cli("message", until(commands)[0]["session_id"], "Be brief.")
    until(lambda: len(commands()) == 3)
    process.kill()
    process.wait()
    until(lambda: not processes_of(world.folder / "agent"))
    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (0, "verified") and world.delivered(result, "calc.py") == CALC
    assert world.git("diff", "--name-only", "main", result.final["branch"]) == "calc.py"
    assert [each["how"] for each in world.data(result.session, "agent.conversation_opened")] == ["new", "loaded"]
    ((first, message, resumed),) = prompts(world, result.session)
    assert "Mend add" in first and "Be brief." in message and "Be brief." not in resumed
    assert sum(each["interrupted"] for each in world.data(result.session, "agent.tool_completed")) == 1
    assert replays(world, result)


def test_a_crash_a_hang_and_a_models_error_are_failures_and_a_cheat_is_not_verified(world):
    script = {
        "cannot be verified": [FINISH],
        "ended early": [("write", "test_calc.py", TESTS.replace("== 5", "== 6")), FINISH],
        "your task.\n\n[Wakeline] Your last turn": [("model",)],
        "was cut off": [("hang",)],
        "": [("crash", "Out of luck")],
    }
    configure(world, script, "[limits]\nmodel_seconds = 3\n", model="openai/a")
    denied = Answer(status=401, error="That key is not valid.")

    stopped = world.run(Crew({"T1": [denied]}, plans=PLANS), "--coder", "scripted")

    assert (*stopped.ending, stopped.final["cause"]) == (3, "waiting", "model")
    crash, hang, error = world.data(stopped.session, "agent.turn_failed")
    assert [each["kind"] for each in (crash, hang, error)] == ["crash", "hang", "model"]
    assert "Out of luck" in crash["error"] and "That key is not valid." in error["error"]
    assert "is asked again" not in stopped.stderr, "only the agent knows whether it will ask again"
    assert [each["how"] for each in world.data(stopped.session, "agent.conversation_opened")] == [
        "new",
        "loaded",
        "new",
    ]
    assert not world.data(stopped.session, "TASK_SUBMITTED") and "--coder NAME" in world.cli("status").stdout

    result = world.cli("resume", "--yes", "--json")

    assert result.ending == (4, "unverified")
    assert replays(world, result)


def test_a_program_that_does_not_speak_acp_is_tried_once(world):
    world.configure('[agents.mute]\ncommand = ["sleep", "200"]\n[limits]\nmodel_seconds = 2\n')

    stopped = world.run(Crew({}, plans=PLANS), "--coder", "mute")

    (failure,) = world.data(stopped.session, "agent.turn_failed")
    assert stopped.ending == (3, "waiting") and "did not answer initialize" in failure["error"]
    assert " ".join(stopped.stderr.split()).count("did not answer initialize") == 1, stopped.stderr
