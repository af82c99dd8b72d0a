from tests.gateway.story import AGENT, SETTINGS, created, gate, replied, repository, resumed, started
from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.conductor import GateAnswered, GateWithdrawn, TaskCompleted, TaskFailed, TaskMoved
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import CancelRequested, RunImported, SessionEnded, SessionForked, SessionSuspended
from wakeline.contracts.workspace import FilesEdited, Snapshot


def forked(parent_id, at):
    claim = {"worker": "w1", "epoch": 1, "settings": SETTINGS}
    return SessionForked(**claim, parent_id=parent_id, at_id=str(at), goal="Again", repository=repository())


def completed(task_id):
    return TaskCompleted(task_id=task_id, tree="0" * 40, commit_message=None)


def use(call_id, command):
    return ToolUse(**AGENT, call_id=call_id, tool="Bash", input={"command": command}, workspace_id="w")


def result(call_id, output):
    return ToolCompleted(**AGENT, call_id=call_id, tool="Bash", output=output)


def test_each_view_names_the_event_that_began_its_row(empty):
    views = {name: [row[0] for row in empty.rows(f"DESCRIBE {name}")] for (name,) in empty.rows("SHOW TABLES")}

    without = [name for name, columns in views.items() if not {"seq", "time", "session_id"} <= set(columns)]
    assert without == ["intervention_rates"]
    assert views["events"] == list(Envelope.model_fields)


def test_an_unknown_price_makes_each_total_unknown(views):
    views.add("priced", started(), created("T1"), replied(0.1), replied(0.2))
    views.add("partly", started(), created("T1"), replied(0.25), replied(None))
    views.add("idle", started(), created("T1"))

    expected = [("priced", 2, 0.3, 0.3), ("partly", 2, None, 0.25), ("idle", 0, 0, 0)]
    for view in ("sessions", "tasks"):
        totals = views.rows(f"SELECT session_id, model_calls, cost_usd, known_cost_usd FROM {view} ORDER BY seq")
        assert totals == expected
    assert views.rows("SELECT total_cost(cost_usd) FROM model_calls") == [(None,)]


def test_a_session_is_cancelled_only_by_a_cancellation_of_the_whole(views):
    views.add("a", started(), CancelRequested(task_id="T1", by="ana", reason="Not this"))
    views.add("b", started(), CancelRequested(by="bo", reason="Too late"), CancelRequested(by="bo"))

    assert views.rows("SELECT cancelled_by, cancel_reason FROM sessions ORDER BY seq") == [
        (None, None),
        ("bo", "Too late"),
    ]


def test_a_resumed_session_stays_one_row(views):
    states = []
    pause = SessionSuspended(cause="pause", reason="")
    for event in (started(), pause, resumed(), SessionEnded(outcome="failed", reasons=("No.",))):
        views.add("s", event)
        states += views.rows("SELECT status, resumes, outcome, reasons FROM sessions")

    assert states == [
        ("running", 0, None, None),
        ("waiting", 0, None, None),
        ("running", 1, None, None),
        ("ended", 1, "failed", ["No."]),
    ]


def test_a_task_id_that_is_used_again_is_a_new_task(views):
    views.add("s", started(), created("T1", "First"), replied(1), TaskFailed(task_id="T1", reason="Stuck"))
    views.add("s", created("T1", "Second"), replied(2), TaskMoved(task_id="T1", phase="checking"))

    assert views.rows("SELECT title, phase, reason, cost_usd, replaced_seq FROM tasks ORDER BY seq") == [
        ("First", "failed", "Stuck", 1, 5),
        ("Second", "checking", None, 2, None),
    ]


