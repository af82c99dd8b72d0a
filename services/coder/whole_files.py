"""The `whole` edit mode, for small models that cannot call tools.

Each try shows a new agent a few files. The code blocks of its one reply become calls of Write and finish, which the
tool loop then runs as if the model had made them.
"""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import PurePosixPath

from wakeline.contracts.agent import ToolCall
from wakeline.contracts.base import Event
from wakeline.contracts.coder import FilesProposed
from wakeline.contracts.conductor import TaskReturned
from wakeline.contracts.frozen import replace
from wakeline.services.coder.state import CodingMethod, CodingTask, Effect, ReadWholeFiles, StartWholeFiles, State
from wakeline.services.coder.tool_loop import TOOL_LOOP
from wakeline.services.kit.paths import DEFAULT_CLASSIFIER, PATH_IN_TEXT, PathClassifier

MAX_CANDIDATES = 12
_CODE = re.compile(r"\.(py|[cm]?js|jsx|tsx?|go|rs|c|h|cc|cpp|java|rb|sh)")
_ELISION = re.compile(
    r"(?im)^[ \t]*(?:#|//|/\*|<!--).*"
    r"(?:\.\.\.|…|\b(?:rest|remainder) of|\b(?:unchanged|as before|omitted|existing code)\b).*"
)
_SIMILAR = 0.4


@dataclass(frozen=True)
class PromptFiles:
    editable: Mapping[str, str]
    tests: Mapping[str, str]
    """Shown but never written: with no reviewer, a model must not be able to rewrite its own judge."""


def _evolve(state: State, job: CodingTask, event: Event) -> State:
    match event:
        case TaskReturned():
            # A small model does better from a short, fresh prompt than with its own mistakes in front of it.
            return state.with_job(replace(job, agent_id=f"{job.assigned.agent_id}.try{event.attempt}"))
        case FilesProposed():
            return state.with_agent(replace(state.agents[event.agent_id], calls=_as_calls(event), answered=0))
    return state


def _decide(state: State, job: CodingTask) -> list[Event]:
    return [] if _has_unread_reply(state, job) else TOOL_LOOP.decide(state, job)


def _due(state: State, job: CodingTask) -> list[Effect]:
    if job.agent_id not in state.agents:
        # Its prompt has the output of the tests, so it waits for them.
        return [StartWholeFiles(job.assigned.task_id, job.agent_id)] if job.tree in state.checks else []
    if _has_unread_reply(state, job):
        return [ReadWholeFiles(job.assigned.task_id, job.agent_id)]
    return TOOL_LOOP.due(state, job)


WHOLE_FILES = CodingMethod(_evolve, _decide, _due)


def _has_unread_reply(state: State, job: CodingTask) -> bool:
    agent = state.agents.get(job.agent_id)
    return bool(agent and agent.reply and agent.calls == agent.reply.tool_calls)


def _as_calls(proposal: FilesProposed) -> tuple[ToolCall, ...]:
    writes = [("Write", {"file_path": path, "content": content}) for path, content in proposal.files.items()]
    summary = f"Rewrite {', '.join(proposal.files)}." if proposal.files else proposal.fault
    calls = [*writes, ("finish", {"summary": summary})]
    return tuple(ToolCall(id=str(n), name=name, arguments=json.dumps(given)) for n, (name, given) in enumerate(calls))


def candidates(paths: Sequence[str], clues: Sequence[str], sides: PathClassifier = DEFAULT_CLASSIFIER) -> list[str]:
    """The files that the clues point at, the earlier clues first. Failing that, the source files."""
    found: list[str] = []
    sources = dict.fromkeys(path for path in paths if _is_source(path, sides))
    for clue in clues:
        named = set(PATH_IN_TEXT.findall(clue))
        names, words = {posixpath.basename(name) for name in named}, set(re.findall(r"\w+", clue))
        by_name = [path for path in paths if posixpath.basename(path) in names]
        found += sorted(by_name, key=lambda path: not any(name.endswith(path) for name in named))
        found += [path for path in sources if _module_name(path) in words]
    if not any(path in sources for path in found):
        found += sorted(sources, key=lambda path: path.count("/"))
    return list(dict.fromkeys(found))[:MAX_CANDIDATES]


