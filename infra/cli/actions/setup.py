"""Commands that set Wakeline up: `init`, `doctor`, `consumer` and `nats-config`."""

import os
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from wakeline.cli.caller import is_remote
from wakeline.cli.connection import connect
from wakeline.cli.terminal.screen import Screen
from wakeline.contracts.base import Refused
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.gateway import EventPage, EventQuery
from wakeline.event_store.secrets import Secrets
from wakeline.gateway.client import Unreachable
from wakeline.launcher import this_machine
from wakeline.launcher.config import Config, load_config
from wakeline.launcher.home import Home
from wakeline.launcher.hosting import nats_server

OUTPUT_LINES = 30


async def init() -> None:
    home = Home.from_environment()
    home.prepare()
    template = resources.files("wakeline.launcher").joinpath("config.template.toml").read_text(encoding="utf-8")
    try:
        with home.config.open("x", encoding="utf-8") as file:
            file.write(template)
    except FileExistsError:
        Screen().result(f"{home.config} already exists, and was left as it is.")
    except OSError as error:
        raise Refused("setup", f"cannot write {home.config}: {error.strerror}") from error
    else:
        Screen().result(f"Wrote {home.config}\nName a model there, set its key, and check with `wakeline doctor`.")


async def init_repo(folder: Path, *, force: bool) -> None:
    path, reasons = await this_machine.write_repository_file(Home.from_environment(), folder, force=force)
    if reasons is None:
        Screen().result(f"{path} already exists, and was left as it is. --force replaces its commands.")
        return
    for reason in reasons:
        Screen().note(reason)
    Screen().result(f"Wrote {path}\nTry its commands with `wakeline doctor --repo {folder}`.")


async def doctor(repo: Path | None, *, call_models: bool) -> int:
    home, secrets = Home.from_environment(), Secrets.from_environment(os.environ)
    try:
        config, fault = load_config(home), None
    except Refused as refused:
        config, fault = Config(), Diagnosis("config", refused.detail)
    hosting = await _diagnose_hosting()
    machine = [*this_machine.diagnose_programs(config.confinement(), config.sandbox), *hosting]
    found = [*machine, *([fault] if fault else await _diagnose_models(home, config, secrets, call_models))]
    found += [] if fault else this_machine.diagnose_agents(config.outside_agents(), config.models.coders)
    if config.webhooks and not any(diagnosis.problem for diagnosis in hosting):
        found += await _diagnose_webhooks(config)
    for diagnosis in found:
        _show(diagnosis)
    if not fault:
        if notice := this_machine.download_notice(home):
            Screen().note(notice, "dim")
        with home.logging_to("commands", secrets):
            _show(await this_machine.diagnose_memory(home, config, secrets))
    # A repository can be tried before any model is chosen.
    if repo and not any(diagnosis.problem for diagnosis in machine):
        async with connect() as connection:
            async for diagnosis in this_machine.diagnose_repository(home, connection.host, connection.secrets, repo):
                _show(diagnosis)
                found.append(diagnosis)
    return 2 if any(diagnosis.problem for diagnosis in found) else 0


def _show(diagnosis: Diagnosis) -> None:
    screen = Screen()
    if diagnosis.problem is None:
        screen.result(
            f"note {diagnosis.subject}: {diagnosis.advice}" if diagnosis.advice else f"ok   {diagnosis.subject}"
        )
        for note in diagnosis.notes:
            screen.result(f"     {note}")
        return
    screen.result(f"FIX  {diagnosis.subject}: {diagnosis.problem}", "red")
    for line in diagnosis.output.strip().splitlines()[-OUTPUT_LINES:]:
        screen.result(f"     | {line}", "dim")
    if diagnosis.advice:
        screen.result(f"     {diagnosis.advice}")


async def _diagnose_hosting() -> list[Diagnosis]:
    found: list[Diagnosis] = []
    if not (is_remote() or os.environ.get("WAKELINE_NATS_URL")):
        if nats_server.find_nats_server() is None:
            return [Diagnosis("nats-server", nats_server.MISSING)]
        found.append(Diagnosis("nats-server"))
    try:
        async with connect() as connection:
            await connection.client.sessions(limit=1)
    except (Refused, Unreachable) as error:
        return [*found, Diagnosis("store and gateway", str(error))]
    return [*found, Diagnosis("store and gateway")]


async def _diagnose_webhooks(config: Config) -> list[Diagnosis]:
    from wakeline.gateway.webhooks.diagnosis import LATEST, RESULTS, diagnose

    found = []
    async with connect() as connection:
        for webhook in config.webhooks:
            latest = EventQuery(session_id=webhook.id, event_types=RESULTS, newest_first=True, limit=LATEST)
            found.append(diagnose(webhook, (await connection.client.get("events", latest, EventPage)).events))
    return found


async def _diagnose_models(home: Home, config: Config, secrets: Secrets, call_models: bool) -> list[Diagnosis]:
    try:
        config.chosen_models(None)
    except Refused as refused:
        if config.models.default or config.models.coders:
            return [Diagnosis("model", refused.detail)]
        where = f"in {home.config}" if home.config.exists() else "in the config that `wakeline init` writes"
        return [Diagnosis("model", f"none is chosen; set `default` under [models] {where}, or give each run --model")]
    source = home.config if home.config.exists() else "variables only"
    models = await this_machine.diagnose_models(config, secrets, call_models=call_models)
    return [Diagnosis(f"config ({source})"), *models]


async def consumer(name: str, *, delete: bool) -> None:
    async with connect() as connection:
        access = await this_machine.set_consumer(connection.home, connection.host, name, delete=delete)
    variables = (f"WAKELINE_CONSUMER_{part}={value}" for part, value in access.variables.items())
    made = f"export WAKELINE_CONSUMER={name} {' '.join(variables)}"
    Screen().result(f"Deleted the consumer {name}." if delete else made)


async def nats_config(folder: Path, servers: Sequence[str], **options: Any) -> None:
    screen = Screen()
    for path in this_machine.write_nats_config(folder, servers, **options):
        screen.result(str(path))
    screen.note("Start each server with `nats-server -c FILE -sd DATA_FOLDER`. Give each service only its own .env.")
