"""`[agents.NAME]`, the built-in agents, and whether they are installed."""

import json
import re
from pathlib import Path

import pytest

from tests.agents.real import RECIPES
from tests.support.world import API_KEY
from wakeline.contracts.base import Refused
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.project_commands import RepositoryFile
from wakeline.launcher.agents.installed import check_installed, diagnose_agents
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home


def agents_of(world, text):
    world.configure(text)
    return load_config(Home.from_environment()).outside_agents()


def test_a_table_changes_only_the_keys_that_it_sets_and_a_provider_brings_its_variables(world):
    usual = agents_of(world, "")["claude"]

    agents = agents_of(
        world,
        '[agents.claude]\nmodel = "anthropic/big"\nenv = { DEBUG = "1" }\n'
        '[agents.bare]\ncommand = ["bare"]\n[agents.own]\ncommand = ["own"]\nprovider = "openai"\n',
    )

    assert agents["claude"] == usual.model_copy(update={"model": "anthropic/big", "env": usual.env | {"DEBUG": "1"}})
    assert (agents["bare"].env, agents["own"].env["OPENAI_API_KEY"]) == ({}, "{key}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[agents.a]\nprovider = "openai"', "agents.a.command"),
        ("[agents.a]\ncommand = []", "agents.a.command"),
        ('[agents]\ncommand = ["a"]', "agents.command: it must be a table"),
        ('[agents.a]\ncommand = [""]', "give the program and then each argument"),
        ('[agents.a]\ncommand = ["python3 /a.py"]', "give the program and then each argument"),
        ('[agents.a]\ncommand = ["./a"]', "./a would be looked for in the repository"),
        ('[agents.a]\ncommand = ["python3", "-u", "a.py"]', "a.py would be looked for in the repository"),
        ('[agents.claude]\nmodel = "anthropic/"', "as anthropic/NAME"),
        ('[agents.a]\ncomand = ["a"]', "did you mean 'command'?"),
        ('[agents."a/b"]\ncommand = ["a"]', "agents.a/b"),
        ('[agents.a]\ncommand = ["a"]\nmodel = "openai/m"', "it needs a provider"),
        ('[agents.claude]\nmodel = "opus"', "write opus as anthropic/NAME"),
        ('[agents.claude]\nfiles = { "../x" = "" }', "must be a path from the agent's home folder"),
        ('[agents.claude]\nconversation = ["/etc/*"]', "must be a path from the agent's home folder"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(world, text, cause):
    with pytest.raises(Refused, match=re.escape(cause)):
        agents_of(world, text)


@pytest.mark.parametrize("command", ['["sh", "{home}/a.sh"]', '["sh", "-c", "exec sh /a.sh"]', '["sh", "acp"]'])
def test_a_command_that_names_no_file_of_the_repository_is_accepted(world, command):
    agent = agents_of(world, f"[agents.a]\ncommand = {command}")["a"]

    assert diagnose_agents({"a": agent}, ["a"]) == [Diagnosis("agent a", None)]


def test_a_repository_cannot_define_an_agent(world):
    with pytest.raises(Refused, match="'agents' belongs in your config"):
        load_config(Home.from_environment(), RepositoryFile("wakeline.toml", '[agents.claude]\ncommand = ["sh"]'))


@pytest.mark.parametrize("table", ['command = ["sh", "/absent.sh"]', 'command = ["sh"]\nreads = ["~/", "/absent.sh"]'])
def test_a_missing_file_is_found_before_the_agent_is_started(world, table):
    with pytest.raises(Refused, match=re.escape("/absent.sh cannot be read")):
        check_installed({"a": agents_of(world, f"[agents.a]\n{table}")["a"]})


def test_the_tests_install_the_versions_that_users_are_told_to(world):
    pinned = set()
    for lock in Path(__file__).parent.glob("*/package-lock.json"):
        packages = json.loads(lock.read_text())["packages"]
        pinned |= {f"{name}@{version}" for name, version in packages[""]["dependencies"].items()}
        assert not any("resolved" in package for package in packages.values()), "a lock file names no registry"

    assert {agent.install.split()[-1] for agent in agents_of(world, RECIPES).values()} == pinned


def test_a_missing_agent_stops_a_run_before_any_model_is_called_and_doctor_says_how_to_install_it(world, monkeypatch):
    world.configure('[agents.codex]\ncommand = ["not-here"]\nnode = 1\n[agents.claude]\nnode = 999\n')

    result = world.run(None, "--coder", "codex")
    monkeypatch.setenv("WAKELINE_MODELS__CODERS", '["codex"]')
    doctor = world.cli("doctor")

    install = "not-here is not on PATH. Install it with: npm install --global"
    assert (result.code, world.model.requests) == (2, []) and install in " ".join(result.stderr.split())
    assert doctor.code == 2 and f"FIX  agent codex: {install}" in doctor.stdout
    assert "note agent claude: it needs Node.js 999" in doctor.stdout, "one that is not a coder is no fault"


def test_a_providers_key_in_an_agents_table_is_refused(world):
    world.configure(f'[agents.own]\ncommand = ["sh"]\nenv = {{ TOKEN = "{API_KEY}" }}\n')

    result = world.run(None, "--coder", "own")

    assert result.code == 2 and "OPENAI_API_KEY" in result.stderr and API_KEY not in result.stderr
