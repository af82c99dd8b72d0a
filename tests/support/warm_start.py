"""Imports what `run` and `service` need, once, in the process that tests fork their commands from."""

import wakeline.launcher.actions.working
import wakeline.launcher.cluster.process  # noqa: F401
from wakeline.services.kit.llm import model_problem

model_problem("openai/a")
