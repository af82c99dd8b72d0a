import os
from collections.abc import Iterator
from importlib import resources

from wakeline.contracts.base import Refused
from wakeline.gateway.client import Unreachable
from wakeline.launcher.config import load_config
from wakeline.launcher.connection import connect
from wakeline.launcher.home import Home
from wakeline.launcher.hosting import nats_server
from wakeline.launcher.preflight import models_in_use
from wakeline.launcher.terminal.screen import Screen
from wakeline.services.kit.llm import model_problem
from wakeline.services.workspace.checkout import git_problem
from wakeline.services.workspace.sandbox import sandbox_problem

Finding = tuple[str, str | None]
"""What was checked, and what is wrong with it."""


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


async def doctor() -> int:
    screen = Screen()
    findings = [("git", git_problem()), ("sandbox", sandbox_problem("local")), *await _hosting(), *_config()]
    for subject, problem in findings:
        screen.result(f"FIX  {subject}: {problem}" if problem else f"ok   {subject}", "red" if problem else "")
    return 2 if any(problem for _, problem in findings) else 0


async def _hosting() -> list[Finding]:
    findings: list[Finding] = []
    if not (os.environ.get("WAKELINE_URL") or os.environ.get("WAKELINE_NATS_URL")):
        if nats_server.find_nats_server() is None:
            return [("nats-server", nats_server.MISSING)]
        findings.append(("nats-server", None))
    try:
        async with connect() as connection:
            await connection.client.sessions(limit=1)
    except (Refused, Unreachable) as error:
        return [*findings, ("store and gateway", str(error))]
    return [*findings, ("store and gateway", None)]


def _config() -> Iterator[Finding]:
    home = Home.from_environment()
    try:
        models = load_config(home).chosen_models(None)
    except Refused as refused:
        yield "config", refused.detail
        return
    yield f"config ({home.config if home.config.exists() else 'variables only'})", None
    for model in models_in_use(models):
        yield f"model {model}", model_problem(model)
