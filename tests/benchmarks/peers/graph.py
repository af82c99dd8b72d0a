"""LangGraph's prebuilt agent, with one shell tool and the SQLite checkpointer."""

import subprocess
import sys

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.prebuilt import create_react_agent


def shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


goal, record = sys.argv[1:]
with SqliteSaver.from_conn_string(f"{record}/checkpoints.sqlite") as saver:
    agent = create_react_agent(ChatOpenAI(model="scripted"), [shell], checkpointer=saver)
    agent.invoke({"messages": [("user", goal)]}, {"configurable": {"thread_id": "1"}, "recursion_limit": 100_000})
