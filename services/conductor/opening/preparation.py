"""Works out what a session will run with, and refuses a set-up that cannot work before anything is spent."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Protocol

from wakeline.contracts.base import Refused, Reply, Request
from wakeline.contracts.checkout import CheckSandbox, InspectCheckout
from wakeline.contracts.repository import Repository
from wakeline.contracts.session import ProfileChanged, SessionStarted
from wakeline.contracts.settings import Settings
from wakeline.contracts.worker import CLUSTER, ChangeProfile, Continuation, RunOptions, StartRequest
from wakeline.event_store.secrets import Secrets
from wakeline.services.conductor.board import Board
from wakeline.services.conductor.opening import settings as rules
from wakeline.services.conductor.opening.decisions import ConfiguredCommands, is_planned
from wakeline.services.conductor.opening.settings import Defaults
from wakeline.services.kit.models.endpoint import ModelEndpoint
from wakeline.services.kit.models.litellm_import import import_litellm_meanwhile
from wakeline.services.kit.models.traits import with_traits


class UserConfig(Protocol):
    """The config files and the variables as they are at each call. Every method blocks."""

    def defaults(self) -> Defaults: ...

    def commands_at_start(self, repository: Repository, start: StartRequest, *, is_local: bool) -> ConfiguredCommands:
        """With `--test` applied. For a sandbox on this machine, it also refuses secrets that cannot be passed."""

    def commands_today(self, repository: Repository, options: Continuation) -> ConfiguredCommands | None:
        """None if the repository's file cannot be read here, or is as an agent left it."""

    def check_agents(self, settings: Settings) -> None:
        """Refuses an outside agent that is not installed, or whose table holds a provider's key."""

    def mask_secrets(self, secrets: Secrets) -> None:
        """Adds the secrets that the config passes to sandboxes to those that are masked."""


class SendRequest(Protocol):
    def __call__(self, request: Request[Reply], /) -> Awaitable[Reply]: ...


@dataclass(frozen=True)
class Preparation:
    """Only reads and checks. A cluster's conductor has no checkout, keys or sandbox, so it checks none of them."""

    worker: str
    config: UserConfig
    ask: SendRequest
    """Reaches this worker's workspace service."""

    @property
    def clustered(self) -> bool:
        return self.worker == CLUSTER

    async def start(self, start: StartRequest) -> SessionStarted:
        if start.sent is None and self.clustered:
            raise rules.not_sent()
        repository = start.sent.repository if start.sent else await self.ask(InspectCheckout.of(self.worker, start))
        repository = start.captured or repository
        if start.hidden_future:
            repository = repository.model_copy(update={"hidden_future": True, "uncommitted": ()})
        candidate, defaults = repository.candidate, await asyncio.to_thread(self.config.defaults)
        settings = rules.for_start(start, defaults, is_check=candidate is not None, clustered=self.clustered)
        repository.check_hidden_in(settings.sandbox)
        is_local = settings.sandbox != "remote"
        if start.captured and not (is_local or repository.pack):
            raise Refused("invalid", "its uncommitted changes were stored for this machine; name --sandbox remote")
        commands = await asyncio.to_thread(self.config.commands_at_start, repository, start, is_local=is_local)
        return SessionStarted(
            worker=self.worker,
            epoch=1,
            settings=await self._checked(settings, defaults, calls_models=candidate is None),
            goal=_goal(start, repository),
            repository=repository,
            commands=commands.effective,
            configured=commands.in_files,
            intent=start.intent,
            kind=start.kind,
            by=start.by,
        )

    async def continuation(self, board: Board, options: RunOptions, *, is_cancelled: bool = False) -> Settings:
        """A cancelled session only delivers what is finished, which takes git, but no sandbox and no model."""
        session, defaults = board.session, await asyncio.to_thread(self.config.defaults)
        settings = rules.for_continuation(
            options, defaults, session, is_planned=is_planned(board), clustered=self.clustered
        )
        if is_cancelled:
            await self._check_sandbox(settings, only_git=True)
            return settings
        session.start.repository.check_hidden_in(settings.sandbox)
        return await self._checked(settings, defaults, calls_models=session.start.repository.candidate is None)

    async def profile_change(self, request: ChangeProfile, recorded: Settings) -> ProfileChanged:
        defaults = await asyncio.to_thread(self.config.defaults)
        changed = rules.change_profile(request, defaults, recorded)
        settings = await self._checked(changed.applied_to(recorded), defaults, calls_models=True)
        return changed.model_copy(update={"traits": settings.traits})

    async def _checked(self, settings: Settings, defaults: Defaults, *, calls_models: bool) -> Settings:
        """Checks the profile, the sandbox and the models, and adds the models' traits to the settings."""
        rules.check_profile(settings)
        await self._check_sandbox(settings, only_git=False)
        return await asyncio.to_thread(self._with_models, settings, defaults) if calls_models else settings

    async def _check_sandbox(self, settings: Settings, *, only_git: bool) -> None:
        if settings.sandbox != "remote":
            kind, limits = None if only_git else settings.sandbox, settings.limits
            await self.ask(CheckSandbox(worker=self.worker, kind=kind, limits=limits, containers=settings.containers))

    def _with_models(self, settings: Settings, defaults: Defaults) -> Settings:
        if settings.agents and not self.clustered:
            self.config.check_agents(settings)
        models = [] if self.clustered else settings.models.in_use
        endpoints = [ModelEndpoint.of(model, defaults.parameters) for model in models]
        for endpoint in endpoints:
            if problem := endpoint.problem():
                raise Refused("setup", problem)
        if any(endpoint.needs_litellm for endpoint in endpoints):
            import_litellm_meanwhile()
        return with_traits(settings, defaults.parameters)


def _goal(start: StartRequest, repository: Repository) -> str:
    if (candidate := repository.candidate) is None:
        return start.goal
    if start.work_of:
        return f"Run the tests of {candidate.name} on the work of session {start.work_of}"
    return f"Check {candidate.name} against {repository.base_name}"
