"""Imports what commands and hosts need, once, in the process that tests fork them from."""

import gc
import pkgutil
from importlib import import_module

from tests.support.steady_checks import share_steady_checks
from tests.support.steady_machine import skip_steady_toolchains
from wakeline.cli import actions
from wakeline.contracts.base import Message
from wakeline.launcher.process import tune_process
from wakeline.services.kit.models.litellm_import import import_litellm

tune_process()
for name in ("up", "hosting.nats_setup", "cluster", "hosting.hosted"):
    import_module(f"wakeline.launcher.{name}")
for module in pkgutil.iter_modules(actions.__path__):
    import_module(f"{actions.__name__}.{module.name}")
import_litellm().token_counter(text="Loads the tokenizer.")
import_module("openai.resources")  # Otherwise it waits for the first request.
for name in ("git", "anyio._backends._asyncio", "uvicorn.protocols.http.auto", "uvicorn.protocols.websockets.auto"):
    import_module(name)
for name in ("event_store.sqlite", "services.workspace.history.service", "services.kit.replay", "services.memory.api"):
    import_module(f"wakeline.{name}")


def build_schemas(kind):
    """Each process would otherwise build those that it uses, which is a third of a host's work in a short session."""
    kind.model_rebuild(raise_errors=False)
    for each in kind.__subclasses__():
        build_schemas(each)


build_schemas(Message)
share_steady_checks()
skip_steady_toolchains()
gc.freeze()
