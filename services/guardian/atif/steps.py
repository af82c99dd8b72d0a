"""Lists a trajectory's tool calls with their results, and infers from each output whether the call failed."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from pydantic import JsonValue

from wakeline.contracts import atif
from wakeline.services.guardian.atif.edits import KnownFiles, is_editing
from wakeline.services.guardian.signals import Assignment, Signal, StepHistory, ToolStep, observe
from wakeline.services.guardian.signals.loops import fingerprint
from wakeline.services.guardian.signals.steps import command_of, reports_failures
from wakeline.services.kit.text import clip

MAX_ASKED_CHARS = 20_000
MAX_EDITS = 50

_SHELL_BLOCK = re.compile(r"(?m)^```\w*(?:bash|sh)\w*\n")
_SOUNDS_DONE = re.compile(r"(?i)\b(done|fixed|implemented|resolved|completed?|pass(es|ed|ing)?|works|success\w*)\b")
_HANDS_IN = re.compile(r"\Asubmit\s*\Z|\becho ['\"]?(COMPLETE_TASK_AND_SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT")
EDGE_CHARS = 300
_CHUNK_ID = re.compile(r"\AChunk ID: \w+\n")
_CODE_AT_START = re.compile(r"(?im)^(?:<returncode>|(?:error: )?exit code:? |process exited with code )(-?\d{1,3})\b")
_CODE_LAST = re.compile(r"(?i)exit code:? (-?\d{1,3})\.?\]\Z")
_CODE_NEAR_END = re.compile(r"(?im)^(?:\[[\w ]*)?exit code:? (-?\d{1,3})\b")
_REFUSAL = re.compile(r"(?im)(?:^|: )(?:error|fatal)(?::|$| \w+ing\b)|<tool_use_error>|^\[Timed out")
_EDIT_REFUSAL = re.compile(
    r"(?i)\b(failed|invalid|cannot|not found|no such|no cell|not in the file|is empty|are the same|occurs \d+ times)\b"
    r"|\b(did|does|could|was) not\b"
)
_EDIT_MADE = re.compile(r"(?i)\A(edited|wrote) |has been (edited|updated)|\bsuccess")
_OUR_EDIT = re.compile(r"(?:Edited|Wrote [\d,]+ bytes to) .*\.\n(?: *\d+\t|\[)")
"""The file's own lines follow, so words such as "1 failed" mean nothing."""
_CRASH = re.compile(r"(?m)^(Traceback \(most recent call last\)|\w+(Error|Exception): )|: command not found")


def signals_in(trajectory: atif.Trajectory) -> Iterator[Signal]:
    trail = StepHistory()
    for step, assignment in steps_of(trajectory):
        trail, signals = observe(trail, step, assignment)
        yield from signals


def steps_of(trajectory: atif.Trajectory) -> Iterator[tuple[ToolStep, Assignment]]:
    """Each is numbered by its `step_id`, which the calls of one reply share."""
    files, assignment, answer = KnownFiles(), Assignment(), None
    for turn, following in zip(trajectory.steps, (*trajectory.steps[1:], None), strict=True):
        if turn.is_copied_context and turn.source == "agent":
            continue
        if turn.source == "user" and turn is not answer:
            assignment = Assignment(text=clip(f"{assignment.text}\n{atif.text_of(turn.message)}", MAX_ASKED_CHARS))
        elif turn.source == "agent":
            # An agent that writes its commands in its replies gets their output as the next message.
            is_answered = not turn.tool_calls and not turn.results and _shell_block(turn) is not None
            answer = following if is_answered and following and following.source != "agent" else None
            is_last = following is None or following.source == "user"
            calls = _calls(turn) if turn.tool_calls else _reply(turn, answer, is_last=is_last)
            yield from ((_with_outcome(call, files), assignment) for call in calls)


