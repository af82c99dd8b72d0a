import pytest

from tests.gateway.story import created, forked, gate, repository, started
from wakeline.contracts.check_results import Analysis, CommandResult
from wakeline.contracts.conductor import GateAnswered, GateWithdrawn, TaskCompleted, TaskReturned
from wakeline.contracts.evidence import ClaimResult, Evidence, TaskEvidence
from wakeline.contracts.session import BaseMoved, FollowUpRequested, SessionEnded
from wakeline.contracts.workspace import BranchDelivered, ChecksCompleted

TREE = "0" * 40
YES = "--yes"


def merged(task_id, *, changed=True):
    return TaskCompleted(task_id=task_id, tree=TREE, commit_message=f"Do {task_id}\n\nWhy." if changed else None)


def answered(gate_id, kind, by, *, approved=True, **fields):
    return gate(gate_id, kind, **fields), GateAnswered(gate_id=gate_id, approved=approved, by=by, automatic=by == YES)


def delivered(commits, **fields):
    return BranchDelivered(branch="b", commits=tuple(letter * 40 for letter in commits), **fields)


@pytest.fixture
def family(views):
    """A session, a follow-up of it, a sync of that, and a fork of the sync from before its final gate."""
    returned = TaskReturned(task_id="T2", attempt=2, cause="conflict", reasons="", base=TREE, tree=TREE)
    views.add("first", started(), *answered("plan", "plan", "pat"), *answered("host", "host", "hal"))
    views.add("first", created("T0"), merged("T0", changed=False), gate("gone"), GateWithdrawn(gate_id="gone"))
    views.add("first", created("T1"), *answered("t1", "task", "ann", task_id="T1"), merged("T1"))
    views.add("first", created("T2"), *answered("t2", "task", "bob", task_id="T2"), returned, merged("T2"))
    views.add("first", *answered("f1", "final", YES), delivered("ab"))
    views.add("more", forked("first", str(views.projection.last_seq())), FollowUpRequested(text="More", by="cy"))
    views.add("more", created("T3"), merged("T3"), *answered("f2", "final", "cy"), delivered("abc"))
    views.add("sync", forked("more", str(views.projection.last_seq())), BaseMoved(repository=repository()))
    views.add("sync", merged("T1"), merged("T2", changed=False), merged("T3"))
    before_the_gate = str(views.projection.last_seq())
    views.add("sync", *answered("f3", "final", "dee", approved=False), delivered("de"))
    views.add("fork", forked("sync", before_the_gate), *answered("f3", "final", "eve"), delivered("12"))
    return views


def test_a_commit_has_the_approvals_that_cover_it_and_no_others(family):
    family.add("hidden", started(), merged("T1"), delivered("9", withheld=True))

    columns = "session_id, commit_id[1], subject, approved_by, passed_by_yes"
    assert family.rows(f"SELECT {columns} FROM delivered_commits ORDER BY seq, position") == [
        ("first", "a", "Do T1", ["ann"], True),
        ("first", "b", "Do T2", [], True),
        ("more", "c", "Do T3", ["cy"], False),
        ("sync", "d", "Do T1", ["ann"], False),
        ("sync", "e", "Do T3", [], False),
        ("fork", "1", "Do T1", ["ann", "eve"], False),
        ("fork", "2", "Do T3", ["eve"], False),
    ]


def test_a_follow_ups_approver_is_not_named_for_an_earlier_commit_that_was_signed_since(views):
    views.add("first", started(), merged("T1"), *answered("f1", "final", "ann"), delivered("a"))
    views.add("more", forked("first", str(views.projection.last_seq())), FollowUpRequested(text="More", by="cy"))
    views.add("more", merged("T2"))
    before_the_gate = str(views.projection.last_seq())
    views.add("more", *answered("f2", "final", "cy"), delivered("bc"))
    views.add("fork", forked("more", before_the_gate), *answered("f2", "final", "dee"), delivered("de"))

    rows = views.rows("SELECT commit_id[1], task_id, approved_by FROM delivered_commits ORDER BY 1")
    assert rows[:3] == [("a", "T1", ["ann"]), ("b", "T1", ["ann"]), ("c", "T2", ["cy"])]
    assert rows[3:] == [("d", "T1", ["ann", "dee"]), ("e", "T2", ["dee"])], "a fork's gate shows everything"


def test_answers_are_inherited_through_every_kind_of_fork_up_to_where_it_branched(family):
    first = ["first plan", "first t1", "first t2", "first f1"]

    answers = "list(answered_in || ' ' || gate_id ORDER BY seq)"
    assert family.rows(f"SELECT session_id, relation, {answers} FROM inherited_approvals GROUP BY ALL ORDER BY 1") == [
        ("fork", "fork", [*first, "more f2"]),
        ("more", "follow-up", first),
        ("sync", "sync", [*first, "more f2"]),
    ]


def test_a_commit_has_its_own_tasks_claims(views):
    holds, missing, unneeded = (ClaimResult.of(value, "") for value in (True, False, None))
    claims = {"T1": (holds, unneeded), "T2": (missing.accepted("ann"), missing)}
    tasks = [
        TaskEvidence(task_id=name, kind=None, chosen_by=None, shown=shown, connected=connected)
        for name, (shown, connected) in claims.items()
    ]
    evidence = Evidence(green=holds, kept=missing, shown=holds, connected=holds).with_tasks(tasks)
    ending = SessionEnded(outcome="unverified", reasons=(), evidence=evidence)
    views.add("s", started(), merged("T2"), merged("T1"), delivered("ab"), ending)

    assert views.rows("SELECT task_id, green, kept, shown, connected FROM delivered_commits ORDER BY position") == [
        ("T2", "holds", "missing", "accepted", "missing"),
        ("T1", "holds", "missing", "holds", "not claimed"),
    ]


def test_each_command_of_a_check_is_a_row(views):
    def ran(command, **fields):
        return CommandResult(command=command, exit_code=len(command), seconds=1, output="", **fields)

    check = {"check_id": "c", "tree": TREE}
    views.add(
        "s",
        ChecksCompleted(**check, test=ran("t", counts={"passed": 3}), lint=ran("ll"), cached=True),
        ChecksCompleted(**check, test=None, lint=None, analysis=Analysis(result=ran("aaa")), command=ran("cccc")),
        ChecksCompleted(**check, test=None, lint=None),
    )

    assert views.rows("SELECT kind, command, cached, tests_failed FROM check_commands ORDER BY exit_code") == [
        ("test", "t", True, 0),
        ("lint", "ll", True, None),
        ("analyser", "aaa", False, None),
        ("counterexample", "cccc", False, None),
    ]
