"""The conductor, the API and the SQL views tell the same story after every event of a simulated session."""

import json
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gateway.story import gate, replied
from tests.support.simulation import Simulation
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import TaskSummary
from wakeline.contracts.model import board, commands
from wakeline.contracts.model.task import SETTLED
from wakeline.contracts.session import CancelRequested, SessionForked
from wakeline.gateway.audit.projection import Projection
from wakeline.gateway.views import session as view
from wakeline.gateway.views.cached_session import CachedSession
from wakeline.services.conductor.decisions import DECIDER

QUERIES = {
    "session": "SELECT session_id, status, outcome, model_calls, cost_usd FROM sessions",
    "tasks": "SELECT session_id, task_id, title, phase, returns, cost_usd FROM tasks WHERE replaced_seq IS NULL",
    "gates": "SELECT session_id, gate_id FROM approvals WHERE status = 'open'",
}


class BusySimulation(Simulation):
    """Also spends money, gives people's commands and forks, most often just after a cancellation."""

    def interfere(self):
        super().interfere()
        task_id = self.random.choice([*self.session.tasks, None])
        if not self.session.ending and self.chance(0.15):
            self.add(replied(self.random.choice([0.25, 0.5, 1, 2, None])).model_copy(update={"task_id": task_id}))
        if self.chance(0.08):
            with suppress(Refused):
                self.add(*commands.decide(self.command(task_id or "a"), self.session))
        if task_id and self.session.tasks[task_id].phase == "coding" and self.chance(0.03):
            self.stop_coder(task_id)
        if self.chance(0.6 if isinstance(self.events[-1], CancelRequested) else 0.01):
            self.fork()

    def command(self, task_id):
        return self.random.choice(
            [
                commands.Pause(task_id=task_id),
                commands.Unpause(),
                commands.Cancel(task_id=task_id),
                board.EditTask(task_id=task_id, title=f"Title {len(self.events)}"),
                board.MoveTask(task_id=task_id, to="coding"),
            ]
        )

    def stop_coder(self, task_id):
        question = gate(f"q{len(self.events)}", "question", task_id=task_id, by_guardian=True)
        self.add(question)
        self.owed.append(question)

    def fork(self):
        if self.session.delivery or self.state.closing or self.session.ending:
            return
        start = self.events[0].model_dump(exclude={"commands"})
        forked = SessionForked(**start, parent_id=self.session_id, at_id=self.history[-1].id)
        self.session_id += "f"
        self.add(forked)


def sql_after_each_event(history):
    """For one pass over the views, each prefix of a session's own events is also loaded as a session, named `SEQ`."""
    originals = [each.model_dump(mode="json") for each in history]
    copies = [
        each | {"session_id": str(last["seq"]), "id": f"{last['seq']}.{each['seq']}"}
        for last in originals
        for each in originals[: last["seq"]]
        if each["session_id"] == last["session_id"]
    ]
    found = {name: defaultdict(set) for name in QUERIES}
    with TemporaryDirectory() as folder:
        projection = Projection.create(Path(folder) / "views", purge_seq=0)
        with closing(projection.database) as database:
            projection.add([json.dumps({"envelopes": originals + copies})])
            for name, query in QUERIES.items():
                for session_id, *row in database.execute(query).fetchall():
                    found[name][session_id].add(tuple(row))
    return found


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.randoms(use_true_random=True))
def test_the_conductor_the_api_and_sql_agree_after_every_event(random):
    simulation = BusySimulation(random, corrections=0.005)
    simulation.play()

    sql = sql_after_each_event(simulation.history)
    conductor, state, over_before_fork = DECIDER.initial, view.SessionState(), set()
    indexed = CachedSession(is_whole=False)
    for envelope in simulation.history:
        indexed.add(envelope)
        state = view.evolve(state, envelope)
        conductor, api, name = DECIDER.evolve(conductor, envelope, state.model), state.view, str(envelope.seq)
        if isinstance(envelope.event, SessionForked):
            over_before_fork = {task.created_seq for task in state.model.tasks.values() if task.phase in SETTLED}
            # All three would agree on a fault in the model itself, so this rule is also asserted by itself.
            assert not api.is_closing and not any(task.cancelled_by for task in api.tasks if task.phase not in SETTLED)
        # The view `tasks` leaves out those that a fork inherits finished.
        own = [task for task in api.tasks if state.model.tasks[task.task_id].created_seq not in over_before_fork]

        assert {task.task_id: (task.title, task.phase, task.reworks, task.cancelled_by) for task in api.tasks} == {
            task.id: (task.spec.title, task.phase, task.reworks, task.cancelled_by) for task in conductor.tasks.values()
        }
        listed = {"is_closing": True, "gates": True, "tasks": {"__all__": set(TaskSummary.model_fields)}}
        assert indexed.view.model_dump(include=listed) == api.model_dump(include=listed)
        outcome = api.ending and api.ending.outcome
        assert sql["session"][name] == {(api.status, outcome, api.spend.model_calls, api.spend.cost_usd)}
        assert sql["tasks"][name] == {(t.task_id, t.title, t.phase, t.returns, t.spend.cost_usd) for t in own}
        assert sql["gates"][name] == {(each.gate_id,) for each in api.gates}
