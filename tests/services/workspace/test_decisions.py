from datetime import UTC, datetime

from tests.support.folding import started
from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.conductor import WorkspaceRequested
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.session import SeatTaken
from wakeline.contracts.workspace import SandboxSpawned, Snapshot
from wakeline.services.workspace.decisions import DECIDER, due
from wakeline.services.workspace.effects import Call, Prepare, StoreBase

A, B, C = (letter * 40 for letter in "abc")


def fold(*events):
    place = {"time": datetime(2030, 1, 1, tzinfo=UTC), "session_id": "s", "stream": "s", "source": "test"}
    envelopes = (
        Envelope(
            append_end=seq,
            seq=seq,
            id=str(seq),
            type=event.WIRE,
            version=event.VERSION,
            stream_version=seq,
            causation_id=None,
            data=event.model_dump(mode="json"),
            **place,
        )
        for seq, event in enumerate((started(), *events))
    )
    return DECIDER.fold(envelopes)


def requested(tree):
    return WorkspaceRequested(workspace_id="w", task_id="T1", tree=tree)


def spawned(tree):
    return SandboxSpawned(workspace_id="w", task_id="T1", kind="local", branch="b", tree=tree)


def use(agent="one"):
    return ToolUse(agent_id=agent, task_id="T1", call_id="1.0", tool="Bash", input={}, workspace_id="w")


def done(parent, tree):
    snapshot = Snapshot(parent=parent, tree=tree, changes="0" * 64)
    return ToolCompleted(
        agent_id="one", task_id="T1", call_id="1.0", tool="Bash", output="", workspace_id="w", snapshot=snapshot
    )


def owed(*events):
    return [(type(effect), effect.seq) for effect in due(fold(*events)) if effect != StoreBase()]


def test_a_call_waits_for_the_tree_that_was_asked_for_last():
    events = [requested(A), use(), requested(B), spawned(A)]
    assert owed(*events) == [(Prepare, 3)]
    assert owed(*events, spawned(B)) == [(Call, 2)]


def test_the_base_is_stored_only_once_an_agent_has_had_a_result():
    events = [requested(A), spawned(A), use()]
    assert StoreBase() not in due(fold(*events))
    assert list(due(fold(*events, done(A, B)))) == [StoreBase()]


def test_a_reset_waits_for_the_call_that_is_running():
    events = [requested(A), spawned(A), use(), requested(C)]
    assert owed(*events) == [(Call, 3)]
    assert owed(*events, done(A, B)) == [(Prepare, 4)]


def test_calls_in_one_workspace_take_turns():
    events = [requested(A), spawned(A), use(), use("two")]
    assert owed(*events) == [(Call, 3)]
    assert owed(*events, done(A, B)) == [(Call, 4)]


def test_undoing_a_change_makes_no_cycle_of_snapshots():
    state = fold(requested(A), spawned(A), done(A, B), done(B, C), done(C, B))
    assert (state.snapshots[B].parent, state.session.workspaces["w"].tree) == (A, B)


def test_only_a_seat_that_is_taken_from_another_workspace_cuts_a_command_off():
    def is_cut_off(*seats):
        taken = [SeatTaken(service=service, worker="w", epoch=epoch) for epoch, service in enumerate(seats, 1)]
        (call,) = due(fold(requested(A), spawned(A), use(), *taken))
        return call.cut_off

    assert not is_cut_off("workspace", "coder", "coder")
    assert is_cut_off("workspace", "workspace")
