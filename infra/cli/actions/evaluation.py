"""Starts, resumes, shows and lists evals."""

import asyncio
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from wakeline.cli.caller import is_attended, is_remote
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import gates, scores
from wakeline.cli.terminal.screen import Screen, complain, one_line
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import Terms
from wakeline.contracts.envelope import Envelope
from wakeline.contracts.evaluation import EvalEvent, EvalView, NewEval
from wakeline.gateway.github.linked_issues import read_linked_issue
from wakeline.gateway.views.wording import counted, dollars
from wakeline.launcher import this_machine
from wakeline.launcher.config import load_config
from wakeline.launcher.stop_signals import stop_requests

NO_TASKS, UNFINISHED = 2, 3


async def start(fields: Mapping[str, Any], asked: Mapping[str, Any], *, asks: bool, as_json: bool) -> int:
    request, terms = NewEval(**fields), Terms(**asked)
    _refuse_remote()
    async with connect() as connection:
        budget = terms.budget_usd or load_config(connection.home).queue.budget_usd
        async with this_machine.run_worker(connection.home, connection.host, connection.secrets) as worker:
            draft = await worker.evals.draft(request)
            names = "; ".join(setup.name for setup in request.setups)
            plan = f"Up to {counted(request.last, 'task')} for {counted(len(request.setups), 'set-up')}: {names}."
            await _state_budget(plan, budget, asks=asks)
            eval_id = await worker.evals.open(draft, terms.model_copy(update={"budget_usd": budget}), person())
            await _run(connection, worker, eval_id, as_json=as_json)
        return _report(await connection.client.evaluation(eval_id), as_json=as_json)


async def resume(eval_id: str | None, asked: Mapping[str, Any], *, asks: bool, as_json: bool) -> int:
    terms = Terms(**asked)
    _refuse_remote()
    async with connect() as connection:
        view = await connection.client.evaluation(eval_id or await _latest(connection))
        if not view.is_finished:
            spent = dollars((await connection.client.batch(view.eval_id)).spent_usd)
            await _state_budget(f"{view.eval_id} has spent {spent}.", terms.budget_usd or view.budget_usd, asks=asks)
            async with this_machine.run_worker(connection.home, connection.host, connection.secrets) as worker:
                await worker.evals.reopen(view.eval_id, terms, person())
                await _run(connection, worker, view.eval_id, as_json=as_json)
        return _report(await connection.client.evaluation(view.eval_id), as_json=as_json)


async def show(eval_id: str, *, as_json: bool) -> None:
    async with connect() as connection:
        _print(await connection.client.evaluation(eval_id), as_json=as_json)


async def list_evals(*, as_json: bool) -> None:
    async with connect() as connection:
        evals, screen = (await connection.client.evals()).evals, Screen()
    if not evals:
        screen.note("There are no evals yet.")
    for each in evals:
        if as_json:
            screen.json(each.model_dump(mode="json"))
        else:
            about = one_line(f"{each.repo}: {'; '.join(each.setups)}", 300)
            screen.result(f"{each.eval_id}  {each.started.astimezone():%Y-%m-%d %H:%M}  {about}")


def _refuse_remote() -> None:
    if is_remote():
        raise Refused("setup", "an eval needs your repository's history, so it runs only here; unset WAKELINE_URL")


async def _latest(connection: Connection) -> str:
    if evals := (await connection.client.evals()).evals:
        return evals[0].eval_id
    raise Refused("not_found", "there is no eval to resume")


async def _state_budget(plan: str, budget: float, *, asks: bool) -> None:
    (screen := Screen()).note(f"{plan} The budget is {dollars(budget)} in all.", "bold")
    try:
        agreed = not (asks and is_attended()) or await gates.confirm(screen.err, "Go on?")
    except EOFError:
        agreed = False
    if not agreed:
        raise Refused("invalid", "nothing was started; --budget USD sets another total")


async def _run(connection: Connection, worker: "this_machine.Worker", eval_id: str, *, as_json: bool) -> None:
    """Until it can go no further, or Ctrl-C."""
    screen = Screen()

    def tell(envelope: Envelope) -> None:
        if as_json and isinstance(envelope.event, EvalEvent):
            screen.json(envelope.model_dump(mode="json"))
        if line := scores.progress(envelope.event):
            screen.note(*line)

    screen.note(f"Running {eval_id}. After Ctrl-C, `wakeline eval --resume` goes on.", "dim")
    with stop_requests() as stop:
        running = asyncio.create_task(worker.evals.run(eval_id, partial(_read_issue, connection), tell))
        stopped = asyncio.create_task(stop.wait())
        await asyncio.wait([running, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if running.cancel():
            await asyncio.wait([running])
        else:
            running.result()


async def _read_issue(connection: Connection, root: str, number: int) -> str | None:
    """GitHub is asked only by someone who has given a token for it."""
    try:
        if (access := load_config(connection.home).github.with_token(os.environ)).token is None:
            return None
        return await read_linked_issue(access, await asyncio.to_thread(this_machine.origin_of, access, root), number)
    except Refused as refused:
        Screen().note(one_line(f"Issue {number} is left out of its goal: {refused}", 500), "yellow")
        return None


def _report(view: EvalView, *, as_json: bool) -> int:
    _print(view, as_json=as_json)
    if not view.is_finished:
        return UNFINISHED
    if not view.tasks:
        complain("no commit makes a task, so nothing was spent")
        return NO_TASKS
    return 0


def _print(view: EvalView, *, as_json: bool) -> None:
    if as_json:
        Screen().json(scores.last_line(view))
    else:
        scores.show(view, Screen())
