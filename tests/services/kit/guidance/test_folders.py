import json

import pytest

from tests.services.kit.agents.turns import WHO, beginning, next_step, reply
from wakeline.contracts.agent import ContextCompacted, UserMessage
from wakeline.contracts.planner import BriefPrepared
from wakeline.contracts.project_commands import Commands
from wakeline.services.kit.agents.loop import LAST_STEPS, advance
from wakeline.services.kit.agents.state import GiveGuidance

FOLDERS = ("web", "web/my app", "api", "app/(shop)")


def briefed():
    log, index = beginning(), {folder: (f"{folder}/AGENTS.md",) for folder in FOLDERS}
    log.add(BriefPrepared(stacks=(), commands=Commands(), guidance="", readme="", layout="", folder_guidance=index))
    return log


def step(log, *calls, number=1, **result):
    log.add(reply(*((tool, json.dumps(given)) for tool, given in calls), step=number))
    for _ in calls:
        assert log.state.calls(["a"]) == []
        (use,) = next_step(log)
        log.add(use, use.result("ok", **result))


@pytest.mark.parametrize(
    ("tool", "given", "folders"),
    [
        ("Read", {"file_path": "/repo/web/my app/src/a.ts"}, ["web", "web/my app"]),
        ("Read", {"file_path": "./web/../api/a.py"}, ["api"]),
        ("Read", {"file_path": "website/a.ts"}, []),
        ("Read", {"file_path": "/tmp/api/a.py"}, []),
        ("Glob", {"pattern": "api/**/*.py"}, ["api"]),
        ("Grep", {"pattern": "api", "path": "web", "glob": "my app/*.ts"}, ["web", "web/my app"]),
        ("Bash", {"command": r"ls app/\(shop\)/page.tsx"}, ["app/(shop)"]),
        ("Bash", {"command": "pytest api/test_a.py::test_b"}, ["api"]),
        ("Bash", {"command": "(cd web&&cat 'my app/a' api)"}, ["web", "web/my app"]),
        ("Bash", {"command": "git commit -m 'mend the api'"}, []),
    ],
)
def test_a_call_brings_the_guidance_of_the_folders_that_it_names(tool, given, folders):
    log = briefed()

    step(log, (tool, given))

    assert log.state.agents["a"].guidance.owed == tuple(f"{folder}/AGENTS.md" for folder in folders)


def test_a_command_starts_where_the_last_one_ended():
    log = briefed()

    step(log, ("Bash", {"command": "cd $PLACE"}), ("Bash", {"command": "ls ../api"}), folder="web")

    assert log.state.agents["a"].guidance.owed == ("web/AGENTS.md", "api/AGENTS.md")


def test_guidance_comes_once_between_steps_and_outlasts_a_compaction():
    log, files = briefed(), ("api/AGENTS.md",)
    step(log, ("Read", {"file_path": "api/a.py"}), ("Read", {"file_path": "api/b.py"}))
    assert (next_step(log), log.state.calls(["a"])) == ([], [GiveGuidance("a", files)])

    log.add(UserMessage(**WHO, origin="guidance", text="RULES", guidance_files=files))
    step(log, ("Read", {"file_path": "api/c.py"}), number=2)
    log.add(ContextCompacted(**WHO, keep_from=3, notes=""))

    assert log.state.calls(["a"]) == []
    assert [message["content"] for message in log.state.agents["a"].conversation.messages] == ["THE TASK", "RULES"]


def test_guidance_does_not_take_the_place_of_the_warning_that_few_steps_are_left():
    log = briefed()
    step(log, ("Read", {"file_path": "api/a.py"}), number=9)
    log.add(UserMessage(**WHO, origin="guidance", text="RULES", guidance_files=("api/AGENTS.md",)))

    (warning,) = advance(log.state.agents["a"], log.session, LAST_STEPS)
    log.add(warning)

    assert "replies left" in warning.text
    assert advance(log.state.agents["a"], log.session, LAST_STEPS)[0].WIRE == "agent.model_requested"
