"""What an outside agent is sent at the start of a turn."""

from wakeline.contracts.agent import SYSTEM_LABEL
from wakeline.services.coder.outside.state import Turns
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.agents.conversation import ContextEntry, user_entry

_AFRESH = (
    f"{SYSTEM_LABEL} You have worked on this before, but that conversation is lost. Your files keep the changes: look "
    "at `git status` and `git diff` before you go on. This is a summary of your last steps:"
)


def prompt(agent: Agent, turns: Turns, system: str) -> list[ContextEntry]:
    """The messages that the agent lacks. A blank conversation lacks its instructions, and all that it was told."""
    entries = agent.conversation.entries[: turns.sending]
    if not turns.is_blank:
        return list(entries[turns.sent :])
    earlier = [entry for entry in entries[: turns.sent] if entry.step is None]
    recap = [user_entry(None, turns.recap)] if turns.recap else []
    return [user_entry(None, system), *earlier, *recap, *entries[turns.sent :]]


def summary(turns: Turns) -> str:
    return "\n".join([_AFRESH, *(turns.notes or ["(You had taken none.)"])])