def test_a_fork_carries_on_what_was_open_and_is_not_charged_for_its_past(views):
    past = [started(), created("T0"), completed("T0"), created("T1"), replied(1), use("1.1", "ls"), gate("g")]
    views.add("parent", *past, TaskFailed(task_id="T1", reason="Stuck"), result("1.1", "in the parent"))
    views.add("fork", forked("parent", at=7), replied(2))
    views.add("grandchild", forked("fork", at=11), result("1.1", "in the grandchild"), completed("T1"))
    views.add("grandchild", GateAnswered(gate_id="g", approved=True, by="root"))

    assert views.rows("SELECT session_id, parent_id, fork_seq, cost_usd FROM sessions ORDER BY seq") == [
        ("parent", None, None, 1),
        ("fork", "parent", 7, 2),
        ("grandchild", "fork", 11, 0),
    ]
    assert views.rows("SELECT session_id, task_id, inherited, phase, cost_usd FROM tasks ORDER BY ALL") == [
        ("fork", "T1", True, "pending", 2),
        ("grandchild", "T1", True, "done", 0),
        ("parent", "T0", False, "done", 0),
        ("parent", "T1", False, "failed", 1),
    ]
    assert views.rows("SELECT session_id, command, output FROM tool_calls ORDER BY ALL") == [
        ("grandchild", "ls", "in the grandchild"),
        ("parent", "ls", "in the parent"),
    ]
    assert views.rows("SELECT session_id, status FROM approvals ORDER BY ALL") == [
        ("fork", "open"),
        ("grandchild", "approved"),
        ("parent", "open"),
    ]


def test_an_imported_run_has_its_calls_and_no_price_that_it_did_not_record(views):
    first = RunImported(goal="Theirs", agent="other 1.0", source_id="x", original="0" * 64)
    views.add("s", first, use("1.1", "ls"), result("1.1", "ok"), result("2.1", "invalid"), use("3.1", "make"))

    assert views.rows("SELECT status, imported_from, repository, outcome, cost_usd FROM sessions") == [
        ("imported", "other 1.0", None, None, None)
    ]
    assert views.rows("SELECT seq, input, output, result_seq FROM tool_calls ORDER BY seq") == [
        (2, {"command": "ls"}, "ok", 3),
        (4, None, "invalid", 4),
        (5, {"command": "make"}, None, None),
    ]


def test_each_gate_says_how_it_closed(views):
    views.add("s", started(), gate("a"), gate("b"), gate("c", "question"), gate("d"), gate("e"))
    views.add(
        "s",
        GateAnswered(gate_id="a", approved=True, by="--yes", automatic=True),
        GateAnswered(gate_id="b", approved=False, by="root", comment="No."),
        GateAnswered(gate_id="c", approved=True, by="root", comment="Blue."),
        GateWithdrawn(gate_id="d"),
    )

    assert views.rows("SELECT status, answered_by, automatic, comment FROM approvals ORDER BY seq") == [
        ("approved", "--yes", True, ""),
        ("rejected", "root", False, "No."),
        ("answered", "root", False, "Blue."),
        ("withdrawn", None, None, None),
        ("open", None, None, None),
    ]
    views.add("s", SessionEnded(outcome="failed", reasons=()))
    assert views.rows("SELECT status FROM approvals WHERE gate_id = 'e'") == [("withdrawn",)]


def test_a_manual_edit_has_a_row_for_each_file_whatever_its_name(views):
    diff = (
        'diff --git "a/say \\"a\\"" "b/say \\"a\\""\nnew file mode 100644\n@@ -0,0 +1,2 @@\n+a\n+++b\n'
        "diff --git a/b c b/b c\n--- a/b c\n+++ b/b c\n@@ -1 +1 @@\n-old\n+new\n"
    )
    snapshot, paths = Snapshot(parent="1" * 40, tree="2" * 40, changes="3" * 64), ('say "a"', "b c", "clipped")
    edit = FilesEdited(task_id="T1", workspace_id="w", snapshot=snapshot, paths=paths, diff=diff, by="me")
    views.add("s1", started(), edit)

    assert views.rows("SELECT path, status, added, removed FROM file_edits ORDER BY path") == [
        ("b c", "modified", 1, 1),
        ("clipped", None, None, None),
        ('say "a"', "added", 2, 0),
    ]