def _calls(turn: atif.Step) -> Iterator[ToolStep]:
    outputs: dict[str | None, list[str]] = {}
    for result in turn.results:
        outputs.setdefault(result.source_call_id, []).append(atif.text_of(result.content))
    calls, unnamed = turn.tool_calls or (), outputs.get(None, [])
    # One result for a batch of calls, as a terminal's screen is, belongs to the last.
    in_order = unnamed if len(unnamed) == len(calls) else [*[None] * (len(calls) - 1), "\n".join(unnamed) or None]
    said = atif.text_of(turn.message)
    for call, fallback in zip(calls, in_order, strict=True):
        output = "\n".join(outputs[call.tool_call_id]) if call.tool_call_id in outputs else fallback
        if output is None:
            # A result that was not recorded is taken to be new whenever the call is.
            output = f"result_{fingerprint(call.function_name, str(call.arguments)):x}_"
        yield ToolStep(turn.step_id, call.function_name, call.arguments, output, said=said)
        said = ""


def _reply(turn: atif.Step, answer: atif.Step | None, *, is_last: bool) -> Iterator[ToolStep]:
    said = atif.text_of(turn.message)
    contents = [answer.message] if answer else [result.content for result in turn.results]
    if contents:
        command = _shell_block(turn)
        arguments: dict[str, JsonValue] = {"text": said} if command is None else {"command": command}
        output = "\n".join(map(atif.text_of, contents))
        yield ToolStep(turn.step_id, "reply" if command is None else "bash", arguments, output, said=said)
    elif is_last and _SOUNDS_DONE.search(said):
        yield ToolStep(turn.step_id, "finish", {"summary": said}, "")


def _shell_block(turn: atif.Step) -> str | None:
    _, *blocks = _SHELL_BLOCK.split(atif.text_of(turn.message))
    return blocks[0].partition("\n```")[0] if len(blocks) == 1 else None


def _with_outcome(step: ToolStep, files: KnownFiles) -> ToolStep:
    command = command_of(step)
    if command is not None and _HANDS_IN.search(command):
        return replace(step, tool="finish", input={"summary": ""})
    if command is not None:
        step = _with_exit_code(step)
    elif is_editing(step) and not _OUR_EDIT.match(step.output):  # Some editing tools also run the tests.
        step = replace(step, is_error=reports_failures(step.output))
    is_refused = not _OUR_EDIT.match(step.output) and was_refused(step.output, edits=is_editing(step))
    if is_refused and step.exit_code is None:
        return replace(step, is_error=True)
    # A command that fails has usually written its files first, but a failed `rm` has removed nothing.
    edits = [edit for edit in files.changed_by(step) if not step.failed or edit.status != "deleted"]
    return replace(step, edits=tuple(edits[:MAX_EDITS]))


def _with_exit_code(step: ToolStep) -> ToolStep:
    output = unwrapped(step.output)
    code = exit_code_in(output)
    failed = bool(_CRASH.search(output) or reports_failures(output)) if code is None else code != 0
    return replace(step, output=output, exit_code=code, is_error=failed)


def unwrapped(output: str) -> str:
    """A shell's output without the JSON and the random ids that some agents put around it."""
    try:
        data = json.loads(output)
    except (ValueError, RecursionError):
        return _CHUNK_ID.sub("", output)
    match data:
        case {"output": str(text), "returncode": int(code)}:
            return f"Exit code {code}\n{text}"
        case {"output": str(text), "metadata": {"exit_code": int(code)}}:
            return f"Exit code {code}\n{text}"
    return output


def exit_code_in(output: str) -> int | None:
    end = output[-EDGE_CHARS:].rstrip()
    found = _CODE_LAST.search(end) or _CODE_AT_START.search(output[:EDGE_CHARS]) or _CODE_NEAR_END.search(end)
    return int(found[1]) if found else None


def was_refused(output: str, *, edits: bool) -> bool:
    """The tool itself declined. Only the start counts, because the rest may be a file's text."""
    start = "\n".join(output[:EDGE_CHARS].split("\n")[:2])
    return bool(_REFUSAL.search(start) or (edits and _EDIT_REFUSAL.search(start) and not _EDIT_MADE.search(start)))
