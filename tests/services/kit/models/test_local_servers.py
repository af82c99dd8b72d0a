"""Ollama, and the calls that a small model's server leaves in the text."""

import asyncio
import json

import pytest

from tests.services.kit.models.completing import Caller, after
from wakeline.services.kit.models.reply import written_calls

LS = '{"name": "Bash", "arguments": {"command": "ls"}}'
DONE = {"done": True, "done_reason": "stop", "prompt_eval_count": 500, "eval_count": 9}


def lines(*chunks):
    return "".join(json.dumps(chunk, ensure_ascii=False) + "\n" for chunk in chunks).encode()


async def ollama(wire, shown, **given):
    wire.replies = [shown]
    parameters = {"base_url": wire.url} | given.pop("parameters", {})
    return await asyncio.to_thread(Caller, "ollama_chat/small", parameters, **given)


@pytest.mark.parametrize(
    ("shown", "given", "size"),
    [
        ({"model_info": {"qwen3.context_length": 262_144}}, {}, 32_768),
        ({"model_info": {"llama.context_length": 8192}}, {}, 8192),
        ({"model_info": {"qwen3.context_length": 262_144}, "parameters": "top_k 20\nnum_ctx   65536"}, {}, 65_536),
        ({"model_info": {"qwen3.context_length": 262_144}}, {"context_windows": {"ollama_chat/small": 9000}}, 9000),
        ((404, {"error": "not found"}, {}), {}, 32_768),
    ],
)
async def test_ollama_is_told_the_size_of_the_context_and_not_to_cut_it(wire, shown, given, size):
    caller = await ollama(wire, shown, **given)
    wire.replies = [lines({"message": {"content": "Hi"}}, DONE | {"prompt_eval_cached_count": 400})]

    reply = await caller.complete()

    body = wire.bodies[-1]
    assert (body["options"]["num_ctx"], body["truncate"], body["shift"]) == (size, False, False)
    assert (reply.text, reply.cost_usd, reply.assumed_usd) == ("Hi", 0, 0)
    assert (reply.usage.input_tokens, reply.usage.cache_read_tokens) == (500, 400)


async def test_ollama_gets_its_thinking_and_its_calls_back(wire):
    extra = {"temperature": 0.2, "keep_alive": "1h"}
    caller = await ollama(wire, {"capabilities": ["tools", "thinking"]}, parameters={"extra": extra})
    call = {"function": {"name": "Bash", "arguments": {"command": "ls"}}}
    wire.replies = [lines({"message": {"thinking": "Hm\x85."}}, {"message": {"tool_calls": [call]}}, DONE)]

    await caller.complete(after(await caller.complete()))

    body = wire.bodies[-1]
    reply, result = body["messages"][2:]
    assert (reply["thinking"], reply["tool_calls"][0]["function"]) == ("Hm\x85.", call["function"])
    assert (result["tool_name"], body["think"]) == ("Bash", "high")
    assert (body["options"]["temperature"], body["keep_alive"]) == (0.2, "1h")


async def test_a_prompt_that_does_not_fit_is_never_sent_to_be_cut(wire):
    caller = await ollama(wire, {"model_info": {"llama.context_length": 2048}})

    failure = await caller.complete([{"role": "user", "content": "word " * 2000}])

    assert (failure.kind, len(wire.bodies)) == ("context", 1)


async def test_a_call_in_the_text_is_a_call(wire):
    caller = await ollama(wire, {})
    wire.replies = [lines({"message": {"content": f"Look.\n<tool_call>\n{LS}\n</tool_call>"}}, DONE)]

    reply = await caller.complete()

    assert (reply.text, [(call.name, call.arguments) for call in reply.tool_calls]) == (
        "Look.",
        [("Bash", '{"command": "ls"}')],
    )


@pytest.mark.parametrize(
    ("text", "left", "count"),
    [
        (f"<tool_call>{LS}</tool_call> and <tool_call>\r\n{LS}\r\n</tool_call>", "and", 2),
        (f"So.<tool_call>{LS}", "So.", 1),
        ('<tool_call>{"name": "Write", "arguments": {"content": "```\n</tool_call>"}}</tool_call>', "", 1),
        (f"<think><tool_call>{LS}</tool_call>?</think>", None, 0),
        (f"Like this:\n```\n<tool_call>{LS}</tool_call>\n```", None, 0),
        (f"<tool_call>{LS} is how one starts", None, 0),
        ('<tool_call>{"name": "Bash", "argu', None, 0),
        ('<tool_call>{"command": "ls"}</tool_call>', None, 0),
    ],
)
def test_which_blocks_are_calls(text, left, count):
    kept, calls = written_calls(text)

    assert (kept, len(calls)) == (text if left is None else left, count)
