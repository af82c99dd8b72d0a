"""Imports what `wakeline run` needs, once, in the process that the chaos test forks its commands from."""

import wakeline.launcher.actions.working  # noqa: F401
from wakeline.services.kit.llm import model_problem

model_problem("openai/a")
