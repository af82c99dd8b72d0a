"""Adds to the queue, changes it, lists it, and follows it while it runs."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from wakeline.cli import queue_input
from wakeline.cli.actions import github, report, upload
from wakeline.cli.actions.run import read_images, with_images
from wakeline.cli.caller import is_remote
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import queue as terminal
from wakeline.cli.terminal.screen import Screen, one_line
from wakeline.contracts import gateway as api
from wakeline.contracts.base import Refused
from wakeline.contracts.batches import MAX_ITEMS, QUEUE, BatchItemAdded, BatchStopped, Work
from wakeline.contracts.model.batch import pinned
from wakeline.contracts.planner import Priority
from wakeline.contracts.worker import StartRequest
from wakeline.gateway.views.wording import title_of
from wakeline.launcher import this_machine
from wakeline.launcher.stop_signals import stop_requests


async def add(
    flags: Mapping[str, Any], placing: Mapping[str, Any], *, file: str | None, images: Sequence[Path], as_json: bool
) -> None:
    if (flags["goal"] is None) == (file is None):
        raise Refused("invalid", "give a goal, --file with a file of them, --issue or --issue-label")
    attachments = await read_images(images)
    goals = queue_input.read_goals(file) if file is not None else []
    fields = await github.resolved({**flags, "goal": "each of the file's" if goals else flags["goal"]}, None)
    asked = [StartRequest(**fields | {"goal": goal}).goal for goal in goals or [fields["goal"]]]
    if placing["pull_request"]:
        await github.check_origin(fields["repo"], fields["base"])
    async with connect() as connection:
        await _check_base(connection, flags, placing["after"])
        start = await prepared(connection, await with_images(connection, api.NewSession(**fields), attachments))
        starts = (start.model_copy(update={"goal": connection.secrets.mask(goal)}) for goal in asked)
        await add_works(connection, [Work(request=each, **placing) for each in starts], as_json=as_json)


async def add_issues(
    flags: Mapping[str, Any], placing: Mapping[str, Any], *, file: str | None, images: Sequence[Path], as_json: bool
) -> None:
    if file is not None:
        raise Refused("invalid", "--file cannot go with --issue or --issue-label")
    attachments, screen = await read_images(images), Screen()
    fields = await github.resolved({**flags, "goal": flags["goal"] or "each of the issues"}, None)
    if placing["pull_request"]:
        await github.check_origin(fields["repo"], fields["base"])
    async with connect() as connection:
        await _check_base(connection, flags, placing["after"])
        start = await prepared(connection, await with_images(connection, api.NewSession(**fields), attachments))
        own_words = connection.secrets.mask(start.goal) if flags["goal"] else None
        request = api.IssueStart(
            **start.model_dump(include=api.IssueStart.model_fields.keys() - {"goal"}), goal=own_words
        )
        queued = await github.queue_issues(connection, request, placing)
    if not queued.issues:
        screen.note(f"No open issue has the label {placing['label']}.")
    for each in queued.issues:
        terminal.show_issue(screen, each, as_json=as_json)


async def _check_base(connection: Connection, flags: Mapping[str, Any], after: str | None) -> None:
    """Once a base is pinned, the gateway cannot tell whether a person chose it."""
    if flags["base"] and after and (queue := await _newest_queue(connection)):
        earlier = next((item for item in queue.items if item.item_id == after.upper()), None)
        if earlier and earlier.repo and Path(flags["repo"]).resolve().is_relative_to(earlier.repo):
            raise Refused("invalid", f"this item starts on the branch of {earlier.item_id}, so it takes no --base")


async def prepared(connection: Connection, session: api.NewSession) -> StartRequest:
    """Refuses what is wrong with it now and not in the night, and pins its base. A server does both for itself."""
    if is_remote():
        session = await upload.for_a_server(connection, session)
    start = StartRequest(**session.model_dump(exclude={"worker"}))
    if is_remote():
        return start
    home, secrets = connection.home, connection.secrets
    repository = await this_machine.check_for_later(home, secrets, start)
    if start.include_uncommitted:
        repository, packs = await asyncio.to_thread(
            this_machine.pack_up, repository, secrets, home.path, uncommitted=True, to_send=start.names_remote
        )
        for pack in packs:
            await connection.client.put_pack(pack)
    elif repository.uncommitted and start.base is None:
        Screen().note("Your uncommitted changes are left out. --include-uncommitted takes them.", "yellow")
    return pinned(start, repository)


async def add_works(connection: Connection, works: Sequence[Work], *, as_json: bool) -> None:
    screen, queue = Screen(), await _newest_queue(connection)
    if queue and queue.status != "finished" and len(queue.items) + len(works) > MAX_ITEMS:
        raise Refused("too_large", f"the queue has {len(queue.items):,} items, and holds at most {MAX_ITEMS:,}")
    added = await connection.client.add_items(QUEUE, api.NewItems(items=tuple(works), by=person()))
    for item_id, work in zip(added.item_ids, works, strict=True):
        if as_json:
            screen.json({"batch_id": added.batch_id, "item_id": item_id, "goal": work.goal})
        else:
            screen.result(f"{item_id}  {one_line(title_of(work.goal), 100)}")
    if queue and queue.batch_id == added.batch_id and queue.stop in ("budget", "deadline"):
        screen.note(f"The queue has stopped. {queue.reason} `wakeline queue run --{queue.stop}` sets a new one.")


async def _newest_queue(connection: Connection) -> api.BatchView | None:
    try:
        return await connection.client.batch(QUEUE)
    except Refused as refused:
        if refused.code != "not_found":
            raise
        return None


async def list_items(*, as_json: bool) -> None:
    async with connect() as connection:
        queue, screen = await _newest_queue(connection), Screen()
    if queue is None:
        screen.note("Nothing has been queued.")
    elif as_json:
        for item in (*queue.earlier, *queue.items):
            screen.json(item.model_dump(mode="json"))
    else:
        terminal.show_list(screen, queue)


async def remove(item_ids: Sequence[str], *, everything: bool, as_json: bool) -> None:
    if bool(item_ids) == everything:
        raise Refused("invalid", "name the items to remove, or give --all")
    batch_id, *others = {each.rpartition("/")[0] or QUEUE for each in item_ids} or {QUEUE}
    if others:
        raise Refused("invalid", "name the items of one queue at a time")
    item_ids = [each.rpartition("/")[2] for each in item_ids]
    async with connect() as connection:
        queue, screen = await connection.client.batch(batch_id), Screen()
        named = [item.item_id for item in queue.items if item.outcome is None] if everything else item_ids
        if not named:
            raise Refused("conflict", "every item already has its outcome")
        await connection.client.remove_items(queue.batch_id, api.Removal(item_ids=tuple(named), by=person()))
    removed = set(map(str.upper, named))
    for item in (item for item in queue.items if item.item_id in removed):
        if as_json:
            screen.json({"item_id": item.item_id, "session_id": item.session_id})
        elif item.unpushed:
            screen.note(f"Removed {queue.batch_id}/{item.item_id}. Its branch {item.branch} is kept, and not pushed.")
        else:
            left = f" Session {item.session_id} is yours to resume or cancel." if item.session_id else ""
            screen.note(f"Removed {item.item_id}.{left}")


async def prioritise(item_id: str, priority: Priority, *, as_json: bool) -> None:
    async with connect() as connection:
        recorded = await connection.client.prioritise_item(
            QUEUE, item_id, api.NewPriority(priority=priority, by=person())
        )
    if as_json:
        Screen().json({"item_id": item_id.upper(), **recorded.model_dump()})
    else:
        Screen().note(f"{item_id.upper()} now has {priority} priority.")


async def run(budget: float | None, deadline: str | None, parallel: int | None, *, as_json: bool) -> int:
    until = None if deadline is None else queue_input.deadline_of(deadline, datetime.now(UTC))
    terms, screen = api.BatchRun(budget_usd=budget, deadline=until, parallel=parallel, by=person()), Screen()
    async with connect() as connection:
        if (queue := await _newest_queue(connection)) is None:
            screen.note("Nothing has been queued; `wakeline queue add GOAL` does that.")
            if as_json:
                screen.json({"items": []})
            return 0
        async with github.publishing_items(connection):
            await follow_batch(connection, queue.batch_id, terms, as_json=as_json)
        queue = await connection.client.batch(queue.batch_id)
        if not as_json:
            screen.note("")
            await report.show(connection.client, queue.batch_id)
    if as_json:
        items = [item.model_dump(mode="json") | {"outcome": item.outcome or "waiting"} for item in queue.items]
        screen.json(queue.model_dump(mode="json") | {"items": items})
    return exit_code(queue)


def exit_code(batch: api.BatchView) -> int:
    outcomes = {item.outcome for item in batch.items}
    if None in outcomes or any(item.unpushed and item.unpushed.ci_files for item in batch.items):
        return 3
    return 1 if outcomes & {"failed", "refused", "skipped"} else 4 if "unverified" in outcomes else 0


async def follow_batch(connection: Connection, batch_id: str, run: api.BatchRun, *, as_json: bool) -> api.BatchView:
    """Until the batch stops, or Ctrl-C. This process runs it, unless another does for as long as that lives."""
    with stop_requests() as stop:
        async with connection.worker() as worker:
            run = run.model_copy(update={"worker": worker.name if worker else None})
            batch = await connection.client.run_batch(batch_id, run)
            printing = asyncio.create_task(_print_progress(connection, batch, as_json=as_json))
            stopped = asyncio.create_task(stop.wait())
            done, _ = await asyncio.wait([printing, stopped], return_when=asyncio.FIRST_COMPLETED)
            printing.cancel()
            stopped.cancel()
    if printing in done:
        printing.result()
    batch = await connection.client.batch(batch.batch_id)
    if batch.status == "running" and stop.is_set():
        Screen().note("Another process runs it, so it goes on.", "yellow")
    return batch


async def _print_progress(connection: Connection, batch: api.BatchView, *, as_json: bool) -> None:
    screen, goals, last = Screen(), {item.item_id: item.goal for item in batch.items}, None
    if not as_json:
        terminal.show_standing(screen, batch)
    async with aclosing(connection.client.follow(session_id=batch.batch_id, after=batch.seq - 1)) as envelopes:
        async for envelope in envelopes:
            if isinstance(event := envelope.event, BatchItemAdded):
                goals[event.item_id] = event.work.goal
            if as_json:
                screen.json(envelope.model_dump(mode="json"))
            elif (line := terminal.progress_line(event, goals)) and line != last:
                screen.note(f"{envelope.time.astimezone():%H:%M} {line[0]}", line[1])
                last = line
            if isinstance(event, BatchStopped):
                return
