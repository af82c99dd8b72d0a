"""The process that runs an embedding model. Requests and replies are JSON lines, on stdin and stdout.

A download, a native call or an import cannot be interrupted in a thread, but a process can always be killed.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TextIO

import platformdirs

from wakeline.services.kit.models.litellm_import import import_litellm

LOCAL_MODEL = "Xenova/all-MiniLM-L6-v2"
REMOTE_SECONDS = 30

Model = Callable[[list[str]], list[list[float]]]
_loading = threading.Lock()
_replying = threading.Lock()


def _folder() -> Path:
    return platformdirs.user_cache_path("wakeline") / "models"


def is_downloaded() -> bool:
    return any(_folder().glob(f"models--{LOCAL_MODEL.replace('/', '--')}/snapshots/*/onnx/model.onnx"))


def _local() -> Model:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        LOCAL_MODEL, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=LOCAL_MODEL), dim=384
    )
    folder = _folder()
    try:
        model = TextEmbedding(LOCAL_MODEL, cache_dir=str(folder), threads=1)
    except ValueError as error:
        raise OSError(f"the model is not in {folder}, and could not be fetched from Hugging Face: {error}") from error
    # One at a time, because a batch is padded to its longest text.
    return lambda texts: [vector.tolist() for vector in model.embed(texts, batch_size=1)]


def _remote(name: str) -> Model:
    litellm = import_litellm()

    def embed(texts: list[str]) -> list[list[float]]:
        reply = litellm.embedding(name, input=texts, timeout=REMOTE_SECONDS, max_retries=0)
        return [each["embedding"] for each in sorted(reply.data, key=lambda each: each["index"])]

    return embed


@cache
def _load(choice: str) -> Model:
    return _local() if choice == "local" else _remote(choice.removeprefix("litellm/"))


def _answer(choice: str, request: dict[str, Any], replies: TextIO) -> None:
    try:
        with _loading:
            model = _load(choice)
        reply: dict[str, Any] = {"vectors": model(request["texts"]) if request["texts"] else []}
    except Exception as error:  # noqa: BLE001 - Whatever the cause, the parent reports it.
        reply = {"error": str(error) or type(error).__name__}
    with _replying:
        print(json.dumps({"id": request["id"], **reply}), file=replies, flush=True)


def _take_only_idle_time() -> None:
    """Only Linux can say so of one thread."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def main(choice: str) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Libraries print.
    awaited = ThreadPoolExecutor(1 if choice == "local" else 4)
    behind = ThreadPoolExecutor(1, initializer=_take_only_idle_time)
    for line in sys.stdin:
        request = json.loads(line)
        (behind if request["behind"] else awaited).submit(_answer, choice, request, replies)
    os._exit(0)  # The parent has gone, so work in hand is of no use.


if __name__ == "__main__":
    main(sys.argv[1])
