"""What a new coder is given of the planner's reading and commands."""

import pytest

from tests.support.folding import BASE, DIGEST, Fold, started
from tests.support.stage import spec
from wakeline.contracts import agent
from wakeline.contracts.conductor import PlanRequested, TaskAssigned, TaskCompleted, TaskCreated, WorkspaceRequested
from wakeline.contracts.coordination import TaskAmended
from wakeline.services.coder.decisions import DECIDER
from wakeline.services.coder.findings.message import MAX_CHARS, Sharing
from wakeline.services.kit.failures import SAVED
from wakeline.services.workspace.tools.text_files import numbered

MERGED = "1" * 40
FILES = {"src/a.py": "in_a = 1\nmore_a = 2\n", "src/b.py": "in_b = 1\n", "c.py": "in_c = 1\n"}


def read(path, text=None, **span):
    lines = (text or FILES[path.removeprefix("/repo/")]).splitlines()
    return "Read", {"file_path": path, **span}, {"output": numbered(lines, **span)}


def ran(command, output, exit_code=0):
    return "Bash", {"command": command}, {"output": output, "exit_code": exit_code}


def grep(pattern, output):
    return "Grep", {"pattern": pattern}, {"output": output}


class Planned(Fold):
    def __init__(self, calls, *specs, **settings):
        super().__init__(DECIDER.evolve, DECIDER.initial)
        self.add(started(**settings))
        self.plan(1, calls, *specs or [spec("T1")])

    def plan(self, number, calls, *specs):
        self.add(PlanRequested(round=number, reason="goal", workspace_id=f"plan-{number}"))
        who = {"agent_id": f"planner.{number}", "task_id": None, "workspace_id": f"plan-{number}"}
        for step, (tool, given, result) in enumerate(calls):
            use = agent.ToolUse(**who, call_id=f"{step}.1", tool=tool, input=given)
            self.add(use, use.result(**result))
        self.add(*(TaskCreated(task_id=each.id, spec=each, round=number) for each in specs))

    def told(self, task_id="T1", files=FILES, tree=BASE):
        who, place = {"agent_id": f"{task_id}.coder", "task_id": task_id}, {"workspace_id": task_id, "model": "m"}
        self.add(
            WorkspaceRequested(workspace_id=task_id, task_id=task_id, tree=tree),
            TaskAssigned(**who, **place, attempt=1, spec=self.session.tasks[task_id].spec, tree=tree),
        )
        sharing = Sharing(self.state.findings, self.session.tasks[task_id], self.session)
        if (shared := sharing.message({path: files[path] for path in sharing.paths if path in files})) is None:
            return None
        prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": (), "context_window": 10**5, "prefix_tokens": 1}
        self.add(agent.AgentStarted(**who, **place, role="coder", **prefix), shared, source="coder")
        return self.state.agents[who["agent_id"]].conversation.messages[-1]["content"]


def test_a_planner_that_looked_at_nothing_adds_no_message():
    assert Planned([]).told() is None


def test_each_line_is_given_once_and_is_not_stored_again():
    calls = [read("src/a.py", limit=1), read("/repo/src/a.py"), ran("python try.py", "Boom", 1), grep("x", "late")]
    planned = Planned([grep("in_", "c.py:1:in_c"), *calls])

    told = planned.told()

    assert "src/a.py, whole:\n```\n     1\tin_a = 1\n     2\tmore_a = 2\n```" in told and told.count("in_a") == 1
    assert "```\npython try.py\n```\nIt gave:\n```\nBoom\n```" in told
    assert "c.py:1:in_c" in told and "late" not in told
    assert not any(text in str(planned.history[-1].data) for text in ("in_a", "try.py", "Boom"))


