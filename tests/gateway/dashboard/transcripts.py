"""Transcript events, for tests that need no session behind them."""

from tests.gateway.story import AGENT, created, started
from tests.support.folding import DIGEST
from wakeline.contracts.agent import AgentMessage, AgentStarted, FileEdited, ToolCompleted, ToolUse

DIFF = "@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a * b\n+    return a + b\n"


def said(text):
    return AgentMessage(**AGENT, step=1, text=text)


def used(call_id, tool="Bash", **arguments):
    return ToolUse(**AGENT, call_id=call_id, tool=tool, input=arguments, workspace_id="w")


def completed(call_id, tool="Bash", output="", **fields):
    return ToolCompleted(**AGENT, call_id=call_id, tool=tool, output=output, **fields)


def edited(call_id, path="calc.py", diff=DIFF):
    return FileEdited(**AGENT, call_id=call_id, path=path, status="modified", added=1, removed=1, diff=diff)


PREFIX = {"system": DIGEST, "tools": DIGEST, "tool_names": (), "context_window": 1, "prefix_tokens": 1}
OPENING = [started(), created("T1"), AgentStarted(**AGENT, role="coder", model="m", workspace_id="w", **PREFIX)]
