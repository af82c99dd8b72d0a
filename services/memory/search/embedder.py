"""Vectors for texts, from a cache or a model. Nobody waits long for one, and a missing one is never an error."""

import asyncio
import hashlib
import logging
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from wakeline.contracts.cuts import error_line
from wakeline.contracts.doctor import Diagnosis
from wakeline.contracts.groups import in_groups
from wakeline.event_store.helper_process import HelperFailed, HelperProcess, Threads
from wakeline.event_store.secrets import Secrets
from wakeline.services.memory.search import embedding_models
from wakeline.services.memory.search.disk_cache import DiskCache
from wakeline.services.memory.search.embedding_models import LOCAL_MODEL
from wakeline.services.memory.search.scoring import Vector

CHARACTERS = 600
BATCH = 16
MAX_BACKOFF = 20
HOSTED_CALLS_AT_ONCE = 4
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "TOKENIZERS_PARALLELISM": "false"}

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EmbedderStatus:
    state: Literal["off", "idle", "loading", "ready", "failed"]
    """It is `idle` until something needs a vector that is not cached."""
    cause: str = ""


@dataclass(frozen=True)
class Timeouts:
    """In seconds: for a vector, for the model to load, and before another try after a failure."""

    answer: float = 2
    loading: float = 2
    """Counted from the start of the model, so all callers together wait this long."""
    retry: float = 30


def model_named(choice: str) -> str:
    """Raises ValueError unless the choice is `local`, `none` or `litellm/MODEL`."""
    if choice not in ("local", "none") and not (choice.startswith("litellm/") and choice != "litellm/"):
        raise ValueError(f"the embedder {choice!r} is not known; write local, none or litellm/MODEL")
    return LOCAL_MODEL if choice == "local" else choice


