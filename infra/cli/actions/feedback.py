"""Turns a pull request's review comments and failed checks into a follow-up."""

from collections.abc import Mapping
from typing import Any

from wakeline.cli.actions import follow, github
from wakeline.cli.connection import Connection, connect, person
from wakeline.cli.terminal import outcome
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.ask import NewFollowUp
from wakeline.contracts.base import Refused
from wakeline.contracts.gateway import SessionView
from wakeline.contracts.github import FeedbackPulled, PullRequestAsked
from wakeline.contracts.session import MAX_QUOTED_CHARS, Quotation
from wakeline.gateway.github.quoting import quote

REQUEST = "Address the review comments and the failed checks of the pull request."


async def pull(prefix: str | None, flags: Mapping[str, Any], *, pr: bool, as_json: bool) -> int:
    async with connect() as connection:
        parent = await connection.view(prefix)
        pulled, quotation = await _news(connection, parent)
        order = NewFollowUp(**flags, message=REQUEST, untrusted=quotation, by=person(), attended=follow.is_attended())

        async def claim(worker: str | None) -> SessionView:
            session = await connection.client.follow_up(parent.session_id, order.model_copy(update={"worker": worker}))
            wishes = [PullRequestAsked(repository=pulled.repository, by=person())] if pr else []
            await github.record(connection, session.session_id, pulled, *wishes)
            return session

        watch = await follow.follow_session(connection, claim, order, as_json=as_json)
        ended = await github.publish_if_asked(connection, watch.session)
    return outcome.report(ended, watch.trouble, as_json=as_json)


async def _news(connection: Connection, session: SessionView) -> tuple[FeedbackPulled, Quotation]:
    """What this session and its ancestors have not been given."""
    branch = await github.remote_branch(connection, session)
    async with connection.log() as log:
        history = await log.history(session.session_id)
    known = {item for each in history if isinstance(each.event, FeedbackPulled) for item in each.event.items}
    async with github.project_of(session.repository) as project:
        if (number := await project.open_pull_request(branch)) is None:
            raise Refused("not_found", f"{branch} has no open pull request; `wakeline pr` opens one")
        feedback = await project.feedback(number, known)
    for sentence in feedback.unread:
        Screen().note(connection.secrets.mask(sentence), "yellow")
    if not (remarks := feedback.remarks):
        caveat = " that could be read" if feedback.unread else ""
        raise Refused("conflict", f"pull request {number} has no new comment or failed check{caveat}")
    text, shown = quote("", remarks, MAX_QUOTED_CHARS)
    if left := len(remarks) - shown:
        Screen().note(f"{left} more did not fit. Run `wakeline pull-feedback` on this follow-up for them.", "yellow")
    items = tuple(remark.id for remark in remarks[:shown])
    return (
        FeedbackPulled(repository=project.name, by=person(), number=number, branch=branch, items=items),
        Quotation(source=f"pull request {number} of {project.name}", text=connection.secrets.mask(text.strip())),
    )
