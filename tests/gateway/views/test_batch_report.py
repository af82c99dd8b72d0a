from datetime import UTC, datetime

import pytest
from markdown_it import MarkdownIt

from tests.gateway.batch_story import doubted, ended
from tests.gateway.story import created, envelopes, gate, started
from wakeline.contracts.batches import Terms
from wakeline.contracts.gateway import BatchView, ItemView
from wakeline.contracts.github import PullRequestLeft, PullRequestWithheld
from wakeline.contracts.session import SessionSuspended
from wakeline.gateway.views.batch_report import report_of
from wakeline.gateway.views.conflicts import Findings
from wakeline.gateway.views.report_markdown import markdown_of
from wakeline.gateway.views.session import fold

NOW = datetime.now(UTC)
STATUS = "wakeline status s1"
PARKED = {"state": "waiting", "needs_person": True, "reason": "It stopped."}
VERIFIED = {"outcome": "verified"}
CI_HELD = PullRequestWithheld(reason="it changes ci.yml", ci_files=["ci.yml"])
UNPUSHED = PullRequestWithheld(reason="GitHub is down")
STILL_RED = PullRequestLeft(repository="a/b", by="a", number=1, cause="rounds")
QUESTION = gate("q1", "question", text="Which one?")


def item(item_id="Q1", goal="Fix it", **fields):
    return ItemView(item_id=item_id, goal=goal, repo="/project", added=NOW, **fields)


def report(*items, events=None, **fields):
    batch = {"batch_id": "queue-1", "kind": "queue", "opened": NOW, "status": "running", "seq": 1, **fields}
    sessions = {} if events is None else {"s1": fold(envelopes(started(), *events)).view}
    return report_of(BatchView(items=items, **batch), sessions, Findings())


def suspended(cause):
    return SessionSuspended(cause=cause, reason="It stopped.")


@pytest.mark.parametrize(
    ("fields", "events", "group", "why", "commands"),
    [
        (VERIFIED, [ended()], "verified", [], []),
        (VERIFIED, [created("T1"), doubted("Slow?"), ended()], "look", [], [STATUS]),
        (VERIFIED, [ended(unsigned="no key")], "look", ["Its commits are not signed: no key"], [STATUS]),
        (
            {"outcome": "unverified"},
            [ended("unverified", not_shown="No test.")],
            "look",
            ["Not Shown: No test."],
            [STATUS],
        ),
        ({**VERIFIED, "unpushed": CI_HELD}, [ended()], "waiting", [CI_HELD.advice("s1")], [STATUS]),
        ({**VERIFIED, "unpushed": UNPUSHED}, [ended()], "look", [UNPUSHED.advice("s1")], [STATUS]),
        ({**VERIFIED, "unfollowed": STILL_RED}, [ended()], "look", [STILL_RED.sentence], [STATUS]),
        (
            {**VERIFIED, "unfollowed": PullRequestLeft(repository="a/b", by="a", number=1, cause="merged")},
            [ended()],
            "verified",
            [],
            [],
        ),
        ({"outcome": "answered"}, [ended("answered", answer="In a.py")], "look", ["In a.py"], [STATUS]),
        ({"outcome": "failed"}, [ended("failed", reasons=["T1 failed."])], "failed", ["T1 failed."], [STATUS]),
        ({"outcome": "refused", "reason": "No key."}, None, "failed", ["No key."], []),
        ({"outcome": "skipped", "reason": "Q0 failed."}, None, "not_run", ["Q0 failed."], []),
        ({"outcome": "removed"}, [QUESTION], "not_run", [], []),
        (
            PARKED,
            [QUESTION, suspended("question")],
            "waiting",
            ["Which one?"],
            [STATUS, 'wakeline message s1 "ANSWER" --gate q1'],
        ),
        (
            {"state": "running"},
            [QUESTION],
            "waiting",
            ["Which one?"],
            [STATUS, 'wakeline message s1 "ANSWER" --gate q1'],
        ),
        (PARKED, [suspended("pause")], "waiting", ["It stopped."], ["wakeline resume s1"]),
        ({**PARKED, "needs_person": False}, [suspended("budget")], "queued", ["It stopped."], []),
        ({**PARKED, "cause": "model"}, [suspended("model")], "waiting", ["It stopped."], ["wakeline queue run"]),
        ({"state": "waiting", "cause": "question"}, [], "queued", ["It has its answer, and goes on from there."], []),
        ({"state": "running"}, [], "running", [], []),
        ({}, None, "queued", [], []),
    ],
)
def test_an_item_has_one_section_with_the_reasons_and_the_commands(fields, events, group, why, commands):
    (section,) = report(item(session_id="s1", **fields), events=events).sections
    (entry,) = section.entries

    assert (section.group, list(entry.why), [step.command for step in entry.next]) == (group, why, commands)


