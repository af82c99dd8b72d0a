"""Imports what commands and hosts need, once, in the process that tests fork them from."""

import gc
import pkgutil
from importlib import import_module

from wakeline.cli import actions
from wakeline.launcher.garbage_collector import collect_less_often
from wakeline.services.kit.models.litellm_import import import_litellm

collect_less_often()
for name in ("up", "hosting.nats_setup", "cluster", "hosting.hosted"):
    import_module(f"wakeline.launcher.{name}")
for module in pkgutil.iter_modules(actions.__path__):
    import_module(f"{actions.__name__}.{module.name}")
import_litellm()
import_module("openai.resources")  # Otherwise it waits for the first request.
gc.freeze()
