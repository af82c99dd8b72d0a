"""What is settled about a model before it is called."""

import re
import tomllib
from datetime import date
from pathlib import Path

import pytest

from wakeline.contracts.agent import Usage
from wakeline.launcher.config import Config
from wakeline.services.kit.models import endpoint as module
from wakeline.services.kit.models.diagnosis import from_the_table
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.parameters import ModelParameters
from wakeline.services.kit.models.reply import listed_cost
from wakeline.services.kit.models.table import look_up, read_table
from wakeline.services.kit.models.traits import traits_of

ROOT = Path(__file__).parents[4]
ARN = "bedrock/arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
OWN = {"base_url": "http://127.0.0.1:1/v1"}


@pytest.fixture(autouse=True)
def no_gateways(monkeypatch):
    for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.delenv(name, raising=False)


def endpoint(model, **parameters):
    return ModelEndpoint(model, ModelParameters(**parameters))


@pytest.mark.parametrize(
    ("model", "parameters", "api"),
    [
        ("anthropic/claude-sonnet-5-5", {}, "messages"),
        ("claude-sonnet-5-5", {}, "messages"),
        ("bedrock/us.anthropic.claude-sonnet-5-5", {}, "messages"),
        ("bedrock/converse/us.anthropic.claude-sonnet-5-5", {}, "chat"),
        ("vertex_ai/claude-sonnet-5-5", {}, "messages"),
        (ARN, {}, "chat"),
        (ARN, {"base_model": "bedrock/us.anthropic.claude-sonnet-5-5"}, "messages"),
        ("openai/gpt-6.2-sol", {}, "responses"),
        ("gpt-6.2-sol", {}, "responses"),
        ("openai/gpt-6.2-sol", OWN, "responses"),
        ("openai/gpt-6.2-sol", OWN | {"api": "chat"}, "chat"),
        ("openai/gpt-7", {}, "responses"),
        ("openai/gpt-7", OWN, "chat"),
        ("openai/responses/mine", OWN, "responses"),
        ("openai/Qwen/Qwen3-Coder", OWN, "chat"),
        ("openai/gpt-4.1", OWN, "chat"),
        ("azure/mine", {"base_model": "azure/gpt-6.2-sol"}, "responses"),
        ("gemini/gemini-3.1-pro-preview", {}, "gemini"),
        ("vertex_ai/gemini-3.1-pro-preview", {}, "gemini"),
        ("openrouter/anthropic/claude-sonnet-5.5", {}, "chat"),
        ("ollama/small", {}, "ollama"),
    ],
)
def test_the_api_of_each_model(model, parameters, api):
    assert endpoint(model, **parameters).api == api


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("openai/gpt-6.2-sol", {"context_window": 272_000, "max_output_tokens": 64_000, "reasons": True, "sees": True}),
        ("gemini/gemini-3.1-pro-preview", {"context_window": 200_000}),
        ("anthropic/claude-sonnet-5-5", {"context_window": 1_000_000, "marks_cache": True}),
        ("anthropic/claude-opus-9", {"max_output_tokens": 40_000, "reasons": True, "is_priced": False}),
        ("deepseek/deepseek-v4-pro", {"sees": False, "reasons": True, "marks_cache": False}),
        ("openai/mine", {"context_window": 128_000, "max_output_tokens": None, "reasons": False, "is_priced": False}),
        ("openai/ft:gpt-4.1-2025-04-14:team::abc", {"is_priced": True}),
        ("bedrock/arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-sonnet-5-5", {"is_priced": True}),
        (ARN, {"marks_cache": True, "max_output_tokens": 32_000, "is_priced": False}),
    ],
)
def test_the_traits_of_each_model(model, expected):
    assert traits_of(endpoint(model)).model_dump(include=set(expected)) == expected


