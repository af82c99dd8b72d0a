"""The least that an agent on litellm can do: send the history, run the command, and store nothing."""

import json
import subprocess
import sys

import litellm

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "shell", "parameters": PARAMETERS}}]

messages = [{"role": "user", "content": sys.argv[1]}]
while (reply := litellm.completion("openai/scripted", messages, tools=TOOLS).choices[0].message).tool_calls:
    (call,) = reply.tool_calls
    done = subprocess.run(json.loads(call.function.arguments)["command"], shell=True, capture_output=True, text=True)
    messages += [reply.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": call.id, "content": done.stdout}]
