"""Whether a call failed, as far as its output says."""

import json
import re

from wakeline.services.guardian.signals.steps import reports_failures

EDGE_CHARS = 300

_CHUNK_ID = re.compile(r"\AChunk ID: \w+\n")
_CODE_AT_START = re.compile(r"(?im)^(?:<returncode>|(?:error: )?exit code:? |process exited with code )(-?\d{1,3})\b")
_CODE_LAST = re.compile(r"(?i)exit code:? (-?\d{1,3})\.?\]\Z")
_CODE_NEAR_END = re.compile(r"(?im)^(?:\[[\w ]*)?exit code:? (-?\d{1,3})\b")
_REFUSAL = re.compile(r"(?im)(?:^|: )(?:error|fatal)(?::|$| \w+ing\b)|<tool_use_error>|^\[Timed out")
_EDIT_REFUSAL = re.compile(
    r"(?i)\b(failed|invalid|cannot|not found|no such|not in the file|is empty|are the same|occurs \d+ times)\b"
    r"|\b(did|does|could|was) not\b"
)
_EDIT_MADE = re.compile(r"(?i)\A(edited|wrote) |has been (edited|updated)|\bsuccess")
_CRASH = re.compile(r"(?m)^(Traceback \(most recent call last\)|\w+(Error|Exception): )|: command not found")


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


def shows_failure(output: str) -> bool:
    """For what ran code and gave no exit code."""
    return bool(_CRASH.search(output)) or reports_failures(output)