def test_the_most_pressing_section_is_first_and_what_is_left_is_in_order_of_priority():
    made = report(item("Q1", priority="low"), item("Q2"), item("Q3", outcome="failed"), item("Q4", priority="high"))

    assert [[each.item_id for each in section.entries] for section in made.sections] == [["Q3"], ["Q4", "Q2", "Q1"]]
    assert made.headline == "1 failed, 3 still to run"


@pytest.mark.parametrize(
    ("fields", "standing", "commands"),
    [
        ({"status": "running"}, "", []),
        ({"status": "queued"}, "Nothing is working through it.", ["wakeline queue run"]),
        (
            {"status": "stopped", "stop": "people", "reason": "Old."},
            "Nothing is working through it.",
            ["wakeline queue run"],
        ),
        ({"status": "stopped", "stop": "deadline", "reason": "Late."}, "Late.", ["wakeline queue run"]),
        ({"status": "stopped", "stop": "budget", "reason": "Spent."}, "Spent.", ["wakeline queue run --budget 10.25"]),
        ({"status": "stopped", "stop": "budget", "reason": "Spent.", "kind": "eval"}, "Spent.", []),
    ],
)
def test_a_batch_with_items_left_says_why_it_does_not_go_on(fields, standing, commands):
    made = report(item(), terms=Terms(budget_usd=5), spent_usd=5.25, **fields)

    assert (made.standing, [step.command for step in made.next]) == (standing, commands)


@pytest.mark.parametrize(
    ("cost", "budget", "words"),
    [
        (2, 5, "$2.00 of $5.00"),
        (2, None, "$2.00"),
        (1.5, 5, "$1.50; with calls that were cut short, $2.00 of $5.00"),
        (None, 5, "unknown, as a model has no price; counted as $2.00 of $5.00"),
    ],
)
def test_an_assumed_cost_is_never_given_as_the_cost(cost, budget, words):
    assert report(cost_usd=cost, spent_usd=2, terms=Terms(budget_usd=budget)).cost == words


def test_what_people_and_models_wrote_stays_text_in_markdown():
    text = r"# *a* _b_ snake_case [c](d) ![e](f) <b>g</b> `h` ~~i~~ &amp; \* https://j.example @k"
    events = [created("T1"), doubted(f"{text}\n\n# More"), ended("unverified", not_shown=text, branch="fix/a`b")]
    made = report(item(goal=text, session_id="s1", outcome="unverified", branch="fix/a`b"), events=events)

    lines = [each for each in MarkdownIt("js-default").parse(markdown_of(made)) if each.type == "inline"]
    parts = [part for line in lines for part in line.children]

    assert {part.type for part in parts} == {"text", "strong_open", "strong_close", "code_inline"}
    assert [part.type for part in parts].count("strong_open") == 1
    assert "".join(part.content for part in parts).replace("\u200b", "").count(text) == 3
    assert "fix/a`b" in [part.content for part in parts]
    assert "://" not in markdown_of(made)
    assert "@k" not in markdown_of(made)