class Embedder:
    def __init__(self, choice: str, cache: Path, timeouts: Timeouts | None = None) -> None:
        self.model = model_named(choice)
        self.status = EmbedderStatus("off" if choice == "none" else "idle")
        self._choice = choice
        self.timeouts = timeouts or Timeouts()
        self._disk_cache = DiskCache(cache / "vectors.sqlite")
        self._process = HelperProcess("the model", os.environ | _QUIET)
        self._loading: asyncio.Task[None] | None = None
        self._loaded_by = 0.0
        self._retry_at = 0.0
        self._backoff = self.timeouts.retry
        self._asked: set[asyncio.Task[dict[str, Vector]]] = set()
        self._overdue: set[asyncio.Task[dict[str, Vector]]] = set()

    async def aclose(self) -> None:
        self.status = EmbedderStatus("off")
        tasks = [*self._asked, *filter(None, [self._loading])]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._process.stop()

    def start(self) -> None:
        """Begins to load the model, for a caller who knows that it will be needed."""
        if self.status.state == "idle":
            self.status, self._loaded_by = EmbedderStatus("loading"), time.monotonic() + self.timeouts.loading
        is_needed = self._loading is None or (self._loading.done() and not self._process.is_running)
        if is_needed and self.status.state != "off":
            self._loading = asyncio.create_task(self._load())

    async def check(self, seconds: float) -> EmbedderStatus:
        """Tries the model on one text. The status is still `loading` if that takes longer than `seconds`."""
        if self.status.state != "off":
            await asyncio.wait([self._ask_soon(["Does the model answer?"], keep=False)], timeout=seconds)
        return self.status

    async def cached(self, texts: Sequence[str]) -> list[Vector | None]:
        if self.status.state == "off" or not texts:
            return [None] * len(texts)
        return await asyncio.to_thread(self._look_up, texts)

    async def embed(self, texts: Sequence[str], *, keep: bool = True) -> list[Vector | None]:
        """The vectors that can be had within a short wait. With `keep=False`, as for a query, the cache is left out."""
        vectors: list[Vector | None] = await self.cached(texts) if keep else [None] * len(texts)
        missing = [text for text, vector in zip(texts, vectors, strict=True) if vector is None][:BATCH]
        is_paused = time.monotonic() < self._retry_at
        if not missing or is_paused or self._overdue or self.status.state == "off":
            return vectors
        self.start()
        asked = self._ask_soon(missing, keep=keep)
        await asyncio.wait([asked], timeout=max(self.timeouts.answer, self._loaded_by - time.monotonic()))
        if not asked.done():
            self._overdue.add(asked)  # Nobody else waits until the model has caught up.
            asked.add_done_callback(self._overdue.discard)
        fresh = asked.result() if asked.done() and not asked.cancelled() else {}
        return [fresh.get(text, vector) for text, vector in zip(texts, vectors, strict=True)]

    async def fill(self, texts: Sequence[str]) -> AsyncIterator[dict[int, Vector]]:
        """Vectors by their text's index, a batch at a time and at low priority. Failed batches are tried again."""
        batches = deque(in_groups(range(len(texts)), BATCH))
        while batches and self.status.state != "off":
            places = batches.popleft()
            # Another process may have got there first.
            known = dict(zip(places, await self.cached([texts[at] for at in places]), strict=True))
            missing = [texts[at] for at in places if known[at] is None]
            fresh = await self._ask(missing, keep=True, idle=True) if missing else {}
            yield {at: vector for at in places if (vector := fresh.get(texts[at], known[at])) is not None}
            if missing and not fresh:
                # In halves, so that a text which a provider refuses does not hold back its neighbours.
                batches.extend(filter(None, [places[::2], places[1::2]]))
                await asyncio.sleep(self._backoff)
                self._backoff = min(2 * self._backoff, MAX_BACKOFF * self.timeouts.retry)

    def _ask_soon(self, texts: Sequence[str], *, keep: bool) -> asyncio.Task[dict[str, Vector]]:
        task = asyncio.create_task(self._ask(texts, keep=keep, idle=False))
        self._asked.add(task)
        task.add_done_callback(self._asked.discard)
        return task

    async def _ask(self, texts: Sequence[str], *, keep: bool, idle: bool) -> dict[str, Vector]:
        self.start()
        if self._loading:
            await asyncio.wait([self._loading])
        if self.status.state == "off" or not self._process.is_running:
            return {}
        threads = Threads(idle=True) if idle else Threads(1 if self._choice == "local" else HOSTED_CALLS_AT_ONCE)
        try:
            openings = [_opening(text) for text in texts]
            vectors = await self._process.call(embedding_models.embed, self._choice, openings, threads=threads)
        except HelperFailed as error:
            self._fail(error, pause=not (idle and self._process.is_running))
            return {}
        self.status = EmbedderStatus("ready")
        self._backoff = self.timeouts.retry
        if keep:
            packed = {self._key(text): vector.tobytes() for text, vector in zip(texts, vectors, strict=True)}
            await asyncio.to_thread(self._disk_cache.put, packed)
        return dict(zip(texts, vectors, strict=True))

    async def _load(self) -> None:
        try:
            await self._process.call(embedding_models.load, self._choice)
        except HelperFailed as error:
            self._fail(error, pause=True)
            await self._process.stop()

    def _fail(self, error: Exception, *, pause: bool) -> None:
        failed = EmbedderStatus("failed", error_line(str(error).partition("\nTraceback")[0], 300))
        if self.status not in (failed, EmbedderStatus("off")):
            logger.warning("the embedder %s failed, so search goes by keywords: %s", self.model, failed.cause)
            self.status = failed
        if pause:
            self._retry_at = time.monotonic() + self.timeouts.retry

    def _look_up(self, texts: Sequence[str]) -> list[Vector | None]:
        keys = [self._key(text) for text in texts]
        found = self._disk_cache.get(keys)
        return [np.frombuffer(found[key], np.float32) if key in found else None for key in keys]

    def _key(self, text: str) -> str:
        return hashlib.sha256(f"{self.model}\n{_opening(text)}".encode()).hexdigest()


def _opening(text: str) -> str:
    """What the model reads: the start of the text, whatever its line ends. Providers refuse an empty text."""
    words = text.removeprefix("\ufeff").split(maxsplit=CHARACTERS)[:CHARACTERS]
    return " ".join(words)[:CHARACTERS].encode(errors="replace").decode() or "."


async def diagnose_embedder(choice: str, cache: Path, secrets: Secrets, seconds: int = 30) -> Diagnosis:
    """For `doctor`. It gives advice and never a problem, because sessions work without an embedder."""
    if choice == "none":
        return Diagnosis("embedder: none, so search goes by keywords")
    async with aclosing(Embedder(choice, cache)) as embedder:
        status = await embedder.check(seconds)
    cause = secrets.mask(status.cause).rstrip(".") or f"it is not ready after {seconds} s"
    advice = "" if status.state == "ready" else f"{cause}. Until it works, search goes by keywords."
    return Diagnosis(f"embedder {embedder.model}", advice=advice)
