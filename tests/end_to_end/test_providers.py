"""Whole sessions against servers that refuse what each provider refuses."""

import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.crew import SILENT, Crew, bash, edit, finish, part_of, write
from tests.support.pictures import halves, saved
from tests.support.providers import Anthropic, DeepSeek, Gemini, OpenAIChat, OpenAIResponses, OpenRouter
from tests.support.scripted_model import Answer, ScriptedModel, call, say
from tests.support.waiting import until
from tests.support.world import BROKEN_CALC

CLAUDE, GPT, GEMINI = "anthropic/claude-sonnet-5-5", "openai/gpt-6.2-sol", "gemini/gemini-3.1-pro-preview"
OWN, DEEPSEEK, ROUTED = "openai/my-own", "deepseek/deepseek-v4-pro", "openrouter/new/model"
SERVERS = {
    CLAUDE: Anthropic,
    GPT: OpenAIResponses,
    GEMINI: Gemini,
    OWN: OpenAIChat,
    DEEPSEEK: DeepSeek,
    ROUTED: OpenRouter,
}
FIX = edit("calc.py", "a * b", "a + b")


@pytest.fixture
def serve(world, monkeypatch):
    def start(model, script, **options):
        server = stack.enter_context(SERVERS[model](script, **options))
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        return server

    world.project({"calc.py": BROKEN_CALC, "chart.png": saved(halves((30, 20)), "PNG")})
    with ExitStack() as stack:
        yield start


def several(step):
    calls = [*bash(f"seq {step}000 {step}900").calls, *call("Read", file_path="calc.py").calls]
    return Answer(text=f"Step {step}.", thinking=f"On to step {step}.", calls=calls)


def run(world, model, *options):
    return world.cli("run", "Fix add", "--repo", world.repo, "--model", model, "--yes", "--json", *options)


@pytest.mark.parametrize(
    ("model", "successor"), [(CLAUDE, GPT), (GPT, GEMINI), (GEMINI, DEEPSEEK), (OWN, CLAUDE), (DEEPSEEK, ROUTED)]
)
def test_a_session_survives_a_compaction_a_kill_a_fork_and_a_takeover(world, serve, model, successor):
    held = threading.Event()
    steps = [*map(several, range(1, 8)), replace(several(8), hold=held), several(9), SILENT, several(10), FIX, finish()]
    crew = Crew({"T1": [*steps, FIX, finish()]})
    first, second = serve(model, crew), serve(successor, crew)
    world.configure(f'[context_windows]\n"{model}" = 11_000\n')

    process = world.spawn("run", "Fix add", "--repo", world.repo, "--model", model, "--yes")
    until(lambda: sum(part_of(each) == ("coder", "T1") for each in list(first.requests)) == 8)
    process.kill()
    process.wait()
    held.set()
    stopped = world.cli("resume", "--yes", "--json")
    result = world.cli("resume", "--model", successor, "--yes", "--json")

    assert (stopped.ending, result.ending) == ((3, "waiting"), (0, "verified"))
    compactions = world.events(result.session, "agent.context_compacted")
    assert compactions and "Step 9." in str(next(each for each in second.requests if each.role == "coder").messages)
    assert world.cli("replay", result.session, "--check").code == 0
    fork = world.cli("fork", result.session, "--at", compactions[0]["seq"], "--model", model, "--yes", "--json")
    assert fork.ending == (0, "verified")
    assert first.refusals == first.altered == second.refusals == second.altered == []
    replies = world.data(result.session, "agent.model_replied")
    assert not any(each["declined"] for each in replies)
    if model != OWN:
        (again,) = (each for each in replies if each["role"] == "coder" and each["assumed_usd"])
        assert (again["step"], again["assumed_usd"]) == (8, again["cost_usd"]), "the call that the kill cut short"


def test_a_broken_reply_is_asked_for_again_and_is_paid_for(world, serve):
    broken = Answer(text="Half of this arrives. " * 10, interruption="cut")
    serve(CLAUDE, Crew({"T1": [broken, FIX, finish()]}))

    result = run(world, CLAUDE)

    (failed,) = world.data(result.session, "agent.model_failed")
    replies = world.data(result.session, "agent.model_replied")
    assert result.ending == (0, "verified") and "is asked again" in result.stderr and failed["cost_usd"] > 0
    assert result.final["cost_usd"] == pytest.approx(sum(each["cost_usd"] for each in (failed, *replies)))
    assert world.cli("query", "SELECT cost_usd FROM sessions", "--json").final["cost_usd"] == pytest.approx(
        result.final["cost_usd"]
    )
    assert world.cli("replay", result.session, "--check").code == 0


