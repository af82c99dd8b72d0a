"""Which concerns stand, and when a coder has stopped."""

import pytest

from tests.support.folding import BASE, Fold, started
from tests.support.stage import spec
from wakeline.contracts import conductor as said
from wakeline.contracts.coder import TaskSubmitted
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.store import MAX_APPEND_BYTES
from wakeline.contracts.tools.submissions import Finish, SubmitReview
from wakeline.services.conductor.gate_concerns import with_concerns
from wakeline.services.kit.text import clip_items

ONE, TWO = "1" * 40, "2" * 40


class Story(Fold):
    """Each method records one thing about the task that was last begun."""

    def __init__(self):
        super().__init__(lambda state, envelope, session: state, None)
        self.add(started())
        self.begin("T1")

    @property
    def task(self):
        return self.session.tasks[self.id]

    def then(self, event):
        self.add(event)
        return self

    def begin(self, task_id):
        self.id = task_id
        self.add(said.TaskCreated(task_id=task_id, spec=spec(task_id), round=len(self.of(said.TaskCreated)) + 1))
        where = {"model": "a", "workspace_id": "w", "tree": BASE, "attempt": self.task.attempt}
        return self.then(said.TaskAssigned(task_id=task_id, agent_id="c", spec=spec(task_id), **where))

    def submit(self, tree, *left_undone, outcome=None):
        told = {"summary": "why", "left_undone": left_undone, "outcome": outcome}
        return self.then(TaskSubmitted(task_id=self.id, agent_id="c", attempt=self.task.attempt, tree=tree, **told))

    def review(self, *concerns, verdict="approve", stage="peer", settles=()):
        told = {"verdict": verdict, "comments": "", "concerns": concerns, "settles": settles}
        return self.then(ReviewSubmitted(task_id=self.id, review_id="r", stage=stage, model="b", **told))

    def back(self, cause):
        where = {"attempt": self.task.attempt + 1, "base": BASE, "tree": self.task.tree}
        return self.then(said.TaskReturned(task_id=self.id, cause=cause, reasons="", **where))

    def merge(self):
        return self.then(said.TaskCompleted(task_id=self.id, tree=TWO, commit_message="m"))

    def fail(self):
        return self.then(said.TaskFailed(task_id=self.id, reason=""))


def raised():
    """C1 is the coder's, and C2 the reviewer's."""
    return Story().submit(ONE, "undone").review("doubt")


def stopped():
    return Story().submit(ONE, "undone", outcome="impossible").fail()


STORIES = {
    "settled at a later try": (lambda: raised().back("peer").submit(TWO).review(settles=["C1", "C2"]), []),
    "not repeated": (lambda: raised().back("planner").submit(TWO).review().merge(), ["undone", "doubt"]),
    "a review with no verdict": (
        lambda: raised().back("peer").submit(TWO).review(verdict="unknown", settles=["C2"]),
        ["undone", "doubt"],
    ),
    "repeated": (
        lambda: raised().back("peer").submit(TWO, "undone").review("doubt", "new", settles=["C1", "C2"]),
        ["undone", "doubt", "new"],
    ),
    "dismissed by another open task": (
        lambda: raised().back("peer").submit(TWO).begin("T2").submit(TWO).review(settles=["C1"]).merge(),
        ["undone", "doubt"],
    ),
    "dismissed by its own review": (
        lambda: raised().review(stage="planner", settles=["C2"]).merge(),
        ["undone", "doubt"],
    ),
    "failed": (lambda: raised().fail(), ["undone", "doubt"]),
    "replanned": (lambda: raised().fail().begin("T2"), []),
    "a duplicate": (lambda: raised().then(said.TaskCancelled(task_id="T1", reason="", duplicate_of="T2")), []),
    "a follow-up": (lambda: raised().merge().begin("T2").submit(TWO).review().merge(), ["undone", "doubt"]),
    "a follow-up of the same id": (lambda: raised().merge().begin("T1").submit(TWO).review(), ["undone", "doubt"]),
    "settled later": (lambda: raised().merge().begin("T2").submit(TWO).review(settles=["C1"]).merge(), ["doubt"]),
    "settled by unmerged work": (
        lambda: raised().merge().begin("T2").submit(TWO).review(settles=["C1"]).fail().begin("T2").merge(),
        ["undone", "doubt"],
    ),
    "a stop comes first": (stopped, ["why", "undone"]),
    "a stop outlasts another plan": (lambda: stopped().begin("T2").merge(), ["why"]),
    "a stop that later work settles": (lambda: stopped().begin("T2").review(settles=["C2"]).merge(), []),
    "the stopped task again": (lambda: stopped().begin("T1"), []),
}


@pytest.mark.parametrize("name", STORIES)
def test_a_concern_stands_until_a_review_settles_it_and_is_never_lost(name):
    tell, standing = STORIES[name]

    concerns = tell().session.concerns

    assert [each.text for each in concerns.standing] == standing
    assert "undone" in [each.text for each in (*concerns.standing, *concerns.closed)]


@pytest.mark.parametrize(
    ("cause", "tree", "left_undone", "outcome", "reasons"),
    [
        (None, ONE, [], "test_contradicts_goal", ("why",)),
        (None, BASE, ["no way"], None, ("no way",)),
        ("checks", ONE, ["no way"], None, ("no way",)),
        ("peer", ONE, ["no way"], None, ("no way",)),
        (None, BASE, [], None, None),
        (None, ONE, ["docs"], None, None),
        ("checks", TWO, ["docs"], None, None),
        ("peer", ONE, ["docs"], "done", None),
        ("proof", ONE, ["no test can show it"], None, None),
        ("person", ONE, ["no way"], None, None),
    ],
)
def test_a_coder_stops_by_saying_so_or_with_nothing_new_and_a_reason(cause, tree, left_undone, outcome, reasons):
    story = Story().submit(ONE).back(cause) if cause else Story()

    stop = story.submit(tree, *left_undone, outcome=outcome).task.stop

    assert (stop and stop.reasons) == reasons


@pytest.mark.parametrize(
    ("given", "items"),
    [("One.", ("One.",)), ('["a", "b"]', ("a", "b")), ("[1] is slow", ("[1] is slow",)), ("", ()), (["None."], ())],
)
def test_lists_are_read_as_they_were_meant(given, items):
    assert Finish(summary="", left_undone=given).left_undone == items
    assert SubmitReview(verdict="approve", concerns=given).concerns == items


def test_items_past_the_limit_join_the_last():
    assert clip_items(["a", "a ", "b", "c", "d"], most=3) == ("a", "b", "c\nd")


def test_items_are_clipped_only_when_they_are_too_long_together():
    assert clip_items(["a" * 900, "b"], limit=1000) == ("a" * 900, "b")
    assert sum(map(len, clip_items(["a" * 9000, "b" * 9000], limit=1000))) < 1100


@pytest.mark.parametrize("task_id", ["T1", None])
def test_a_gate_fits_one_event_and_says_when_its_concerns_do_not(task_id):
    story = Story().submit(ONE).review(*(f"{number}" + "\x1b" * 2000 for number in range(100)))

    gate = with_concerns(said.GateOpened(gate_id="g", kind="task", task_id=task_id, title="", text=""), story.session)

    assert gate.concerns[0].id == "C1" and "Not all concerns fit" in gate.flags[0]
    assert len(gate.model_dump_json()) < MAX_APPEND_BYTES / 4


def test_a_stop_needs_a_reason():
    with pytest.raises(ValueError, match="say in summary why"):
        Finish(summary=" ", outcome="impossible")
