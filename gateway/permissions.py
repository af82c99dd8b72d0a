"""What a request's input may hold, beyond its route's scope: whose name it gives, and which powers it asks for."""

from collections.abc import Collection
from typing import Any, TypeVar

from wakeline.contracts.base import Message, Refused
from wakeline.contracts.batches import Origin, Work
from wakeline.contracts.gateway import NewCheck, NewIssues
from wakeline.contracts.history import DiffQuery, InCheckout
from wakeline.contracts.tokens import Caller
from wakeline.contracts.worker import RunOptions, StartOptions

Input = TypeVar("Input", bound=Message)


def admit(body: Input, caller: Caller, unsigned: Collection[str]) -> Input:
    """The input with a named token's name in every `by`, at any depth. A `by` that is in `unsigned` names nobody."""
    if caller.name is None:
        return body
    if power := _admin_power(body):
        caller.require("admin", power)
    if isinstance(body, Origin):
        return body  # The names in it are GitHub's, or the watcher's.

    def admitted(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(admitted, value))
        return admit(value, caller, unsigned) if isinstance(value, Message) else value

    fields = {name: admitted(value) for name, value in body if name in body.model_fields_set}
    if "by" in type(body).model_fields:
        if fields.get("by", caller.name) not in (caller.name, *unsigned):
            raise Refused("forbidden", f"the token {caller.name} acts only in its own name, so leave `by` out")
        fields["by"] = caller.name
    return body.model_copy(update=fields)


def _admin_power(part: Message) -> str | None:
    """What this part asks for that gives exact files, or the server's own rights."""
    if getattr(part, "worker", None):
        return "choosing a worker"
    match part:
        case RunOptions(sandbox="none") | NewCheck(sandbox="none"):
            return "running without a sandbox"
        case StartOptions(include_uncommitted=True, sent=None):
            return "taking the uncommitted files of the server's checkout"
        case Work(pull_request=True) | NewIssues(pull_request=True):
            return "having the queue push with the server's GitHub token"
        case Origin() if part.kind in ("label", "repair") or part.labelling or part.answers:
            return "adding an item as the watcher of GitHub does"
        case DiffQuery(patches="unmasked" | "binary"):
            return "a patch with its secrets unmasked"
        case InCheckout(repo=str()):
            return "naming a folder of the server"
    return None
