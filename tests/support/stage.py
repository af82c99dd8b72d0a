"""Several services' decisions on one log in memory, with a model and a workspace that answer at once."""

import json
from datetime import timedelta

from tests.support.folding import DIGEST, Fold, started
from wakeline.contracts import agent as transcript
from wakeline.contracts.conductor import PlanRequested, TaskCreated, WorkspaceReleased
from wakeline.contracts.planner import BriefPrepared, PlanSubmitted, TaskSpec
from wakeline.contracts.project_commands import Commands
from wakeline.contracts.session import SessionSuspended
from wakeline.contracts.settings import Models
from wakeline.contracts.tools.table import tools_for
from wakeline.contracts.workspace import SandboxSpawned
from wakeline.services.coder import decisions as coder
from wakeline.services.coder.state import GiveFeedback, StartSubagent
from wakeline.services.conductor import decisions as conductor
from wakeline.services.guardian import decisions as guardian
from wakeline.services.kit.agents.state import CallModel, StartAgent

DECIDERS = {"guardian": guardian.DECIDER, "conductor": conductor.DECIDER, "coder": coder.DECIDER}


def spec(id, title="t", description="", **more):
    return TaskSpec(id=id, title=title, description=description, **more)


def _evolve(states, envelope, session):
    return {name: DECIDERS[name].evolve(state, envelope, session) for name, state in states.items()}


class Stage(Fold):
    """`model(agent)` gives a crew's answer, or None to leave the call open. `tool(use)` gives a result's fields."""

    def __init__(self, specs, model, tool=lambda use: {}, **settings):
        super().__init__(_evolve, {name: decider.initial for name, decider in DECIDERS.items()})
        self.model, self.tool = model, tool
        start = started(**{"models": Models(default="lead", coders=("a", "b")), "gates": (), **settings})
        self.add(
            start,
            BriefPrepared(stacks=(), commands=Commands(test="pytest"), guidance="", readme="", layout=""),
            PlanRequested(round=1, reason="goal", workspace_id="p"),
            PlanSubmitted(round=1, tasks=specs),
            WorkspaceReleased(workspace_id="p"),
            *(TaskCreated(task_id=each.id, spec=each, round=1) for each in specs),
        )

    @property
    def board(self):
        return self.state["conductor"]

    def play(self, until=lambda: False):
        """Until nothing is left that the stage can do."""
        for _ in range(5000):
            if until() or isinstance(self.events[-1], SessionSuspended) or not self._move():
                return self
        raise AssertionError("it never comes to rest")

    def _move(self):
        for name, workspace in self.session.workspaces.items():
            if workspace.requested:
                ready = {"task_id": workspace.task_id, "tree": workspace.requested, "kind": "none", "branch": "b"}
                self.add(SandboxSpawned(workspace_id=name, **ready), source="workspace")
        for name, decider in DECIDERS.items():
            effects = (self._perform(name, effect) for effect in decider.due(self.state[name]))
            if events := decider.decide(self.state[name]) or next(filter(None, effects), None):
                self.add(*events, source=name)
                return True
        agents = self.state["coder"].agents.values()
        for use in [agent.open_call for agent in agents if agent.open_call and agent.open_call.workspace_id][:1]:
            self.add(*self._result(use), source="workspace")
            return True
        return False

    def _perform(self, name, effect):
        jobs = self.state["coder"].jobs
        match effect:
            case StartAgent(task_id, agent_id) if name == "guardian":
                return self._start(agent_id, task_id, "guardian", "lead", ("submit_assessment",))
            case StartSubagent(task_id, agent_id):
                return self._start(agent_id, task_id, "coder", "a", tools_for("subagent"), jobs[task_id].agent_id)
            case StartAgent(task_id, agent_id):
                return self._start(agent_id, task_id, "coder", jobs[task_id].assigned.model, tools_for("coder"))
            case GiveFeedback(task_id):
                who = {"agent_id": jobs[task_id].agent_id, "task_id": task_id}
                return [transcript.UserMessage(**who, origin="feedback", text="Again.")]
            case CallModel(agent_id):
                return self._reply(self.state[name].agents[agent_id])
        return None

    def _reply(self, agent):
        if (answer := self.model(agent)) is None:
            return None
        self.now += timedelta(seconds=1)
        which = {**agent.ids, "step": agent.request.step, "model": agent.model}
        if answer.status != 200:
            return [transcript.ModelFailed(**which, kind="setup", error=answer.error)]
        calls = [
            transcript.ToolCall(id=f"{agent.request.step}-{n}", name=name, arguments=json.dumps(given))
            for n, (name, given) in enumerate(answer.calls)
        ]
        spent = {"usage": transcript.Usage(input_tokens=90, output_tokens=10), "cost_usd": 1, "seconds": 1}
        return [transcript.ModelReplied(**which, role=agent.start.role, text="", tool_calls=calls, **spent)]

    def _result(self, use):
        which = {"agent_id": use.agent_id, "task_id": use.task_id, "call_id": use.call_id}
        given = {"output": f"What {use.input} gives.", "tree": self.session.tree_of(self.session.tasks[use.task_id])}
        given |= self.tool(use)
        edits = [
            transcript.FileEdited(**which, path=path, status="modified", added=1, removed=1, diff=diff)
            for path, diff in given.pop("diffs", {}).items()
        ]
        return [transcript.ToolCompleted(**which, tool=use.tool, workspace_id=use.workspace_id, **given), *edits]

    def _start(self, agent_id, task_id, role, model, tools, parent_id=None):
        who = {"agent_id": agent_id, "task_id": task_id}
        prefix = {"system": DIGEST, "tools": DIGEST, "tool_names": tools, "context_window": 10**5, "prefix_tokens": 1}
        return [
            transcript.AgentStarted(
                **who,
                role=role,
                model=model,
                workspace_id=self.session.tasks[task_id].workspace_id,
                parent_id=parent_id,
                **prefix,
            ),
            transcript.UserMessage(**who, origin="task", text="The task."),
        ]