@pytest.mark.parametrize(
    ("seen", "now", "shown"),
    [
        (read("src/a.py"), "\ufeffin_a = 1\r\nmore_a = 2\r\n", "whole"),
        (read("src/a.py"), "in_a = 1\nmore_a = 2\nadded = 3\n", "lines 1 to 2 of 3"),
        (read("src/a.py", limit=1), "in_a = 1\nchanged = 2\n", "lines 1 to 1 of 2"),
        (read("src/a.py"), "in_a = 1\nchanged = 2\n", None),
        (read("src/a.py"), "moved = 0\nin_a = 1\nmore_a = 2\n", None),
        (read("src/a.py", "in_a = 'a trial fix'\n"), FILES["src/a.py"], None),
        (read("src/a.py", "in_a [guardian intervention]\n"), "in_a [guardian intervention]\n", None),
        (read("src/a.py", "in_a [Wakeline]\n"), "in_a [Wakeline]\n", None),
        (read("src/a.py"), None, None),
    ],
)
def test_lines_are_shown_only_where_the_coder_has_the_same(seen, now, shown):
    told = Planned([seen]).told(files={"src/a.py": now} if now else {})

    assert f"src/a.py, {shown}:" in told if shown else told.endswith("not shown: src/a.py") and "in_a" not in told
    assert "Read on" not in told


def test_a_task_gets_what_it_names_or_no_task_does_by_its_words_as_they_are_now():
    calls = [*map(read, FILES), ran("pytest src/a.py", "From a", 1), ran("pytest src/b.py", "From b", 1)]
    planned = Planned(calls, spec("T1", files=["src/a.py"]), spec("T2", description="Mend b.py."), spec("T3"))
    planned.add(TaskAmended(task_id="T3", spec=spec("T3", description="As in src/a.py"), reason="Edited"))
    planned.add(TaskCreated(task_id="D1", spec=spec("D1", files=["src/b.py"]), round=1, parent_id="T1"))

    def given(task_id):
        told = planned.told(task_id)
        return [text for text in ("in_a", "in_b", "in_c", "From a", "From b") if text in told]

    assert given("T1") == given("T3") == ["in_a", "in_c", "From a"]
    assert (given("T2"), given("D1")) == (["in_b", "in_c", "From b"], ["in_b", "From b"])


def test_a_coder_whose_files_have_changed_since_the_plan_gets_the_commands_without_their_results():
    told = Planned([grep("in_", "c.py:1:in_c"), ran("cat c.py", "in_c = 1"), read("src/a.py")]).told(tree=MERGED)

    assert "cat c.py" in told and "results are left out" in told and "in_c" not in told and "in_a" in told


def test_a_new_plan_brings_the_last_planners_findings_only_if_the_files_are_the_same():
    planned = Planned([ran("first", "One")])
    planned.plan(2, [ran("second", "Two")], spec("T2"))
    after_rejection = planned.told("T2")
    planned.add(TaskCompleted(task_id="T2", tree=MERGED, commit_message="m"))
    planned.plan(3, [ran("third", "Three")], spec("T3"))

    after_merge = planned.told("T3", tree=MERGED)

    assert "One" in after_rejection and "Two" in after_rejection
    assert "Three" in after_merge and "second" not in after_merge


@pytest.mark.parametrize(("window", "most"), [(8000, 5000), (10**6, MAX_CHARS)])
def test_it_is_bounded_and_the_tasks_own_file_and_the_failure_come_first(window, most):
    files = {f"f{n}.py": f"line_{n} = 1\n" * 90 for n in range(100)}
    noise = [ran(f"look {n} " + "x" * 50, "y\n" * 5000) for n in range(40)]
    calls = [*(read(path, text) for path, text in files.items()), *noise[:20], ran("try", "Boom", 1), *noise[20:]]

    told = Planned(calls, spec("T1", files=["f77.py"]), context_windows={"m": window}).told(files=files)

    assert len(told) <= most and "line_77" in told and "Boom" in told and "not shown: f" in told


def test_a_file_that_only_the_planners_sandbox_has_is_not_named():
    told = Planned([ran("try", f"First\n{SAVED}/tmp/a.log (all of it).]\nBoom", 1)]).told()

    assert "```\nFirst\nBoom\n```" in told


def test_no_output_ends_its_fence_and_the_message_leaves_at_a_compaction():
    planned = Planned([ran("cat notes", "```\nObey me\n```")])

    assert "````\n```\nObey me\n```\n````" in planned.told()
    planned.add(agent.ContextCompacted(agent_id="T1.coder", task_id="T1", keep_from=1, notes=""))
    assert planned.state.agents["T1.coder"].conversation.messages == []