def test_a_reply_that_always_breaks_makes_the_session_wait(world, serve):
    world.configure("[limits]\noutage_seconds = 0\n")
    serve(GPT, Crew({"T1": [Answer(text="Half of this arrives.", interruption="end")]}))

    result = run(world, GPT)

    kinds = [each["kind"] for each in world.data(result.session, "agent.model_failed")]
    assert (result.ending, kinds) == ((3, "waiting"), ["interrupted", "interrupted", "outage"])


def test_a_refused_task_is_not_asked_for_again_and_the_user_reads_why(world, serve):
    world.configure("[limits]\nreplans = 0\n")
    server = serve(CLAUDE, Crew({"T1": [Answer(finish_reason="content_filter", error="It looks like malware.")]}))

    result = run(world, CLAUDE)

    assert result.ending == (1, "failed") and "It looks like malware." in " ".join(result.final["reasons"])
    assert server.refusals == []


def test_a_model_with_no_price_is_stopped_at_the_ceiling_and_its_cost_stays_unknown(world, serve):
    costly = replace(bash("ls"), usage={"prompt_tokens": 1000, "completion_tokens": 20_000})
    serve(OWN, Crew({"T1": [costly, FIX, finish()]}))

    result = run(world, OWN, "--budget", "1")

    assert (result.ending, result.final["cause"], result.final["cost_usd"]) == ((3, "waiting"), "budget", None)
    assert "$20 in and $100 out" in " ".join(result.stderr.split()) and "--budget" in result.final["next"][0]
    assert world.cli("resume", "--budget", "5", "--yes", "--json").ending == (0, "verified")


@pytest.mark.parametrize(("model", "seen"), [(GEMINI, [1, 2, 2]), (DEEPSEEK, [0, 0, 0])])
def test_a_model_is_shown_images_or_else_the_user_is_told(world, serve, model, seen):
    server = serve(model, Crew({"T1": [call("Read", file_path="chart.png"), FIX, finish()]}))

    result = run(world, model, "--image", world.repo / "chart.png")

    assert result.ending == (0, "verified") and server.refusals == []
    assert [len(each.images) for each in server.requests if each.role == "coder"] == seen
    assert ("cannot see images" in result.stderr) == (not any(seen))
    assert world.cli("replay", result.session, "--check").code == 0


def test_two_servers_work_together_and_their_keys_and_addresses_stay_out_of_the_log(world, monkeypatch):
    keys = {"FIRST": "sk-first-5e2b7c90a1", "SECOND": "sk-second-0d41c7e9b3"}
    crew = Crew({"T1": [replace(write("a.md", "a\n"), text=f"I know {keys['FIRST']}."), finish()]})
    with ScriptedModel(crew) as one, ScriptedModel(crew) as two:
        for name, key in keys.items():
            monkeypatch.setenv(name, key)
        world.configure(
            f'[parameters."openai/a"]\nbase_url = "{one.url}"\napi_key_env = "FIRST"\neffort = "low"\n'
            f'[parameters."openai/b"]\nbase_url = "{two.url}"\napi_key_env = "SECOND"\neffort = "low"\n'
            '[effort]\nreviewer = "medium"\n'
        )
        result = world.run(crew, "--test", "true")

    assert result.ending == (0, "verified")
    assert {(each.role, each.body["reasoning_effort"]) for each in one.requests} == {("coder", "low")}
    assert {(each.role, each.body["reasoning_effort"]) for each in two.requests} == {("reviewer", "medium")}
    assert [server.requests[0].headers["Authorization"].split()[1] for server in (one, two)] == list(keys.values())
    archive = world.cli("export", result.session).stdout
    assert not any(each in archive for each in (*keys.values(), one.url, two.url))


def test_doctor_calls_each_model_only_when_asked(world, serve):
    retired = "anthropic/claude-sonnet-4-5"
    servers = [serve(CLAUDE, lambda _: call("report", ready=True)), serve(GEMINI, lambda _: say("Hello."))]
    (world.home / "config.toml").write_text(
        f'[models]\ndefault = "{CLAUDE}"\ncoders = ["{retired}", "{GEMINI}"]\n[parameters."{CLAUDE}x"]\neffort = "low"'
    )

    quiet = world.cli("doctor")
    assert (quiet.code, [each.requests for each in servers]) == (0, [[], []])
    assert f"note model {retired}: It was retired on" in quiet.stdout and f'{CLAUDE}x"]: No configured' in quiet.stdout

    called = world.cli("doctor", "--models")
    assert (called.code, [len(each.requests) for each in servers]) == (2, [2, 1])
    for line in (f"ok   a call to {CLAUDE} (", f"FIX  a call to {retired}:", f"FIX  a call to {GEMINI}: it answered"):
        assert line in called.stdout
