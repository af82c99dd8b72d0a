import pytest

from tests.support.folding import BASE, DIGEST, Fold, started
from wakeline.contracts.agent import AgentStarted, ModelFailed, ToolUse, UserMessage
from wakeline.contracts.coder import TaskAbandoned, TaskSubmitted
from wakeline.contracts.conductor import TaskAssigned, TaskCreated, WorkspaceRequested
from wakeline.contracts.guardian import InjectedCall, SteeringIssued
from wakeline.contracts.outside import ConversationOpened, TurnEnded, TurnFailed, TurnStarted
from wakeline.contracts.planner import TaskSpec
from wakeline.contracts.session import MessageSent, PauseLifted, PauseRequested, SessionResumed
from wakeline.contracts.settings import Models, OutsideCoder, Settings
from wakeline.contracts.workspace import SandboxSpawned
from wakeline.services.coder.decisions import DECIDER
from wakeline.services.coder.outside import endings, prompting
from wakeline.services.coder.outside.endings import Stopped
from wakeline.services.coder.outside.method import must_stop
from wakeline.services.coder.state import RunTurn
from wakeline.services.kit.agents.state import StartAgent

WHO = {"agent_id": "T1.coder", "task_id": "T1"}
MODELS = Models(default="m", coders=("x",), agents={"x": OutsideCoder()})


class Coding(Fold):
    """An agent in its first turn."""

    def __init__(self):
        super().__init__(DECIDER.evolve, DECIDER.initial)
        spec, place = TaskSpec(id="T1", title="t", description=""), {"model": "x", "workspace_id": "w"}
        prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": ("finish",), "prefix_tokens": 1}
        self.add(
            started(models=MODELS),
            TaskCreated(task_id="T1", spec=spec, round=1),
            WorkspaceRequested(workspace_id="w", task_id="T1", tree=BASE),
            TaskAssigned(**WHO, **place, attempt=1, spec=spec, tree=BASE),
            AgentStarted(**WHO, **place, **prefix, role="coder", context_window=1000, outside="x"),
            UserMessage(**WHO, origin="task", text="The task"),
            source="coder",
        )
        assert self.settle() == [], "no turn may wait for a set-up, which may wait for a person"
        self.add(SandboxSpawned(workspace_id="w", task_id="T1", kind="local", branch="b", tree=BASE))
        assert self.settle() == [TurnStarted]
        self.add(ConversationOpened(**WHO, conversation_id="c", how="new"))

    @property
    def turns(self):
        return self.state.turns["T1.coder"]

    @property
    def prompt(self):
        entries = prompting.prompt(self.state.agents["T1.coder"], self.turns, "The rules")
        return "\n".join(entry.message["content"] for entry in entries)

    def settle(self):
        before = len(self.events)
        while events := DECIDER.decide(self.state):
            self.add(*events, source="coder")
        return [type(event) for event in self.events[before:]]

    def end(self, *stopped, **seen):
        self.add(*endings.events(self.state.agents["T1.coder"], self.turns, Stopped(*stopped, **seen)))
        return self.settle()


def failed(kind):
    return ModelFailed(**WHO, step=1, model="m", kind=kind, error="No.")


@pytest.mark.parametrize(
    ("stopped", "expected"),
    [
        (Stopped("ended", "end_turn", last_words="Done."), ["done"]),
        (Stopped("ended", "end_turn", last_words="Error handling is in place."), ["done"]),
        (Stopped("ended", "end_turn", last_words="API Error: 529 Overloaded"), ["model"]),
        (Stopped("ended", "end_turn", last_words="API error handling is in place."), ["done"]),
        (Stopped("ended", "end_turn", last_words="Error: the model is overloaded."), ["model"]),
        (Stopped("ended", "end_turn", last_words='{"type":"error","status":400}'), ["model"]),
        (Stopped("ended", "end_turn", signalled_error="systemError"), ["model"]),
        (Stopped("ended", "end_turn", failed("context")), ["model"]),
        (Stopped("ended", "end_turn", failed("outage")), ["outage", "model"]),
        (Stopped("crash", "exit code 1", failed("setup")), ["setup", "model"]),
        (Stopped("error", "Internal error"), ["model"]),
        (Stopped("ended", "refusal"), ["refused"]),
        (Stopped("ended", "max_tokens"), ["limit"]),
        (Stopped("ended", "cancelled"), ["limit"]),
        (Stopped("deaf", model_failure=failed("outage")), ["cancelled"]),
        (Stopped("setup", "no such command"), ["setup", "setup"]),
    ],
)
def test_only_a_turn_that_ended_well_is_done(stopped, expected):
    log = Coding()

    events = endings.events(log.state.agents["T1.coder"], log.turns, stopped)

    assert [each.cause if isinstance(each, TurnEnded) else each.kind for each in events] == expected


