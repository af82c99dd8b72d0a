"""Puts the concerns that stand on a gate, so that whoever answers it has read them."""

from itertools import accumulate

from wakeline.contracts.conductor import GateOpened
from wakeline.contracts.model.session import Session

MAX_BYTES = 200_000
"""More might not fit one event."""


def with_concerns(gate: GateOpened, session: Session) -> GateOpened:
    """A task's gate gets its own. Any other gets the session's, but for those that a follow-up inherits."""
    standing = session.concerns.about(gate.task_id) if gate.task_id else session.concerns.standing
    new = [each for each in standing if session.is_new(session.tasks[each.task_id])]
    sizes = accumulate(len(each.model_dump_json().encode()) for each in new)
    shown = tuple(each for each, size in zip(new, sizes, strict=True) if size <= MAX_BYTES)
    flags = list(gate.flags)
    if len(shown) < len(new):
        flags.append("Not all concerns fit here. `wakeline status` lists them.")
    if len(new) < len(standing):
        flags.append("Concerns about the earlier work still stand. `wakeline status` lists them.")
    return gate.model_copy(update={"concerns": shown, "flags": tuple(flags)})
