"""Wires memory to a home folder."""

import os
from pathlib import Path

from wakeline.event_store.client import Log
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.services.memory.library.keeper import Keeper, SearchSetup
from wakeline.services.memory.search.embedding_models import is_downloaded


def memory_cache(home: Home) -> Path:
    return home.cache / "memory"


def keeper_for(log: Log, home: Home) -> Keeper:
    chosen = load_config(home).memory
    return Keeper(log, SearchSetup(memory_cache(home), chosen.embedder, chosen.qdrant_url, os.getenv("QDRANT_API_KEY")))


def download_notice(home: Home) -> str | None:
    chosen = load_config(home).memory
    if not (chosen.enabled and chosen.embedder == "local") or is_downloaded():
        return None
    return (
        "Memory's search model (90 MB) is fetched once from Hugging Face, and until then search goes by keywords. "
        'To do without it, set embedder = "none" under [memory].'
    )
