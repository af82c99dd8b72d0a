"""Plain rules for what in a task is worth a model's reflection. A task that went smoothly has nothing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wakeline.contracts.agent import ToolCompleted, ToolUse
from wakeline.contracts.base import Event
from wakeline.contracts.conductor import GateAnswered, ReturnCause, TaskFailed, TaskReturned
from wakeline.contracts.frozen import replace
from wakeline.contracts.guardian import SteeringIssued
from wakeline.contracts.model.session import Session
from wakeline.contracts.pairing import Work, tool_call
from wakeline.contracts.session import MessageSent
from wakeline.contracts.workspace import FilesEdited
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import clip, one_line

KEPT_COMMANDS = 20
STUBBORN_FAILURES = 3
"""A command fails once to show the bug, and perhaps again with a new test. More than that is a struggle."""
_NOT_THE_CODERS_FAULT: tuple[ReturnCause, ...] = ("conflict", "message")


def correction(event: Event, session: Session) -> str | None:
    """A sentence for the reflector, if the event says that the work was wrong or had to be steered."""
    match event:
        case TaskReturned() if event.cause not in _NOT_THE_CODERS_FAULT:
            return f"Sent back ({event.cause}): {clip_output(event.reasons, 1500)}"
        case TaskFailed():
            return f"Failed: {clip_output(event.reason, 1500)}"
        case SteeringIssued():
            return f"{'The guardian' if event.cause else 'A person'} stepped in: {clip(event.text, 600)}"
        case MessageSent():
            return clip(event.text, 1500) if event.is_edit_note else f"A person said: {clip(event.text, 1500)}"
        case FilesEdited():
            return f"A person edited the coder's files: {clip(event.diff, 1500)}"
        case GateAnswered(automatic=False) if session.remarks and session.remarks[-1][1].gate_id == event.gate_id:
            gate, words = session.remarks[-1][0], clip(event.comment, 1500)
            if gate.kind == "question":
                return f"Asked {one_line(gate.text, 300)!r}, a person answered: {words}"
            what = "the plan" if gate.kind == "plan" else "the result"
            return None if event.approved else f"A person turned down {what}: {words}"
    return None


class _Failure(NamedTuple):
    times: int
    edits: int
    """`CommandErrors.edits` when it last failed."""
    output: str


@dataclass(frozen=True)
class CommandErrors:
    """Follows a task's commands for errors that were overcome, other than by the edit that a red test asks for."""

    running: Mapping[Work, str] = field(default_factory=dict)
    edits: int = 0
    failing: Mapping[str, _Failure] = field(default_factory=dict)

    def after_use(self, use: ToolUse) -> "CommandErrors":
        begun = {tool_call(use): one_line(str(use.input.get("command", "")), 2000)} if use.tool == "Bash" else {}
        return replace(self, running={**self.running, **begun}, edits=self.edits + (use.tool in ("Write", "Edit")))

    def after_result(self, result: ToolCompleted) -> tuple["CommandErrors", str | None]:
        """Also gives a sentence for the reflector, if the call overcame an error."""
        running = dict(self.running)
        command = running.pop(tool_call(result), None)
        errors = replace(self, running=running, edits=self.edits + bool(result.snapshot))
        if not command or result.exit_code is None:
            return errors, None
        tried = next((each for each in self.failing if _is_another_try(each, command)), command)
        failure, others = self.failing.get(tried), {key: each for key, each in self.failing.items() if key != tried}
        if result.exit_code:
            again = _Failure(failure.times + 1 if failure else 1, errors.edits, one_line(result.output[-400:], 400))
            return replace(errors, failing=dict([*others.items(), (command, again)][-KEPT_COMMANDS:])), None
        errors = replace(errors, failing=others)
        if failure is None or (failure.edits != errors.edits and failure.times < STUBBORN_FAILURES):
            return errors, None
        how = "with no file changed" if failure.edits == errors.edits else f"after {failure.times} failures"
        return errors, f"`{one_line(command, 300)}` worked {how}. `{one_line(tried, 300)}` had given: {failure.output}"


def _is_another_try(failed: str, command: str) -> bool:
    """The same command, with something before it, or with another copy of its program, such as `bin/python3`."""
    program, _, arguments = failed.partition(" ")
    other, _, its_arguments = command.partition(" ")
    return command.endswith(f" {failed}") or (program in other and arguments == its_arguments)
