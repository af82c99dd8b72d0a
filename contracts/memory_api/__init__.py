"""The REST API under /memory, and the errands that carry its calls to a librarian. Callers import them from here."""

# ruff: noqa: F403
from wakeline.contracts.memory_api.errand import *
from wakeline.contracts.memory_api.memories import *
from wakeline.contracts.memory_api.patterns import *
from wakeline.contracts.memory_api.tasks import *
