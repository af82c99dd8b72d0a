"""Checks the files and lines that an answer names."""

import posixpath
import re
from collections.abc import Mapping
from functools import partial

from wakeline.contracts.planner import Reference
from wakeline.contracts.tools.submissions import Citation, SubmitAnswer
from wakeline.services.kit.agents.agent import Agent
from wakeline.services.kit.paths import IN_A_NAME
from wakeline.services.kit.text import clip, one_line

MAX_REFERENCES = 100
MAX_PROSE_CHARS = 19_000
_IN_PROSE = re.compile(rf"(?<![\w/:.@-])(/?(?:{IN_A_NAME}+/)*{IN_A_NAME}*\.[A-Za-z]\w*):([1-9]\d{{0,8}})\b")


def handed_in(agent: Agent) -> SubmitAnswer | None:
    """A whole reply with no tool call counts too, if it names a file and a line."""
    if agent.result:
        return SubmitAnswer.model_validate(agent.result.input)
    reply = agent.reply
    if reply and not (reply.tool_calls or reply.cut_off) and _IN_PROSE.search(reply.text):
        return SubmitAnswer(answer=clip(reply.text, MAX_PROSE_CHARS))
    return None


def cited(answer: SubmitAnswer, folder: str) -> list[Citation]:
    """Those that it lists, then those that only its prose names. `folder` is the absolute working folder."""

    def relative(path: str) -> str:
        return posixpath.normpath(path).removeprefix(posixpath.join(folder, ""))

    listed = [each.model_copy(update={"path": relative(each.path)}) for each in answer.references]
    known = {(each.path, each.line) for each in listed}
    named = dict.fromkeys((relative(path), int(line)) for path, line in _IN_PROSE.findall(answer.answer))
    more = [Citation(path=path, line=line) for path, line in named if (path, line) not in known and len(path) <= 1000]
    return [*listed, *more][:MAX_REFERENCES]


def check(citation: Citation, texts: Mapping[str, str]) -> Reference:
    reference = partial(Reference, path=citation.path, line=citation.line)
    if citation.path not in texts:
        return reference(fault="there is no such text file, or it is too large to check")
    lines = texts[citation.path].removeprefix("\ufeff").removesuffix("\n").split("\n")
    if citation.line > len(lines):
        return reference(fault=f"the file ends at line {len(lines)}")
    if citation.path.endswith(".ipynb"):  # Read shows a line of source without its JSON.
        lines = [re.sub(r'^\s*"|(\\r)?(\\n)?",?\s*$|\\(?=["\\])', "", line) for line in lines]
    quoted = citation.quote.strip()
    span = " ".join(lines[citation.line - 1 : citation.line + quoted.count("\n")])
    if " ".join(quoted.split()) not in " ".join(span.split()):
        return reference(fault="the line does not hold the words that were quoted")
    return reference(text=one_line(lines[citation.line - 1], 200))
