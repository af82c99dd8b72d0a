"""Imports what `run` and `service` need, once, in the process that tests fork their commands from."""

import wakeline.launcher.actions.working
import wakeline.launcher.cluster.process
import wakeline.launcher.worker  # noqa: F401
from wakeline.services.kit.litellm_import import import_litellm

import_litellm()
