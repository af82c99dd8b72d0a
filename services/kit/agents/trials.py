"""Tries the command that a reviewer attaches as a counterexample, and says why one is not accepted. No I/O."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from wakeline.contracts.agent import SYSTEM_LABEL, ToolUse, UserMessage
from wakeline.contracts.base import Event
from wakeline.contracts.check_results import CommandResult
from wakeline.contracts.frozen import replace
from wakeline.contracts.masks import MASKS
from wakeline.contracts.model.session import Session
from wakeline.contracts.reviewer import ReviewSubmitted
from wakeline.contracts.workspace import ChecksCompleted, ChecksRequested
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.failures import clip_output
from wakeline.services.kit.text import one_line

MAX_SUBMISSIONS = 3
PASSES = "it passes, with exit code 0"
WAIVED = "a person has waived it"

_OWN_SYNTAX_ERROR = re.compile(
    r"(?m)^\S*sh: (-c: )?(line )?\d+: ([sS]yntax error|unexpected EOF).*"
    r"|^\[(eval|stdin)\]:\d+\n(.*\n){0,5}(Syntax|Reference)Error.*"
)
_PYTHON_SYNTAX_ERROR = re.compile(r'(?m)^  File "<(string|stdin)>", line \d+\n(.*\n){0,2}(Syntax|Indentation|Tab)Error')
_OWN_UNDEFINED_NAME = re.compile(r'(?m)^  File "<(string|stdin)>", line \d+, in <module>\n(    .*\n){0,2}NameError.*')
_NO_NETWORK = re.compile(
    r"Could not resolve host|Temporary failure in name resolution|Network is unreachable|EAI_AGAIN"
)
_NO_SUCH_TEST = re.compile(r"(?m)^[= ]*(no tests ran|\d+ deselected(, \d+ warnings?)?) in \d|^NO TESTS RAN")
_MISSING = re.compile(
    r"(?:No such file or directory[:,]|file or directory not found:|No module named|Cannot find module|no such file or "
    r"directory, \w+|Missing script:|No rule to make target) ['\"]?(?P<after>[^\s'\"]+)"
    r"|(?P<before>[^\s'\"]+)['\"]?: (?:No such file or directory|command not found)"
)


@dataclass(frozen=True)
class Trials:
    runs: Mapping[str, ChecksCompleted | None] = field(default_factory=dict)
    """By check id. None while it is asked for and has no result."""
    submissions: Mapping[str, int] = field(default_factory=dict)
    """How many verdicts each review's agent has handed in."""


def evolve_trials(trials: Trials, event: Event) -> Trials:
    match event:
        case ChecksRequested(command=str()):
            return replace(trials, runs={event.check_id: None, **trials.runs})
        case ChecksCompleted() if event.check_id in trials.runs:
            return replace(trials, runs={**trials.runs, event.check_id: event})
        case ToolUse(tool="submit_review"):
            count = trials.submissions.get(event.agent_id, 0) + 1
            return replace(trials, submissions={**trials.submissions, event.agent_id: count})
    return trials


def try_counterexample(
    command: str, review: ReviewSubmitted, agent: Agent, trials: Trials, session: Session, *, can_mend: bool
) -> list[Event]:
    """The request to run the command, then the review with its result, or else another chance for the reviewer."""
    result, fault = None, WAIVED
    if not any(each.waiver and each.command == command for each in session.counterexamples):
        request = ChecksRequested.of_command(session.tasks[review.task_id].tree, command).at_revision(session.revision)
        if (run := trials.runs.get(request.check_id)) is None:
            return [] if request.check_id in trials.runs else [request]
        result = run.command
        if not (fault := fault_of(command, result)):
            return [review.model_copy(update={"verdict": "rework", "counterexample": result})]
    is_moot = review.verdict == "approve" and fault in (PASSES, WAIVED)
    if can_mend and not is_moot and trials.submissions[agent.id] < MAX_SUBMISSIONS:
        printed = f"\n\n<output>\n{clip_output(result.output, 4000)}\n</output>" if result and result.output else ""
        advice = "Call submit_review again, with a mended command, with none, or with another verdict."
        text = f"{SYSTEM_LABEL} Your counterexample is not accepted: {fault}. {advice}{printed}"
        return [UserMessage(**agent.ids, origin="loop", text=text)]
    has_reasons = review.comments.strip() or not all(entry.met for entry in review.criteria)
    if review.verdict == "rework" and not has_reasons:
        review = review.model_copy(update={"verdict": "unknown", "comments": "It gave no other reason for rework."})
    return [review.model_copy(update={"refused_counterexample": fault})]


def fault_of(command: str, result: CommandResult | None) -> str:
    """Why this run shows no defect, if it does not. A command that fails for its own reasons would never pass."""
    if result is None:
        return "it could not be run"
    if result.command != command or MASKS.search(command):
        return "it holds what looks like a secret, which Wakeline does not keep. Build such a value from parts"
    if result.passed:
        return PASSES
    if result.timed_out:
        return "it ran out of time. To show a hang, put `timeout 10` before the part that hangs"
    if result.cannot_run:
        return f"it could not be run: {result.cannot_run.rstrip('.')}"
    if _has_own_mistake(result.output):
        return "the command has a mistake of its own"
    if _NO_NETWORK.search(result.output):
        return "it needs the network"
    if name := _missing(command, result.output) or (_NO_SUCH_TEST.search(result.output) and "a test"):
        return (
            f"it needs {one_line(name, 200)}, which a clean copy lacks. The command starts where your first one did, "
            "and must create its own files. If that absence is the defect, test for it, as with `test -e`"
        )
    return ""


def _has_own_mistake(output: str) -> bool:
    # With a traceback, Python had begun to run, and it is the code under review that could not parse some text.
    is_unparsed = _PYTHON_SYNTAX_ERROR.search(output) and "Traceback" not in output
    return bool(is_unparsed or _OWN_SYNTAX_ERROR.search(output) or _OWN_UNDEFINED_NAME.search(output))


def _missing(command: str, output: str) -> str | None:
    """A file, module or program that the command itself names, and that was not found."""
    words = set(re.findall(r"[\w.-]+", command))
    names = (found["after"] or found["before"] for found in _MISSING.finditer(output))
    return next((name for name in names if name.rpartition("/")[2] in words), None)
