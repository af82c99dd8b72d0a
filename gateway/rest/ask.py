"""The endpoints that route free text to an action, and that change a running session's profile."""

import asyncio

from wakeline.contracts import gateway as api
from wakeline.contracts.ask import Ask, Asked, NewProfile, named_session, plain_intent
from wakeline.contracts.base import Refused
from wakeline.contracts.model.commands import Cancel
from wakeline.contracts.planner import RequestRouted
from wakeline.contracts.session import Intent, ProfileChanged
from wakeline.contracts.worker import ChangeProfile, RunOptions, StartOptions
from wakeline.event_store.retry import poll
from wakeline.gateway.rest import starting
from wakeline.gateway.rest.commands import submit
from wakeline.gateway.rest.endpoint import Gateway
from wakeline.gateway.rest.sessions import list_sessions
from wakeline.gateway.views import sessions
from wakeline.gateway.views.wording import how_far, spaced

ROUTING_SECONDS = 120
POLL_SECONDS = 0.1
ENDING_SECONDS = 10
SESSIONS_SEARCHED = 50
SESSIONS_SHOWN = 5
CHOICES = set(RunOptions.model_fields) | {"worker"}


async def ask(gateway: Gateway, body: Ask, key: str | None) -> Asked:
    """Route free text to code, research, status or resume, and act on it."""
    intent = body.intent or plain_intent(body.text)
    if intent in ("status", "resume"):
        return await _status_or_resume(gateway, body, intent)
    if body.repo is None:
        raise Refused("invalid", "repo: name the repository that this is about")
    given = body.model_dump(include=CHOICES | {"repo", *StartOptions.model_fields})
    session = await starting.start(gateway, api.NewSession(**given, goal=body.text, intent=intent), key)
    routed = RequestRouted(intent=intent) if intent else await _wait_for_routing(gateway, session.session_id, body.by)
    match routed.intent:
        case None:
            return Asked(intent=None, reply=f"{routed.reason} Nothing was started. Reword it, or name the intent.")
        case "status" | "resume":
            return await _status_or_resume(gateway, body, routed.intent, but=session.session_id)
        case _:
            doing = "works on the change" if routed.intent == "code" else "looks for the answer"
            return Asked(intent=routed.intent, reply=f"Session {session.session_id} {doing}.", session=session)


async def change_profile(gateway: Gateway, body: NewProfile, session_id: str) -> api.Recorded:
    """Swap the profile of a running session. Each agent takes it up between two steps."""
    session = await gateway.sessions.view(session_id)
    if session.status != "running" or session.worker is None:
        remedy = "; `wakeline resume --profile` continues it with another" if session.is_unfinished else ""
        raise Refused("conflict", f"session {session_id} is not running{remedy}")
    request = ChangeProfile(worker=session.worker, session_id=session_id, profile=body.profile, by=body.by)
    return api.Recorded(seq=(await starting.ask_worker(gateway, request)).seq, type=ProfileChanged.WIRE)


async def _wait_for_routing(gateway: Gateway, session_id: str, by: str) -> RequestRouted:
    """A session that is not routed in time is cancelled, so that it cannot start work that nobody was told of."""
    deadline = asyncio.get_running_loop().time() + ROUTING_SECONDS
    while True:
        session = await sessions.summary(gateway.log, session_id)
        async for envelope in gateway.log.read(session_id=session_id, types=[RequestRouted.WIRE]):
            if isinstance(routed := envelope.event, RequestRouted) and (
                routed.intent in ("code", "research") or session.status != "running"
            ):
                return routed
        if session.ending:
            return RequestRouted(intent=None, reason=" ".join(session.ending.reasons))
        if session.suspension or asyncio.get_running_loop().time() >= deadline:
            await _cancel_and_wait(gateway, session_id, by)
            why = session.suspension.reason if session.suspension else "The planner's model did not reply in time."
            return RequestRouted(intent=None, reason=why)
        await asyncio.sleep(POLL_SECONDS)


async def _cancel_and_wait(gateway: Gateway, session_id: str, by: str) -> None:
    """Waits for the end, since the asker's worker may leave as soon as it has the reply."""
    await submit(gateway, session_id, Cancel(by=by))

    async def has_stopped() -> bool:
        return (await sessions.summary(gateway.log, session_id)).status != "running"

    await poll(has_stopped, every=POLL_SECONDS, seconds=ENDING_SECONDS)


async def _status_or_resume(gateway: Gateway, body: Ask, intent: Intent, but: str = "") -> Asked:
    if body.images:
        raise Refused("invalid", f"images go with a change or a question, and this was taken as a {intent} request")
    named = named_session(body.text)
    query = api.SessionQuery(limit=SESSIONS_SEARCHED, prefix=named, unfinished=intent == "resume")
    found = [each for each in (await list_sessions(gateway, query)).sessions if each.session_id != but]
    if intent == "resume":
        return await _resume(gateway, body, [each for each in found if named or _is_in(each, body.repo)])
    found.sort(key=lambda each: not each.is_unfinished)
    views = [await gateway.sessions.view(each.session_id) for each in found[:SESSIONS_SHOWN]]
    nothing = f"There is no session {named}." if named else "There are no sessions yet."
    return Asked(intent="status", reply="\n\n".join(map(_status_text, views)) or nothing)


async def _resume(gateway: Gateway, body: Ask, unfinished: list[api.SessionSummary]) -> Asked:
    match [each for each in unfinished if each.status != "running"]:
        case []:
            return Asked(intent="resume", reply="No stopped session fits, so nothing was resumed.")
        case [only]:
            resumption = api.Resumption(**body.model_dump(include=CHOICES))
            session = await starting.resume(gateway, resumption, only.session_id)
            return Asked(intent="resume", reply=f"Session {only.session_id} goes on.", session=session)
        case several:
            choices = "\n".join(f"resume {each.session_id}: {each.title}" for each in several)
            return Asked(intent="resume", reply=f"Several sessions have stopped. Say which:\n{choices}")


def _is_in(session: api.SessionSummary, folder: str | None) -> bool:
    found = session.repository
    return folder is None or bool(found and f"{folder}/".startswith(f"{found.location}/"))


def _status_text(session: api.SessionView) -> str:
    ending = session.ending
    cost = "cost unknown" if session.spend.cost_usd is None else f"${session.spend.cost_usd:.2f}"
    facts = [
        spaced(session.label),
        how_far(session),
        cost,
        *([f"on {ending.branch}"] if ending and ending.branch else []),
    ]
    waits = [f"Waits for you: {gate.title}" for gate in session.gates]
    concerns = [each.line for each in session.concerns]
    stop = [session.suspension.reason] if session.suspension and not waits else []
    return "\n".join(
        [f"{session.session_id}: {session.title}", ", ".join(filter(None, facts)), *waits, *stop, *concerns]
    )
