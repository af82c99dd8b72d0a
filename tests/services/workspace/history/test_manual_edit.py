from tests.support.folding import BASE, DIGEST, Fold, started
from wakeline.contracts.agent import AgentStarted, ModelReplied, ToolCall, ToolUse, Usage
from wakeline.contracts.conductor import GateOpened, TaskAssigned, TaskCreated
from wakeline.contracts.model.task import Task
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.workspace import FileDiff, Snapshot
from wakeline.services.workspace.history.manual_edit import dropped_calls, files_edited

SPEC = TaskSpec(id="T1", title="Do it", description="All.", acceptance=("Works.",))


def test_a_diff_that_is_too_long_is_left_out_whole_and_the_rest_are_kept():
    task = Task(SPEC, 1, 1, Fold().now, Fold().now, workspace_id="w")
    snapshot = Snapshot(parent="0" * 40, tree="1" * 40, changes="0" * 64)
    patches = {"long": "+x\n" * 5000, "short": "+y\n"}
    files = [(FileDiff(path=path, status="added", added=1, removed=0), patch) for path, patch in patches.items()]

    edit = files_edited(task, snapshot, files, "me")

    assert edit.paths == ("long", "short")
    assert edit.diff == "[Too long to show: the diffs of 1 of the 2 files.]\n+y\n"


def test_calls_that_follow_a_question_are_dropped_with_it_but_a_last_question_stays():
    def dropped(*tools):
        fold, speaker = Fold(), {"agent_id": "c", "task_id": "T1"}
        calls = tuple(ToolCall(id=tool, name=tool, arguments="{}") for tool in tools)
        about = {"role": "coder", "model": "m", **speaker}
        prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": tools, "context_window": 9, "prefix_tokens": 1}
        fold.add(
            started(),
            TaskCreated(task_id="T1", spec=SPEC, round=1),
            TaskAssigned(**speaker, attempt=1, spec=SPEC, model="m", workspace_id="w", tree=BASE),
            AgentStarted(**about, **prefix, workspace_id="w"),
            ModelReplied(**about, step=1, text="", tool_calls=calls, usage=Usage(), cost_usd=0, seconds=0),
            ToolUse(**speaker, call_id="1.1", tool="ask_user", input={}, workspace_id=None),
            GateOpened(gate_id="q", kind="question", task_id="T1", title="", text=""),
            source="coder",
        )
        return [getattr(event, "call_id", event.WIRE) for event in dropped_calls(fold.history, "T1")]

    assert dropped("ask_user") == []
    assert dropped("ask_user", "Write") == ["1.1", "1.2", "GATE_WITHDRAWN"]
