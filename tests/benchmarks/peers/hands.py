"""The OpenHands SDK's agent, with its terminal tool and a persisted conversation."""

import os
import sys

from openhands.sdk import LLM, Agent, Conversation, Tool
from openhands.tools.terminal import TerminalTool

goal, record = sys.argv[1:]
model = LLM(model="openai/scripted", base_url=os.environ["OPENAI_API_BASE"], api_key=os.environ["OPENAI_API_KEY"])
# Its other terminal is a tmux server, which would outlive a run that is stopped.
agent = Agent(llm=model, tools=[Tool(name=TerminalTool.name, params={"terminal_type": "subprocess"})])
conversation = Conversation(
    agent, workspace=".", persistence_dir=record, visualizer=None, max_iteration_per_run=100_000, delete_on_close=False
)
conversation.send_message(goal)
conversation.run()
conversation.close()
