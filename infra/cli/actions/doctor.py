"""Checks the machine, the config and the models, and says how to mend what is wrong."""

import os
from pathlib import Path

from wakeline.cli.actions.doctor_models import examine_models
from wakeline.cli.actions.doctor_repo import Finding, examine
from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Unreachable
from wakeline.launcher.config import Config, load_config
from wakeline.launcher.home import Home
from wakeline.launcher.hosting import nats_server
from wakeline.launcher.memory_wiring import download_notice, memory_cache
from wakeline.services.memory.search.embedder import Embedder
from wakeline.services.workspace.git.checkout import git_problem
from wakeline.services.workspace.network.hosts import allow_list_problem
from wakeline.services.workspace.sandboxes.choosing import sandbox_problem

OUTPUT_LINES = 30
EMBEDDER_SECONDS = 30


async def doctor(repo: Path | None, *, call_models: bool) -> int:
    machine = [Finding("git", git_problem()), _sandbox(), *await _hosting()]
    findings = [*machine, *await _config(call_models)]
    for finding in findings:
        _show(finding)
    for finding in await _embedder():
        _show(finding)
    # A repository can be tried before any model is chosen.
    if repo and not any(finding.problem for finding in machine):
        async for finding in examine(repo):
            _show(finding)
            findings.append(finding)
    return 2 if any(finding.problem for finding in findings) else 0


def _sandbox() -> Finding:
    try:
        config = load_config(Home.from_environment())
    except Refused:
        # The config gets a finding of its own.
        config = Config()
    subject = "sandbox" if config.sandbox == "local" else f"sandbox ({config.sandbox})"
    return Finding(subject, sandbox_problem(config.confinement()))


def _show(finding: Finding) -> None:
    screen = Screen()
    if finding.problem is None:
        screen.result(f"note {finding.subject}: {finding.advice}" if finding.advice else f"ok   {finding.subject}")
        for note in finding.notes:
            screen.result(f"     {note}")
        return
    screen.result(f"FIX  {finding.subject}: {finding.problem}", "red")
    for line in finding.output.strip().splitlines()[-OUTPUT_LINES:]:
        screen.result(f"     | {line}", "dim")
    if finding.advice:
        screen.result(f"     {finding.advice}")


async def _hosting() -> list[Finding]:
    findings: list[Finding] = []
    if not (os.environ.get("WAKELINE_URL") or os.environ.get("WAKELINE_NATS_URL")):
        if nats_server.find_nats_server() is None:
            return [Finding("nats-server", nats_server.MISSING)]
        findings.append(Finding("nats-server"))
    try:
        async with connect() as connection:
            await connection.client.sessions(limit=1)
    except (Refused, Unreachable) as error:
        return [*findings, Finding("store and gateway", str(error))]
    return [*findings, Finding("store and gateway")]


async def _embedder() -> list[Finding]:
    """Its trouble is no fault in the set-up, because sessions work without it."""
    home = Home.from_environment()
    try:
        memory = load_config(home).memory
    except Refused:
        return []
    if not memory.enabled or memory.embedder == "none":
        return [Finding("embedder: none, so search goes by keywords" if memory.enabled else "memory: off")]
    secrets = Secrets.from_environment(os.environ)
    if notice := download_notice(home):
        Screen().note(notice, "dim")
    with home.logging_to("commands", secrets):
        async with Embedder(memory.embedder, memory_cache(home)) as embedder:
            status = await embedder.check(EMBEDDER_SECONDS)
    if status.state == "ready":
        return [Finding(f"embedder {embedder.model}")]
    cause = secrets.mask(status.cause).rstrip(".") or f"it is not ready after {EMBEDDER_SECONDS} s"
    return [Finding(f"embedder {embedder.model}", advice=f"{cause}. Until it works, search goes by keywords.")]


async def _config(call_models: bool) -> list[Finding]:
    home = Home.from_environment()
    try:
        config = load_config(home)
    except Refused as refused:
        return [Finding("config", refused.detail)]
    try:
        config.chosen_models(None)
    except Refused:
        where = f"in {home.config}" if home.config.exists() else "in the config that `wakeline init` writes"
        return [Finding("model", f"none is chosen; set `default` under [models] {where}, or give each run --model")]
    source = home.config if home.config.exists() else "variables only"
    models = await examine_models(config, Secrets.from_environment(os.environ), calling=call_models)
    return [Finding(f"config ({source})", allow_list_problem(config.allowed_hosts)), *models]
