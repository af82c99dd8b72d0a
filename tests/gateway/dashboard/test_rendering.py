import re
from datetime import UTC, datetime, timedelta

from tests.gateway.dashboard.transcripts import completed, edited, used
from tests.gateway.story import AGENT, envelopes
from wakeline.contracts.agent import AgentStarted, SubagentInvoked, UserMessage
from wakeline.contracts.conductor import TaskCancelled
from wakeline.contracts.diffs import read_diff
from wakeline.contracts.health import AlignmentPoint
from wakeline.gateway.dashboard import markup
from wakeline.gateway.dashboard.cards import cards
from wakeline.gateway.dashboard.pages.health import plot


def test_a_call_its_result_its_edits_and_a_repeat_of_it_are_one_card():
    first = [used("1", "Write", content="a\n"), completed("1", "Write"), edited("1")]
    repeat = [used("2", "Write", content="a\r\n"), completed("2", "Write")]
    restoring = [used("3", "Write", content="a\n"), completed("3", "Write"), edited("3")]

    shown = cards(envelopes(*first, *repeat, *restoring))

    assert [(card.kind, card.times, len(card.edits)) for card in shown] == [("edit", 2, 1), ("edit", 1, 1)]
    assert shown[0].id == cards(envelopes(first[0]))[0].id


def test_a_call_awaits_no_result_once_its_own_task_is_cancelled():
    ends = [TaskCancelled(task_id=task_id, reason="No.") for task_id in ("T1", "T2")]

    assert [cards(envelopes(used("1", "Bash", command="make"), end))[0].is_task_over for end in ends] == [True, False]


def test_a_subagents_prompt_is_shown_once():
    child = {"agent_id": "child", "task_id": "T1"}
    prefix = {"system": "0" * 64, "tools": "0" * 64, "tool_names": (), "context_window": 1, "prefix_tokens": 1}
    events = envelopes(
        used("1", "Subagent", prompt="Look"),
        SubagentInvoked(**AGENT, call_id="1", subagent_id="child", description="", prompt="Look"),
        AgentStarted(**child, **prefix, role="coder", model="m", workspace_id="w", parent_id="coder-1"),
        UserMessage(**child, origin="task", text="Look"),
        UserMessage(**child, origin="loop", text="Go on"),
    )

    assert [card.kind for card in cards(events)] == ["subagent", "prompt"]


def test_a_diff_pairs_its_lines_and_hides_nothing():
    patch = "diff --git a/q.sql b/q.sql\n+++ b/q.sql\n@@ -3,2 +3,3 @@\n a\r\n--- old\n+++ b/new\n+\u202eb\n"

    (file,) = read_diff(patch)
    rows = markup.row_pairs(file.hunks[0], file.path)

    pairs = [[row and (row.old, row.new, row.html.striptags()) for row in pair] for pair in rows]
    assert file.path == "q.sql"
    assert pairs == [[(3, 3, "a")] * 2, [(4, None, "-- old"), (None, 4, "++ b/new")], [None, (None, 5, "<U+202E>b")]]


def test_code_is_highlighted_across_lines_and_only_web_links_are_links():
    assert markup.highlight('x = """a\nb"""', "python").split("\n")[1].startswith('<span class="t-s">b')
    assert re.findall('href="(.*?)"', markup.markdown("[a](https://a.example) [b](/?token=x)")) == ["https://a.example"]


def test_the_chart_spans_its_points_and_leaves_out_those_with_no_score():
    start = datetime.now(UTC)
    points = [
        AlignmentPoint(time=start + timedelta(seconds=seconds), session_id="s1", score=score, **AGENT)
        for seconds, score in ((0, 100), (1, 40), (2, None), (4, 0))
    ]

    assert [(dot.x, dot.y) for dot in plot(points)[0]] == [(0, 0), (25, 60), (100, 100)]
    assert plot(points[:1])[0][0].x == 50
