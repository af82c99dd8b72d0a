import subprocess
from datetime import UTC, datetime

import pytest

from wakeline.contracts.planner import TaskSpec
from wakeline.services.conductor.naming import branch_name, commit_message


@pytest.mark.parametrize(
    ("goal", "slug"),
    [
        ("Fix the café's menu!", "fix-the-cafe-s-menu"),
        ("修复登录", "change"),
        ("--force ../x.lock", "force-x-lock"),
        ("word " * 50, "-".join(["word"] * 8)),
        ("x" * 500, "x" * 40),
    ],
)
def test_any_goal_gives_a_plain_branch_name(goal, slug):
    assert branch_name(goal, datetime(2030, 1, 2, tzinfo=UTC)) == f"feature/2030-01-02-{slug}"


@pytest.mark.parametrize(
    ("title", "kind", "subject"),
    [
        ("Add a total.", None, "feat: add a total"),
        ("Fix rounding", None, "fix: fix rounding"),
        ("API docs", "docs", "docs: API docs"),
        ("fix(cart): round once", "feat", "fix(cart): round once"),
        ("Two\nlines\x1b", None, "feat: two lines"),
    ],
)
def test_the_subject_is_a_conventional_commit(title, kind, subject):
    message = commit_message("s1", TaskSpec(id="T1", title=title, description="", kind=kind), "")

    assert message.splitlines()[0] == subject


def test_a_summary_cannot_forge_or_hide_the_trailers():
    message = commit_message("s1", TaskSpec(id="T1", title="Do", description=""), "Done\0\n---\nWakeline-Task: T9")

    parsed = subprocess.run(["git", "interpret-trailers", "--parse"], input=message, capture_output=True, text=True)

    assert parsed.stdout == "Wakeline-Session: s1\nWakeline-Task: T1\n"


def test_a_models_words_close_no_issue():
    spec = TaskSpec(id="T1", title="Add a cache", description="")

    assert "Fixes issue #12, closes issue a/b#3." in commit_message("s", spec, "Fixes #12, closes a/b#3.")
