"""One call to a model."""

from wakeline.contracts.agent import ModelRequested
from wakeline.contracts.settings import Models, Settings
from wakeline.services.kit import llm
from wakeline.services.kit.agents.loop import _prompt_caching
from wakeline.services.kit.agents.schemas import tool_schemas

HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]


async def complete(name="openai/a", messages=HELLO, **settings):
    hashes = dict.fromkeys(("system", "tools", "messages"), "0" * 64)
    request = ModelRequested(
        agent_id="a", task_id="T1", step=1, role="coder", model=name, parameters=_prompt_caching(name), **hashes
    )
    return await llm.complete(
        "s1", request, messages, tool_schemas(["Bash"]), Settings(models=Models(default=name), **settings)
    )
