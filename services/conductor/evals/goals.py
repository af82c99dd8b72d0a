"""The goal of a task: what the commit's author said, with nothing that leads to the commit or quotes its code."""

import re

from wakeline.contracts.evaluation import CommitAccount
from wakeline.contracts.session import MAX_GOAL_CHARS

_TRAILER = re.compile(
    r"(?im)^[ \t]*(?:[\w-]+-(?:by|id|url|session|task|kind|on|to|rev)|cc|link|git-svn-id):\s.*\n?"
    r"|^\(cherry picked from .*\n?|^This reverts commit .*\n?|^-{3,}$\n?"
)
_POINTERS = re.compile(
    r" ?\(#\d+\)$| ?https?://\S+/(?:commits?|pull|compare|merge_requests)/\S+"
    r"| ?\b(?=[0-9a-f]*\d)(?=[0-9a-f]*[a-f])(?<![\w#-])(?:[0-9a-f]{7,12}|[0-9a-f]{40})\b(?![-'\"`])",
    re.MULTILINE,
)
_CLOSES = re.compile(r"(?i)\b(?:(?:clos|resolv)e[sd]?|fix(?:e[sd])?):?\s+(?:issue\s+)?(?:#|GH-)(\d{1,10})\b")
_LEFT_OUT = "[code left out]"
_NAMES = "Tests that you cannot see will judge the work. They use these names, in these files, with these signatures:"


def closed_issue(message: str) -> int | None:
    """The first issue of its own repository that the message says it closes."""
    return int(found[1]) if (found := _CLOSES.search(message)) else None


def goal_of(account: CommitAccount, issue: str | None) -> str | None:
    """None if no words are left to ask for the change. `issue` is already quoted for a model."""
    message = _POINTERS.sub("", _TRAILER.sub("", "\n".join(account.message.replace("\0", "").splitlines())))
    message = re.sub(r"\n{3,}", "\n\n", message).strip()
    if not (issue or re.search(r"[^\W\d]{2}", _CLOSES.sub("", message))):
        return None
    names = [
        f"- {each.path}: `{each.signature}`" + (f" in `{owner}`" if (owner := each.name.rpartition(".")[0]) else "")
        for each in account.names
    ]
    told = _without_answer("\n\n".join(filter(None, [message, issue])), account)
    return "\n\n".join(filter(None, [told, "\n".join([_NAMES, *names]) if names else None]))[:MAX_GOAL_CHARS]


def _without_answer(text: str, account: CommitAccount) -> str:
    """A line stays where it is part of a signature, or only begins a longer expression, such as the faulty one."""
    for line in sorted(account.answer, key=len, reverse=True):
        if line in text and not any(line in each.signature for each in account.names):
            text = re.sub(rf"(?<![\w.]){re.escape(line)}(?![\w(\[]| ?[-+*/%<>=&|] ?\w)", _LEFT_OUT, text)
    return text
