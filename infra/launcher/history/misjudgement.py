"""Judges each change again from its recorded split and runs, and finds the first verdict that would differ today."""

from collections.abc import Awaitable, Callable

from wakeline.contracts.record import History, was_purged
from wakeline.contracts.reviewer import ChecksJudged, FinalJudged
from wakeline.launcher.history.divergence import Divergence, difference
from wakeline.services.reviewer.decisions import DECIDER
from wakeline.services.reviewer.judging import changes_in, judge


async def first_misjudgement(history: History, blob_text: Callable[[str], Awaitable[str]]) -> Divergence | None:
    async def read(digest: str) -> bytes:
        return (await blob_text(digest)).encode()

    state = DECIDER.initial
    for envelope in () if was_purged(history) else history:
        event = envelope.event
        if isinstance(event, ChecksJudged | FinalJudged) and (splits := event.judgement.splits):
            case = state.cases.get(getattr(event, "task_id", None))
            tree = event.tree if isinstance(event, ChecksJudged) else event.after
            # A verdict can come just after its task has moved on, and nothing is done with it then.
            if case and case.request.after == tree and len(changes_in(case)) == len(splits):
                today = (await judge(state, case, splits, read))[0]
                if type(today) is not type(event):
                    return Divergence(envelope.seq, "reviewer", event.WIRE, "more checks are needed")
                if found := difference(event.WIRE, event.model_dump(mode="json"), today.model_dump(mode="json")):
                    return Divergence(envelope.seq, "reviewer", *found)
        state = DECIDER.evolve(state, envelope)
    return None