@pytest.mark.parametrize(("words", "ending"), [("Error: it was in add.", TurnEnded), ("API Error: 529", TurnFailed)])
def test_after_any_work_only_a_providers_wording_is_a_models_error(words, ending):
    log = Coding()
    unreported = ToolUse(**WHO, call_id="0.1", tool="Changes", input={}, workspace_id="w", reported=True)
    log.add(unreported, unreported.result("Files changed."))

    events = endings.events(log.state.agents["T1.coder"], log.turns, Stopped("ended", "end_turn", last_words=words))

    assert list(map(type, events)) == [ending]


def test_the_summary_for_a_fresh_start_has_a_persons_whole_answer():
    log, answer = Coding(), "Use tabs. " * 150 + "But not in YAML."
    question = ToolUse(**WHO, call_id="1.1", tool="ask_user", input={"question": "Tabs?"}, workspace_id=None)
    log.add(question, question.result(answer))

    assert answer in prompting.summary(log.turns)


def test_a_turn_that_ends_without_finish_hands_the_work_in():
    log = Coding()

    assert log.end("ended", "end_turn", last_words="All done.") == [ToolUse]
    log.add(log.events[-1].result("Handed in.", tree="1" * 40))

    assert log.settle() == [TaskSubmitted]
    assert (log.events[-1].summary, log.events[-1].tree) == ("All done.", "1" * 40)


@pytest.mark.parametrize("stopped", [("crash", "exit code 3"), ("ended", "max_tokens")])
def test_three_turns_in_a_row_that_come_to_nothing_end_the_task(stopped):
    log = Coding()

    assert [log.end(*stopped) for _ in range(3)] == [[UserMessage, TurnStarted]] * 2 + [[TaskAbandoned]]


def test_a_pause_stops_the_turn_and_no_other_starts_until_it_is_lifted():
    log = Coding()
    assert not must_stop(log.state, log.state.jobs["T1"])

    log.add(PauseRequested(task_id="T1", cause="pause", reason="Wait."))

    assert must_stop(log.state, log.state.jobs["T1"]) and log.session.steps_under_way()
    assert log.end("cancelled") == [] and not log.session.steps_under_way()
    log.add(PauseLifted(task_id="T1", by="me"))
    assert log.settle() == [UserMessage, TurnStarted]
    assert "Go on" in log.prompt and "The task" not in log.prompt


@pytest.mark.parametrize(("how", "has_the_task"), [("cancelled", False), ("unprompted", True)])
def test_steering_its_call_and_a_message_make_one_prompt(how, has_the_task):
    log, call = Coding(), InjectedCall(tool="Bash", input={"command": "ls"})
    steering = SteeringIssued(task_id="T1", steering_id="s", kind="inject_tool_call", text="Look.", call=call, by="me")
    log.add(steering, MessageSent(task_id="T1", text="Be brief.", by="me"))

    assert must_stop(log.state, log.state.jobs["T1"]) and log.end(how)[-1] is ToolUse
    log.add(log.events[-1].result("calc.py"))
    log.settle()

    assert DECIDER.due(log.state) == [RunTurn("T1", "T1.coder", 2)]
    assert all(words in log.prompt for words in ("Look.", "calc.py", "Be brief."))
    assert ("The rules\nThe task" in log.prompt) == has_the_task


def test_an_agent_that_cannot_start_waits_for_a_resume_which_may_choose_a_plain_model():
    log = Coding()
    assert log.end("setup", "no such command") == [] and isinstance(log.events[-1], TurnFailed)

    log.add(SessionResumed(worker="w", epoch=2, settings=Settings(models=Models(default="m"))))

    assert log.settle() == [] and DECIDER.due(log.state) == [StartAgent("T1", "T1.coder")]


@pytest.mark.parametrize(
    ("stopped", "was_stopped"),
    [(("cancelled",), True), (("error", "No."), True), (("unprompted",), False), (("ended", "end_turn"), False)],
)
def test_a_stopped_turn_is_known_until_a_new_conversation_for_an_agent_that_forgets_it(stopped, was_stopped):
    coding = Coding()

    coding.end(*stopped)

    assert coding.turns.was_stopped == was_stopped
    coding.add(ConversationOpened(**WHO, conversation_id="d", how="afresh"))
    assert not coding.turns.was_stopped
