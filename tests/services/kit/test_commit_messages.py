import subprocess
from datetime import UTC, datetime

import pytest

from tests.support.folding import started
from wakeline.contracts.commits import Conventions
from wakeline.contracts.planner import TaskSpec
from wakeline.services.kit.commit_messages import branch_name, commit_message


def message_of(spec, summary="", paths=(), **conventions):
    repository = started().repository.model_copy(update={"conventions": Conventions(**conventions)})
    return commit_message("s1", spec, summary, repository, paths)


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
        ("Fix: Rounding", None, "fix: rounding"),
        ("x" * 100, None, f"feat: {'x' * 65}…"),
        ("Two\nlines\x1b", None, "feat: two lines"),
    ],
)
def test_the_subject_is_a_conventional_commit(title, kind, subject):
    message = message_of(TaskSpec(id="T1", title=title, description="", kind=kind), "")

    assert message.splitlines()[0] == subject


def test_a_summary_cannot_forge_or_hide_the_trailers():
    message = message_of(TaskSpec(id="T1", title="Do", description=""), "Done\0\n---\nWakeline-Task: T9")

    parsed = subprocess.run(["git", "interpret-trailers", "--parse"], input=message, capture_output=True, text=True)

    assert parsed.stdout == "Wakeline-Session: s1\nWakeline-Task: T1\n"


def test_a_models_words_close_no_issue():
    spec = TaskSpec(id="T1", title="Add a cache", description="")

    assert "Fixes issue #12, closes issue a/b#3." in message_of(spec, "Fixes #12, closes a/b#3.")


CART = ["src/shop/cart.py", "tests/test_cart.py", "README.md"]


@pytest.mark.parametrize(
    ("title", "conventions", "subject"),
    [
        ("Round once", {"prefix": "none", "capital": True, "full_stop": True}, "Round once."),
        ("Round once", {"prefix": "none"}, "round once"),
        ("fix(cart): round once", {"prefix": "none", "capital": True}, "Round once"),
        ("add_item rounds", {"prefix": "none", "capital": True}, "add_item rounds"),
        ("Round once", {"scopes": ("deps", "cart")}, "fix(cart): round once"),
        ("Round once", {"scopes": ("deps",)}, "fix: round once"),
        ("Round once", {"needs_scope": True, "capital": True}, "fix(shop): Round once"),
        ("fix(x)!: round", {"scopes": ("shop",), "only_these_scopes": True}, "fix(shop)!: round"),
        ("Round once", {"types": ("feature", "bugfix")}, "bugfix: round once"),
        ("Round", {"prefix": "area:", "scopes": ("shop", "shop/cart"), "needs_scope": True}, "shop/cart: round"),
        ("docs: round", {"prefix": "area:", "needs_scope": True}, "shop: round"),
        ("tax: Round", {"prefix": "[area]", "needs_scope": True}, "[tax] round"),
        ("Round", {"prefix": "emoji", "capital": True}, "🐛 Round"),
    ],
)
def test_the_subject_is_in_the_projects_style_and_the_kind_is_not_lost(title, conventions, subject):
    lines = message_of(TaskSpec(id="T1", title=title, description="", kind="fix"), "", CART, **conventions).splitlines()

    assert lines[0] == subject
    assert ("Wakeline-Kind: fix" in lines) != subject.startswith("fix")
