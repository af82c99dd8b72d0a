"""Calls to a model, made as an agent makes them."""

from wakeline.contracts.agent import ModelReplied, ModelRequested
from wakeline.contracts.settings import Limits, Models, Settings
from wakeline.launcher.config import Config
from wakeline.services.kit.agents.conversation import reply_entry, result_entry
from wakeline.services.kit.agents.loop import parameters_for
from wakeline.services.kit.agents.tool_calls import tool_schemas
from wakeline.services.kit.models.client import ModelClient, Prompt
from wakeline.services.kit.models.traits import with_traits

HELLO = [{"role": "user", "content": "Hello"}]


class Caller:
    def __init__(self, model="openai/a", parameters=None, role="coder", **settings):
        config = Config(parameters={model: parameters or {}})
        settings.setdefault("limits", Limits(outage_seconds=0))
        self.model, self.role, self.heard = model, role, []
        self.settings = with_traits(Settings(models=Models(default=model), **settings), config.parameters)
        self.client = ModelClient("s1", config.parameters)

    async def complete(self, messages=HELLO, **parameters):
        request = ModelRequested(
            agent_id="a",
            task_id="T1",
            step=len(messages),
            role=self.role,
            model=self.model,
            parameters=parameters_for(self.model, self.role, self.settings) | parameters,
            **dict.fromkeys(("system", "tools", "messages"), "0" * 64),
        )
        prompt = Prompt("Be brief.", messages, tool_schemas(["Bash", "Read", "Edit"]))
        completion = await self.client.complete(request, prompt, self.settings, lambda *piece: self.heard.append(piece))
        self.thinking = completion.thinking
        return completion.result


async def complete(model="openai/a", messages=HELLO, **given):
    return await Caller(model, **given).complete(messages)


def after(reply, messages=HELLO, images=()):
    """The conversation once a reply's calls have their results. The reply is read as stored, as after a resume."""
    assert isinstance(reply, ModelReplied), reply
    stored = ModelReplied.model_validate_json(reply.model_dump_json())
    results = [result_entry(stored.step, call, "ok").message for call in stored.tool_calls]
    results = [each | {"images": list(images)} if images else each for each in results]
    return [*messages, reply_entry(stored).message, *(results or [{"role": "user", "content": "Go on."}])]
