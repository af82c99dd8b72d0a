import difflib

import pytest

from tests.support.crew import finish, write
from tests.support.folding import DIGEST
from tests.support.scripted_model import call
from tests.support.stage import Stage, spec
from wakeline.contracts.agent import FileEdited
from wakeline.contracts.conductor import JudgementRequested, MergeRequested, TaskAssigned, TaskCompleted, TaskReturned
from wakeline.contracts.coordination import CoherenceMeasured, DiscoveryAccepted, DiscoveryMade, TaskOrdered
from wakeline.contracts.reviewer import ChecksJudged, Judgement
from wakeline.contracts.settings import Limits
from wakeline.contracts.workspace import Diff, MergePrepared
from wakeline.services.conductor.coordination.comparison import EditedLines
from wakeline.services.conductor.outcome import unfinished

LINES = "a b c d e f g h"
RETRY = ("Retry failed uploads", "When an upload fails, retry it three times with backoff.")
RETRY_AGAIN = ("Add retries to failed uploads", "Retry an upload three times, with backoff, when it fails.")


def diff(after):
    return "\n".join(difflib.unified_diff(LINES.split(), after.split(), "f", "f", lineterm=""))


def phases(played):
    return {task.id: task.phase for task in played.board.tasks.values()}


@pytest.mark.parametrize(
    ("mine", "theirs", "collides"),
    [
        ("a B c d e f g h", "a X c d e f g h", True),
        ("a B c d e f g h", "a b C d e f g h", True),
        ("a b c d e f g h i", "a b c d e f g h j", True),
        ("0 a b c d e f g h", "1 a b c d e f g h", True),
        ("a B c d e f g h", "a b c D e f g h", False),
        ("0 a b c d e f g h", "a b c d e f g h i", False),
    ],
)
def test_changes_collide_where_git_could_not_merge_them(mine, theirs, collides):
    which = {"agent_id": "a", "task_id": "T", "call_id": "1", "path": "f", "status": "modified"}
    one, other = (
        EditedLines().after(FileEdited(**which, added=1, removed=1, diff=diff(text))) for text in (mine, theirs)
    )

    assert one.collisions(other) == ["f"] * collides


def editing(specs, changes, **settings):
    def tool(use):
        tree = f"{list(changes).index(use.task_id) + 1:040x}"
        return {"tree": tree, "diffs": {"f": diff(changes[use.task_id])} if use.tool == "Write" else {}}

    return Stage(specs, lambda agent: finish() if agent.steps else write("f", ""), tool, **settings).play()


def merge_first_then_answer(played, **result):
    played.add(TaskCompleted(task_id="T1", tree=played.board.tasks["T1"].tree, commit_message="m"))
    (asked,) = played.play().of(MergeRequested)
    played.add(MergePrepared(task_id="T2", attempt=1, head=asked.head, snapshot=None, **{"tree": asked.head, **result}))
    played.play()


def test_a_colliding_task_waits_and_meets_its_conflict_before_any_check():
    changes = {"T1": "a B c d e f g h", "T2": "a X c d e f g h", "T3": "a b c d e f G h"}
    played = editing([spec(name) for name in changes], changes)

    assert phases(played) == {"T1": "checking", "T2": "ordered", "T3": "checking"}
    assert [(each.after, each.paths) for each in played.of(TaskOrdered)] == [(("T1",), ("f",))]
    coherence = played.of(CoherenceMeasured)[-1]
    assert (coherence.score, [each.relation for each in coherence.overlaps]) == (
        63,
        ["collision", *["shared_files"] * 2],
    )

    played.model = lambda agent: None
    merge_first_then_answer(played, conflicts=["f"], tree="9" * 40)

    assert [(each.task_id, each.cause) for each in played.of(TaskReturned)] == [("T2", "conflict")]
    assert "T2" not in [each.task_id for each in played.of(JudgementRequested)]


@pytest.mark.parametrize(("title", "phase"), [("Retry failed uploads twice more", "cancelled"), ("Log it", "checking")])
def test_a_similar_task_whose_change_is_already_merged_is_cancelled(title, phase):
    specs = [spec("T1", *RETRY), spec("T2", title, "When an upload fails, retry it with backoff.")]
    played = editing(specs, dict.fromkeys(("T1", "T2"), "a B c d e f g h"))

    merge_first_then_answer(played, conflicts=[])

    assert phases(played) == {"T1": "done", "T2": phase}


