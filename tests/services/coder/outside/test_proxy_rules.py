"""What the model proxy admits in a request, and what it masks there."""

import pytest

from wakeline.event_store.secrets import Secrets
from wakeline.services.coder.outside.proxy.admission import NotAdmitted, admitted, route_of
from wakeline.services.coder.outside.proxy.masking import MASKS_NOTE, masked

LINK, IMAGE = "https://example.invalid/a", "data:image/png;base64,AAAA"
TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3
SCHEMA = {"type": "object", "properties": {"url": {"type": "string"}}}


def said(field, *parts):
    return {field: [{"role": "user", "parts" if field == "contents" else "content": list(parts)}]}


@pytest.mark.parametrize(
    ("format", "body"),
    [
        ("messages", {"mcp_servers": [{"url": LINK}]}),
        ("messages", {"thread": {"type": "create"}}),
        ("messages", {"tools": [{"type": "advisor_20260301"}]}),
        ("messages", said("messages", {"type": "tool_addition", "tool": {"definition": {"type": "web_fetch_1"}}})),
        ("messages", said("messages", {"type": "tool_result", "content": [{"source": {"type": "url", "url": LINK}}]})),
        ("responses", {"background": True}),
        ("responses", {"previous_response_id": "resp_1"}),
        ("responses", {"tools": [{"type": "mcp", "server_url": LINK}]}),
        ("responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        ("responses", said("input", {"type": "input_image", "image_url": LINK})),
        ("responses", said("input", {"type": "input_file", "file_id": "file-1"})),
        ("chat", {"web_search_options": {}}),
        ("chat", said("messages", {"type": "image_url", "image_url": {"url": LINK}})),
        ("chat", said("messages", {"type": "file", "file": {"file_data": LINK}})),
        ("gemini", {"tools": [{"googleSearch": {}}]}),
        ("gemini", {"tools": {"url_context": {}}}),
        ("gemini", {"cached_content": "cachedContents/1"}),
        ("gemini", said("contents", {"functionResponse": {"parts": [{"file_data": {"file_uri": LINK}}]}})),
    ],
)
def test_the_provider_runs_fetches_and_keeps_nothing(format, body):
    with pytest.raises(NotAdmitted):
        admitted(format, body)


@pytest.mark.parametrize(
    ("format", "body"),
    [
        ("messages", {"tools": [{"name": "WebFetch", "input_schema": SCHEMA}, {"type": "bash_20250124"}]}),
        ("messages", said("messages", {"type": "tool_use", "input": {"type": "url", "url": LINK}})),
        ("responses", {"tools": [{"type": "namespace", "tools": [{"type": "function", "parameters": SCHEMA}]}]}),
        ("responses", said("input", {"type": "input_image", "image_url": IMAGE, "file_id": None})),
        ("chat", said("messages", {"type": "image_url", "image_url": {"url": IMAGE}})),
        ("gemini", {"tools": [{"function_declarations": [{"name": "f", "parametersJsonSchema": SCHEMA}]}]}),
        ("gemini", said("contents", {"functionResponse": {"name": "f", "response": {"url": LINK}}})),
    ],
)
def test_an_agents_own_tools_pass_and_other_options_are_dropped(format, body):
    options = {"store": True, "service_tier": "priority", "speed": "fast", "fallbacks": ["other"], "metadata": {}}
    assert admitted(format, body | options) == body | ({"store": False} if format in ("responses", "gemini") else {})


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("openai", "/model/v1/responses/resp_1/cancel"),
        ("openai", "/model/v1/files"),
        ("openai", "/model/v1/messages"),
        ("gemini", "/model/v1beta/cachedContents"),
        ("gemini", "/model/v1beta/models/a:batchGenerateContent"),
    ],
)
def test_other_endpoints_have_no_route(provider, path):
    assert route_of(provider, "POST", path) is None


@pytest.mark.parametrize(
    "holding",
    [
        lambda text: {"instructions": "", "input": [{"type": "function_call_output", "output": text}]},
        lambda text: {"messages": [{"role": "tool", "content": text}]},
        lambda text: said("contents", {"functionResponse": {"response": {"role": "model", "data": text}}}),
    ],
)
def test_a_result_is_masked_and_says_how_to_edit_around_the_mask(holding):
    stored = Secrets().mask(f"a {TOKEN}")
    assert (
        masked(holding(f"a {TOKEN}"), Secrets()) == masked(holding(stored), Secrets()) == holding(stored + MASKS_NOTE)
    )


def test_what_is_signed_or_encoded_stays_but_for_the_users_own_values():
    def body(value):
        image = {"type": "image", "source": {"type": "base64", "data": f"AAAA/{TOKEN}"}}
        made = {"type": "function_call", "call_id": TOKEN, "arguments": f'{{"a": "{TOKEN}", "b": "{value}"}}'}
        return {"input": [made, {"type": "compaction", "encrypted_content": TOKEN}, image]}

    assert masked(body(r"the user\"s own"), Secrets(['the user"s own'])) == body("[secret]")


def test_a_secret_that_the_workspace_told_of_is_masked_in_json_too():
    secrets = Secrets()
    secrets.hide({'pass"word': "[secret]"})
    assert masked({"input": r'{"a": "pass\"word"}'}, secrets) == {"input": '{"a": "[secret]"}'}


def test_reasoning_goes_back_only_with_the_item_that_it_led_to():
    thought, made, told = {"type": "reasoning", "encrypted_content": "x"}, {"type": "function_call"}, {"role": "user"}
    items = [thought, thought, told, thought, thought | {"id": "rs_2"}, made, thought]
    assert admitted("responses", {"input": items})["input"] == [told, thought, thought, made]