def choose(
    ranked: Sequence[str], texts: Mapping[str, str], goal: str, room: int, sides: PathClassifier = DEFAULT_CLASSIFIER
) -> PromptFiles:
    editable: dict[str, str] = {}
    tests: dict[str, str] = {}
    for path in sorted((path for path in ranked if path in texts), key=sides.is_test):
        if len(texts[path]) <= room:
            room -= len(texts[path])
            # "Make test_cart.py pass" names a test file too, so naming one is not enough to unlock it.
            asks_for_tests = re.search(r"\b(add|write|update)\b[^.]*\btests?\b", goal, re.IGNORECASE)
            unlocked = not sides.is_test(path) or (asks_for_tests and posixpath.basename(path) in goal)
            (editable if unlocked else tests)[path] = texts[path]
    return PromptFiles(editable, tests)


def files_in(reply: str, editable: Mapping[str, str], existing: Collection[str], *, cut_off: bool) -> dict[str, str]:
    """Small models label blocks loosely and add examples, so each file takes the block that is most like it."""
    blocks = list(_blocks(reply))[: -1 if cut_off else None]
    best: dict[str, tuple[float, str]] = {}
    for label, content in blocks:
        likeness = {
            path: SequenceMatcher(None, text.split(), content.split()).ratio() for path, text in editable.items()
        }
        if label is None:
            path = max(likeness, key=lambda path: likeness[path], default=None)
            if path is not None and likeness[path] < _SIMILAR and (len(blocks) > 1 or len(editable) > 1):
                continue
        else:
            path = _target(label, editable, existing)
        is_quote = content.strip() == editable.get(path or "", "").strip()
        if path is not None and not is_quote and likeness.get(path, 0) >= best.get(path, (0, ""))[0]:
            best[path] = (likeness.get(path, 0), content)
    return {path: content for path, (_, content) in best.items()}


def shortfall(files: Mapping[str, str], editable: Mapping[str, str], goal: str) -> str | None:
    """Why these are not whole files. Tests rarely cover every line, so they would not notice what is gone."""
    for path, content in files.items():
        before = editable.get(path, "")
        lost = len(before.splitlines()) - len(content.splitlines())
        is_elided = lost > 0 and any(comment.strip() not in before for comment in _ELISION.findall(content))
        is_gutted = lost > max(20, len(before.splitlines()) / 2) and not re.search(r"(?i)\b(remove|delete)\b", goal)
        if is_elided or is_gutted:
            return f"The reply left out parts of {path}. Write all of the file, with the parts that do not change."
    return None if files else "The reply held no changed file in a code block."


def unshown(
    ranked: Sequence[str], shown: PromptFiles, goal: str, sides: PathClassifier = DEFAULT_CLASSIFIER
) -> str | None:
    """A file that the work needs, but that did not fit the prompt."""
    missing = [path for path in ranked if _is_source(path, sides) and path not in shown.editable]
    return next((path for path in missing if not shown.editable or posixpath.basename(path) in goal), None)


def _is_source(path: str, sides: PathClassifier) -> bool:
    return bool(_CODE.fullmatch(PurePosixPath(path).suffix)) and not sides.is_test(path)


def _module_name(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem in ("__init__", "index", "mod") else file.stem


def _blocks(reply: str) -> Iterator[tuple[str | None, str]]:
    from markdown_it import MarkdownIt  # Only this edit mode needs it.

    lines = reply.split("\n")
    for token in MarkdownIt().parse(reply):
        if token.type == "fence" and token.map and token.content.strip():
            above = next((line for line in reversed(lines[: token.map[0]]) if line.strip()), "")
            heading = re.sub(r"(?i)^file(name)?:", "", above.strip("#*`: \r")).strip("*`: ")
            label = next((text for text in (heading, token.info.strip()) if PATH_IN_TEXT.fullmatch(text)), None)
            yield label, token.content


def _target(label: str, editable: Collection[str], existing: Collection[str]) -> str | None:
    path = posixpath.normpath(label)
    if path in editable:
        return path
    if path in existing:
        return None
    name = posixpath.basename(path)
    if namesakes := [known for known in editable if posixpath.basename(known) == name]:
        return namesakes[0] if len(namesakes) == 1 else None
    return None if path.startswith(("/", "..")) else path
