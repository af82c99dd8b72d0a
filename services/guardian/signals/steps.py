"""A step as the signals read it, and what its call does, by conventions that fit other coding agents' tools too."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import JsonValue

from wakeline.contracts.diffs import read_diff
from wakeline.contracts.guardian import SignalKind
from wakeline.services.kit.paths import DEFAULT_CLASSIFIER, PathClassifier
from wakeline.services.kit.text import clip, one_line

UNKNOWN_FILES = ""
"""The path of an edit in another agent's run that changed something, but does not say what."""
MAX_COMMAND_CHARS = 4000
_SHELL_TOOL = re.compile(r"(?i)bash|shell|terminal|exec|command|cmd|^run$")
_WAITING_TOOL = re.compile(r"(?i)monitor|wait|sleep|poll|(bash|task|job|command)_?(output|status)")
_FINISHING_TOOL = re.compile(r"(?i)finish|submit|done|attempt_completion|(mark_)?task_(complete|done)|final_answer")
_SLEEP = re.compile(r"(sleep|wait|kubectl wait)( |$)")
_LOOK_AT_A_JOB = re.compile(r"(watch|jobs|ps|pgrep|tail -[fF]|gh run|gh pr checks)( |$)")
_JOB_RUNS = re.compile(r"(?i)\b(status|state)\W{1,4}(running|pending|queued|in.progress)\b|still running")
_JOB_ENDED = re.compile(r"(?i)\W{0,3}status\W{1,3}(completed|failed|killed)")
_RESTORE = re.compile(r"git (checkout (?!-b)|restore|reset|revert|stash|clean)")
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w+)")
# Before Python 3.11.5, a possessive quantifier on a group matches wrongly, and an atomic group does not.
_PIECE = re.compile(r"""(?>(?:[^'"\\;&|\n()]|\\.|'[^']*'?|"(?>(?:[^"\\]|\\.)*)"?|(?<=>)&)+)""", re.DOTALL)
_LEAD_IN = re.compile(r"(?>(?:(?:\w+=\S*|sudo|env|time|nohup|do|then|else|if|while|until|[{!]|timeout \S+) )*)")
_FAILURES = re.compile(
    r"(?m)(?<![\w.])[1-9]\d* (failed|failing|failures?)\b|^not ok |^# fail [1-9]"
    r"|^(--- |BUILD )?FAIL(ED|URE)?\b(?![:=] *0$)"
)


@dataclass(frozen=True)
class FileEdit:
    path: str
    status: Literal["added", "modified", "deleted"]
    diff: str
    """A unified diff."""
    clipped: bool = False

    @property
    def is_scratch(self) -> bool:
        """Scripts to try something out are written at the top, or outside the repository."""
        return self.path.startswith("/tmp/") or ("/" not in self.path and self.status == "added")

    def lines(self, sign: Literal["+", "-"]) -> list[str]:
        """The lines that it adds or removes."""
        return [line for file in read_diff(self.diff) for line in file.lines(sign)]


@dataclass(frozen=True)
class ToolStep:
    """One tool call with its result."""

    number: int
    tool: str
    input: Mapping[str, JsonValue]
    output: str
    is_error: bool = False
    exit_code: int | None = None
    edits: tuple[FileEdit, ...] = ()
    tree: str | None = None
    """The id of all the files after it, when that is known."""
    said: str = ""

    @property
    def failed(self) -> bool:
        return self.is_error or bool(self.exit_code)


@dataclass(frozen=True)
class Assignment:
    """What the agent was asked to do."""

    files: tuple[str, ...] = ()
    """The files, folders or patterns that the task is expected to change."""
    constraints: tuple[str, ...] = ()
    text: str = ""
    test_command: str | None = None
    sides: PathClassifier = DEFAULT_CLASSIFIER


class Signal(NamedTuple):
    kind: SignalKind
    number: int
    detail: str
    """One sentence of evidence, addressed to the agent."""


def command_of(step: ToolStep) -> str | None:
    """The shell command that the step ran. None for a call that is not to a shell."""
    if not _SHELL_TOOL.search(step.tool):
        return None
    match next((step.input[key] for key in ("command", "cmd", "keystrokes") if key in step.input), None):
        case str(command) | [_, "-c" | "-lc", str(command)]:
            return command
        case list(words):
            return " ".join(map(str, words))
    return None


def split_heredocs(command: str) -> list[tuple[str, str]]:
    """Stretches of shell, each with the here-document that its last line opens, if any."""
    parts, shell = [], []
    lines = iter(command.split("\n"))
    for line in lines:
        shell.append(line)
        if opened := _HEREDOC.search(line):
            body = []
            while (text := next(lines, opened[1])).strip() != opened[1]:
                body.append(text)
            parts.append(("\n".join(shell), "\n".join(body)))
            shell = []
    return [*parts, ("\n".join(shell), "")] if shell else parts


def simple_commands(command: str) -> list[str]:
    """Splits a command line so that each part starts with its program. Quotes and here-documents are not split."""
    shell = "\n".join(shell for shell, _ in split_heredocs(command))[:MAX_COMMAND_CHARS]
    pieces = (" ".join(piece.split()) for piece in _PIECE.findall(shell))
    return [_LEAD_IN.sub("", piece, count=1) for piece in pieces if piece and not piece.startswith("#")]


def is_waiting(step: ToolStep, commands: list[str]) -> bool:
    if _WAITING_TOOL.search(step.tool):
        return not step.is_error and not _JOB_ENDED.match(step.output)
    # Sending nothing to a terminal is how several agents ask for more of its output.
    if command_of(step) == "" or step.input.get("chars") == "":
        return True
    return any(map(_SLEEP.match, commands))


def is_polling(step: ToolStep, commands: list[str]) -> bool:
    return any(map(_LOOK_AT_A_JOB.match, commands)) or bool(commands and _JOB_RUNS.search(step.output, 0, 300))


def stashes(commands: list[str]) -> bool:
    """Work is put aside to see how the tests did without it, which says nothing about the work."""
    return any(command.startswith("git stash") for command in commands)


def restores(commands: list[str]) -> bool:
    return any(map(_RESTORE.match, commands))


def is_finishing(step: ToolStep) -> bool:
    return bool(_FINISHING_TOOL.fullmatch(step.tool))


def reports_failures(output: str) -> bool:
    """Whether the output reports failures in the words of a test runner or a build tool."""
    return bool(_FAILURES.search(output))


def arguments_of(step: ToolStep) -> str:
    """The call's arguments as text, without those that only explain it, which a model varies freely."""
    if (command := command_of(step)) is not None:
        return command
    asides = ("description", "explanation", "thought", "timeout")
    return " ".join(
        str(value) for key, value in sorted(step.input.items()) if key not in asides or len(step.input) == 1
    )


def label_of(step: ToolStep) -> str:
    """The call in a few words."""
    if (command := command_of(step)) is not None:
        return quoted(command)
    target = next((step.input[key] for key in ("file_path", "path", "pattern") if key in step.input), None)
    return quoted(f"{step.tool} {target or arguments_of(step)}")


def quoted(text: str) -> str:
    return f"`{one_line(printable(text[:200]).replace('`', ' '), 80)}`"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def words_of(step: ToolStep) -> str:
    """What the agent says in a step, its report included."""
    return clip(f"{step.said}\n{arguments_of(step)}" if is_finishing(step) else step.said, 4000)
