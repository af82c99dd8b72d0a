"""The commands that a person can run next for a session."""

import math
import shlex

from wakeline.contracts.gateway import NextStep, SessionSummary, SessionView
from wakeline.gateway.views.awaited import all_paused, also_drops, awaited, paused_tasks, wanted_gates
from wakeline.gateway.views.wording import branch_command, way_on


def is_uploaded(session: SessionSummary) -> bool:
    """Its repository was uploaded, so its branch is only in the store until `wakeline fetch` is run."""
    return bool(session.repository and session.repository.pack)


def next_steps(session: SessionView) -> list[NextStep]:
    name = session.session_id
    if session.repository is None:
        return [_step(f"wakeline replay {name}", "read what it did")]
    if session.ending:
        return _after_ending(session)
    proposed = (found for found in session.discoveries if found.status == "proposed")
    return [
        *answers(session),
        *(
            _step(f"wakeline accept {name} {each.discovery_id}", f"if you want it done: {each.title}")
            for each in proposed
        ),
        *resumptions(session, session.spend.counted_usd),
    ]


def _after_ending(session: SessionView) -> list[NextStep]:
    name, ending, repository = session.session_id, session.ending, session.repository
    assert ending and repository
    rest = [_step(command, "put the unfinished work on a branch")] if (command := branch_command(session)) else []
    rest += [_step(command, "say how to go on")] if (command := way_on(session)) else []
    if repository.hidden_future and ending.commit and not repository.candidate:
        return [_step(f"wakeline diff {name}", "read the change"), *rest]
    if not ending.branch:
        return rest
    if is_uploaded(session):
        return [_step(f"wakeline fetch {name}", "bring the branch into your repository")]
    base = ending.new_start.commit if ending.new_start else repository.base_commit
    commits = f"{base[:12]}..{ending.branch}" if base else ending.branch
    git = shlex.join(["git", "-C", repository.root])
    steps = [_step(f"{git} log -p {shlex.quote(commits)}", "read the change")]
    if ending.unsigned:
        steps.append(_step(f"wakeline sign {name}", f"sign its commits ({ending.unsigned})"))
    if session.unpushed:
        steps.append(_step(f"wakeline pr {name}", f"push it, which the queue has not: {session.unpushed.reason}"))
    if repository.included:
        work = f"{repository.base_tree[:12]}..{ending.branch}" if ending.new_start else commits
        patch = f"{git} diff-tree -p --binary {shlex.quote(work)}"
        steps.append(_step(f"{patch} | {git} apply", "add it to your uncommitted changes"))
    return [*steps, *rest]


def answers(session: SessionView) -> list[NextStep]:
    """The ways to answer its open gates."""
    name, gates = session.session_id, wanted_gates(session)
    steps = [_step(f"wakeline status {name}", "read what is asked")] if gates else []
    for gate in gates:
        gate_id = shlex.quote(gate.gate_id)
        if gate.kind == "question":
            steps.append(_step(f'wakeline message {name} "ANSWER" --gate {gate_id}', gate.text or gate.title))
            if gate.by_guardian:
                purpose = ". ".join(filter(None, [f"or cancel {gate.task_id}", also_drops(session, gate.task_id)]))
                steps.append(_step(f"wakeline reject {name} {gate_id}", purpose))
        else:
            steps.append(_step(f"wakeline approve {name} {gate_id}", gate.title))
            steps.append(_step(f'wakeline reject {name} {gate_id} -m "WHY"', "or send it back"))
    return steps


def resumptions(session: SessionView, spent_usd: float) -> list[NextStep]:
    """The ways to continue a session that has stopped."""
    if session.status == "running":
        return []
    if session.left_to_batch:
        return [session.left_to_batch]
    command = f"wakeline resume {session.session_id}"
    of_tasks = [_step(f"{command} --task {shlex.quote(n)}", f"lift the pause of {n}") for n in paused_tasks(session)]
    if of_tasks and awaited(session) == [all_paused(session)]:
        return of_tasks
    steps = [_step(command, "continue")]
    if session.budget and spent_usd >= session.budget.limit_usd:
        total = math.ceil(100 * (spent_usd + session.budget.limit_usd)) / 100
        steps = [_step(f"{command} --budget {total:.2f}", "continue, with as much again to spend")]
    if session.suspension and session.suspension.cause == "model":
        steps.append(_step(f"{command} --model MODEL", "or continue with another model"))
        if any(agent.outside for agent in session.agents):
            steps.append(_step(f"{command} --coder NAME", "or with another coder"))
    return [*steps, *of_tasks]


def _step(command: str, purpose: str) -> NextStep:
    return NextStep(command=command, purpose=purpose)
