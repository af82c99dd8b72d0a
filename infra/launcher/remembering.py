"""Wires memory to a home folder."""

import os
from pathlib import Path

from wakeline.event_store.client import Log
from wakeline.launcher.config import load_config
from wakeline.launcher.home import Home
from wakeline.services.memory.keeper import Keeper, SearchSetup


def memory_cache(home: Home) -> Path:
    return home.cache / "memory"


def keeper_for(log: Log, home: Home) -> Keeper:
    chosen = load_config(home).memory
    return Keeper(log, SearchSetup(memory_cache(home), chosen.embedder, chosen.qdrant_url, os.getenv("QDRANT_API_KEY")))
