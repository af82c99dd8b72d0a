import os
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from wakeline.cli import app, queue_input, stdin
from wakeline.contracts import (
    agent,
    audit,
    bases,
    batches,
    gateway,
    images,
    integrity,
    memory_api,
    planner,
    preview,
    repository,
    session,
    settings,
)
from wakeline.contracts.base import Refused
from wakeline.contracts.tools.crew import MAX_LESSON_CHARS
from wakeline.contracts.tools.submissions import MAX_BULLET_CHARS
from wakeline.contracts.worker import MAX_COMMAND_CHARS
from wakeline.gateway import server
from wakeline.gateway.exchange import files
from wakeline.gateway.github import checks
from wakeline.launcher import config
from wakeline.services.planner import brief, skills
from wakeline.services.workspace.sandboxes import defaults
from wakeline.services.workspace.snapshots import changes
from wakeline.services.workspace.tools import shell


def longest(model, field):
    return next(rule.max_length for rule in model.model_fields[field].metadata if hasattr(rule, "max_length"))


LIMITS = {
    "Goal": session.MAX_GOAL_CHARS,
    "Items of": batches.MAX_ITEMS,
    "File of goals": queue_input.MAX_FILE_BYTES,
    "Images of": images.MAX_GOAL_IMAGES,
    "Image file": images.MAX_IMAGE_FILE_BYTES,
    "Image's area": images.MAX_IMAGE_PIXELS,
    "Image's longer": images.MAX_STORED_SIDE,
    "Stored image": images.MAX_STORED_BYTES,
    "Message": session.MAX_MESSAGE_CHARS,
    "Quoted": session.MAX_QUOTED_CHARS,
    "Test command": MAX_COMMAND_CHARS,
    "`config.toml`": config.MAX_FILE_BYTES,
    "Profile": longest(settings.Profile, "prompt"),
    "`repeat`": settings.MAX_REPEAT,
    "Guidance": brief.MAX_GUIDANCE_CHARS,
    "List of skills": skills.MAX_LIST_CHARS,
    "README": brief.MAX_README_CHARS,
    "Plan": planner.MAX_PLAN_TASKS,
    "Task's title": longest(planner.TaskSpec, "title"),
    "Model's reply": agent.MAX_REPLY_BYTES,
    "Agent's shell": shell.MAX_COMMAND_BYTES,
    "File that": defaults.MAX_FILE_BYTES,
    "File that is only": changes.MAX_MOVED_BYTES,
    "New files": changes.MAX_STEP_FILES,
    "New content": changes.MAX_STEP_BYTES,
    "Repository": repository.MAX_PACK_BYTES,
    "File of a base": bases.MAX_FILE_BYTES,
    "Whole base": bases.MAX_BASE_BYTES,
    "Files of one": files.MAX_BYTES,
    "Nesting": files.MAX_DEPTH,
    "REST": gateway.MAX_BODY_BYTES,
    "WebSocket": server.MAX_CLIENT_FRAME_BYTES,
    "MCP": stdin.MAX_LINE_BYTES,
    "SQL": audit.MAX_SQL_CHARS,
    "Memory": memory_api.MAX_TEXT_CHARS,
    "Lesson": MAX_LESSON_CHARS,
    "Playbook": MAX_BULLET_CHARS,
    "Secret": integrity.MAX_SECRET_CHARS,
    "Request to": preview.CHUNK_BYTES,
    "Response": preview.MAX_RESPONSE_BYTES,
    "Log of": checks.MAX_LOG_BYTES,
}


def test_the_manual_states_each_limit_as_the_code_has_it():
    page = (Path(__file__).parents[2] / "docs/configuration.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| (.+?) \| ([\d,]+) (\w+) \|", page)

    for (name, limit), (row, number, unit) in zip(LIMITS.items(), rows, strict=True):
        assert row.startswith(name)
        assert int(number.replace(",", "")) * {"KiB": 2**10, "MiB": 2**20}.get(unit, 1) == limit, row


@pytest.mark.parametrize(
    ("command", "piped", "cause"),
    [
        ("run -", b"x" * 50_001, "goal: it has 50,001 characters, and the limit is 50,000"),
        ("run -", "Go".encode("utf-16"), "the goal on stdin is not UTF-8"),
        ("run -", "Go".encode("utf-16-le"), "NUL"),
        ("run -", b"\r\n", "empty"),
        ("run -", None, "the goal on stdin is over the limit of 50,000 characters"),
        ("query -", None, "the query on stdin is over the limit of 50,000 characters"),
        ("query -", b"x" * 50_001, "sql: it has 50,001 characters, and the limit is 50,000"),
        ("purge", None, "the secret on stdin is over the limit of 100,000 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_or_huge_stdin_is_refused(home, command, piped, cause):
    result = CliRunner().invoke(app, command.split(), input=piped or bytes(2**20), catch_exceptions=False)

    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1) and cause in result.stderr


def test_stdin_as_windows_saves_it_is_the_same_text():
    with CliRunner().isolation(input="Caf\u00e9\r\nbar\r\n".encode("utf-8-sig")):
        assert stdin.read_text("the goal", 8) == "Caf\u00e9\nbar"


def test_an_endless_line_ends_the_input_and_is_refused(monkeypatch):
    monkeypatch.setattr(stdin, "os", SimpleNamespace(**vars(os) | {"read": lambda _, size: b"x" * size}))

    with pytest.raises(Refused, match="16,777,216 bytes"), stdin.bounded_lines():
        sys.stdin.readline()
