"""Starts the embedding model's process, and matches its replies to our requests."""

import asyncio
import itertools
import json
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import numpy as np

from wakeline.services.memory.search import model_process
from wakeline.services.memory.search.corpus import Vector

MAX_REPLY_BYTES = 50_000_000
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"}


class EmbeddingFailed(Exception):
    pass


class ModelLink:
    def __init__(self, requests: asyncio.StreamWriter, replies: asyncio.StreamReader) -> None:
        self._requests = requests
        self._ids = itertools.count()
        self._open: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self.listening = asyncio.create_task(self._listen(replies))

    @classmethod
    @asynccontextmanager
    async def start(cls, choice: str) -> AsyncIterator["ModelLink"]:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-m", model_process.__name__, choice),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=os.environ | _QUIET,
            limit=MAX_REPLY_BYTES,
            process_group=0,  # In a session of its own, Linux would give it a full share whatever its priority.
        )
        assert process.stdin and process.stdout
        link = cls(process.stdin, process.stdout)
        try:
            yield link
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await asyncio.wait([link.listening])
            await process.communicate()

    async def embed(self, texts: Sequence[str], *, behind: bool) -> list[Vector]:
        """Vectors of length 1. With no texts, it only waits for the model to load."""
        number, reply = next(self._ids), asyncio.get_running_loop().create_future()
        self._open[number] = reply
        self._requests.write(json.dumps({"id": number, "texts": texts, "behind": behind}).encode() + b"\n")
        try:
            await asyncio.wait([reply, self.listening], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._open[number]
        if not reply.done():
            raise EmbeddingFailed("the model's process ended")
        if "error" in reply.result():
            raise EmbeddingFailed(reply.result()["error"])
        return _unit_vectors(reply.result()["vectors"], len(texts)) if texts else []

    async def _listen(self, replies: asyncio.StreamReader) -> None:
        while (line := await replies.readline()).endswith(b"\n"):
            reply = json.loads(line)
            if waiting := self._open.get(reply["id"]):
                waiting.set_result(reply)


def _unit_vectors(numbers: Any, expected: int) -> list[Vector]:
    with suppress(ValueError, TypeError):
        vectors = np.array(numbers, np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if vectors.ndim == 2 and len(vectors) == expected and np.isfinite(lengths).all() and lengths.all():
            return list(vectors / lengths)
    raise EmbeddingFailed("the model did not give one vector for each text")
