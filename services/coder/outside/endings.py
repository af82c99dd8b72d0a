"""What the end of a turn means. An agent may call any end a normal one, so its word alone is not taken."""

import re
from typing import Literal, NamedTuple

from wakeline.contracts.agent import FailureKind, ModelFailed
from wakeline.contracts.base import Event
from wakeline.contracts.outside import TurnEnded, TurnFailed, TurnFailure
from wakeline.services.coder.outside.state import Turns
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.text import clip

MAX_WORDS_CHARS = 4000
_PROVIDERS_ERROR = re.compile(
    r'\W*(api error(:| \d)|unexpected status \d|stream (error:|disconnected)|type": ?"error)', re.I
)
_ANY_ERROR = re.compile(r"\W*error(:| \d)", re.I)
"""After a call or a change to a file, such words may as well be about the task."""


class Stopped(NamedTuple):
    """What was seen of a turn's end."""

    how: Literal["ended", "error", "cancelled", "deaf", "unprompted", "setup", "crash", "hang"]
    """`error` is the agent's own answer to its prompt. `deaf` went on after a cancel, and `unprompted` was cancelled
    while it was starting."""
    detail: str = ""
    """For `ended`, ACP's stop reason. Otherwise what went wrong."""
    model_failure: ModelFailed | None = None
    """Why the last call of its model failed, if it did."""
    last_words: str = ""
    signalled_error: str | None = None
    """The agent's own sign that its model failed."""


def events(agent: Agent, turns: Turns, stopped: Stopped) -> list[Event]:
    """A failure that the user has to mend is also a model's failure, which pauses the session until `resume`."""
    if (failure := _failure(stopped, turns, has_finished=agent.result is not None)) is None:
        return [_ended(agent, turns, stopped)]
    kind, error = failure
    failed = TurnFailed(**agent.ids, turn=turns.count, kind=kind, error=clip(error, MAX_WORDS_CHARS))

    def pausing(model: str, why: FailureKind) -> ModelFailed:
        step = turns.place[0]
        return ModelFailed(**agent.ids, step=step, model=model, kind=why, outside_kind=why, error=failed.error)

    if kind == "setup":
        return [pausing(agent.start.outside or "", "setup"), failed]
    if kind == "model" and (cause := stopped.model_failure) and cause.kind in ("outage", "setup"):
        return [pausing(cause.model, cause.kind), failed]
    return [failed]


def _failure(stopped: Stopped, turns: Turns, *, has_finished: bool) -> tuple[TurnFailure, str] | None:
    how, cause = stopped.how, stopped.model_failure
    if how in ("cancelled", "deaf", "unprompted") or (has_finished and how in ("ended", "error")):
        return None
    if cause and how != "setup" and not has_finished:
        return "refused" if cause.kind == "refused" else "model", cause.error
    if how == "setup" or how == "crash" or how == "hang":
        return how, stopped.detail
    if how == "error":
        return "model", stopped.detail
    if stopped.detail == "refusal":
        return "refused", stopped.last_words or "it gave no reason"
    words = stopped.last_words
    if stopped.signalled_error or _PROVIDERS_ERROR.match(words) or (not turns.has_worked and _ANY_ERROR.match(words)):
        return "model", words or stopped.signalled_error or ""
    return None


def _ended(agent: Agent, turns: Turns, stopped: Stopped) -> TurnEnded:
    if stopped.how in ("cancelled", "deaf", "unprompted"):
        return TurnEnded(**agent.ids, turn=turns.count, cause="cancelled", was_prompted=stopped.how != "unprompted")
    is_done, words = stopped.detail == "end_turn" or agent.result, clip(stopped.last_words, MAX_WORDS_CHARS)
    return TurnEnded(**agent.ids, turn=turns.count, cause="done" if is_done else "limit", last_words=words)
