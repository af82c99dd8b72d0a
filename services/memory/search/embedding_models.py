"""The embedding models. `load` and `embed` run in the embedder's helper process."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from wakeline.services.kit.models.litellm_import import import_litellm
from wakeline.services.memory.search.scoring import Vector

_REPOSITORY, _FILE = "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"
LOCAL_MODEL = f"{_REPOSITORY} (8-bit)"
"""Vectors are cached under this name, so it must change with the file."""
HOSTED_SECONDS = 30

Model = Callable[[list[str]], list[list[float]]]


def load(choice: str) -> None:
    _model(choice)


def embed(choice: str, texts: list[str]) -> list[Vector]:
    """Vectors of length 1."""
    numbers = _model(choice)(texts)
    with suppress(ValueError, TypeError):
        vectors = np.array(numbers, np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if vectors.ndim == 2 and len(vectors) == len(texts) and np.isfinite(lengths).all() and lengths.all():
            return list(vectors / lengths)
    raise ValueError("the model did not give one vector for each text")


def _folder() -> Path:
    return platformdirs.user_cache_path("wakeline") / "models"


def download_notice() -> str | None:
    if any(_folder().glob(f"models--{_REPOSITORY.replace('/', '--')}/snapshots/*/{_FILE}")):
        return None
    return (
        "Memory's search model (23 MB) is fetched once from Hugging Face, and until then search goes by keywords. "
        'To do without it, set embedder = "none" under [memory].'
    )


def _local() -> Model:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(
        _REPOSITORY,
        PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf=_REPOSITORY),
        dim=384,
        model_file=_FILE,
    )
    folder = _folder()
    try:
        model = TextEmbedding(_REPOSITORY, cache_dir=str(folder), threads=1)
    except ValueError as error:
        raise OSError(f"the model is not in {folder}, and could not be fetched from Hugging Face: {error}") from error
    _release_freed_memory()
    # One at a time, because a batch is padded to its longest text.
    return lambda texts: [vector.tolist() for vector in model.embed(texts, batch_size=1)]


def _release_freed_memory() -> None:
    """Loading copies the weights, and glibc would keep the room that the first copy took."""
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)


def _hosted(name: str) -> Model:
    litellm = import_litellm()

    def call(texts: list[str]) -> list[list[float]]:
        reply = litellm.embedding(name, input=texts, timeout=HOSTED_SECONDS, max_retries=0)
        return [each["embedding"] for each in sorted(reply.data, key=lambda each: each["index"])]

    return call


@cache
def _model(choice: str) -> Model:
    return _local() if choice == "local" else _hosted(choice.removeprefix("litellm/"))