def test_a_duplicate_is_merged_into_its_twin_and_nothing_that_it_asks_is_lost():
    twin = spec("T2", "Retry the failed upload", RETRY_AGAIN[1], acceptance=["It waits."])
    specs = [spec("T1", *RETRY, acceptance=["It retries."]), twin, spec("T3", depends_on=["T2"])]

    played = Stage(specs, lambda agent: None).play()

    (assigned,) = played.of(TaskAssigned)
    assert assigned.spec.acceptance == ("It retries.", "It waits.") and twin.description in assigned.spec.description
    assert played.board.tasks["T3"].spec.depends_on == ("T1",)
    assert [task.id for task in unfinished(played.board)] == ["T1", "T3"]


@pytest.mark.parametrize(
    "names", [("parser_v1.py", "parser_v2.py"), ("`toJson`", "`toYaml`"), ("Task 1", "Task 10"), ("sums", "products")]
)
def test_tasks_made_from_one_template_are_not_duplicates(names):
    text = "Write it with type hints, docstrings and a full set of unit tests, following the style guide."
    specs = [spec(f"T{n}", f"Write {name}", text) for n, name in enumerate(names)]

    assert set(phases(Stage(specs, lambda agent: None).play()).values()) == {"coding"}


def test_a_full_phase_holds_the_next_task_back():
    changes = {"T1": "A b c d e f g h", "T2": "a b c d e f g H", "T3": "a b c D e f g h"}
    played = editing([spec(name) for name in changes], changes, limits=Limits(wip={"coding": 1, "checking": 1}))
    assert phases(played) == {"T1": "checking", "T2": "coding", "T3": "pending"}

    judgement = Judgement(passed=True, summary="", suite_green=True, diff=Diff(files=(), file_count=0, patch=DIGEST))
    played.add(ChecksJudged(task_id="T1", attempt=1, stage="task", tree=f"{1:040x}", judgement=judgement))

    assert phases(played.play()) == {"T1": "peer_review", "T2": "checking", "T3": "coding"}


def discovering(reports, **limits):
    def model(agent):
        own = reports.get(agent.start.task_id, [])
        return call("report_discovery", **own[agent.steps]) if agent.steps < len(own) else None

    return Stage([spec("T1")], model, limits=Limits(**limits)).play()


def found(title, description="", type="bug", **more):
    return {"type": type, "title": title, "description": description, **more}


def test_discoveries_are_started_joined_or_proposed():
    reports = [found(*RETRY), found(*RETRY_AGAIN, type="Bug found"), found("Cache the index", type="optimization")]

    played = discovering({"T1": reports})

    made = [(each.discovery_id, each.disposition, each.same_as) for each in played.of(DiscoveryMade)]
    assert made == [("D1", "started", None), ("D2", "joined", "D1"), ("D3", "proposed", None)]
    assert phases(played) == {"T1": "coding", "D1": "coding"}

    played.add(DiscoveryAccepted(discovery_id="D3", by="me"))

    assert phases(played.play())["D3"] == "coding"


@pytest.mark.parametrize("limit", [{"discovery_depth": 2}, {"discovery_depth": 9, "discoveries": 2}], ids=str)
def test_discoveries_are_capped(limit):
    played = discovering({"T1": [found("Alpha leaks")], "D1": [found("Beta hangs")], "D2": [found("Gamma")]}, **limit)

    assert [each.disposition for each in played.of(DiscoveryMade)] == ["started", "started", "proposed"]
    assert f"limits.{list(limit)[-1]} is 2" == played.of(DiscoveryMade)[-1].note


def test_a_fault_in_merged_work_that_the_coder_has_is_not_taken_for_that_work():
    report = call("report_discovery", **found("Fix the retry of failed uploads", "It sleeps for ever on a 404."))
    specs = [spec("T1", *RETRY), spec("T2", depends_on=("T1",))]
    played = Stage(specs, lambda agent: report if (agent.start.task_id, agent.steps) == ("T2", 0) else None).play()

    played.add(TaskCompleted(task_id="T1", tree="1" * 40, commit_message="m"))

    assert [each.disposition for each in played.play().of(DiscoveryMade)] == ["started"]


def test_work_that_turns_out_to_be_needed_is_started_though_it_was_proposed():
    reports = [found(*RETRY, needed_for_goal=needed) for needed in (False, False, True)]

    played = discovering({"T1": reports})

    assert [each.disposition for each in played.of(DiscoveryMade)] == ["proposed", "joined", "started"]