def test_every_model_that_is_said_to_be_priced_gets_a_cost():
    names = (
        key if "/" in key else f"{look_up(key).provider}/{key}"
        for key, facts in read_table().items()
        if facts.get("mode") in ("chat", "responses")
    )
    priced = [each for each in map(endpoint, names) if each.listing.is_priced and each.api != "ollama"]

    usage = Usage(input_tokens=3000, output_tokens=100, cache_read_tokens=1000)
    unpriced = {each.provider for each in priced if not listed_cost(each, usage)}
    assert len(priced) > 2000 and unpriced <= {"amazon-nova"}  # The table misspells that provider.


def test_no_model_that_we_suggest_has_a_retirement_date():
    files = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "infra").rglob("*.toml")]
    files += [
        *(ROOT / "infra").rglob("*.y*ml"),
        *(ROOT / "infra/launcher").rglob("*.py"),
        *(ROOT / "infra/cli").rglob("*.py"),
    ]
    words = {word.rstrip(".") for file in files for word in re.findall(r"[\w./:@-]+", file.read_text())}
    named = [word for word in words if re.search(r"claude-|gpt-|gemini-|deepseek-", word) and look_up(word).key]

    assert len(named) > 5 and [model for model in named if look_up(model).retires_on] == []


@pytest.mark.parametrize(
    ("model", "today", "words"),
    [
        ("anthropic/claude-sonnet-4-5", date(2027, 1, 1), "retired on 2026-11-30"),
        ("anthropic/claude-sonnet-4-5", date(2026, 11, 1), "retires on 2026-11-30"),
        ("anthropic/claude-sonet-5-5", date(2027, 1, 1), "not listed"),
        ("openrouter/new/model", date(2027, 1, 1), "$20 in and $100 out"),
    ],
)
def test_doctor_warns(model, today, words):
    assert words in from_the_table(endpoint(model), traits_of(endpoint(model)), today).advice


def test_a_provider_s_second_variable_is_a_key_too(monkeypatch):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    monkeypatch.setenv("OR_API_KEY", "sk-mine")

    assert endpoint("openrouter/a/b").problem() is None


def test_a_missing_key_or_provider_is_named(monkeypatch):
    claude = "anthropic/claude-sonnet-5-5"
    for name in ("ANTHROPIC_API_KEY", "MINE"):
        monkeypatch.delenv(name, raising=False)

    assert "ANTHROPIC_API_KEY" in endpoint(claude).problem()
    assert "MINE is not set" in endpoint(claude, api_key_env="MINE").problem()
    assert "MINE is not set" in endpoint(claude, headers={"X-Key": "${MINE}"}).problem()
    monkeypatch.setenv("MINE", "sk-mine")
    assert endpoint(claude, api_key_env="MINE").problem() is None
    assert "base_model" in endpoint(claude, api_key_env="MINE", base_model="anthropic/nonesuch").problem()
    assert "X-Team holds a character" in endpoint(claude, headers={"X-Team": "a\nb: c"}).problem()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-pasted\u200b")
    assert "ANTHROPIC_API_KEY holds a character" in endpoint(claude).problem()
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "sk-ant-" + "oat01-dummy")
        assert f"{name} holds a subscription's token" in endpoint(claude).problem()
    assert "PROVIDER/NAME" in endpoint("mystery").problem()
    assert endpoint("ollama_chat/small").problem() is endpoint("openai/mine", **OWN).problem() is None


@pytest.mark.parametrize("provider", module.COMMON_PROVIDERS)
def test_a_provider_that_is_passed_unasked_is_one_that_litellm_passes(provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "set")
    monkeypatch.setattr(module, "COMMON_PROVIDERS", ())

    assert endpoint(f"{provider}/some-model").problem() is None


@pytest.mark.parametrize("text", re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/models.md").read_text()))
def test_each_config_in_the_manual_is_valid_and_names_its_own_models(text):
    config = Config(**tomllib.loads(text))

    named = {config.models.default, config.models.planner, *config.models.coders}
    assert {*config.parameters, *config.prices, *config.context_windows} <= named
